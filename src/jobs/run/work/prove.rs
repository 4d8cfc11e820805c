//! The proofs that a run asks for.

use anyhow::{Context, Result};

use super::reproduction;
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::{RunState, proving};
use crate::jobs::run::rules::types::proof_part::ProofPartResult;
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::some_of;
use crate::model::proof_record::{ProofClaim, ProofRecord};
use crate::model::reason::ProofReasonCode;
use crate::proof::change::SourceChange;
use crate::proof::held_out::HeldOutTests;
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
    let claim = ProofClaim {
        base: state.start.origin().clone(),
        candidate: state.source().clone(),
        tests: Vec::new(),
        guards: Vec::new(),
        inherited_guards: Vec::new(),
        needs_a_proven_test: true,
        allowed: Vec::new(),
        accepted: Default::default(),
    };
    let outcome = for_verify::run(
        check_runner,
        &claim,
        &[],
        !state.settings.skips_mutation,
        cancel_token,
        &|_| {},
    );
    // Nobody can mend the commit that is under review, so that it breaks the set-up is a result.
    match outcome {
        Err(fault) if matches!(fault.kind, FaultKind::SetupFailed(_)) => Ok(ProofRecord::of_a_fault(&fault)),
        outcome => outcome,
    }
}

/// The mutation check of the change that the current round has proven.
pub fn by_mutants(
    check_runner: &CheckRunner,
    state: &RunState,
    cancel_token: &CancelToken,
) -> Result<ProofPartResult, Fault> {
    let claim = proving::claim(state).context("no proof is due")?;
    let proof = state.round().proof.as_ref().context("nothing is proven yet")?;
    let mut suite_runner = SuiteRunner::open(check_runner, &claim.candidate, cancel_token, &|_| {})?;
    let change = SourceChange::between(&check_runner.repository, &claim.base, &claim.candidate)?;
    let result = mutation::after_proof::run(&mut suite_runner, &change, proof, &claim.allowed)?;
    Ok(ProofPartResult::Mutation(result))
}

/// The lifecycle check of each class that the request declares.
pub fn by_lifecycle(
    check_runner: &CheckRunner,
    state: &RunState,
    cancel_token: &CancelToken,
) -> Result<ProofPartResult, Fault> {
    let claim = proving::claim(state).context("no proof is due")?;
    let mut suite_runner = SuiteRunner::open(check_runner, &claim.candidate, cancel_token, &|_| {})?;
    let mut observed = Vec::new();
    for declaration in proving::declarations(state) {
        observed.push(lifecycle::observe(
            &mut suite_runner,
            &claim.base,
            &claim.candidate,
            &declaration,
        )?);
    }
    Ok(ProofPartResult::Lifecycle(observed))
}

/// The proof of the current round's tests.
pub fn by_tests(
    check_runner: &CheckRunner,
    state: &RunState,
    cancel_token: &CancelToken,
) -> Result<ProofRecord, Fault> {
    let claim = &proving::claim(state).context("no proof is due")?;
    let unresolved = check_runner
        .repository
        .with_conflict_markers(&claim.candidate, &state.reopening.conflicts)?;
    if !unresolved.is_empty() {
        let mut record = ProofRecord::default();
        let message = format!("Git's markers of a conflict are still in {}.", some_of(&unresolved));
        record.add_reason(ProofReasonCode::ConflictLeft, message, "");
        return Ok(record);
    }
    // A project with no suite can have gained one only through a change to its code.
    let held_out = state
        .settings
        .held_out
        .as_ref()
        .filter(|_| state.remaining().is_empty());
    if state.baseline.is_none() && held_out.is_none() && !changes_code(check_runner, claim)? {
        let mut record = ProofRecord::default();
        record.add_reason(ProofReasonCode::NoRunner, pipeline::NO_RUNNER, "");
        return Ok(record);
    }
    let mut suite_runner = SuiteRunner::open(check_runner, &claim.base, cancel_token, &|_| {})?;
    let change = SourceChange::between(&check_runner.repository, &claim.base, &claim.candidate)?;
    let ProofOutcome {
        mut record,
        suite,
        stop,
    } = pipeline::run(&mut suite_runner, claim, &change)?;
    if let Some(fault) = stop {
        return Err(fault);
    }
    if let Some(reproduced) = &state.analysis.reproduction {
        reproduction::hold_to(reproduced, &mut suite_runner, &suite, claim, &mut record)?;
    }
    if let Some(folder) = held_out {
        let stop = HeldOutTests::read(folder)?.prove(&mut suite_runner, &change.candidate, &suite, &mut record)?;
        if let Some(fault) = stop {
            return Err(fault);
        }
    }
    Ok(record)
}

fn changes_code(check_runner: &CheckRunner, claim: &ProofClaim) -> Result<bool> {
    let changes = check_runner
        .repository
        .changes(&claim.base.tree, &claim.candidate.tree)?;
    Ok(changes.iter().any(|change| Language::of(&change.path).is_some()))
}
