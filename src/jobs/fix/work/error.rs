//! The ways in which a fix attempt can end short of an accepted candidate.

use crate::jobs::fix::rules::record::{FixRejection, FixRejectionCause};
use crate::jobs::fix::rules::stop::{FixStop, FixStopReason};
use crate::model::fault::{Fault, FaultKind};

/// Why a step of the loop did not go on.
#[derive(Debug)]
pub enum FixError {
    /// The candidate is at fault. The loop goes on with another.
    Rejected(FixRejection),
    /// No other candidate would fare better.
    Stop(FixStop),
    /// The runner could not do its own work.
    Fault(Fault),
}

impl FixError {
    /// A scanner or a set-up that worked before the candidate, and fails on it, speaks against the candidate.
    pub fn blame_the_candidate(self) -> FixError {
        match self {
            FixError::Stop(FixStop {
                reason: FixStopReason::ScanFailed,
                detail,
            }) => FixRejectionCause::ScannerFailed.because(detail).into(),
            FixError::Fault(
                fault @ Fault {
                    kind: FaultKind::SetupFailed(_),
                    ..
                },
            ) => FixRejectionCause::Regression.because(stop_for(fault).detail).into(),
            other => other,
        }
    }

    /// The stop that this calls for, where no candidate can be blamed.
    pub fn into_stop(self) -> FixStop {
        match self {
            FixError::Rejected(rejection) => FixStopReason::Fault.because(rejection.reason),
            FixError::Stop(stop) => stop,
            FixError::Fault(fault) => stop_for(fault),
        }
    }
}

/// The stop that a fault of the runner's calls for.
pub fn stop_for(fault: Fault) -> FixStop {
    match &fault.kind {
        FaultKind::Sandbox { why } => FixStopReason::UnsafeVerifier.because(format!(
            "Nothing can be contained here: {why}\nTo run with no sandbox at all, add --allow-uncontained-tools."
        )),
        FaultKind::SetupFailed(receipt) => {
            FixStopReason::UnsafeVerifier.because(format!("The set-up {}", receipt.failure()))
        }
        _ => FixStopReason::Fault.because(fault.to_string()),
    }
}

impl From<FixRejection> for FixError {
    fn from(rejection: FixRejection) -> FixError {
        FixError::Rejected(rejection)
    }
}

impl From<FixStop> for FixError {
    fn from(stop: FixStop) -> FixError {
        FixError::Stop(stop)
    }
}

impl<E: Into<Fault>> From<E> for FixError {
    fn from(error: E) -> FixError {
        FixError::Fault(error.into())
    }
}
