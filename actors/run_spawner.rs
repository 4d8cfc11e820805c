//! Gives each piece of a run's work a supervised actor of its own.

use std::sync::Arc;

use anyhow::Result;

use super::deadlines::Deadlines;
use super::orchestrator::{Reply, WorkSpawner};
use super::worker;
use crate::checks::CheckRunner;
use crate::host::faults;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{Input, Work};
use crate::jobs::run::rules::types::pause::PauseTiming;
use crate::jobs::run::rules::types::recovery::SupervisedChild;
use crate::jobs::run::work::dispatch;
use crate::journal::inbox::Inbox;
use crate::model::machine::Machine;
use crate::model::spelling::spelled;

#[derive(Clone)]
pub struct RunSpawner {
    pub check_runner: Arc<CheckRunner>,
    pub deadlines: Arc<Deadlines>,
}

impl WorkSpawner<RunState> for RunSpawner {
    fn start(&mut self, state: &RunState, work: &Work, cancel_token: CancelToken, reply: Reply<RunState>) {
        let (child, restarts) = (state.child_for(work), state.recoveries.used);
        let (state, work) = match work {
            Work::Member(id, work) => (state.as_member(id), (**work).clone()),
            _ => (state.clone(), work.clone()),
        };
        let (spawner, member) = (self.clone(), state.focus.clone());
        let job = move || {
            faults::point(&spelled(&child));
            let input = dispatch::perform(&spawner.check_runner, &state, &work, &spawner.deadlines, &cancel_token);
            // What other work says once it is stopped is only a symptom of the stop.
            (!cancel_token.is_cancelled() || matches!(work, Work::Attempt(_))).then_some(input)
        };
        actix::spawn(async move {
            let outcome = worker::supervise(job, restarts).await;
            let input = outcome.unwrap_or_else(|error| Some(Input::Crashed(child, error)));
            reply.send(input.map(|input| match member {
                Some(id) => Input::Member(id, Box::new(input)),
                None => input,
            }));
        });
    }

    fn inbox(&self) -> Inbox {
        Inbox::of(&self.check_runner.run_dir)
    }

    fn collect(&mut self, submit: &mut dyn FnMut(Input) -> Result<()>) -> Result<()> {
        if self.check_runner.run_dir.join(PauseTiming::FILE).exists() {
            submit(Input::PauseAsked(PauseTiming::ByFile))?;
        }
        self.inbox().drain(|message| RunState::input_for(message).map_or(Ok(()), &mut *submit))
    }

    fn crashed(error: String) -> Input {
        Input::Crashed(SupervisedChild::Orchestrator, error)
    }
}
