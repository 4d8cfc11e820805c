//! Keeps a Watchdog running on a thread of its own.

use actix::Arbiter;

use super::actor::Watchdog;
use super::handle::WatchdogHandle;
use crate::actors::exit;
use crate::model::restart::RestartPolicy;

/// A failed Watchdog is restarted without waiting for the rules, since the Orchestrator may be the one that is stuck.
pub fn start_thread(handle: WatchdogHandle, report_crash: impl Fn(String) + Send + 'static) -> Arbiter {
    let thread = Arbiter::new();
    thread.spawn_fn(move || {
        actix::spawn(async move {
            for earlier_restarts in 0.. {
                let (watchdog, ended) = exit::start(&"Watchdog", Watchdog::default());
                handle.connect(watchdog);
                let Err(error) = ended.await else { return };
                report_crash(error);
                actix::clock::sleep(RestartPolicy::delay(earlier_restarts)).await;
            }
        });
    });
    thread
}
