//! Finds the cheapest way to run a few tests of a suite by themselves.

use std::time::Duration;

use anyhow::Result;

use super::bench::{Bench, Trial};
use super::commands::{Route, Suite};
use super::runners::results::Results;
use crate::run::ids::Revision;
use crate::run::verification::{Outcome, TestId};

/// Sets the route of `suite` by trying each on `tests`, which pass on `revision` in the whole suite.
/// Returns the results that count as one run of them.
pub fn settle_route(
    bench: &mut Bench,
    revision: &Revision,
    suite: &mut Suite,
    tests: &[TestId],
    purpose: &str,
    limit: Duration,
) -> Result<Results> {
    let all_pass = |results: &Results| tests.iter().all(|id| results.passes(id));
    let mut run = |route| {
        suite.route = route;
        bench.run_through(
            revision,
            Trial { limit: Some(limit), ..Trial::of(purpose, suite, tests) },
            &tests.iter().collect(),
        )
    };
    let replayed = run(Route::Replay)?;
    if all_pass(&replayed) {
        return Ok(replayed);
    }
    // A test may fail for want of an earlier step. If it passes the next time without one, it is unstable.
    if tests.iter().any(|id| replayed.fails(id)) && all_pass(&run(Route::Replay)?) {
        return Ok(replayed);
    }
    let within = run(Route::WithinCommand)?;
    if tests.iter().all(|id| within.outcome(id).is_some_and(|outcome| outcome != Outcome::Skipped)) {
        return Ok(within);
    }
    run(Route::WholeSuite)
}
