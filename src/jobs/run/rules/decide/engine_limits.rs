//! What follows an engine's error: another engine, a wait for the reset, a recovery or a pause.

use super::RunTransition;
use crate::jobs::run::rules::types::event::{AttemptLaunch, AttemptSpend, RunEvent};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::recovery::{LaunchDelayReason, RecoverableFault};
use crate::model::engine_limit::EngineLimit;
use crate::model::ids::Role;
use crate::model::limits::LimitKind;
use crate::model::retry::{RetryDecision, RetryPolicy};
use crate::model::usage::{EngineError, EngineErrorKind};

/// Two engines that each ask for no wait at all would otherwise pass an attempt back and forth for good.
const MAX_REFUSALS_WITHOUT_A_WAIT: u32 = 10;

impl RunTransition {
    pub(super) fn engine_failed(&mut self, launch: &AttemptLaunch, spend: &AttemptSpend, mut error: EngineError) {
        let role = launch.role;
        let is_overloaded = error.kind == EngineErrorKind::Capacity;
        let refusals = self.state.lane().recovery.refusals;
        if is_overloaded && self.state.is_meant_to_run_alone() && !spend.shows_work() {
            error.retry_after_seconds = Some(RetryPolicy::outage_seconds(&error, refusals));
        } else if !EngineLimit::is_stated_by(&error) {
            return self.give_up_on(role, error);
        }
        let limit = EngineLimit {
            route: launch.route.clone(),
            error: error.clone(),
            since: self.now,
        };
        self.emit(RunEvent::EngineLimited(limit.clone()));
        let next_route = self.state.free_route(role, self.now);
        let can_switch = next_route.is_some_and(|route| !limit.is_on(&route)) && refusals < MAX_REFUSALS_WITHOUT_A_WAIT;
        if !can_switch && !self.waits_for_a_reset(role) {
            self.give_up_on(role, error);
        }
    }

    fn give_up_on(&mut self, role: Role, error: EngineError) {
        if error.kind == EngineErrorKind::Capacity {
            self.emit(RunEvent::FaultOccurred(RecoverableFault::Capacity { role, error }));
        } else {
            self.pause(Pause::Engine { role, error });
        }
    }

    /// Another run has met this limit, so the attempt that was due has not been launched.
    pub(super) fn heard_of_a_limit(&mut self, limit: EngineLimit) {
        if self.state.running().is_some() {
            self.emit(RunEvent::AttemptWithdrawn);
            self.emit(RunEvent::EngineLimited(limit));
        }
    }

    /// Begins a wait for the first of the role's routes to be free again. Returns false if none may be waited for.
    pub(super) fn waits_for_a_reset(&mut self, role: Role) -> bool {
        let routes = self.state.routes_for(role);
        let limits = routes.iter().filter_map(|route| self.state.limit_on(route));
        let waits = limits.filter_map(|limit| self.wait_for(limit));
        let Some((reason, seconds)) = waits.min_by(|one, other| one.1.total_cmp(&other.1)) else {
            return false;
        };
        self.emit(RunEvent::Delayed { reason, seconds });
        true
    }

    fn wait_for(&self, limit: &EngineLimit) -> Option<(LaunchDelayReason, f64)> {
        let seconds = limit.seconds_to_the_reset(self.now)?;
        let recovery = &self.state.lane().recovery;
        let policy = RetryPolicy {
            rate_limit_seconds: self.state.budget(LimitKind::RateLimitSeconds).limit,
        };
        let as_it_is_now = EngineError {
            retry_after_seconds: Some(seconds),
            ..limit.error.clone()
        };
        let reason = match (limit.error.kind, policy.judge(&as_it_is_now, &recovery.rate_limited)) {
            (EngineErrorKind::Quota, RetryDecision::AfterRateLimit { .. }) => LaunchDelayReason::Quota,
            (_, RetryDecision::AfterRateLimit { .. }) => LaunchDelayReason::RateLimit,
            (_, RetryDecision::AsARecovery) if policy.has_time_for(seconds, &recovery.outage_waits) => {
                LaunchDelayReason::Outage
            }
            _ => return None,
        };
        Some((reason, seconds))
    }
}
