//! Gives each piece of a run's work a supervised actor of its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::orchestrator::{Crew, Reply};
use super::watch::Watchlist;
use super::{integration, stage, worker};
use crate::farm::Farm;
use crate::host::faults;
use crate::host::leash::Leash;
use crate::proof::{inspection, preflight, replay, reproduction, round, survey};
use crate::run::event::PauseAsk;
use crate::run::input::{Input, Work};
use crate::run::recovery::Child;
use crate::run::report::spelled;
use crate::run::state::State;
use crate::store::inbox::Inbox;

#[derive(Clone)]
pub struct RunCrew {
    pub farm: Arc<Farm>,
    pub watchlist: Arc<Watchlist>,
}

impl Crew<State> for RunCrew {
    fn start(&mut self, state: &State, work: &Work, leash: Leash, reply: Reply<State>) {
        let (child, restarts) = (state.child_for(work), state.recovery.used);
        let (state, work) = match work {
            Work::Member(id, work) => (state.as_member(id), (**work).clone()),
            _ => (state.clone(), work.clone()),
        };
        let (crew, member) = (self.clone(), state.focus.clone());
        let job = move || {
            faults::point(&spelled(&child));
            let input =
                crew.perform(&state, &work, &leash).unwrap_or_else(|error| Input::Halted(crew.farm.pause_for(error)));
            // What other work says once it is stopped is only a symptom of the stop.
            (!leash.is_cut() || matches!(work, Work::Attempt(_))).then_some(input)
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
        if self.farm.run_dir.join(PauseAsk::FILE).exists() {
            submit(Input::PauseAsked(PauseAsk::ByFile))?;
        }
        Inbox::of(&self.farm.run_dir).drain(|(action, by)| submit(Input::Act(action, by)))
    }

    fn crashed(error: String) -> Input {
        Input::Crashed(Child::Orchestrator, error)
    }
}

impl RunCrew {
    pub fn perform(&self, state: &State, work: &Work, leash: &Leash) -> Result<Input> {
        let farm = &self.farm;
        match (work, farm.lack_of_room()) {
            (Work::Attempt(_), _) => stage::attempt(farm, state, leash, &self.watchlist),
            (Work::Wait, _) => {
                let left = state.recovery.wait.as_ref().map_or(0., |wait| wait.seconds_left(Timestamp::now()));
                leash.sleep(Duration::from_secs_f64(left));
                Ok(Input::Waited)
            }
            (_, Some(pause)) => Ok(Input::Halted(pause)),
            (Work::Inspect, _) => inspection::run(farm, state, leash),
            (Work::Survey, _) => survey::run(farm, state).map(Input::Surveyed),
            (Work::Member(_, work), _) => self.perform(state, work, leash),
            (Work::Combine, _) => integration::combine(farm, state),
            (Work::Land, _) => integration::land(farm, state),
            (Work::Preflight, _) => preflight::run(farm, state, leash),
            (Work::Reproduce, _) => reproduction::observe(farm, state, leash).map(|seen| Input::Sighted(seen.into())),
            (Work::Verify, _) => round::of_a_review(farm, state, leash).map(|proof| Input::Verified(proof.into())),
            (Work::Check(_), _) => replay::next(farm, state, leash).map(Input::Checked),
            (Work::Prove(part), _) => round::prove(farm, state, *part, leash).map(Input::Proved),
        }
    }
}
