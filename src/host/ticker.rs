//! Polls at intervals, for changes that no event announces.

use std::thread;
use std::time::Duration;

/// Calls `tick` on another thread after each `period`, for as long as `work` runs.
pub fn every<T>(period: Duration, tick: impl Fn() + Send, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_working, ended) = crossbeam_channel::bounded::<()>(0);
        scope.spawn(move || {
            while ended.recv_timeout(period).is_err_and(|error| error.is_timeout()) {
                tick();
            }
        });
        work()
    })
}
