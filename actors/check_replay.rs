//! CheckReplay executes a run's checks again, and looks at the source that they are run on.

use std::sync::Arc;

use actix::prelude::*;
use tracing::debug_span;

use super::run_task::RunTask;
use super::worker::{WorkOrder, WorkerActor};
use crate::checks::CheckRunner;
use crate::host::faults;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::jobs::run::work::dispatch;

/// The actor that finds out for itself what an agent has claimed.
pub struct CheckReplay {
    check_runner: Arc<CheckRunner>,
    /// How many checks it has been given since it started.
    checks: u32,
}

/// Asks to execute one of the round's checks in a clean copy.
struct ReplayCheck {
    index: usize,
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks whether the project's suite can run on the untouched source.
struct Preflight {
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks whether the source and the logs are still as the journal has them.
struct Inspect {
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks for the facts that the choice of the next milestones rests on.
struct SurveyMilestones {
    state: RunState,
    order: WorkOrder<RunInput>,
}

impl Message for ReplayCheck {
    type Result = ();
}

impl Message for Preflight {
    type Result = ();
}

impl Message for Inspect {
    type Result = ();
}

impl Message for SurveyMilestones {
    type Result = ();
}

impl CheckReplay {
    pub fn new(check_runner: Arc<CheckRunner>) -> CheckReplay {
        CheckReplay {
            check_runner,
            checks: 0,
        }
    }
}

impl Actor for CheckReplay {
    type Context = Context<Self>;
}

impl WorkerActor for CheckReplay {
    type Task = RunTask;
    type Input = RunInput;

    fn assign(worker: &Addr<Self>, RunTask { work, state }: RunTask, order: WorkOrder<RunInput>) {
        match work {
            RunWork::Check(index) => worker.do_send(ReplayCheck { index, state, order }),
            RunWork::Preflight => worker.do_send(Preflight { state, order }),
            RunWork::Inspect => worker.do_send(Inspect { state, order }),
            RunWork::Survey => worker.do_send(SurveyMilestones { state, order }),
            other => unreachable!("{other:?} is not work for the CheckReplay"),
        }
    }
}

impl Handler<ReplayCheck> for CheckReplay {
    type Result = ();

    fn handle(&mut self, ReplayCheck { index, state, order }: ReplayCheck, context: &mut Context<Self>) {
        self.checks += 1;
        let span = debug_span!("check", index, number = self.checks);
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, span, move |cancel_token| {
            let result = dispatch::replay_check(&check_runner, &state, cancel_token);
            faults::point("check_replay");
            result
        });
    }
}

impl Handler<Preflight> for CheckReplay {
    type Result = ();

    fn handle(&mut self, Preflight { state, order }: Preflight, context: &mut Context<Self>) {
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, debug_span!("preflight"), move |cancel_token| {
            dispatch::preflight(&check_runner, &state, cancel_token)
        });
    }
}

impl Handler<Inspect> for CheckReplay {
    type Result = ();

    fn handle(&mut self, Inspect { state, order }: Inspect, context: &mut Context<Self>) {
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, debug_span!("inspect"), move |cancel_token| {
            dispatch::inspect(&check_runner, &state, cancel_token)
        });
    }
}

impl Handler<SurveyMilestones> for CheckReplay {
    type Result = ();

    fn handle(&mut self, SurveyMilestones { state, order }: SurveyMilestones, context: &mut Context<Self>) {
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, debug_span!("survey"), move |_| {
            dispatch::survey(&check_runner, &state)
        });
    }
}
