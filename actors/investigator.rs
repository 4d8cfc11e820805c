//! The Investigator does the work of an investigation: each turn of its engine, and each tool call that a turn asks for.

use std::sync::Arc;

use actix::prelude::*;
use tracing::{Span, debug_span};

use super::watchdog::{AttemptWatcher, WatchdogHandle};
use super::worker::{WorkOrder, WorkerActor};
use crate::host::faults;
use crate::host::secrets::redaction;
use crate::jobs::investigate::rules::job::InvestigationStatus;
use crate::jobs::investigate::rules::machine::{InvestigationEvent, InvestigationState, InvestigationWork};
use crate::jobs::investigate::work::context::InvestigationContext;

/// The actor that takes an investigation's steps, one at a time.
pub struct Investigator {
    job_context: Arc<InvestigationContext>,
    watcher: AttemptWatcher,
}

/// One step of an investigation, with the investigation as it was when that became due.
pub struct InvestigationTask {
    pub work: InvestigationWork,
    pub state: InvestigationState,
}

/// Asks for the engine's next turn.
struct AskEngine {
    earlier_turns: u64,
    state: InvestigationState,
    order: WorkOrder<InvestigationEvent>,
}

/// Asks to execute the first tool call that is pending.
struct ExecuteTool {
    earlier_calls: u64,
    state: InvestigationState,
    order: WorkOrder<InvestigationEvent>,
}

impl Message for AskEngine {
    type Result = ();
}

impl Message for ExecuteTool {
    type Result = ();
}

impl Investigator {
    pub fn new(job_context: Arc<InvestigationContext>, watchdog: &WatchdogHandle) -> Investigator {
        Investigator {
            job_context,
            watcher: AttemptWatcher::new(watchdog, "investigator"),
        }
    }

    /// Takes the step that is due, and cancels it when the investigation's time is up.
    fn take_step(
        &self,
        state: InvestigationState,
        order: WorkOrder<InvestigationEvent>,
        span: Span,
        context: &mut Context<Self>,
    ) {
        let job_context = self.job_context.clone();
        let watcher = self.watcher.clone();
        order.run(context, span, move |cancel_token| {
            faults::point("step");
            let time_left = state.time_left();
            let limited_token = cancel_token.child();
            match limited_token.cancel_after(time_left, || job_context.work(&state, &watcher, &limited_token)) {
                Ok(event) => Some(event),
                // After a cancellation, a fault is only a symptom of the stop.
                Err(_) if cancel_token.is_cancelled() => None,
                Err(fault) => Some(InvestigationEvent::Stopped(
                    InvestigationStatus::Failed,
                    redaction::redact(&fault.to_string()),
                )),
            }
        });
    }
}

impl Actor for Investigator {
    type Context = Context<Self>;
}

impl WorkerActor for Investigator {
    type Task = InvestigationTask;
    type Input = InvestigationEvent;

    fn assign(
        worker: &Addr<Self>,
        InvestigationTask { work, state }: InvestigationTask,
        order: WorkOrder<InvestigationEvent>,
    ) {
        match work {
            InvestigationWork::Ask(earlier_turns) => worker.do_send(AskEngine {
                earlier_turns,
                state,
                order,
            }),
            InvestigationWork::Execute(earlier_calls) => worker.do_send(ExecuteTool {
                earlier_calls,
                state,
                order,
            }),
        }
    }
}

impl Handler<AskEngine> for Investigator {
    type Result = ();

    fn handle(
        &mut self,
        AskEngine {
            earlier_turns,
            state,
            order,
        }: AskEngine,
        context: &mut Context<Self>,
    ) {
        self.take_step(
            state,
            order,
            debug_span!("attempt", number = earlier_turns + 1),
            context,
        );
    }
}

impl Handler<ExecuteTool> for Investigator {
    type Result = ();

    fn handle(
        &mut self,
        ExecuteTool {
            earlier_calls,
            state,
            order,
        }: ExecuteTool,
        context: &mut Context<Self>,
    ) {
        self.take_step(state, order, debug_span!("tool", number = earlier_calls + 1), context);
    }
}
