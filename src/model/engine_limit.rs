//! A time in which an engine does no work: a rate limit, an empty quota or an outage.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::settings::Route;
use super::usage::{EngineError, EngineErrorKind};

/// No limit is believed for longer. A wrong reset would otherwise keep work on the fallback engine for good.
const MAX_BELIEVED_SECONDS: f64 = 6. * 3600.;
/// How soon an engine is tried again that has not said when its limit ends.
const UNSTATED_SECONDS: f64 = 900.;

/// An engine's refusal, and for how long it is taken to hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineLimit {
    pub route: Route,
    /// Its `retry_after_seconds` count from `since`.
    pub error: EngineError,
    pub since: Timestamp,
}

impl EngineLimit {
    /// Whether an error of this kind says that the account has used up its share for now.
    pub fn is_stated_by(error: &EngineError) -> bool {
        matches!(error.kind, EngineErrorKind::RateLimit | EngineErrorKind::Quota)
    }

    /// Vendors limit some models apart from others, and no effort apart from another.
    pub fn is_on(&self, route: &Route) -> bool {
        self.route.engine == route.engine && self.route.model == route.model
    }

    /// The seconds until the reset that the engine has stated. A clock that was set back cannot add to them.
    pub fn seconds_to_the_reset(&self, now: Timestamp) -> Option<f64> {
        let stated = self.error.retry_after_seconds.filter(|seconds| *seconds >= 0.)?;
        Some((stated - now.duration_since(self.since).as_secs_f64()).clamp(0., stated))
    }

    /// When the engine is worth another try.
    pub fn ends_at(&self) -> Timestamp {
        let seconds = self.seconds_to_the_reset(self.since).unwrap_or(UNSTATED_SECONDS);
        later(self.since, seconds.min(MAX_BELIEVED_SECONDS))
    }
}

/// The time that is `seconds` after `since`, as far as the calendar goes.
pub fn later(since: Timestamp, seconds: f64) -> Timestamp {
    let duration = SignedDuration::try_from_secs_f64(seconds).ok();
    let end = duration.and_then(|duration| since.checked_add(duration).ok());
    end.unwrap_or(Timestamp::MAX)
}
