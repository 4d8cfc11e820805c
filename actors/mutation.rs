//! The MutationRunner puts small faults into the changed lines, and sees whether the proving tests catch them.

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

/// The actor that runs a proof's mutants.
pub struct MutationRunner {
    check_runner: Arc<CheckRunner>,
    /// How many sets of mutants it has been asked to run since it started.
    rounds: u32,
}

/// Asks for the mutation check of the change that has just been proven.
struct RunMutants {
    state: RunState,
    order: WorkOrder<RunInput>,
}

impl Message for RunMutants {
    type Result = ();
}

impl MutationRunner {
    pub fn new(check_runner: Arc<CheckRunner>) -> MutationRunner {
        MutationRunner {
            check_runner,
            rounds: 0,
        }
    }
}

impl Actor for MutationRunner {
    type Context = Context<Self>;
}

impl WorkerActor for MutationRunner {
    type Task = RunTask;
    type Input = RunInput;

    fn assign(worker: &Addr<Self>, RunTask { work, state }: RunTask, order: WorkOrder<RunInput>) {
        match work {
            RunWork::Prove(ProofPart::Mutation) => worker.do_send(RunMutants { state, order }),
            other => unreachable!("{other:?} is not work for the MutationRunner"),
        }
    }
}

impl Handler<RunMutants> for MutationRunner {
    type Result = ();

    fn handle(&mut self, RunMutants { state, order }: RunMutants, context: &mut Context<Self>) {
        self.rounds += 1;
        let span = debug_span!("mutants", number = self.rounds);
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, span, move |cancel_token| {
            let result = dispatch::run_mutants(&check_runner, &state, cancel_token);
            faults::point("mutation_runner");
            result
        });
    }
}
