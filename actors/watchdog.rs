//! Fires deadlines, from a thread that touches no file, terminal or journal, and sleeps until the next is due.

use std::sync::Arc;

use actix::prelude::*;

use super::deadlines::Deadlines;
use super::supervisor::{self, Look};
use crate::host::faults;

struct Watchdog {
    list: Arc<Deadlines>,
    alarm: Option<SpawnHandle>,
}

/// Keeps a Watchdog on its thread. It restarts without waiting for leave, since the Orchestrator may be stuck.
pub fn start(list: Arc<Deadlines>, crashed: impl Fn(String) + Send + 'static) -> Arbiter {
    let thread = Arbiter::new();
    thread.spawn_fn(move || {
        actix::spawn(async move {
            for restarts in 0.. {
                crashed(supervisor::run(Watchdog { list: list.clone(), alarm: None }, &list.watchdog).await);
                supervisor::back_off(restarts).await;
            }
        });
    });
    thread
}

impl Actor for Watchdog {
    type Context = Context<Self>;
}

impl Handler<Look> for Watchdog {
    type Result = ();

    fn handle(&mut self, _: Look, ctx: &mut Context<Self>) {
        faults::point("watchdog");
        if let Some(alarm) = self.alarm.take() {
            ctx.cancel_future(alarm);
        }
        self.alarm = self.list.enforce().map(|left| ctx.notify_later(Look, left));
    }
}
