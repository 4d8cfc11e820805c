//! Runs the mutants of a change whose tests were proven earlier.

use super::changed_lines;

use crate::model::fault::Fault;
use crate::model::proof_record::{MutationResult, ProofRecord};
use crate::proof::change::SourceChange;
use crate::proof::measure::SuiteSurvey;
use crate::proof::selection::settle_route;
use crate::proof::suite_runner::{SuiteRunner, time_limit_after};
use crate::proof::varying_names;

/// The calls of a suite hold its variables, and so are in no journal. They are recorded again here.
pub fn run(
    suite_runner: &mut SuiteRunner,
    change: &SourceChange,
    proof: &ProofRecord,
    allowed: &[String],
) -> Result<MutationResult, Fault> {
    const PURPOSE: &str = "the suite, ahead of its mutants";
    let side = &change.candidate;
    let offer = suite_runner.offer(side)?;
    let survey = SuiteSurvey {
        side,
        offer: &offer,
        inherited: &[],
        purpose: PURPOSE,
        is_base: false,
    };
    let mut measured = survey.run(suite_runner)?;
    let tests: Vec<_> = proof.proven().map(|test| test.id.clone()).collect();
    if tests.iter().any(|test| !measured.results.tests.contains_key(test)) {
        measured.rerun(suite_runner, 0, PURPOSE)?;
        measured.suite.varying_names = varying_names::learn(&measured.results, &measured.reruns[0]);
    }
    settle_route(
        suite_runner,
        &side.revision,
        &mut measured.suite,
        &tests,
        PURPOSE,
        time_limit_after(measured.took),
    )?;
    changed_lines::run(suite_runner, change, &measured.suite, proof, allowed)
}
