//! The changes to old tests that no plan foresaw, and whether it is a person's turn to judge them.

use super::{RunState, proving};
use crate::jobs::run::rules::types::pause::UnforeseenTestChanges;
use crate::model::proof_record::{ProofRecord, TestStatus};
use crate::model::reason::{ProofReason, ProofReasonCode, guard_fails_on_the_base};

/// The round's changes to old tests, if the proof has nothing else against it and a person could accept them all.
pub fn unforeseen(state: &RunState) -> Option<UnforeseenTestChanges> {
    let proof = state.round().proof.as_ref()?;
    let reasons = proving::blocking(state);
    let mut tests = Vec::new();
    for reason in reasons.iter().filter(|reason| !is_of_an_edited_guard(reason, proof)) {
        let names = reason.allowable_tests();
        if reason.code != ProofReasonCode::TestChanged || names.is_empty() {
            return None;
        }
        tests.extend(names);
    }
    if tests.is_empty() {
        return None;
    }
    Some(UnforeseenTestChanges {
        are_new_expectations: are_new_expectations(proof, tests.len()),
        reasons: reasons.into_iter().cloned().collect(),
        tests,
    })
}

/// Takes in the names that a person has given to `--allow-test-change`. A name that is wider than the proof's
/// objections, such as a file's, accepts the changed tests in it as they are, and excuses nothing else. Where
/// the proof has found no changed test, the name counts as it would in a plan's `may_change_tests`.
pub fn accept(state: &mut RunState, names: &[String]) {
    let proof = state.round().proof.as_ref().or(state.execution.previous.proof.as_ref());
    let forms = proof.map(|proof| proof.changed_test_forms.clone()).unwrap_or_default();
    let reasons = proof.into_iter().flat_map(|proof| &proof.reasons);
    let objected_to: Vec<_> = reasons.flat_map(ProofReason::allowable_tests).collect();
    let exact = names
        .iter()
        .filter(|name| forms.is_empty() || objected_to.contains(name));
    state.allowed_test_changes.extend(exact.cloned());
    state.accepted_tests.names.extend_from_slice(names);
    state.accepted_tests.forms.extend(forms);
}

/// A guard that is given a new expected value fails on the base for that reason alone.
fn is_of_an_edited_guard(reason: &ProofReason, proof: &ProofRecord) -> bool {
    let mut edited = proof.edited_tests.iter();
    edited.any(|name| reason.message == guard_fails_on_the_base(name))
}

/// A test that expects something new is still in the suite, and fails on the old code. A weakened one passes there.
fn are_new_expectations(proof: &ProofRecord, count: usize) -> bool {
    let passes_on_the_base = |name: &String| {
        let mut tests = proof.tests.iter();
        tests.any(|test| test.name == *name && test.result == TestStatus::PassesOnBase)
    };
    proof.edited_tests.len() == count && !proof.edited_tests.iter().any(passes_on_the_base)
}
