//! The limits that a run's engines are at, and which route a role takes meanwhile.

use jiff::Timestamp;

use super::RunState;
use crate::jobs::run::rules::types::event::AttemptLaunch;
use crate::jobs::run::rules::types::recovery::{LaunchDelay, LaunchDelayReason};
use crate::model::engine_limit::{EngineLimit, later};
use crate::model::ids::Role;
use crate::model::model_family::{JUDGING_ROLES, are_alike};
use crate::model::settings::Route;

/// Two runs that meet one limit are told of resets that differ by about this many seconds at most.
const SAME_RESET_SECONDS: f64 = 60.;

/// The latest limit that a run knows of on one route.
#[derive(Clone, Debug)]
pub struct KnownEngineLimit {
    pub limit: EngineLimit,
    /// It has been waited out, or a person wants the engine tried. The clock is then not asked.
    pub is_lifted: bool,
}

impl RunState {
    /// The run's own wait, or else that of a parallel Builder.
    pub fn wait(&self) -> Option<&LaunchDelay> {
        let members = self.batch.iter().flat_map(|batch| &batch.members);
        let mut lanes = [self.lane()].into_iter().chain(members.map(|member| &member.lane));
        lanes.find_map(|lane| lane.recovery.wait.as_ref())
    }

    /// The limit that has not been lifted from `route`, even if its time is up.
    pub fn limit_on(&self, route: &Route) -> Option<&EngineLimit> {
        let standing = self.engine_limits.iter().filter(|known| !known.is_lifted);
        standing.map(|known| &known.limit).find(|limit| limit.is_on(route))
    }

    /// Whether a limit that another run has met is no news.
    pub fn has_heard_of(&self, other: &EngineLimit) -> bool {
        let mut limits = self.engine_limits.iter().map(|known| &known.limit);
        limits.any(|own| own.is_on(&other.route) && later(own.ends_at(), SAME_RESET_SECONDS) >= other.ends_at())
    }

    /// The role's own route, and then the fallback.
    pub fn routes_for(&self, role: Role) -> Vec<Route> {
        [self.route(role)]
            .into_iter()
            .chain(self.settings.fallback.clone())
            .collect()
    }

    /// The route for the role's next attempt. It is `None` while each of its routes is at a limit.
    pub fn free_route(&self, role: Role, now: Timestamp) -> Option<Route> {
        let is_free = |route: &Route| self.limit_on(route).is_none_or(|limit| limit.ends_at() <= now);
        let usual = self.routes_for(role).into_iter().find(is_free)?;
        let Some(author) = self.author_of_what_is_judged_by(role) else {
            return Some(usual);
        };
        let has_fallen_back = usual != self.route(role) || author.in_place_of.is_some();
        if !has_fallen_back || !are_alike(&usual, &author.route) {
            return Some(usual);
        }
        let mut others = self.routes_for(role);
        others.push(self.route(author.role));
        others.extend(self.settings.second_opinions_on_the_fallback.iter().cloned());
        let differs = |route: &Route| is_free(route) && !are_alike(route, &author.route);
        others.into_iter().find(differs).or(Some(usual))
    }

    /// The latest attempt at the plan or the work that `role` judges.
    fn author_of_what_is_judged_by(&self, role: Role) -> Option<&AttemptLaunch> {
        let author = match role {
            Role::PlanReviewer => Role::Planner,
            _ if JUDGING_ROLES.contains(&role) => Role::Builder,
            _ => return None,
        };
        let launches = self.attempts.iter().map(|attempt| &attempt.launch);
        launches.rev().find(|launch| launch.role == author && !launch.is_repair)
    }

    /// Nobody is there to grant a queued run more recoveries, and a run with a fallback has somewhere else to go.
    pub fn is_meant_to_run_alone(&self) -> bool {
        self.start.queued.is_some() || self.settings.fallback.is_some()
    }
}

pub fn note(state: &mut RunState, limit: &EngineLimit) {
    state.engine_limits.retain(|known| !known.limit.is_on(&limit.route));
    state.engine_limits.push(KnownEngineLimit {
        limit: limit.clone(),
        is_lifted: false,
    });
    state.lane_mut().recovery.refusals += 1;
}

pub fn begin_a_wait(state: &mut RunState, at: Timestamp, reason: LaunchDelayReason, seconds: f64) {
    let recovery = &mut state.lane_mut().recovery;
    match reason {
        LaunchDelayReason::RateLimit | LaunchDelayReason::Quota => recovery.rate_limited.push(seconds),
        LaunchDelayReason::Outage => recovery.outage_waits.push(seconds),
        LaunchDelayReason::Backoff => {}
    }
    recovery.wait = Some(LaunchDelay {
        since: at,
        until: later(at, seconds),
        seconds,
        reason,
    });
}

pub fn end_the_wait(state: &mut RunState) {
    if let Some(wait) = state.lane_mut().recovery.wait.take() {
        // The seconds of a wait are rounded on their way through a float.
        let end = later(wait.until, 0.001);
        for known in &mut state.engine_limits {
            known.is_lifted |= known.limit.seconds_to_the_reset(end) == Some(0.);
        }
    }
}

pub fn lift_all(state: &mut RunState) {
    for known in &mut state.engine_limits {
        known.is_lifted = true;
    }
}
