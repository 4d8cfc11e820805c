//! Finds the cheapest way to run a few tests of a suite by themselves.

use std::time::Duration;

use anyhow::Result;

use super::runners::results::TestResults;
use super::suite::{Suite, TestSelectionMethod};
use super::suite_runner::{SuiteRun, SuiteRunner};
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::{TestId, TestOutcome};

/// Sets the route of `suite` by trying each on `tests`, which pass on `revision` in the whole suite.
/// Returns the results that count as one run of them.
pub fn settle_route(
    suite_runner: &mut SuiteRunner,
    revision: &Revision,
    suite: &mut Suite,
    tests: &[TestId],
    purpose: &str,
    limit: Duration,
) -> Result<TestResults, Fault> {
    let all_pass = |results: &TestResults| tests.iter().all(|id| results.passes(id));
    let mut run = |route| {
        suite.route = route;
        let suite_run = SuiteRun::of(purpose, suite, tests).limited_to(limit);
        suite_runner.run_through(revision, suite_run, &tests.iter().collect())
    };
    let replayed = run(TestSelectionMethod::Replay)?;
    if all_pass(&replayed) {
        return Ok(replayed);
    }
    // A test may fail for want of an earlier step. If it passes the next time without one, it is unstable.
    if tests.iter().any(|id| replayed.fails(id)) && all_pass(&run(TestSelectionMethod::Replay)?) {
        return Ok(replayed);
    }
    let within = run(TestSelectionMethod::WithinCommand)?;
    if tests.iter().all(|id| {
        within
            .outcome(id)
            .is_some_and(|outcome| outcome != TestOutcome::Skipped)
    }) {
        return Ok(within);
    }
    run(TestSelectionMethod::WholeSuite)
}

/// Rust compiles each doctest anew for every run, so those are left out where there are other tests.
pub fn without_slow_doctests(tests: &[TestId]) -> Vec<TestId> {
    let (doctests, others): (Vec<_>, Vec<_>) = tests.iter().cloned().partition(TestId::is_a_rust_doctest);
    if others.is_empty() { doctests } else { others }
}
