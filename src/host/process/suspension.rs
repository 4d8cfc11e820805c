//! Ctrl-Z: every launch is suspended with the runner, and no time limit counts the time that this lasts.

use std::io::{PipeWriter, Write};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// What the runner writes to a reaper's lifeline.
pub const SUSPEND: u8 = b's';
pub const CONTINUE: u8 = b'c';

struct SuspensionState {
    lifelines: Vec<Weak<PipeWriter>>,
    total: Duration,
}

/// This lock is held for as long as a suspension lasts.
/// So no launch starts, and no clock is read, until that is accounted for.
static SUSPENSIONS: Mutex<SuspensionState> = Mutex::new(SuspensionState {
    lifelines: Vec::new(),
    total: Duration::ZERO,
});

/// The launch at the other end is suspended with the runner from now on.
pub fn include(lifeline: &Arc<PipeWriter>) {
    let mut suspensions = SUSPENSIONS.lock();
    suspensions.lifelines.retain(|known| known.strong_count() > 0);
    suspensions.lifelines.push(Arc::downgrade(lifeline));
}

/// Keeps every launch suspended until `stop_the_runner` returns.
pub fn during(stop_the_runner: impl FnOnce()) {
    let mut suspensions = SUSPENSIONS.lock();
    let tell_each = |request: u8| {
        for lifeline in suspensions.lifelines.iter().filter_map(Weak::upgrade) {
            (&*lifeline).write_all(&[request]).ok();
        }
    };
    let began = Instant::now();
    tell_each(SUSPEND);
    stop_the_runner();
    tell_each(CONTINUE);
    suspensions.total += began.elapsed();
}

/// Measures elapsed time, leaving out the time in which the runner was suspended.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    started: Instant,
    suspended_before: Duration,
}

impl Stopwatch {
    pub fn start() -> Stopwatch {
        let suspensions = SUSPENSIONS.lock();
        Stopwatch {
            started: Instant::now(),
            suspended_before: suspensions.total,
        }
    }

    pub fn elapsed(&self) -> Duration {
        let suspensions = SUSPENSIONS.lock();
        self.started
            .elapsed()
            .saturating_sub(suspensions.total - self.suspended_before)
    }

    /// How much of `limit` is left, or `None` once it has passed.
    pub fn left_of(&self, limit: Duration) -> Option<Duration> {
        limit.checked_sub(self.elapsed()).filter(|left| !left.is_zero())
    }
}
