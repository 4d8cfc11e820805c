//! What a round must prove, which part of that is due, and what a run makes of the result.

use super::RunState;
use crate::jobs::run::rules::types::analysis::ReproductionResult;
use crate::jobs::run::rules::types::contract::ProofKind;
use crate::jobs::run::rules::types::proof_part::ProofPart;
use crate::jobs::run::rules::types::report::{Finding, FindingSeverity};
use crate::model::lifecycle::{self, LifecycleDeclaration};
use crate::model::proof_record::ProofClaim;
use crate::model::reason::{ProofReason, ProofReasonCode};

/// The last milestone proves the whole change. An earlier one is proven only if its criteria name tests.
pub fn claim(state: &RunState) -> Option<ProofClaim> {
    let contract = state.contract()?;
    let judged = state.judged_criteria();
    let is_last = state.remaining().is_empty();
    let criteria = || {
        contract
            .acceptance_criteria
            .iter()
            .filter(|criterion| judged.contains(&criterion.id))
    };
    let mut tests: Vec<_> = criteria()
        .flat_map(|criterion| state.tests_of(criterion))
        .cloned()
        .collect();
    for test in state.analysis.reproduction.iter().flat_map(ReproductionResult::tests) {
        if !tests.contains(&test.name) {
            tests.push(test.name.clone());
        }
    }
    let allowed = state.changeable_tests();
    let of_the_earlier_run = state.start.follows.iter().flat_map(|earlier| &earlier.guards);
    let inherited_guards: Vec<_> = of_the_earlier_run
        .chain(&state.reopening.guards.tests)
        .cloned()
        .collect();
    let guards = criteria().flat_map(|criterion| &criterion.guards);
    // A test that may change cannot be held to pass on both sides.
    let guards: Vec<_> = guards.filter(|guard| !allowed.contains(guard)).cloned().collect();
    if !is_last && tests.is_empty() && guards.is_empty() && inherited_guards.is_empty() {
        return None;
    }
    let mut accepted = state.accepted_tests.clone();
    accepted.names.retain(|name| !contract.may_change_tests.contains(name));
    let is_preserved = state.is_quick() && state.settings.preserves;
    let changes_behaviour = contract.proof == ProofKind::Change && !is_preserved;
    Some(ProofClaim {
        base: state.start.base.clone(),
        candidate: state.source().clone(),
        tests,
        guards,
        inherited_guards,
        needs_a_proven_test: is_last && (changes_behaviour || state.settings.requires_proof),
        allowed,
        accepted,
    })
}

/// Everything that a person has written to the run: the request, the answers and the feedback.
fn words(state: &RunState) -> Vec<&str> {
    let answers = state.planning.answers.iter().map(|answer| &answer.answer);
    let feedback = &state.planning.feedback;
    [&state.start.request]
        .into_iter()
        .chain(answers)
        .chain(feedback)
        .map(String::as_str)
        .collect()
}

pub fn declarations(state: &RunState) -> Vec<LifecycleDeclaration> {
    lifecycle::declarations(&words(state))
}

pub fn unverified_risk_claims(state: &RunState) -> Vec<String> {
    lifecycle::unverified_claims(&words(state), &declarations(state))
}

/// Why no plan can be approved yet: the runner never guesses what a call should return.
pub fn unstated(state: &RunState) -> Option<String> {
    let LifecycleDeclaration {
        class, family, missing, ..
    } = declarations(state)
        .into_iter()
        .find(|declared| !declared.missing.is_empty())?;
    Some(format!(
        "The request declares {class} as {family}, which the runner will kill and restart. It does not state: {}.",
        missing.join("; ")
    ))
}

/// The part of the round's proof that is to be run next, if any is left.
pub fn due(state: &RunState) -> Option<ProofPart> {
    claim(state)?;
    let Some(proof) = &state.round().proof else {
        return Some(ProofPart::Tests);
    };
    if proof.lifecycle.is_empty() && state.remaining().is_empty() && !declarations(state).is_empty() {
        return Some(ProofPart::Lifecycle);
    }
    (proof.wants_mutation() && !state.settings.skips_mutation).then_some(ProofPart::Mutation)
}

/// The reasons that hold the round back. A project with no runner can still complete, as unproven.
pub fn blocking(state: &RunState) -> Vec<&ProofReason> {
    let Some((claim, proof)) = claim(state).zip(state.round().proof.as_ref()) else {
        return Vec::new();
    };
    let blocks = |reason: &&ProofReason| match reason.code {
        ProofReasonCode::NoRunner | ProofReasonCode::NoChange => {
            state.settings.requires_proof && claim.needs_a_proven_test
        }
        // Work on an old failure may be under way until the last milestone.
        ProofReasonCode::FailsDifferently => state.remaining().is_empty(),
        ProofReasonCode::NoTests => claim.needs_a_proven_test,
        // A suite that could not run before the work holds back only work that had to be proven.
        ProofReasonCode::RunnerFailed => {
            claim.needs_a_proven_test || !claim.tests.is_empty() || proof.counts.base.has_a_pass()
        }
        _ => true,
    };
    proof.reasons.iter().filter(blocks).collect()
}

/// What a Builder is to do about a reason.
fn advice(reason: &ProofReason) -> &'static str {
    match reason.code {
        ProofReasonCode::TestChanged => {
            "Keep the test as it was, unless the request changes what it asserts. A person then sees both forms."
        }
        ProofReasonCode::PassesOnBase | ProofReasonCode::NoTests => "Add a test that fails without the change.",
        code => code.advice(),
    }
}

pub fn findings(state: &RunState) -> Vec<Finding> {
    let defects = blocking(state).into_iter().map(|reason| Finding {
        severity: FindingSeverity::High,
        finding: reason.message.clone(),
        evidence: format!("{}\n{}", advice(reason), reason.detail).trim().to_owned(),
        blocking: true,
    });
    let remarks = state
        .round()
        .proof
        .iter()
        .flat_map(|proof| &proof.audit)
        .map(|remark| Finding {
            severity: FindingSeverity::Medium,
            finding: format!("{remark}."),
            evidence: remark.code.clone(),
            blocking: false,
        });
    let mut findings: Vec<_> = defects.collect();
    let new_remarks: Vec<_> = remarks
        .filter(|remark| findings.iter().all(|known| known.finding != remark.finding))
        .collect();
    findings.extend(new_remarks);
    findings
}

/// A test is proven when the runner has seen it, by name, fail before the change and pass after it.
pub fn is_unproven(state: &RunState) -> bool {
    state
        .round()
        .proof
        .as_ref()
        .is_none_or(|proof| proof.proven().next().is_none())
}
