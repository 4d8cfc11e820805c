//! The Agent runs the attempts of every role but the Builder and the Resolver.

use std::sync::Arc;

use actix::prelude::*;

use super::attempt_runner::AttemptRunner;
use super::run_task::RunTask;
use super::watchdog::WatchdogHandle;
use super::worker::{WorkOrder, WorkerActor};
use crate::checks::CheckRunner;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::model::ids::AttemptId;

/// The actor of the roles that plan, test, review and reproduce. None of them edits the run's worktree.
pub struct Agent {
    attempt_runner: AttemptRunner,
}

/// Asks for an attempt, or for its recovery if it was launched before.
struct RunAttempt {
    id: AttemptId,
    state: RunState,
    order: WorkOrder<RunInput>,
}

impl Message for RunAttempt {
    type Result = ();
}

impl Agent {
    pub fn new(check_runner: Arc<CheckRunner>, watchdog: &WatchdogHandle) -> Agent {
        Agent {
            attempt_runner: AttemptRunner::new(check_runner, watchdog, "agent"),
        }
    }
}

impl Actor for Agent {
    type Context = Context<Self>;
}

impl WorkerActor for Agent {
    type Task = RunTask;
    type Input = RunInput;

    fn assign(worker: &Addr<Self>, RunTask { work, state }: RunTask, order: WorkOrder<RunInput>) {
        match work {
            RunWork::Attempt(id) => worker.do_send(RunAttempt { id, state, order }),
            other => unreachable!("{other:?} is not work for the Agent"),
        }
    }
}

impl Handler<RunAttempt> for Agent {
    type Result = ();

    fn handle(&mut self, RunAttempt { id, state, order }: RunAttempt, context: &mut Context<Self>) {
        self.attempt_runner.run(&id, state, order, context);
    }
}
