//! Runs the mutants of a change whose tests were proven earlier.

use anyhow::Result;

use crate::model::fault::Fault;
use crate::model::proof_record::{Mutation, ProofRecord};
use crate::proof::change::Change;
use crate::proof::measure::SuiteSurvey;
use crate::proof::selection::settle_route;
use crate::proof::suite_runner::{SuiteRunner, patience_after};
use crate::proof::varying_names;

/// The calls of a suite hold its variables, and so are in no journal. They are recorded again here.
pub fn run(suite_runner: &mut SuiteRunner, change: &Change, proof: &ProofRecord) -> Result<Mutation, Fault> {
    const PURPOSE: &str = "the suite, ahead of its mutants";
    let (side, offer) = (&change.candidate, suite_runner.offer(&change.candidate)?);
    let mut measured =
        SuiteSurvey { side, offer: &offer, inherited: &[], purpose: PURPOSE, is_base: false }.run(suite_runner)?;
    let tests: Vec<_> = proof.proven().map(|test| test.id.clone()).collect();
    if tests.iter().any(|test| !measured.results.tests.contains_key(test)) {
        measured.rerun(suite_runner, 0, PURPOSE)?;
        measured.suite.varying_names = varying_names::learn(&measured.results, &measured.reruns[0]);
    }
    settle_route(suite_runner, &side.revision, &mut measured.suite, &tests, PURPOSE, patience_after(measured.took))?;
    super::run(suite_runner, change, &measured.suite, proof)
}
