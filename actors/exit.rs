//! Notices how an actor ends. actix neither restarts an actor that has panicked, nor tells anyone of it.

use std::fmt::Display;

use actix::prelude::*;
use tracing::Instrument;

/// How an actor ended. The error says how it failed.
pub type ActorExit = Result<(), String>;

/// Starts `actor` on this thread, in a span of its own. The future ends when the actor has ended and is dropped.
pub fn start<A>(name: &dyn Display, actor: A) -> (Addr<A>, impl Future<Output = ActorExit> + use<A>)
where
    A: Actor<Context = Context<A>>,
{
    let context = Context::new();
    let address = context.address();
    let span = tracing::debug_span!(parent: None, "actor", name = %name);
    let task = actix::spawn(context.into_future(actor).instrument(span));
    (address, async move { task.await.map_err(describe) })
}

fn describe(failure: tokio::task::JoinError) -> String {
    let Ok(panic) = failure.try_into_panic() else {
        return "it was cancelled".to_owned();
    };
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let literal = panic.downcast_ref::<&str>().copied();
    format!("it panicked: {}", formatted.or(literal).unwrap_or("no message"))
}
