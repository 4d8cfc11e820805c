//! What all workers share: how one is started and given a task, and how it runs blocking work off its own thread.

use std::fmt::Display;
use std::pin::Pin;
use std::time::Duration;

use actix::fut::wrap_future;
use actix::prelude::*;
use tokio::sync::oneshot;
use tracing::Span;

use super::exit::{self, ActorExit};
use crate::host::process::cancel::CancelToken;
use crate::host::wall_clock::Countdown;

/// An actor that does a job's work.
pub trait WorkerActor: Actor<Context = Context<Self>> {
    /// What the job gives its workers.
    type Task;
    /// What the job's rules hear of the result.
    type Input;

    /// Sends the worker whichever of its own messages asks for `task`.
    fn assign(worker: &Addr<Self>, task: Self::Task, order: WorkOrder<Self::Input>);
}

/// Gives a task to one worker, whatever its kind.
pub type AssignTask<T, I> = Box<dyn Fn(T, WorkOrder<I>)>;

/// A worker as the Supervisor holds it.
pub struct StartedWorker<T, I> {
    pub assign: AssignTask<T, I>,
    pub ended: Pin<Box<dyn Future<Output = ActorExit>>>,
}

/// Starts `worker` on this thread.
pub fn start<W: WorkerActor>(name: &dyn Display, worker: W) -> StartedWorker<W::Task, W::Input> {
    let (address, ended) = exit::start(name, worker);
    StartedWorker {
        assign: Box::new(move |task, order| W::assign(&address, task, order)),
        ended: Box::pin(ended),
    }
}

/// The worker's side of one piece of work: how it learns of a cancellation, and how it sends `Finished`.
pub struct WorkOrder<I> {
    cancel_token: CancelToken,
    send_finished: Box<dyn FnOnce(Option<I>) + Send>,
    /// Whatever does the work holds this, and drops it however it ends.
    in_progress: oneshot::Sender<()>,
}

/// The Supervisor's side of one piece of work.
pub struct RunningWork {
    cancel_token: CancelToken,
    ended: oneshot::Receiver<()>,
}

impl<I: Send + 'static> WorkOrder<I> {
    pub fn new(send_finished: impl FnOnce(Option<I>) + Send + 'static) -> (WorkOrder<I>, RunningWork) {
        let cancel_token = CancelToken::default();
        let (in_progress, ended) = oneshot::channel();
        let running = RunningWork {
            cancel_token: cancel_token.clone(),
            ended,
        };
        (
            WorkOrder {
                cancel_token,
                send_finished: Box::new(send_finished),
                in_progress,
            },
            running,
        )
    }

    /// Runs `work` on a blocking thread within `span`, and reports its result. A panic there becomes the actor's own.
    pub fn run<W: WorkerActor>(
        self,
        context: &mut Context<W>,
        span: Span,
        work: impl FnOnce(&CancelToken) -> Option<I> + Send + 'static,
    ) {
        let WorkOrder {
            cancel_token,
            send_finished,
            in_progress,
        } = self;
        let thread = tokio::task::spawn_blocking(move || {
            let _in_progress = in_progress;
            let _entered = span.enter();
            tracing::debug!("started");
            let result = work(&cancel_token);
            tracing::debug!(cancelled = cancel_token.is_cancelled(), "finished");
            result
        });
        context.spawn(wrap_future(async move {
            match thread.await.map_err(|failure| failure.try_into_panic()) {
                Ok(result) => send_finished(result),
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                // The runtime is shutting down, and dropped the work before it began.
                Err(Err(_)) => send_finished(None),
            }
        }));
    }

    /// The same for work that nobody pays for. Once that is cancelled, its result is only a symptom, and is dropped.
    pub fn run_unpaid<W: WorkerActor>(
        self,
        context: &mut Context<W>,
        span: Span,
        work: impl FnOnce(&CancelToken) -> I + Send + 'static,
    ) {
        self.run(context, span, move |cancel_token| {
            let result = work(cancel_token);
            if cancel_token.is_cancelled() {
                None
            } else {
                Some(result)
            }
        });
    }

    /// Reports what `result` gives after `delay`, or nothing if the wait is cancelled. A wait needs no thread.
    pub fn wait<W: WorkerActor>(self, context: &mut Context<W>, delay: Duration, result: impl FnOnce() -> I + 'static) {
        let WorkOrder {
            cancel_token,
            send_finished,
            in_progress,
        } = self;
        tracing::debug!(?delay, "waits");
        context.spawn(wrap_future(async move {
            let _in_progress = in_progress;
            let countdown = Countdown::of(delay);
            while let Some(sleep) = countdown.next_sleep() {
                if actix::clock::timeout(sleep, cancel_token.until_cancelled())
                    .await
                    .is_ok()
                {
                    return send_finished(None);
                }
            }
            send_finished(Some(result()));
        }));
    }
}

impl RunningWork {
    pub fn cancel(&self) {
        self.cancel_token.cancel();
    }

    /// Waits until nothing does this work any more. A blocking thread can outlive the actor that started it.
    pub async fn until_ended(self) {
        self.ended.await.ok();
    }
}
