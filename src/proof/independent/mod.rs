//! Tries the tests that a reviewing agent has written, on both sides of a change.
//!
//! These tests stay out of the source until the work is accepted, so no Builder has them to edit. `files` takes them
//! from the agent's copy, `overlay` lays them over each later source, and `trial` runs them.

mod claim;
mod files;
pub mod overlay;
mod survivors;
mod trial;
mod tried_test;

pub use self::claim::IndependentClaim;
use self::files::TakenTests;
use self::trial::Trial;
use super::change::ChangeSide;
use super::measure::SuiteSurvey;
use super::pipeline::NO_RUNNER;
use super::suite_runner::SuiteRunner;
use crate::model::fault::Fault;
use crate::model::ids::some_of;
use crate::model::independent_tests::IndependentProof;

pub fn run(suite_runner: &mut SuiteRunner, claim: &IndependentClaim) -> Result<IndependentProof, Fault> {
    let repository = &suite_runner.check_runner.repository;
    let side = ChangeSide::of(repository, claim.candidate)?;
    let taken = TakenTests::from_the_copy(repository, claim)?;
    let mut dropped = taken.dropped;
    if taken.tests.is_empty() && claim.earlier.is_empty() {
        return Ok(IndependentProof {
            tests: dropped,
            ..IndependentProof::default()
        });
    }

    let offer = suite_runner.offer(&side)?;
    let survey = SuiteSurvey {
        side: &side,
        offer: &offer,
        inherited: &[],
        purpose: "the suite, ahead of the independent tests",
        is_base: false,
    };
    let alone = survey.run(suite_runner)?;
    let mut new_tests = taken.tests;
    let mut trial = Trial::begin(suite_runner, claim, &alone, &taken.revision)?;
    let mut broken = trial.broken_tests(suite_runner)?;
    if !new_tests.is_empty() && (alone.suite.calls.is_empty() || !broken.is_empty()) {
        let without_new = Trial::begin(suite_runner, claim, &alone, &claim.with_earlier)?;
        let broken_anyway = without_new.broken_tests(suite_runner)?;
        broken.retain(|name| !broken_anyway.contains(name));
        let why = if alone.suite.calls.is_empty() {
            Some(NO_RUNNER.to_owned())
        } else {
            (!broken.is_empty()).then(|| {
                format!(
                    "With the new files, these other tests fail or never run: {}.",
                    some_of(&broken)
                )
            })
        };
        if let Some(why) = why {
            dropped.extend(new_tests.drain(..).map(|test| files::drop_test(test, &why)));
            trial = without_new;
        }
    }

    let mut proof = trial.finish(suite_runner, new_tests)?;
    proof.tests.extend(dropped);
    proof.logs = std::mem::take(&mut suite_runner.logs);
    Ok(proof)
}
