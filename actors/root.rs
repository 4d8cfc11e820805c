//! The root of the supervision tree. It runs one run until that completes or stops.

use std::sync::Arc;

use anyhow::Result;

use super::crew::RunCrew;
use super::heartbeat;
pub use super::heartbeat::Audience;
use super::orchestrator::{Desk, Post};
use super::watch::Watchlist;
use crate::farm::Farm;
use crate::host::signals::{self, Listening, Signal};
use crate::run::event::PauseAsk;
use crate::run::input::Input;
use crate::run::recovery::Child;
use crate::run::state::State;
use crate::store::inbox::Inbox;
use crate::store::journal::Journal;
use crate::store::{live, reserve};

pub fn supervise(journal: Journal<State>, farm: Farm, audience: Arc<dyn Audience>) -> Result<State> {
    let (run_dir, watchlist) = (farm.run_dir.clone(), Arc::<Watchlist>::default());
    let desk = Desk::new(journal, RunCrew { farm: Arc::new(farm), watchlist: watchlist.clone() });
    let _open = desk.post().on_a_letter(&Inbox::of(&run_dir))?;
    reserve::hold(&run_dir);
    let _listening = pause_on_signals(desk.post())?;
    let heartbeat = heartbeat::keep(watchlist.clone(), run_dir.clone(), audience);
    let outcome = desk.watched(watchlist, |error| Input::Crashed(Child::Watchdog, error), heartbeat);
    live::write(&run_dir, &[]);
    reserve::release(&run_dir);
    outcome
}

/// Ctrl-C, or a terminal that closes, lets the paid work under way finish. A second Ctrl-C or a SIGTERM does not.
fn pause_on_signals(post: Post<State>) -> Result<Listening> {
    let mut was_interrupted = false;
    Ok(signals::listen(move |signal| {
        let is_urgent = signal == Signal::Terminate || (signal == Signal::Interrupt && was_interrupted);
        was_interrupted |= signal == Signal::Interrupt;
        post.send(Input::PauseAsked(if is_urgent { PauseAsk::Now } else { PauseAsk::AtBoundary }));
        !is_urgent
    })?)
}
