//! The bounds on a run. They gate launches only, so a result is always judged before its limit.

use super::{RunState, escalation};
use crate::jobs::run::rules::types::checkpoint::PATIENCE;
use crate::jobs::run::rules::types::event::AttemptOutcome;
use crate::model::clocks::AttemptLimits;
use crate::model::ids::Role;
use crate::model::limits::{Budget, LimitExtension, LimitKind, LimitOwner};
use crate::model::restart::RestartPolicy;

impl RunState {
    /// The limits on one attempt, with any extension that the Resolver has granted.
    pub fn attempt_limits(&self) -> AttemptLimits {
        AttemptLimits::by(|kind| self.budget(kind).limit)
    }

    pub fn budget(&self, bound: LimitKind) -> Budget {
        let is_set = self.settings.limits.contains_key(&bound);
        let owner = match is_set {
            true if self.settings.delegates_limits && bound.terms().ceiling > 0. => LimitOwner::Delegated,
            true => LimitOwner::User,
            false => LimitOwner::Default,
        };
        let limit = self.settings.limit(bound).map(|limit| {
            let extension = self.extensions.iter().find(|one| (one.bound, one.from) == (bound, limit));
            let granted = if bound == LimitKind::Recoveries { self.recoveries.granted } else { 0 };
            extension.filter(|_| owner != LimitOwner::User).map_or(limit, |one| one.to) + f64::from(granted)
        });
        let projected = if owner == LimitOwner::User { escalation::projection(self, bound) } else { None };
        Budget { limit, spent: self.spent(bound), projected, owner }
    }

    /// The ceiling on recoveries, with those that a person has granted.
    pub fn restart_policy(&self) -> RestartPolicy {
        RestartPolicy { ceiling: self.budget(LimitKind::Recoveries).limit.map(|limit| limit as u32) }
    }

    pub fn is_held_by(&self, bound: LimitKind) -> bool {
        self.budget(bound).is_exhausted() && self.extension(bound).is_none()
    }

    fn spent(&self, bound: LimitKind) -> f64 {
        let spends = self.attempts.iter().map(|attempt| &attempt.spend);
        let milestone = self.milestone().map(|milestone| &milestone.id);
        let sum = |sum, one| sum + one;
        match bound {
            LimitKind::Cost => self.attempts.iter().map(|attempt| self.counted_usd(attempt)).fold(0., sum),
            LimitKind::ActiveSeconds => spends.map(|spend| spend.seconds).fold(0., sum),
            LimitKind::MilestoneSeconds => (self.attempts.iter())
                .filter(|attempt| milestone.is_some_and(|id| attempt.milestones.contains(id)))
                .map(|attempt| attempt.spend.seconds)
                .fold(0., sum),
            LimitKind::PlanReviews => self.planning.reviews.into(),
            // The task that is due has been counted already, and has not run yet.
            LimitKind::Iterations => self.iteration.saturating_sub(1).into(),
            LimitKind::NoProgress => self.assignment().unchanged_builds.into(),
            LimitKind::Replans => {
                (self.execution.fruitless_rounds.saturating_sub(1) / PATIENCE).saturating_sub(1).into()
            }
            LimitKind::Recoveries => self.recoveries.used.into(),
            LimitKind::RateLimitSeconds => self.lane().recovery.rate_limited.iter().copied().fold(0., sum),
            LimitKind::StageSeconds | LimitKind::IdleSeconds | LimitKind::ToolSeconds | LimitKind::CheckSeconds => 0.,
        }
    }

    /// The extension of `bound` that the Resolver may grant now, if the work deserves one.
    pub fn extension(&self, bound: LimitKind) -> Option<LimitExtension> {
        let budget = self.budget(bound);
        let from = budget.limit?;
        let to = bound.terms().ceiling.min(from * 2.);
        let mut accepted = self.attempts.iter().filter(|attempt| attempt.outcome == AttemptOutcome::Accepted);
        let is_allowed = budget.owner != LimitOwner::User
            && to > from.max(budget.spent)
            && self.extensions.iter().all(|earlier| earlier.bound != bound)
            && accepted.all(|attempt| attempt.spend.is_known())
            && !self.budget(LimitKind::Cost).is_exhausted();
        (is_allowed && self.is_progressing(bound)).then_some(LimitExtension { bound, from, to })
    }

    fn is_progressing(&self, bound: LimitKind) -> bool {
        let execution = &self.execution;
        match bound {
            // What was stopped has no report to show, so its edits speak for it.
            LimitKind::StageSeconds => self.assignment().edited,
            _ if !self.planning.approved => self.planning.was_reworked,
            _ => {
                let repeats = self.round().repair.as_ref().is_some_and(|repair| repair.is_repeat);
                self.lane().source != self.start.base
                    && self.assignment().unchanged_builds == 0
                    && execution.fruitless_rounds <= PATIENCE
                    && !repeats
            }
        }
    }
}

/// What must have room before `role` is launched, in the order in which a stop names them.
pub fn limits_before(role: Role, is_repair: bool) -> &'static [LimitKind] {
    use LimitKind::*;
    match role {
        _ if is_repair => &[ActiveSeconds, Cost],
        Role::PlanReviewer => &[ActiveSeconds, Cost, PlanReviews],
        Role::Builder => &[ActiveSeconds, Cost, MilestoneSeconds, Iterations, NoProgress, Replans],
        Role::Tester => &[ActiveSeconds, Cost, Iterations, Replans],
        _ => &[ActiveSeconds, Cost],
    }
}
