//! Carries one piece of blocking work on a thread of its own: a stage, a diagnosis, or the runner's own proof.

use actix::prelude::*;
use tokio::sync::oneshot;

use super::supervisor::{self, Bell, Look};

type Job<T> = Box<dyn FnOnce() -> T + Send>;

struct Worker<T>(Option<(Job<T>, oneshot::Sender<T>)>);

/// The job's result, or how its actor failed. The restart is the journal's to call for, since the work is still due.
pub async fn supervise<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
    restarts: u32,
) -> Result<T, String> {
    let (sender, result) = oneshot::channel();
    let ending = supervisor::run(Worker(Some((Box::new(job), sender))), &Bell::default()).await;
    if let Ok(result) = result.await {
        return Ok(result);
    }
    supervisor::back_off(restarts).await;
    Err(ending)
}

impl<T: Send + 'static> Actor for Worker<T> {
    type Context = Context<Self>;
}

impl<T: Send + 'static> Handler<Look> for Worker<T> {
    type Result = ();

    fn handle(&mut self, _: Look, ctx: &mut Context<Self>) {
        let Some((job, sender)) = self.0.take() else { return };
        let work = tokio::task::spawn_blocking(|| sender.send(job()).ok());
        ctx.wait(work.into_actor(self).map(|ended, _, ctx| match ended.map_err(|failure| failure.try_into_panic()) {
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            _ => ctx.stop(),
        }));
    }
}
