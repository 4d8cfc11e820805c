//! The Resolver runs diagnoses and timed waits. What to do about a fault is decided in the pure rules.

use std::sync::Arc;

use actix::prelude::*;

use super::attempt_runner::AttemptRunner;
use super::run_task::RunTask;
use super::watchdog::WatchdogHandle;
use super::worker::{WorkOrder, WorkerActor};
use crate::checks::CheckRunner;
use crate::host::faults;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::jobs::run::work::dispatch;
use crate::model::ids::AttemptId;

/// The actor that works while a run is held up.
pub struct Resolver {
    attempt_runner: AttemptRunner,
}

/// Asks for an attempt of the Resolver role, or for its recovery if it was launched before.
struct Diagnose {
    id: AttemptId,
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks to let a rate limit or a backoff pass.
struct WaitOut {
    state: RunState,
    order: WorkOrder<RunInput>,
}

impl Message for Diagnose {
    type Result = ();
}

impl Message for WaitOut {
    type Result = ();
}

impl Resolver {
    pub fn new(check_runner: Arc<CheckRunner>, watchdog: &WatchdogHandle) -> Resolver {
        Resolver {
            attempt_runner: AttemptRunner::new(check_runner, watchdog, "resolver"),
        }
    }
}

impl Actor for Resolver {
    type Context = Context<Self>;
}

impl WorkerActor for Resolver {
    type Task = RunTask;
    type Input = RunInput;

    fn assign(worker: &Addr<Self>, RunTask { work, state }: RunTask, order: WorkOrder<RunInput>) {
        match work {
            RunWork::Attempt(id) => worker.do_send(Diagnose { id, state, order }),
            RunWork::Wait => worker.do_send(WaitOut { state, order }),
            other => unreachable!("{other:?} is not work for the Resolver"),
        }
    }
}

impl Handler<Diagnose> for Resolver {
    type Result = ();

    fn handle(&mut self, Diagnose { id, state, order }: Diagnose, context: &mut Context<Self>) {
        self.attempt_runner.run(&id, state, order, context);
    }
}

impl Handler<WaitOut> for Resolver {
    type Result = ();

    fn handle(&mut self, WaitOut { state, order }: WaitOut, context: &mut Context<Self>) {
        order.wait(context, dispatch::delay_left(&state), || {
            faults::point("resolver");
            RunInput::Waited
        });
    }
}
