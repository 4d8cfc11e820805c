//! Gives each piece of a run's work a supervised actor of its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::deadlines::Deadlines;
use super::orchestrator::{Reply, WorkSpawner};
use super::{integration, stage, worker};
use crate::checks::CheckRunner;
use crate::host::faults;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::event::PauseTiming;
use crate::jobs::run::rules::input::{Input, Work};
use crate::jobs::run::rules::recovery::SupervisedChild;
use crate::jobs::run::rules::report::spelled;
use crate::jobs::run::rules::state::RunState;
use crate::journal::inbox::Inbox;
use crate::proof::{check_replay, for_run, inspection, milestone_survey, preflight, reproduction};

#[derive(Clone)]
pub struct RunSpawner {
    pub check_runner: Arc<CheckRunner>,
    pub deadlines: Arc<Deadlines>,
}

impl WorkSpawner<RunState> for RunSpawner {
    fn start(&mut self, state: &RunState, work: &Work, cancel_token: CancelToken, reply: Reply<RunState>) {
        let (child, restarts) = (state.child_for(work), state.recovery.used);
        let (state, work) = match work {
            Work::Member(id, work) => (state.as_member(id), (**work).clone()),
            _ => (state.clone(), work.clone()),
        };
        let (spawner, member) = (self.clone(), state.focus.clone());
        let job = move || {
            faults::point(&spelled(&child));
            let input = spawner
                .perform(&state, &work, &cancel_token)
                .unwrap_or_else(|error| Input::Halted(spawner.check_runner.pause_for(error)));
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

    fn collect(&mut self, submit: &mut dyn FnMut(Input) -> Result<()>) -> Result<()> {
        if self.check_runner.run_dir.join(PauseTiming::FILE).exists() {
            submit(Input::PauseAsked(PauseTiming::ByFile))?;
        }
        Inbox::of(&self.check_runner.run_dir).drain(|(action, by)| submit(Input::Act(action, by)))
    }

    fn crashed(error: String) -> Input {
        Input::Crashed(SupervisedChild::Orchestrator, error)
    }
}

impl RunSpawner {
    pub fn perform(&self, state: &RunState, work: &Work, cancel_token: &CancelToken) -> Result<Input> {
        let check_runner = &self.check_runner;
        match (work, check_runner.lack_of_room()) {
            (Work::Attempt(_), _) => stage::attempt(check_runner, state, cancel_token, &self.deadlines),
            (Work::Wait, _) => {
                let left = state.recovery.wait.as_ref().map_or(0., |wait| wait.seconds_left(Timestamp::now()));
                cancel_token.sleep(Duration::from_secs_f64(left));
                Ok(Input::Waited)
            }
            (_, Some(pause)) => Ok(Input::Halted(pause)),
            (Work::Inspect, _) => inspection::run(check_runner, state, cancel_token),
            (Work::Survey, _) => milestone_survey::run(check_runner, state).map(Input::Surveyed),
            (Work::Member(_, work), _) => self.perform(state, work, cancel_token),
            (Work::Combine, _) => integration::combine(check_runner, state),
            (Work::Land, _) => integration::land(check_runner, state),
            (Work::Preflight, _) => preflight::run(check_runner, state, cancel_token),
            (Work::Reproduce, _) => {
                reproduction::observe(check_runner, state, cancel_token).map(|seen| Input::Sighted(seen.into()))
            }
            (Work::Verify, _) => {
                for_run::of_a_review(check_runner, state, cancel_token).map(|proof| Input::Verified(proof.into()))
            }
            (Work::Check(_), _) => check_replay::next(check_runner, state, cancel_token).map(Input::Checked),
            (Work::Prove(part), _) => for_run::prove(check_runner, state, *part, cancel_token).map(Input::Proved),
        }
    }
}
