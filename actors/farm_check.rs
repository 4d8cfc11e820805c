//! A FarmCheck runs one job of a `farm run`, here or on a worker machine.

use std::sync::Arc;

use actix::prelude::*;
use tracing::Span;

use super::worker::{WorkOrder, WorkerActor};
use crate::checks::CheckRunner;
use crate::checks::job::CheckJob;
use crate::host::faults;
use crate::jobs::farm::rules::FarmRunEvent;

/// The actor of one job in the list.
pub struct FarmCheck {
    check_runner: Arc<CheckRunner>,
}

/// One job, with its place in the list.
pub struct FarmTask {
    pub index: usize,
    pub job: CheckJob,
}

/// Asks for the job's receipt.
struct RunCheck {
    task: FarmTask,
    order: WorkOrder<FarmRunEvent>,
}

impl Message for RunCheck {
    type Result = ();
}

impl FarmCheck {
    pub fn new(check_runner: Arc<CheckRunner>) -> FarmCheck {
        FarmCheck { check_runner }
    }
}

impl Actor for FarmCheck {
    type Context = Context<Self>;
}

impl WorkerActor for FarmCheck {
    type Task = FarmTask;
    type Input = FarmRunEvent;

    fn assign(worker: &Addr<Self>, task: FarmTask, order: WorkOrder<FarmRunEvent>) {
        worker.do_send(RunCheck { task, order });
    }
}

impl Handler<RunCheck> for FarmCheck {
    type Result = ();

    fn handle(&mut self, RunCheck { task, order }: RunCheck, context: &mut Context<Self>) {
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, Span::current(), move |cancel_token| {
            faults::point("job");
            let log = format!("logs/{}.log", task.index + 1);
            let outcome = check_runner.run(&task.job, &log, cancel_token);
            faults::point("farm_check");
            match outcome {
                // The receipt of a set-up that failed is the job's result too.
                Ok(Ok(receipt) | Err(receipt)) => FarmRunEvent::Finished {
                    job: task.index,
                    receipt: Box::new(receipt),
                },
                Err(fault) => FarmRunEvent::Stopped(check_runner.explain(fault).to_string()),
            }
        });
    }
}
