//! Checks that a loop's attempts lead from its first inventory to its last, with none missing, repeated or mixed up.

use super::contract::FixerKind;
use super::record::{FixAttempt, FixOutcome};

/// The end of a chain of attempts so far, which the next attempt must follow.
pub struct LastFixAttemptLink<'a> {
    pub count: usize,
    pub id: &'a str,
    pub inventory: &'a str,
}

/// Checks that `attempts` lead from the inventory `baseline` to the inventory `result`.
pub fn validate(baseline: &str, attempts: &[FixAttempt], result: &str) -> Result<(), String> {
    let mut end = LastFixAttemptLink {
        count: 0,
        id: baseline,
        inventory: baseline,
    };
    for attempt in attempts {
        end.admits(attempt)?;
        let inventory = attempt
            .accepted()
            .map_or(end.inventory, |candidate| &candidate.inventory);
        end = LastFixAttemptLink {
            count: end.count + 1,
            id: &attempt.id,
            inventory,
        };
    }
    if end.inventory != result {
        return Err("the accepted attempts do not end at the result's inventory, so one is missing".to_owned());
    }
    Ok(())
}

impl LastFixAttemptLink<'_> {
    /// Checks that `attempt` is a sound next link.
    pub fn admits(&self, attempt: &FixAttempt) -> Result<(), String> {
        let FixAttempt {
            id,
            previous,
            record,
            contract,
        } = attempt;
        let number = self.count + 1;
        let hash = contract.hash();
        let is_accepted = record.outcome == FixOutcome::Accepted;
        let inventory = record.candidate.as_ref().map(|candidate| &candidate.inventory);
        let launched_for = record.execution.as_ref().map(|execution| &execution.contract_hash);
        let verified = record.verification.as_ref().map(|verification| &verification.candidate);
        let faults = [
            (contract.attempt < number, "repeats an earlier one"),
            (contract.attempt > number, "is missing, or out of order"),
            (previous != self.id, "does not follow the one before it"),
            (
                contract.baseline != self.inventory,
                "starts from another tree than the last that was accepted",
            ),
            (record.contract_hash != hash, "has the record of another contract"),
            (
                launched_for != (contract.fixer == FixerKind::Agent).then_some(&hash),
                "lacks its engine's launch, or has another's",
            ),
            (
                verified.is_some() && verified != inventory,
                "has the verification of another candidate",
            ),
            (
                is_accepted && verified.is_none(),
                "was accepted with no verified candidate",
            ),
            (
                is_accepted == record.cause.is_some() || record.reason.is_empty(),
                "has no reason that fits its outcome",
            ),
            (
                *id != FixAttempt::link(previous, contract.clone(), record.clone()).id,
                "was changed after it was made",
            ),
        ];
        for (applies, fault) in faults {
            if applies {
                return Err(format!("attempt {number} {fault}"));
            }
        }
        Ok(())
    }
}
