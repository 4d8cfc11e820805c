//! How often the actors of a job are restarted, and how long each restart waits.

use std::time::Duration;

/// The one ceiling on automatic recoveries. A restart of any child counts against it, so limits never multiply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RestartPolicy {
    /// How many recoveries a job may have. `None` is no limit.
    pub ceiling: Option<u32>,
}

impl RestartPolicy {
    pub const DEFAULT_CEILING: u32 = 3;

    /// Whether one more recovery may follow the `used` ones.
    pub fn allows(self, used: u32) -> bool {
        self.ceiling.is_none_or(|ceiling| used < ceiling)
    }

    /// The pause before a child is restarted, when it has had `earlier` restarts.
    pub fn delay(earlier: u32) -> Duration {
        Duration::from_millis(50 << earlier.min(5))
    }
}

impl Default for RestartPolicy {
    fn default() -> RestartPolicy {
        RestartPolicy {
            ceiling: Some(RestartPolicy::DEFAULT_CEILING),
        }
    }
}
