//! What every job does when an engine reports an error: wait, try again, or give up.

use super::usage::{EngineError, EngineErrorKind};

const MAX_RATE_LIMIT_WAITS: usize = 5;
const MAX_BACKOFF_SECONDS: f64 = 300.;
const MAX_OUTAGE_SECONDS: f64 = 600.;

/// Decides whether an attempt that failed with an engine's error is made again.
#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// How long rate limits and quotas may be waited out in a row. `None` is no limit.
    pub rate_limit_seconds: Option<f64>,
}

/// The policy's answer to one error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RetryDecision {
    /// The engine has said how long to wait. That costs no recovery.
    AfterRateLimit { seconds: f64 },
    /// The engine is overloaded. Another try costs one recovery, and follows a back-off.
    AsARecovery,
    /// Another try would fail in the same way.
    Never,
}

impl RetryPolicy {
    /// `waited` holds the seconds of each wait for a rate limit since an answer last came.
    pub fn judge(self, error: &EngineError, waited: &[f64]) -> RetryDecision {
        let may_wait = |seconds| waited.len() < MAX_RATE_LIMIT_WAITS && self.has_time_for(seconds, waited);
        match (error.kind, error.retry_after_seconds) {
            (EngineErrorKind::RateLimit | EngineErrorKind::Quota, Some(seconds)) if may_wait(seconds) => {
                RetryDecision::AfterRateLimit { seconds }
            }
            (EngineErrorKind::Capacity, _) => RetryDecision::AsARecovery,
            _ => RetryDecision::Never,
        }
    }

    /// Whether a wait of `seconds` fits into the limit, after those in `waited`.
    pub fn has_time_for(self, seconds: f64, waited: &[f64]) -> bool {
        let seconds_left = self.rate_limit_seconds.unwrap_or(u32::MAX.into()) - waited.iter().sum::<f64>();
        (0.0..=seconds_left).contains(&seconds)
    }

    /// How long an engine that is down is left alone, after it has turned `refusals` attempts away. The waits keep
    /// growing whatever it asks for, so that a night's outage takes few tries.
    pub fn outage_seconds(error: &EngineError, refusals: u32) -> f64 {
        let least = f64::from(1 << refusals.min(16)) / 8.;
        RetryPolicy::backoff_seconds(error, refusals).max(least.min(MAX_OUTAGE_SECONDS))
    }

    /// How long an overloaded engine is left alone, after `recoveries` earlier ones.
    pub fn backoff_seconds(error: &EngineError, recoveries: u32) -> f64 {
        let doubling = f64::from(1 << recoveries.min(6));
        error
            .retry_after_seconds
            .unwrap_or(doubling)
            .clamp(0., MAX_BACKOFF_SECONDS)
    }
}
