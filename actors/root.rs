//! Supervises one run until it completes, stops or is interrupted.

use std::sync::Arc;

use actix::prelude::*;
use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::orchestrator::{Crew, Nudge, Orchestrator, Reply};
pub use super::stage::Watcher;
use super::worker::Worker;
use super::{proof, stage};
use crate::farm::Farm;
use crate::host::process::Leash;
use crate::host::signals;
use crate::proof::preflight;
use crate::run::action::{Action, Person};
use crate::run::input::{Input, Work};
use crate::run::state::State;
use crate::store::inbox::Inbox;
use crate::store::journal::Journal;

pub fn supervise(mut journal: Journal<State>, farm: Farm, watcher: Watcher) -> Result<Journal<State>> {
    journal.submit(Input::Proceed)?;
    let inbox = Inbox::of(&farm.run_dir);
    let outcome = System::new().block_on(async {
        let (done, finished) = oneshot::channel();
        let crew = RunCrew { farm: Arc::new(farm), watcher };
        let context = actix::Context::new();
        let orchestrator: Addr<Orchestrator<State, RunCrew>> = context.address();
        let listener = orchestrator.clone();
        inbox.listen(move || {
            listener.do_send(Nudge::ReadInbox);
            listener.connected()
        })?;
        let _listening = signals::listen(move |_| orchestrator.do_send(Nudge::Halt))?;
        context.run(Orchestrator::new(journal, crew, inbox.clone(), done));
        finished.await.context("the Orchestrator panicked")?
    });
    inbox.close();
    outcome
}

struct RunCrew {
    farm: Arc<Farm>,
    watcher: Watcher,
}

impl Crew<State> for RunCrew {
    type Letter = (Action, Person);

    fn input_of((action, by): Self::Letter) -> Input {
        Input::Act(action, by)
    }

    fn start(&mut self, state: &State, work: &Work, leash: Leash, reply: Reply<State>) {
        let (farm, watcher, state, work) = (self.farm.clone(), self.watcher.clone(), state.clone(), work.clone());
        let job = move || match work {
            Work::Inspect => proof::inspect(&farm, &state),
            Work::Preflight => preflight::run(&farm, &state, &leash),
            Work::Attempt(_) => stage::attempt(&farm, &state, &leash, &watcher),
            Work::Replay => proof::replay(&farm, &state, &leash),
        };
        Worker::spawn(job, reply);
    }
}
