//! The supervision tree of an investigation.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::investigator::{InvestigationTask, Investigator};
use super::tree::{ChildId, ChildOf, ChildSpec, SignalResponse, SupervisedJob};
use super::{supervisor, worker};
use crate::host::process::signals::TerminationSignal;
use crate::jobs::investigate::rules::job::InvestigationStatus;
use crate::jobs::investigate::rules::machine::{InvestigationEvent, InvestigationState, InvestigationWork};
use crate::jobs::investigate::work::context::InvestigationContext;
use crate::journal::database::Journal;

const INVESTIGATOR: &str = "Investigator";

/// Works until the investigation stops.
pub fn supervise(
    journal: Journal<InvestigationState>,
    job_context: InvestigationContext,
) -> Result<InvestigationState> {
    supervisor::supervise(
        SupervisedInvestigation {
            job_context: Arc::new(job_context),
        },
        journal,
    )
}

struct SupervisedInvestigation {
    job_context: Arc<InvestigationContext>,
}

impl SupervisedJob for SupervisedInvestigation {
    type Machine = InvestigationState;
    type Kind = &'static str;
    type Task = InvestigationTask;

    const CHILDREN: &'static [ChildSpec<Self>] = &[
        ChildSpec::Watchdog("Watchdog"),
        ChildSpec::ProgressReporter,
        ChildSpec::Orchestrator("Orchestrator"),
        ChildSpec::Worker(INVESTIGATOR, |investigation, name, watchdog| {
            worker::start(name, Investigator::new(investigation.job_context.clone(), watchdog))
        }),
    ];

    fn folder(&self) -> &Path {
        &self.job_context.folder
    }

    fn task_for(&self, state: &InvestigationState, work: &InvestigationWork) -> (ChildOf<Self>, InvestigationTask) {
        (
            ChildId::only(INVESTIGATOR),
            InvestigationTask {
                work: work.clone(),
                state: state.clone(),
            },
        )
    }

    fn committed(&self, state: &InvestigationState) {
        if state.is_pausing {
            self.job_context.pause_token.cancel();
        }
    }

    fn crashed(child: &ChildOf<Self>, error: String) -> InvestigationEvent {
        InvestigationEvent::Crashed(child.failure(error))
    }

    /// A signal pauses the investigation at once.
    fn on_signal(_: TerminationSignal, _: bool) -> SignalResponse<InvestigationEvent> {
        let input = InvestigationEvent::Stopped(InvestigationStatus::Paused, "It was interrupted.".to_owned());
        SignalResponse {
            input,
            keeps_listening: false,
        }
    }
}
