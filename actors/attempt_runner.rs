//! Runs a run's attempts for one actor, and numbers them for the debug log.

use std::sync::Arc;

use actix::prelude::*;
use tracing::debug_span;

use super::watchdog::{AttemptWatcher, WatchdogHandle};
use super::worker::{WorkOrder, WorkerActor};
use crate::checks::CheckRunner;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::RunInput;
use crate::jobs::run::work::dispatch;
use crate::model::ids::AttemptId;

/// What the Agent and the Resolver each keep in order to run attempts. A Builder has a worktree of its own besides.
pub struct AttemptRunner {
    check_runner: Arc<CheckRunner>,
    watcher: AttemptWatcher,
    /// How many attempts its actor has been given since it started.
    attempts: u32,
}

impl AttemptRunner {
    pub fn new(check_runner: Arc<CheckRunner>, watchdog: &WatchdogHandle, fault_point: &'static str) -> AttemptRunner {
        AttemptRunner {
            check_runner,
            watcher: AttemptWatcher::new(watchdog, fault_point),
            attempts: 0,
        }
    }

    /// Runs the attempt, or recovers it if it was launched before.
    pub fn run<W: WorkerActor>(
        &mut self,
        id: &AttemptId,
        state: RunState,
        order: WorkOrder<RunInput>,
        context: &mut Context<W>,
    ) {
        self.attempts += 1;
        let span = debug_span!("attempt", %id, number = self.attempts);
        let check_runner = self.check_runner.clone();
        let watcher = self.watcher.clone();
        // An attempt is paid for, so its result is reported even after a cancellation.
        order.run(context, span, move |cancel_token| {
            let workspace = &check_runner.workspace;
            Some(dispatch::run_attempt(
                &check_runner,
                workspace,
                &state,
                &watcher,
                cancel_token,
            ))
        });
    }
}
