//! A TaskRunner gives one task of the queue its turn.

use std::sync::Arc;

use actix::prelude::*;
use tracing::Span;

use super::worker::{WorkOrder, WorkerActor};
use crate::git::repository::Repository;
use crate::host::faults;
use crate::jobs::queue::rules::types::QueueInput;
use crate::jobs::queue::turn::{self, TurnFile};

/// The actor of one task, for as long as that has a turn.
pub struct TaskRunner {
    repository: Arc<Repository>,
}

/// Asks for the task's run to be planned, built or landed.
struct TakeTurn {
    turn: Box<TurnFile>,
    order: WorkOrder<QueueInput>,
}

impl Message for TakeTurn {
    type Result = ();
}

impl TaskRunner {
    pub fn new(repository: Arc<Repository>) -> TaskRunner {
        TaskRunner { repository }
    }
}

impl Actor for TaskRunner {
    type Context = Context<Self>;
}

impl WorkerActor for TaskRunner {
    type Task = Box<TurnFile>;
    type Input = QueueInput;

    fn assign(worker: &Addr<Self>, turn: Box<TurnFile>, order: WorkOrder<QueueInput>) {
        worker.do_send(TakeTurn { turn, order });
    }
}

impl Handler<TakeTurn> for TaskRunner {
    type Result = ();

    fn handle(&mut self, TakeTurn { turn, order }: TakeTurn, context: &mut Context<Self>) {
        let repository = self.repository.clone();
        // A turn is paid for, so its cost is reported even after a cancellation.
        order.run(context, Span::current(), move |cancel_token| {
            let ended = turn::give(&repository, &turn, cancel_token);
            faults::point("task_runner");
            Some(ended)
        });
    }
}
