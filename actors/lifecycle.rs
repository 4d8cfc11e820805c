//! The LifecycleRunner kills, restarts and races the classes that a request declares.

use std::sync::Arc;

use actix::prelude::*;
use tracing::debug_span;

use super::run_task::RunTask;
use super::worker::{WorkOrder, WorkerActor};
use crate::checks::CheckRunner;
use crate::host::faults;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::jobs::run::rules::types::proof_part::ProofPart;
use crate::jobs::run::work::dispatch;

/// The actor that runs a proof's lifecycle checks.
pub struct LifecycleRunner {
    check_runner: Arc<CheckRunner>,
    /// How many observations it has been asked for since it started.
    observations: u32,
}

/// Asks whether each declared class keeps its promises.
struct ObserveLifecycle {
    state: RunState,
    order: WorkOrder<RunInput>,
}

impl Message for ObserveLifecycle {
    type Result = ();
}

impl LifecycleRunner {
    pub fn new(check_runner: Arc<CheckRunner>) -> LifecycleRunner {
        LifecycleRunner {
            check_runner,
            observations: 0,
        }
    }
}

impl Actor for LifecycleRunner {
    type Context = Context<Self>;
}

impl WorkerActor for LifecycleRunner {
    type Task = RunTask;
    type Input = RunInput;

    fn assign(worker: &Addr<Self>, RunTask { work, state }: RunTask, order: WorkOrder<RunInput>) {
        match work {
            RunWork::Prove(ProofPart::Lifecycle) => worker.do_send(ObserveLifecycle { state, order }),
            other => unreachable!("{other:?} is not work for the LifecycleRunner"),
        }
    }
}

impl Handler<ObserveLifecycle> for LifecycleRunner {
    type Result = ();

    fn handle(&mut self, ObserveLifecycle { state, order }: ObserveLifecycle, context: &mut Context<Self>) {
        self.observations += 1;
        let span = debug_span!("lifecycle", number = self.observations);
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, span, move |cancel_token| {
            let result = dispatch::observe_lifecycle(&check_runner, &state, cancel_token);
            faults::point("lifecycle_runner");
            result
        });
    }
}
