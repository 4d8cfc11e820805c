//! Carries one piece of blocking work on a thread of its own, and answers even if it fails or panics.

use actix::prelude::*;
use anyhow::Result;

use super::orchestrator::Reply;
use crate::run::input::Input;
use crate::run::pause::Pause;
use crate::run::state::State;

type Job = Box<dyn FnOnce() -> Result<Input> + Send>;

pub struct Worker(Option<(Job, Reply<State>)>);

impl Worker {
    pub fn spawn(job: impl FnOnce() -> Result<Input> + Send + 'static, reply: Reply<State>) {
        Worker(Some((Box::new(job), reply))).start();
    }
}

impl Actor for Worker {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let Some((job, reply)) = self.0.take() else { return };
        let work = async {
            let outcome = tokio::task::spawn_blocking(job).await.unwrap_or_else(|panic| Err(panic.into()));
            reply.send(outcome.unwrap_or_else(|error| Input::Halted(Pause::Fault(format!("{error:#}")))));
        };
        ctx.wait(work.into_actor(self));
    }
}
