//! What actix leaves to us: noticing that an actor has panicked, and reaching whichever one has taken its place.

use std::sync::Arc;

use actix::prelude::*;
use parking_lot::Mutex;

use crate::model::restart::RestartPolicy;

/// Tells an actor to look at what it shares with its senders. It carries nothing, so a restart or a full mailbox loses
/// nothing.
pub struct Look;

impl Message for Look {
    type Result = ();
}

/// Reaches the current actor of a supervised place in the tree, from any thread.
#[derive(Clone, Default)]
pub struct Bell(Arc<Mutex<Option<Recipient<Look>>>>);

impl Bell {
    pub fn ring(&self) {
        self.0.lock().iter().for_each(|actor| drop(actor.try_send(Look)));
    }
}

/// Runs one actor on this thread until it stops or panics, and says which. A restart is a call with a fresh actor.
pub async fn run<A: Actor<Context = Context<A>> + Handler<Look>>(actor: A, bell: &Bell) -> String {
    let mut context = Context::new();
    context.set_mailbox_capacity(2);
    *bell.0.lock() = Some(context.address().recipient());
    bell.ring();
    let Err(failure) = actix::spawn(context.into_future(actor)).await else { return "it stopped".to_owned() };
    let Ok(panic) = failure.try_into_panic() else { return "it was cancelled".to_owned() };
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    format!("it panicked: {}", message.unwrap_or("no message"))
}

/// The pause before a restart, when there have been `earlier` ones.
pub async fn back_off(earlier: u32) {
    actix::clock::sleep(RestartPolicy::delay(earlier)).await;
}
