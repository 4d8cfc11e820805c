//! The limits on a run. They gate launches only, so a result is always judged before its limit.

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

    pub fn budget(&self, kind: LimitKind) -> Budget {
        let owner = self.owner_of(kind);
        let is_cost = kind == LimitKind::Cost;
        let configured = if is_cost {
            self.cap_usd()
        } else {
            self.settings.limit(kind)
        };
        let limit = configured.map(|configured| self.raised_limit(kind, configured, owner));
        let projected = if owner == LimitOwner::User {
            escalation::projection(self, kind).or(self.likely_usd_in_the_queue().filter(|_| is_cost))
        } else {
            None
        };
        Budget {
            limit,
            spent: self.spent(kind),
            projected,
            owner,
        }
    }

    fn owner_of(&self, kind: LimitKind) -> LimitOwner {
        if kind == LimitKind::Cost && self.is_capped_by_the_queue() {
            LimitOwner::User
        } else if !self.settings.limits.contains_key(&kind) {
            LimitOwner::Default
        } else if self.settings.delegates_limits && kind.spec().ceiling > 0. {
            LimitOwner::Delegated
        } else {
            LimitOwner::User
        }
    }

    /// The `configured` limit, with the Resolver's extension of it and the recoveries that a person has granted.
    fn raised_limit(&self, kind: LimitKind, configured: f64, owner: LimitOwner) -> f64 {
        let extension = self
            .extensions
            .iter()
            .find(|extension| extension.kind == kind && extension.from == configured);
        let extended = match extension {
            Some(extension) if owner != LimitOwner::User => extension.to,
            _ => configured,
        };
        let granted = if kind == LimitKind::Recoveries {
            self.recoveries.granted
        } else {
            0
        };
        extended + f64::from(granted)
    }

    /// The ceiling on recoveries, with those that a person has granted.
    pub fn restart_policy(&self) -> RestartPolicy {
        RestartPolicy {
            ceiling: self.budget(LimitKind::Recoveries).limit.map(|limit| limit as u32),
        }
    }

    pub fn is_held_by(&self, kind: LimitKind) -> bool {
        self.budget(kind).is_exhausted() && self.extension(kind).is_none()
    }

    fn spent(&self, kind: LimitKind) -> f64 {
        let spends = self.attempts.iter().map(|attempt| &attempt.spend);
        let milestone = self.milestone().map(|milestone| &milestone.id);
        // `Iterator::sum` gives -0.0 for no items, which would be shown with its sign.
        let sum = |sum, amount| sum + amount;
        match kind {
            LimitKind::Cost => self
                .attempts
                .iter()
                .map(|attempt| self.counted_usd(attempt))
                .fold(0., sum),
            LimitKind::ActiveSeconds => spends.map(|spend| spend.seconds).fold(0., sum),
            LimitKind::MilestoneSeconds => (self.attempts.iter())
                .filter(|attempt| milestone.is_some_and(|id| attempt.milestones.contains(id)))
                .map(|attempt| attempt.spend.seconds)
                .fold(0., sum),
            LimitKind::PlanReviews => self.planning.reviews.into(),
            // The task that is due has been counted already, and has not run yet.
            LimitKind::Iterations => self.iteration.saturating_sub(1).into(),
            LimitKind::NoProgress => self.assignment().unchanged_builds.into(),
            LimitKind::Replans => (self.execution.fruitless_rounds.saturating_sub(1) / PATIENCE)
                .saturating_sub(1)
                .into(),
            LimitKind::Recoveries => self.recoveries.used.into(),
            LimitKind::RateLimitSeconds => self.lane().recovery.rate_limited.iter().copied().fold(0., sum),
            LimitKind::StageSeconds | LimitKind::IdleSeconds | LimitKind::ToolSeconds | LimitKind::CheckSeconds => 0.,
        }
    }

    /// The extension of this limit that the Resolver may grant now, if the work deserves one.
    pub fn extension(&self, kind: LimitKind) -> Option<LimitExtension> {
        let budget = self.budget(kind);
        let from = budget.limit?;
        let to = kind.spec().ceiling.min(from * 2.);
        let mut accepted = self
            .attempts
            .iter()
            .filter(|attempt| attempt.outcome == AttemptOutcome::Accepted);
        let is_allowed = budget.owner != LimitOwner::User
            && to > from.max(budget.spent)
            && self.extensions.iter().all(|earlier| earlier.kind != kind)
            && accepted.all(|attempt| attempt.spend.is_known())
            && !self.budget(LimitKind::Cost).is_exhausted();
        (is_allowed && self.is_progressing(kind)).then_some(LimitExtension { kind, from, to })
    }

    fn is_progressing(&self, kind: LimitKind) -> bool {
        let execution = &self.execution;
        match kind {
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
