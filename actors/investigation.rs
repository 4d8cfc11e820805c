//! The supervision tree of an investigation: a Watchdog, an Orchestrator, and an actor for the turn or the tool under way.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::deadlines::Deadlines;
use super::orchestrator::{OrchestratorState, Reply, WorkSpawner};
use crate::host::faults;
use crate::host::process::cancel::CancelToken;
use crate::host::secrets::redaction;
use crate::jobs::investigate::rules::job::JobStatus;
use crate::jobs::investigate::rules::machine::{Event, Investigation, Work};
use crate::jobs::investigate::work::context::InvestigationContext;
use crate::journal::database::Journal;
use crate::journal::inbox::Inbox;
use crate::model::fault::Fault;

#[derive(Clone)]
struct InvestigationSpawner {
    job_context: Arc<InvestigationContext>,
    deadlines: Arc<Deadlines>,
}

/// Works until the job stops. A signal pauses it at once.
pub fn supervise(journal: Journal<Investigation>, job_context: InvestigationContext) -> Result<Investigation> {
    let (deadlines, inbox) = (Arc::<Deadlines>::default(), Inbox::of(&job_context.folder));
    let orchestrator_state = OrchestratorState::new(
        journal,
        InvestigationSpawner { job_context: job_context.into(), deadlines: deadlines.clone() },
    );
    let _open = orchestrator_state.post().on_a_letter(&inbox)?;
    let _listening = orchestrator_state
        .post()
        .on_a_signal(|| Event::Stopped(JobStatus::Paused, "It was interrupted.".to_owned()))?;
    orchestrator_state.watched(deadlines, Event::Crashed, async {})
}

impl WorkSpawner<Investigation> for InvestigationSpawner {
    fn start(&mut self, state: &Investigation, _: &Work, cancel_token: CancelToken, reply: Reply<Investigation>) {
        let (InvestigationSpawner { job_context, deadlines }, state) = (self.clone(), state.clone());
        let job = move || {
            faults::point("step");
            let (own, used) = (cancel_token.child(), Duration::from_millis(state.job.usage.milliseconds));
            let left = Duration::from_secs(state.job.policy.budgets.max_seconds).saturating_sub(used);
            let outcome = own.cancel_after(left, || job_context.work(&state, &deadlines, &own));
            let failed = |fault: Fault| Event::Stopped(JobStatus::Failed, redaction::redact(&fault.to_string()));
            outcome.map_or_else(|error| (!cancel_token.is_cancelled()).then(|| failed(error)), Some)
        };
        reply.after(job, Event::Crashed);
    }

    fn inbox(&self) -> Inbox {
        Inbox::of(&self.job_context.folder)
    }

    fn crashed(error: String) -> Event {
        Event::Crashed(error)
    }
}
