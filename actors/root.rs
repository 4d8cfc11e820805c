//! The root of the supervision tree. It runs one run until that completes or stops.

use std::sync::Arc;

use anyhow::Result;

use super::deadlines::Deadlines;
use super::orchestrator::{OrchestratorHandle, OrchestratorState};
use super::progress;
use super::run_spawner::RunSpawner;
use crate::checks::CheckRunner;
use crate::host::process::signals::{self, Signal, SignalGuard};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::Input;
use crate::jobs::run::rules::types::pause::PauseTiming;
use crate::jobs::run::rules::types::recovery::SupervisedChild;
use crate::jobs::run::store::disk_reserve;
use crate::journal::database::Journal;
use crate::journal::inbox::Inbox;
use crate::journal::live_file;

pub use super::progress::ProgressSink;

pub fn supervise(
    journal: Journal<RunState>,
    check_runner: CheckRunner,
    progress_sink: Arc<dyn ProgressSink>,
) -> Result<RunState> {
    let (run_dir, deadlines) = (check_runner.run_dir.clone(), Arc::<Deadlines>::default());
    let orchestrator_state = OrchestratorState::new(
        journal,
        RunSpawner { check_runner: Arc::new(check_runner), deadlines: deadlines.clone() },
    );
    let _open = orchestrator_state.post().on_a_letter(&Inbox::of(&run_dir))?;
    disk_reserve::hold(&run_dir);
    let _listening = pause_on_signals(orchestrator_state.post())?;
    let heartbeat = progress::keep(deadlines.clone(), run_dir.clone(), progress_sink);
    let outcome =
        orchestrator_state.watched(deadlines, |error| Input::Crashed(SupervisedChild::Watchdog, error), heartbeat);
    live_file::write(&run_dir, &[]);
    disk_reserve::release(&run_dir);
    outcome
}

/// Ctrl-C, or a terminal that closes, lets the paid work under way finish. A second Ctrl-C or a SIGTERM does not.
fn pause_on_signals(post: OrchestratorHandle<RunState>) -> Result<SignalGuard> {
    let mut was_interrupted = false;
    Ok(signals::listen(move |signal| {
        let is_urgent = signal == Signal::Terminate || (signal == Signal::Interrupt && was_interrupted);
        was_interrupted |= signal == Signal::Interrupt;
        post.send(Input::PauseAsked(if is_urgent { PauseTiming::Now } else { PauseTiming::AtBoundary }));
        !is_urgent
    })?)
}
