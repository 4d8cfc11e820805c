//! The Fixer does the work of a fix loop: the first survey, and then each attempt.

use std::sync::Arc;

use actix::prelude::*;
use tracing::debug_span;

use super::watchdog::{AttemptWatcher, WatchdogHandle};
use super::worker::{WorkOrder, WorkerActor};
use crate::host::faults;
use crate::host::process::cancel::CancelToken;
use crate::host::process::suspension::Stopwatch;
use crate::jobs::fix::rules::machine::{FixInput, FixState, FixWork};
use crate::jobs::fix::work::context::FixContext;
use crate::jobs::fix::work::error::FixError;

/// The actor that works on a fix loop's copy of the project.
pub struct FixWorker {
    job_context: Arc<FixContext>,
    watcher: AttemptWatcher,
}

/// One piece of a fix loop's work, with the loop as it was when that became due.
pub struct FixTask {
    pub work: FixWork,
    pub state: FixState,
}

/// Asks for the findings and the test results before any fix.
struct SurveyProject {
    state: FixState,
    order: WorkOrder<FixInput>,
}

/// Asks for a fix under the open contract, and for its verdict.
struct AttemptFix {
    number: usize,
    state: FixState,
    order: WorkOrder<FixInput>,
}

impl Message for SurveyProject {
    type Result = ();
}

impl Message for AttemptFix {
    type Result = ();
}

impl FixWorker {
    pub fn new(job_context: Arc<FixContext>, watchdog: &WatchdogHandle) -> FixWorker {
        FixWorker {
            job_context,
            watcher: AttemptWatcher::new(watchdog, "fixer"),
        }
    }
}

impl Actor for FixWorker {
    type Context = Context<Self>;
}

impl WorkerActor for FixWorker {
    type Task = FixTask;
    type Input = FixInput;

    fn assign(worker: &Addr<Self>, FixTask { work, state }: FixTask, order: WorkOrder<FixInput>) {
        match work {
            FixWork::Survey => worker.do_send(SurveyProject { state, order }),
            FixWork::Attempt(number) => worker.do_send(AttemptFix { number, state, order }),
        }
    }
}

impl Handler<SurveyProject> for FixWorker {
    type Result = ();

    fn handle(&mut self, SurveyProject { state, order }: SurveyProject, context: &mut Context<Self>) {
        let job_context = self.job_context.clone();
        order.run_unpaid(context, debug_span!("survey"), move |cancel_token| {
            within_the_time_limit(&state, cancel_token, |cancel_token| job_context.survey(cancel_token))
        });
    }
}

impl Handler<AttemptFix> for FixWorker {
    type Result = ();

    fn handle(&mut self, AttemptFix { number, state, order }: AttemptFix, context: &mut Context<Self>) {
        let job_context = self.job_context.clone();
        let watcher = self.watcher.clone();
        order.run(context, debug_span!("attempt", number), move |cancel_token| {
            let attempt = |cancel_token: &CancelToken| job_context.attempt(&state, &watcher, cancel_token);
            let result = within_the_time_limit(&state, cancel_token, attempt);
            // A verdict is kept even after a cancellation. Any other result is then only a symptom of the stop.
            let is_a_verdict = matches!(result, FixInput::Judged(..));
            if is_a_verdict || !cancel_token.is_cancelled() {
                Some(result)
            } else {
                None
            }
        });
    }
}

/// Runs `work` with a token that is also cancelled when the loop's time is up.
fn within_the_time_limit(
    state: &FixState,
    cancel_token: &CancelToken,
    work: impl FnOnce(&CancelToken) -> Result<FixInput, FixError>,
) -> FixInput {
    faults::point("fix");
    let time_left = state.time_left();
    let stopwatch = Stopwatch::start();
    let limited_token = cancel_token.child();
    match limited_token.cancel_after(time_left, || work(&limited_token)) {
        Ok(result) => result,
        Err(_) if stopwatch.elapsed() >= time_left => FixInput::TimedOut(stopwatch.elapsed().as_millis() as u64),
        Err(error) => FixInput::Halted(error.into_stop()),
    }
}
