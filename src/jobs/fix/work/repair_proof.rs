//! Puts an agent's repair through the proof that a run's change gets. That proves a test which it adds, and probes it with
//! inputs that no test has.

use super::error::FixError;
use crate::jobs::fix::rules::record::{FixRejectionCause, FixVerification};
use crate::model::ids::Revision;
use crate::model::proof_record::BehaviourChange;
use crate::model::reason::ProofVerdict;
use crate::proof::fix_check::FixCheck;
use crate::proof::probing::RAISES;

/// Only a repair that a test of its own proves may answer otherwise than the old code did. Any repair may answer where
/// that raised an error, as one does that gives a parameter the default `None`.
pub fn ensure_proven(
    verifier: &mut FixCheck,
    sides: [&Revision; 2],
    adds_a_test: bool,
    record: &mut FixVerification,
) -> Result<(), FixError> {
    let proof = verifier.prove(sides, adds_a_test)?;
    let counts = |verdict| verdict == ProofVerdict::Fail || adds_a_test && verdict != ProofVerdict::Pass;
    if let Some(reason) = proof.reasons.iter().find(|reason| counts(reason.code.verdict())) {
        let cause = if adds_a_test {
            FixRejectionCause::WeakTest
        } else {
            FixRejectionCause::Gaming
        };
        return Err(cause
            .because(format!("its proof fails. {} {}", reason.message, reason.detail))
            .into());
    }
    record.proven = proof.proven().map(|test| test.name.clone()).collect();
    record.behaviour_changes = proof.behaviour_changes;
    let mut lost_answers = record
        .behaviour_changes
        .iter()
        .filter(|change| !change.base.starts_with(RAISES));
    match lost_answers.next() {
        Some(BehaviourChange { call, base, candidate }) if !adds_a_test => {
            let reason = format!(
                "it changes behaviour, and adds no test that calls for that: `{call}` gave {base}, and now {candidate}"
            );
            Err(FixRejectionCause::ChangesBehaviour.because(reason).into())
        }
        _ => Ok(()),
    }
}
