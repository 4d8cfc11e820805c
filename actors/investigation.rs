//! The supervision tree of an investigation: a Watchdog, an Orchestrator, and an actor for the turn or the tool under way.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::orchestrator::{Crew, Desk, Reply};
use super::watch::{Clocked, Watchlist};
use crate::host::leash::Leash;
use crate::host::{faults, redaction};
use crate::investigation::rules::job::JobStatus;
use crate::investigation::rules::machine::{Event, Investigation, Work};
use crate::investigation::sitting::Sitting;
use crate::store::inbox::Inbox;
use crate::store::journal::Journal;

#[derive(Clone)]
struct JobCrew {
    sitting: Arc<Sitting>,
    watchlist: Arc<Watchlist>,
}

/// Works until the job stops. A signal pauses it at once.
pub fn supervise(journal: Journal<Investigation>, sitting: Sitting) -> Result<Investigation> {
    let (watchlist, inbox) = (Arc::<Watchlist>::default(), Inbox::of(&sitting.folder));
    let desk = Desk::new(journal, JobCrew { sitting: sitting.into(), watchlist: watchlist.clone() });
    let _open = desk.post().on_a_letter(&inbox)?;
    let _listening = desk.post().on_a_signal(|| Event::Stopped(JobStatus::Paused, "It was interrupted.".to_owned()))?;
    desk.watched(watchlist, Event::Crashed, async {})
}

impl Crew<Investigation> for JobCrew {
    fn start(&mut self, state: &Investigation, _: &Work, leash: Leash, reply: Reply<Investigation>) {
        let (JobCrew { sitting, watchlist }, state) = (self.clone(), state.clone());
        let job = move || {
            faults::point("step");
            let (own, used) = (leash.branch(), Duration::from_millis(state.job.usage.milliseconds));
            let left = Duration::from_secs(state.job.policy.budgets.max_seconds).saturating_sub(used);
            let clocks = Clocked::by(&watchlist, &state.settings, state.counted_usd());
            let outcome = own.cut_after(left, || sitting.work(&state, &clocks, &own));
            let failed = |error| Event::Stopped(JobStatus::Failed, redaction::redact(&format!("{error:#}")));
            outcome.map_or_else(|error| (!leash.is_cut()).then(|| failed(error)), Some)
        };
        reply.after(job, Event::Crashed);
    }

    fn collect(&mut self, submit: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        Inbox::of(&self.sitting.folder).drain(submit)
    }

    fn crashed(error: String) -> Event {
        Event::Crashed(error)
    }
}
