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

/// A revision in which some stretches log that they are reached.
pub struct MarkedCode {
    /// `None` if no stretch could be marked.
    pub revision: Option<Revision>,
    /// For each stretch, the marks that must all be reached. `None` if it cannot be marked.
    needed: Vec<Option<BTreeSet<usize>>>,
}

impl MarkedCode {
    pub fn of(side: &ChangeSide, stretches: &[CodeStretch]) -> Result<MarkedCode, Fault> {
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
        let revision = if texts.is_empty() {
            None
        } else {
            Some(side.rewritten(texts)?)
        };
        Ok(MarkedCode { revision, needed })
    }

    /// What `log` shows of each stretch. It must be the log of tests that all passed.
    pub fn read(self, log: &str) -> Vec<StretchExecution> {
        let reached: BTreeSet<usize> = log.lines().filter_map(|line| line.parse().ok()).collect();
        let execution = |marks: Option<BTreeSet<usize>>| match marks {
            Some(marks) if marks.is_empty() => StretchExecution::NothingToExecute,
            Some(marks) if marks.is_subset(&reached) => StretchExecution::Executed,
            _ => StretchExecution::NotExecuted,
        };
        self.needed.into_iter().map(execution).collect()
    }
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
    let marked = MarkedCode::of(&side, stretches)?;
    let log = match &marked.revision {
        Some(revision) => log_of_passing_tests(suite_runner, measured, only.to_vec(), revision)?,
        None => String::new(),
    };
    Ok(marked.read(&log))
}

fn log_of_passing_tests(
    suite_runner: &mut SuiteRunner,
    measured: &MeasuredSuite,
    mut only: Vec<TestId>,
    marked: &Revision,
) -> Result<String, Fault> {
    if only.is_empty() && has_a_failure(&measured.results) {
        only.extend(passing(&measured.results).cloned());
    }
    let mut log = String::new();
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
                log += &read_left_file(&finished.files.join(PROBE_LOG)).unwrap_or_default();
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
    Ok(log)
}

pub fn has_a_failure(results: &TestResults) -> bool {
    results.failing().next().is_some() || !results.faults.is_empty() || results.was_stopped
}

fn passing(results: &TestResults) -> impl Iterator<Item = &TestId> {
    results.tests.keys().filter(|id| results.passes(id))
}
