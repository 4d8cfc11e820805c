//! The supervision tree of `fix`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::fixer::{FixTask, FixWorker};
use super::tree::{ChildId, ChildOf, ChildSpec, SignalResponse, SupervisedJob};
use super::{supervisor, worker};
use crate::host::process::signals::TerminationSignal;
use crate::jobs::fix::rules::machine::{FixInput, FixState, FixStopReason, FixWork};
use crate::jobs::fix::work::context::FixContext;
use crate::journal::database::Journal;

const FIXER: &str = "Fixer";

/// Works until the loop stops.
pub fn supervise(journal: Journal<FixState>, job_context: Arc<FixContext>) -> Result<FixState> {
    supervisor::supervise(SupervisedFix { job_context }, journal)
}

struct SupervisedFix {
    job_context: Arc<FixContext>,
}

impl SupervisedJob for SupervisedFix {
    type Machine = FixState;
    type Kind = &'static str;
    type Task = FixTask;

    const CHILDREN: &'static [ChildSpec<Self>] = &[
        ChildSpec::Watchdog("Watchdog"),
        ChildSpec::ProgressReporter,
        ChildSpec::Orchestrator("Orchestrator"),
        ChildSpec::Worker(FIXER, |fix, name, watchdog| {
            worker::start(name, FixWorker::new(fix.job_context.clone(), watchdog))
        }),
    ];

    fn folder(&self) -> &Path {
        self.job_context.out()
    }

    fn task_for(&self, state: &FixState, work: &FixWork) -> (ChildOf<Self>, FixTask) {
        (
            ChildId::only(FIXER),
            FixTask {
                work: work.clone(),
                state: state.clone(),
            },
        )
    }

    fn committed(&self, state: &FixState) {
        if state.is_pausing {
            self.job_context.pause_token.cancel();
        }
    }

    fn crashed(child: &ChildOf<Self>, error: String) -> FixInput {
        FixInput::Crashed(child.failure(error))
    }

    /// A signal stops the loop at once. An engine's finished answer is on disk, and is not paid for again.
    fn on_signal(_: TerminationSignal, _: bool) -> SignalResponse<FixInput> {
        let input = FixInput::Halted(FixStopReason::Interrupted.because("It was interrupted."));
        SignalResponse {
            input,
            keeps_listening: false,
        }
    }
}
