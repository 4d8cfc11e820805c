//! Whether a passing test executes given stretches of code. The suite runs on a copy that has marks in them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::change::ChangeSide;
use super::measure::MeasuredSuite;
use super::runners::report::read_left_file;
use super::runners::results::TestResults;
use super::suite_runner::{PROBE_LOG, SuiteRun, SuiteRunner, time_limit_after};
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;

/// The marks of a run in which a test fails count for nothing, so it is made again with fewer tests.
const MAX_RUNS: usize = 3;

/// Some bytes of a file.
pub struct CodeStretch {
    pub path: String,
    pub bytes: Range<usize>,
}

/// What the tests showed of one stretch.
#[derive(Clone, Copy, PartialEq)]
pub enum StretchExecution {
    Executed,
    NotExecuted,
    /// It holds only what a compiler checks, such as an import.
    NothingToExecute,
}

/// What the passing tests of `measured` do with each of `stretches`, which are of its revision. Only the tests
/// in `only` count, unless that is empty.
pub fn measure(
    suite_runner: &mut SuiteRunner,
    measured: &MeasuredSuite,
    only: &[TestId],
    stretches: &[CodeStretch],
) -> Result<Vec<StretchExecution>, Fault> {
    let side = ChangeSide::of(&suite_runner.check_runner.repository, &measured.revision)?;
    let mut by_path = BTreeMap::<&str, Vec<usize>>::new();
    for (at, stretch) in stretches.iter().enumerate() {
        by_path.entry(&stretch.path).or_default().push(at);
    }
    let mut needed = vec![None; stretches.len()];
    let mut texts = Vec::new();
    let mut count = 0;
    for (path, source) in side.parse(by_path.keys().copied())? {
        let own = &by_path[path.as_str()];
        let bytes: Vec<_> = own.iter().map(|at| stretches[*at].bytes.clone()).collect();
        let marked = source.marked(&bytes, count);
        for (at, marks) in own.iter().zip(marked.needed) {
            needed[*at] = marks;
        }
        if marked.count > 0 {
            count += marked.count;
            texts.push((path, marked.text));
        }
    }
    let reached = if texts.is_empty() {
        BTreeSet::new()
    } else {
        reached_by_passing_tests(suite_runner, measured, only.to_vec(), &side.rewritten(texts)?)?
    };
    let execution = |marks: Option<BTreeSet<usize>>| match marks {
        Some(marks) if marks.is_empty() => StretchExecution::NothingToExecute,
        Some(marks) if marks.is_subset(&reached) => StretchExecution::Executed,
        _ => StretchExecution::NotExecuted,
    };
    Ok(needed.into_iter().map(execution).collect())
}

fn reached_by_passing_tests(
    suite_runner: &mut SuiteRunner,
    measured: &MeasuredSuite,
    mut only: Vec<TestId>,
    marked: &Revision,
) -> Result<BTreeSet<usize>, Fault> {
    if only.is_empty() && has_a_failure(&measured.results) {
        only.extend(passing(&measured.results).cloned());
    }
    let mut reached = BTreeSet::new();
    for _ in 0..MAX_RUNS {
        let suite_run = SuiteRun {
            is_probe: true,
            ..SuiteRun::of("the tests, to see what they execute", &measured.suite, &only)
                .limited_to(time_limit_after(measured.took))
        };
        let mut again = Vec::new();
        suite_runner.run_and_inspect(marked, suite_run, |finished| {
            let mut results = finished.results();
            measured.suite.identify(&mut results);
            if !has_a_failure(&results) && (!results.tests.is_empty() || finished.receipt.passed()) {
                let log = read_left_file(&finished.files.join(PROBE_LOG)).unwrap_or_default();
                reached.extend(log.lines().filter_map(|line| line.parse::<usize>().ok()));
                return;
            }
            // A runner may be able to select only whole files.
            let spoiled: BTreeSet<_> = results.failing().map(|id| &id.unit).collect();
            again.extend(passing(&results).filter(|id| !spoiled.contains(&id.unit)).cloned());
        })?;
        if again.is_empty() || again == only {
            break;
        }
        only = again;
    }
    Ok(reached)
}

fn has_a_failure(results: &TestResults) -> bool {
    results.failing().next().is_some() || !results.faults.is_empty() || results.was_stopped
}

fn passing(results: &TestResults) -> impl Iterator<Item = &TestId> {
    results.tests.keys().filter(|id| results.passes(id))
}
