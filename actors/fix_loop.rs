//! The supervision tree of `fix`: a Watchdog, an Orchestrator, and an actor for the attempt under way.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::deadlines::Deadlines;
use super::orchestrator::{OrchestratorState, Reply, WorkSpawner};
use crate::host::faults;
use crate::host::process::cancel::CancelToken;
use crate::host::process::suspension::Stopwatch;
use crate::jobs::fix::rules::machine::{FixLoop, FixStopReason, Input, Work};
use crate::jobs::fix::work::attempt::FixContext;
use crate::jobs::fix::work::error::FixError;
use crate::journal::database::Journal;
use crate::journal::inbox::Inbox;

#[derive(Clone)]
struct FixSpawner {
    job_context: Arc<FixContext>,
    deadlines: Arc<Deadlines>,
}

/// Works until the loop stops. A signal stops it at once: an engine's finished answer is on disk, and is not paid for again.
pub fn supervise(journal: Journal<FixLoop>, job_context: Arc<FixContext>) -> Result<FixLoop> {
    let deadlines = Arc::<Deadlines>::default();
    let orchestrator_state = OrchestratorState::new(journal, FixSpawner { job_context, deadlines: deadlines.clone() });
    let _listening = orchestrator_state
        .post()
        .on_a_signal(|| Input::Halted(FixStopReason::Interrupted.because("It was interrupted.")))?;
    orchestrator_state.watched(deadlines, Input::Crashed, async {})
}

impl WorkSpawner<FixLoop> for FixSpawner {
    fn start(&mut self, state: &FixLoop, work: &Work, cancel_token: CancelToken, reply: Reply<FixLoop>) {
        let (spawner, state, work) = (self.clone(), state.clone(), work.clone());
        let job = move || {
            faults::point("fix");
            let input = spawner.perform(&state, &work, &cancel_token.child());
            (!cancel_token.is_cancelled() || matches!(input, Input::Judged(..))).then_some(input)
        };
        reply.after(job, Input::Crashed);
    }

    fn inbox(&self) -> Inbox {
        Inbox::of(self.job_context.out())
    }

    fn crashed(error: String) -> Input {
        Input::Crashed(error)
    }
}

impl FixSpawner {
    /// Cancels `cancel_token` when the loop's time is up.
    fn perform(&self, state: &FixLoop, work: &Work, cancel_token: &CancelToken) -> Input {
        let (started, limit) = (Stopwatch::start(), state.policy.limits.milliseconds);
        let left = if limit == 0 {
            Duration::MAX
        } else {
            Duration::from_millis(limit.saturating_sub(state.spent.milliseconds))
        };
        let outcome = cancel_token.cancel_after(left, || match work {
            Work::Survey => self.job_context.survey(cancel_token),
            Work::Attempt(_) => self.job_context.attempt(state, &self.deadlines, cancel_token),
        });
        outcome.unwrap_or_else(|error: FixError| match started.elapsed() >= left {
            true => Input::TimedOut(started.elapsed().as_millis() as u64),
            false => Input::Halted(error.into_stop()),
        })
    }
}
