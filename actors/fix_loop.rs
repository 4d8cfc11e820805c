//! The supervision tree of `fix`: a Watchdog, an Orchestrator, and an actor for the attempt under way.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::orchestrator::{Crew, Desk, Reply};
use super::watch::{Clocked, Watchlist};
use crate::host::faults;
use crate::host::leash::Leash;
use crate::host::suspension::Stopwatch;
use crate::remediation::lifecycle::{Sitting, stop_for};
use crate::remediation::rules::machine::{FixLoop, Input, Reason, Work};
use crate::store::journal::Journal;

#[derive(Clone)]
struct FixCrew {
    sitting: Arc<Sitting>,
    watchlist: Arc<Watchlist>,
}

/// Works until the loop stops. A signal stops it at once: an engine's finished answer is on disk, and is not paid for again.
pub fn supervise(journal: Journal<FixLoop>, sitting: Arc<Sitting>) -> Result<FixLoop> {
    let watchlist = Arc::<Watchlist>::default();
    let desk = Desk::new(journal, FixCrew { sitting, watchlist: watchlist.clone() });
    let _listening = desk.post().on_a_signal(|| Input::Halted(Reason::Interrupted.because("It was interrupted.")))?;
    desk.watched(watchlist, Input::Crashed, async {})
}

impl Crew<FixLoop> for FixCrew {
    fn start(&mut self, state: &FixLoop, work: &Work, leash: Leash, reply: Reply<FixLoop>) {
        let (crew, state, work) = (self.clone(), state.clone(), work.clone());
        let job = move || {
            faults::point("fix");
            let input = crew.perform(&state, &work, &leash.branch());
            (!leash.is_cut() || matches!(input, Input::Judged(..))).then_some(input)
        };
        reply.after(job, Input::Crashed);
    }

    fn crashed(error: String) -> Input {
        Input::Crashed(error)
    }
}

impl FixCrew {
    /// Cuts `leash` when the loop's time is up.
    fn perform(&self, state: &FixLoop, work: &Work, leash: &Leash) -> Input {
        let (started, limit) = (Stopwatch::start(), state.policy.limits.milliseconds);
        let left = if limit == 0 {
            Duration::MAX
        } else {
            Duration::from_millis(limit.saturating_sub(state.spent.milliseconds))
        };
        let clocks = Clocked::by(&self.watchlist, &self.sitting.setup.settings, state.spent.micro_usd as f64 / 1e6);
        let outcome = leash.cut_after(left, || match work {
            Work::Survey => self.sitting.survey(leash),
            Work::Attempt(_) => self.sitting.attempt(state, &clocks, leash),
        });
        outcome.unwrap_or_else(|error| match started.elapsed() >= left {
            true => Input::TimedOut(started.elapsed().as_millis() as u64),
            false => Input::Halted(stop_for(error)),
        })
    }
}
