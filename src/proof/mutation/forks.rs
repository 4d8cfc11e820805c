//! Tries Python's mutants in forks of a test runner that has started once.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::check::MutationCheck;
use super::mutant_loop::{MutantInFile, MutantOutcome};
use super::workers;
use crate::model::fault::Fault;
use crate::proof::runners::request::{MutantBatch, TestRunMode};
use crate::proof::suite::TestSelectionMethod;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner};
use crate::proof::syntax::Language;

/// A further start of the runner costs about as much as this many forks.
const MIN_BATCH: usize = 8;

/// Returns the outcome of each mutant that a fork could tell, by its index.
pub fn try_all<'r>(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner<'r>,
    others: &mut [SuiteRunner<'r>],
    mutants: &[&MutantInFile],
) -> Result<BTreeMap<usize, MutantOutcome>, Fault> {
    let forkable: Vec<_> = mutants
        .iter()
        .copied()
        .filter(|placed| placed.source.language == Language::Python)
        .collect();
    // After a step that builds, the runner would not load the file that a fork changes.
    let can_fork = check.target.suite.route == TestSelectionMethod::Replay
        && matches!(check.target.calls()[..], [only] if only.runner.can_fork());
    if !can_fork || forkable.len() < 2 {
        return Ok(BTreeMap::new());
    }
    // The mutants of one function stay together, since the same tests catch them.
    let size = forkable.len().div_ceil(others.len() + 1).max(MIN_BATCH);
    let batches: Vec<_> = forkable.chunks(size).collect();
    let forked = workers::run_in_parallel(suite_runner, others, &batches, |suite_runner, batch| {
        Ok(ControlFlow::Continue(try_in_forks(check, suite_runner, batch)?))
    })?;
    Ok(forked.into_iter().flatten().collect())
}

/// Starts the runner once for all of `batch`, and returns the index and the outcome of each mutant that it could tell.
fn try_in_forks(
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
        mode: TestRunMode::Fork(&request),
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
        tracing::debug!(?outcome, "tried the mutant in a fork");
        outcomes.push((placed.index, outcome));
    }
    Ok(outcomes)
}
