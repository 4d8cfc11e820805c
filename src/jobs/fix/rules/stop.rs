//! Why a fix loop stops.

use serde::{Deserialize, Serialize};

use crate::model::spelling::spelled;
use crate::model::stop::{NextAction, Stop};

/// Why a loop has stopped, with a message for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixStop {
    pub reason: FixStopReason,
    pub detail: String,
}

/// The kinds of stop, as `report.json` names them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixStopReason {
    Satisfied,
    ManualWorkOnly,
    NoGo,
    NoImprovement,
    RepeatedCause,
    BudgetExhausted,
    UnsafeVerifier,
    ScanFailed,
    EngineFailed,
    StaleProposal,
    Interrupted,
    Cancelled,
    Fault,
}

impl FixStopReason {
    pub fn because(self, detail: impl Into<String>) -> FixStop {
        FixStop {
            reason: self,
            detail: detail.into(),
        }
    }

    /// Whether the loop came to an end of its own, and was not kept from one.
    pub fn is_a_verdict(self) -> bool {
        use FixStopReason::*;
        matches!(
            self,
            Satisfied | ManualWorkOnly | NoGo | NoImprovement | RepeatedCause | BudgetExhausted
        )
    }
}

impl From<&FixStop> for Stop {
    fn from(stop: &FixStop) -> Stop {
        let cause = stop.detail.clone();
        match stop.reason {
            FixStopReason::Satisfied => Stop::complete(Some(cause)),
            FixStopReason::Cancelled => Stop::cancelled(cause),
            FixStopReason::Interrupted => Stop::paused(cause),
            reason => {
                let next_action = if reason.is_a_verdict() {
                    NextAction::Ended
                } else {
                    NextAction::Resume
                };
                Stop {
                    status: spelled(&reason).to_uppercase(),
                    cause: Some(cause),
                    next_action,
                }
            }
        }
    }
}

/// The stop for a limit that has been reached. `limit` says which one, in words.
pub(super) fn out_of(limit: &str) -> FixStop {
    FixStopReason::BudgetExhausted.because(format!("{limit}. Change it, and give the same command again."))
}
