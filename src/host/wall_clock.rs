//! Long waits: each ends on time even if the machine was suspended meanwhile, and a person is told when.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A timer stands still while the machine is suspended, so the wall clock is read this often.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A wait that is over as soon as either clock says so. A wall clock that is set back therefore cannot lengthen it.
pub struct Countdown {
    length: Duration,
    started: Instant,
    started_at: Timestamp,
}

impl Countdown {
    pub fn of(length: Duration) -> Countdown {
        Countdown {
            length,
            started: Instant::now(),
            started_at: Timestamp::now(),
        }
    }

    /// How long to sleep before the next look. It is `None` once the wait is over.
    pub fn next_sleep(&self) -> Option<Duration> {
        let by_the_wall = Duration::try_from(Timestamp::now().duration_since(self.started_at)).unwrap_or_default();
        let left = self.length.saturating_sub(self.started.elapsed().max(by_the_wall));
        (!left.is_zero()).then(|| left.min(LOOK_EVERY))
    }
}

/// A time in the days to come as a person here reads it, such as `Tue 03:15 CET`.
pub fn local_time(time: Timestamp) -> String {
    let local = time.to_zoned_datetime(TimeZone::system());
    local.strftime("%a %H:%M %Z").to_string()
}
