//! A Builder does all the work on one worktree: each attempt there, the waits between them, and the landing of a batch.

use std::sync::Arc;

use actix::prelude::*;
use tracing::debug_span;

use super::run_task::RunTask;
use super::watchdog::{AttemptWatcher, WatchdogHandle};
use super::worker::{WorkOrder, WorkerActor};
use crate::checks::CheckRunner;
use crate::git::workspace::Workspace;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::jobs::run::work::dispatch;
use crate::model::ids::{AttemptId, MilestoneId};

/// The actor of one worktree. The run's own lasts as long as the run, and a parallel one until its batch is over.
pub struct Builder {
    /// The milestone of a parallel Builder. The Builder of the run's own worktree has none.
    milestone: Option<MilestoneId>,
    /// The worktree that it works on. A parallel Builder takes its own with its first attempt in a batch.
    workspace: Arc<Workspace>,
    /// The batch that a parallel Builder's worktree belongs to.
    batch_number: Option<u32>,
    check_runner: Arc<CheckRunner>,
    watcher: AttemptWatcher,
    /// How many attempts it has been given since it started.
    attempts: u32,
}

/// Asks for an attempt in the worktree, or for its recovery if it was launched before.
struct Build {
    id: AttemptId,
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks a parallel Builder to let its own delay pass, while its siblings work.
struct WaitToRetry {
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks for the commits that put a batch's work on top of this worktree's source.
struct Combine {
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks to move this worktree to a batch's commits, or to those of a reproduction.
struct Land {
    state: RunState,
    order: WorkOrder<RunInput>,
}

impl Message for Build {
    type Result = ();
}

impl Message for WaitToRetry {
    type Result = ();
}

impl Message for Combine {
    type Result = ();
}

impl Message for Land {
    type Result = ();
}

impl Builder {
    pub fn new(milestone: Option<MilestoneId>, check_runner: Arc<CheckRunner>, watchdog: &WatchdogHandle) -> Builder {
        let fault_point = match &milestone {
            Some(milestone) => format!("builder-{milestone}"),
            None => "builder".to_owned(),
        };
        Builder {
            milestone,
            workspace: Arc::new(check_runner.workspace.clone()),
            batch_number: None,
            check_runner,
            watcher: AttemptWatcher::new(watchdog, fault_point),
            attempts: 0,
        }
    }

    /// Moves a parallel Builder to its worktree in the open batch. A milestone can be in one batch after another.
    fn join_batch(&mut self, state: &RunState) {
        if let Some(milestone) = &self.milestone
            && let Some(batch) = &state.batch
            && self.batch_number != Some(batch.number)
        {
            let config = state.start.workspace();
            self.workspace = Arc::new(self.workspace.of_member(&config, batch.number, milestone));
            self.batch_number = Some(batch.number);
        }
    }
}

impl Actor for Builder {
    type Context = Context<Self>;
}

impl WorkerActor for Builder {
    type Task = RunTask;
    type Input = RunInput;

    fn assign(worker: &Addr<Self>, RunTask { work, state }: RunTask, order: WorkOrder<RunInput>) {
        match work {
            RunWork::Attempt(id) => worker.do_send(Build { id, state, order }),
            RunWork::Wait => worker.do_send(WaitToRetry { state, order }),
            RunWork::Combine => worker.do_send(Combine { state, order }),
            RunWork::Land => worker.do_send(Land { state, order }),
            other => unreachable!("{other:?} is not work for the Builder"),
        }
    }
}

impl Handler<Build> for Builder {
    type Result = ();

    fn handle(&mut self, Build { id, state, order }: Build, context: &mut Context<Self>) {
        self.join_batch(&state);
        self.attempts += 1;
        let span = debug_span!("attempt", %id, number = self.attempts);
        let check_runner = self.check_runner.clone();
        let workspace = self.workspace.clone();
        let watcher = self.watcher.clone();
        let milestone = self.milestone.clone();
        // An attempt is paid for, so its result is reported even after a cancellation.
        order.run(context, span, move |cancel_token| {
            let result = dispatch::run_attempt(&check_runner, &workspace, &state, &watcher, cancel_token);
            Some(result.for_member(milestone))
        });
    }
}

impl Handler<WaitToRetry> for Builder {
    type Result = ();

    fn handle(&mut self, WaitToRetry { state, order }: WaitToRetry, context: &mut Context<Self>) {
        let milestone = self.milestone.clone();
        order.wait(context, dispatch::delay_left(&state), || {
            RunInput::Waited.for_member(milestone)
        });
    }
}

impl Handler<Combine> for Builder {
    type Result = ();

    fn handle(&mut self, Combine { state, order }: Combine, context: &mut Context<Self>) {
        let check_runner = self.check_runner.clone();
        let workspace = self.workspace.clone();
        order.run_unpaid(context, debug_span!("combine"), move |_| {
            dispatch::combine(&check_runner, &workspace, &state)
        });
    }
}

impl Handler<Land> for Builder {
    type Result = ();

    fn handle(&mut self, Land { state, order }: Land, context: &mut Context<Self>) {
        let check_runner = self.check_runner.clone();
        let workspace = self.workspace.clone();
        order.run_unpaid(context, debug_span!("land"), move |_| {
            dispatch::land(&check_runner, &workspace, &state)
        });
    }
}
