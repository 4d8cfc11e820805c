//! The proofs that a run asks for.

use anyhow::{Context, Result};

use super::reproduction;
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::{RunState, proving};
use crate::jobs::run::rules::types::proof_part::{ProofPart, ProofPartResult};
use crate::model::fault::{Fault, FaultKind};
use crate::model::proof_record::{ProofClaim, ProofRecord};
use crate::model::reason::ReasonCode;
use crate::proof::change::Change;
use crate::proof::pipeline::{self, ProofOutcome};
use crate::proof::suite_runner::SuiteRunner;
use crate::proof::syntax::Language;
use crate::proof::{for_verify, lifecycle, mutation};

/// The whole proof of the change that is under review.
pub fn of_a_review(
    check_runner: &CheckRunner,
    state: &RunState,
    cancel_token: &CancelToken,
) -> Result<ProofRecord, Fault> {
    let (base, candidate) = (state.start.origin().clone(), state.source().clone());
    let (tests, guards, allowed) = Default::default();
    let claim = ProofClaim { base, candidate, tests, guards, needs_a_proven_test: true, allowed };
    let outcome = for_verify::run(check_runner, &claim, &[], !state.settings.skips_mutation, cancel_token, &|_| {});
    // Nobody can mend the commit that is under review, so that it breaks the set-up is a result.
    match outcome {
        Err(fault) if matches!(fault.kind, FaultKind::SetupFailed(_)) => Ok(ProofRecord::of_a_fault(&fault)),
        outcome => outcome,
    }
}

/// One part of the proof of the current round.
pub fn prove(
    check_runner: &CheckRunner,
    state: &RunState,
    part: ProofPart,
    cancel_token: &CancelToken,
) -> Result<ProofPartResult, Fault> {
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
                    if let Some(fault) = stop {
                        return Err(fault);
                    }
                    if let Some(seen) = &state.analysis.reproduction {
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
            let proof = state.round().proof.as_ref().context("nothing is proven yet")?;
            ProofPartResult::Mutation(mutation::again::run(&mut open(&claim.candidate)?, &change()?, proof)?)
        }
        ProofPart::Lifecycle => {
            let (mut suite_runner, declared) = (open(&claim.candidate)?, proving::declarations(state));
            let observed =
                declared.iter().map(|one| lifecycle::observe(&mut suite_runner, &claim.base, &claim.candidate, one));
            ProofPartResult::Lifecycle(observed.collect::<Result<_, _>>()?)
        }
    })
}
