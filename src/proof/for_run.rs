//! The proofs that a run asks for.

use anyhow::{Context, Result};

use super::change::Change;
use super::measure::SuiteSurvey;
use super::pipeline::{self, ProofOutcome};
use super::selection::settle_route;
use super::suite_runner::{SuiteRunner, patience_after};
use super::syntax::Language;
use super::{for_verify, lifecycle, mutation, reproduction, varying_names};
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::pause::Pause;
use crate::jobs::run::rules::proof_record::{Mutation, ProofClaim, ProofRecord};
use crate::jobs::run::rules::proving::{self, ProofPart, ProofPartResult};
use crate::jobs::run::rules::reason::ReasonCode;
use crate::jobs::run::rules::state::RunState;

/// The whole proof of the change that is under review.
pub fn of_a_review(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> Result<ProofRecord> {
    let (base, candidate) = (state.start.origin().clone(), state.source.clone());
    let (tests, guards, allowed) = Default::default();
    let claim = ProofClaim { base, candidate, tests, guards, needs_a_proven_test: true, allowed };
    let outcome = for_verify::run(check_runner, &claim, &[], !state.settings.skips_mutation, cancel_token, &|_| {});
    // Nobody can mend the commit that is under review, so that it breaks the set-up is a result.
    outcome.or_else(|error| {
        let Some(pause @ Pause::SetupFailed(_)) = error.downcast_ref() else { return Err(error) };
        let mut record = ProofRecord::default();
        record.object(ReasonCode::RunnerFailed, pause.row(state).cause, "");
        Ok(record)
    })
}

/// One part of the proof of the current round.
pub fn prove(
    check_runner: &CheckRunner,
    state: &RunState,
    part: ProofPart,
    cancel_token: &CancelToken,
) -> Result<ProofPartResult> {
    let claim = proving::claim(state).context("no proof is due")?;
    let change = || Change::between(&check_runner.repository, &claim.base, &claim.candidate);
    let open = |revision| SuiteRunner::open(check_runner, revision, cancel_token, &|_| {});
    Ok(match part {
        ProofPart::Tests => {
            let adds_code = || {
                anyhow::Ok(
                    check_runner
                        .repository
                        .changes(&claim.base.tree, &claim.candidate.tree)?
                        .iter()
                        .any(|change| Language::of(&change.path).is_some()),
                )
            };
            ProofPartResult::Tests(Box::new(match state.baseline.is_some() || adds_code()? {
                true => {
                    let mut suite_runner = open(&claim.base)?;
                    let ProofOutcome { mut record, suite, stop } =
                        pipeline::run(&mut suite_runner, &claim, &change()?)?;
                    if let Some(pause) = stop {
                        return Err(pause.into());
                    }
                    if let Some(seen) = &state.study.reproduction {
                        reproduction::hold_to(seen, &mut suite_runner, &suite, &claim, &mut record)?;
                    }
                    record
                }
                false => {
                    let mut record = ProofRecord::default();
                    record.object(ReasonCode::NoRunner, pipeline::NO_RUNNER, "");
                    record
                }
            }))
        }
        ProofPart::Mutation => {
            let proof = state.execution.round.proof.as_ref().context("nothing is proven yet")?;
            ProofPartResult::Mutation(mutate(&mut open(&claim.candidate)?, &change()?, proof)?)
        }
        ProofPart::Lifecycle => {
            let (mut suite_runner, declared) = (open(&claim.candidate)?, proving::declarations(state));
            let observed =
                declared.iter().map(|one| lifecycle::observe(&mut suite_runner, &claim.base, &claim.candidate, one));
            ProofPartResult::Lifecycle(observed.collect::<Result<_>>()?)
        }
    })
}

/// The calls of a suite hold its variables, and so are in no journal. They are recorded again here.
fn mutate(suite_runner: &mut SuiteRunner, change: &Change, proof: &ProofRecord) -> Result<Mutation> {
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
    mutation::run(suite_runner, change, &measured.suite, proof)
}
