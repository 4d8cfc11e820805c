//! Tries many mutants after one start of a test runner: in forks of Python's runners, or in new contexts of Jest.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::check::MutationCheck;
use super::mutant_loop::{MutantInFile, MutantOutcome};
use super::workers;
use crate::model::fault::Fault;
use crate::proof::runners::request::{MutantBatch, TestRunMode};
use crate::proof::suite::TestSelectionMethod;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner};

/// A further start of the runner costs about as much as this many mutants within one.
const MIN_BATCH: usize = 8;

/// Returns the outcome of each mutant that could be told in that way, by its index.
pub fn try_all<'r>(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner<'r>,
    others: &mut [SuiteRunner<'r>],
    mutants: &[&MutantInFile],
) -> Result<BTreeMap<usize, MutantOutcome>, Fault> {
    let [call] = check.target.calls()[..] else {
        return Ok(BTreeMap::new());
    };
    let is_loaded_by_it = |placed: &&MutantInFile| call.runner.language == Some(placed.source.language);
    let wanted: Vec<_> = mutants.iter().copied().filter(is_loaded_by_it).collect();
    // After a step that builds, the runner would not load the file that its hook changes.
    let needs_no_step = check.target.suite.route == TestSelectionMethod::Replay;
    if !call.runner.shares_a_start() || !needs_no_step || wanted.len() < 2 {
        return Ok(BTreeMap::new());
    }
    // The mutants of one function stay together, since the same tests catch them.
    let size = wanted.len().div_ceil(others.len() + 1).max(MIN_BATCH);
    let batches: Vec<_> = wanted.chunks(size).collect();
    let outcomes = workers::run_in_parallel(suite_runner, others, &batches, |suite_runner, batch| {
        Ok(ControlFlow::Continue(try_batch(check, suite_runner, batch)?))
    })?;
    Ok(outcomes.into_iter().flatten().collect())
}

/// Starts the runner once for all of `batch`, and returns the index and the outcome of each mutant that it could tell.
fn try_batch(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    batch: &[&MutantInFile],
) -> Result<Vec<(usize, MutantOutcome)>, Fault> {
    let time = check.time_for_a_batch(suite_runner);
    let request = MutantBatch {
        mutants: batch
            .iter()
            .map(|placed| (placed.path, &placed.mutant.splice))
            .collect(),
        seconds: time.as_secs(),
        seconds_each: check.full_limit.as_secs(),
    };
    let purpose = format!("{} mutants", batch.len());
    let suite_run = SuiteRun {
        mode: TestRunMode::EachMutant(&request),
        limit: Some(time),
        ..SuiteRun::of(&purpose, check.target.suite, check.target.tests)
    };
    let mut reported: Vec<Option<MutantOutcome>> = Vec::new();
    suite_runner.run_and_inspect(&check.change.candidate.revision, suite_run, |finished| {
        let list = finished
            .calls()
            .first()
            .and_then(|(_, report)| report.read("fates").ok());
        reported = list
            .and_then(|list| serde_json::from_str(&list).ok())
            .unwrap_or_default();
    })?;
    let mut outcomes = Vec::new();
    for (placed, outcome) in batch.iter().zip(reported) {
        let Some(outcome) = outcome else { continue };
        let _span = placed.span().entered();
        tracing::debug!(?outcome, "tried the mutant after a shared start");
        outcomes.push((placed.index, outcome));
    }
    Ok(outcomes)
}
