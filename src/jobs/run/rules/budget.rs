//! The bounds on a run. They gate launches only, so a result is always judged before its limit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checkpoint::PATIENCE;
use super::escalation;
use super::event::AttemptOutcome;
use super::state::RunState;
use crate::model::ids::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Bound")]
pub enum LimitKind {
    Cost,
    ActiveSeconds,
    MilestoneSeconds,
    PlanReviews,
    Iterations,
    NoProgress,
    Replans,
    Recoveries,
    RateLimitSeconds,
    StageSeconds,
    IdleSeconds,
    ToolSeconds,
    CheckSeconds,
}

pub struct LimitSpec {
    pub flag: &'static str,
    /// Zero is no limit, here and in every flag.
    pub default: f64,
    /// The most that the Resolver may extend it to. Zero if it never does.
    pub ceiling: f64,
    /// What is counted, as a message says it.
    pub counts: &'static str,
}

impl LimitKind {
    pub const ALL: [LimitKind; 13] = {
        use LimitKind::*;
        [
            Cost,
            ActiveSeconds,
            MilestoneSeconds,
            PlanReviews,
            Iterations,
            NoProgress,
            Replans,
            Recoveries,
            RateLimitSeconds,
            StageSeconds,
            IdleSeconds,
            ToolSeconds,
            CheckSeconds,
        ]
    };

    pub fn terms(self) -> LimitSpec {
        let (flag, default, ceiling, counts) = match self {
            LimitKind::Cost => ("max-cost-usd", 0., 0., "cost"),
            LimitKind::ActiveSeconds => ("max-seconds", 43_200., 86_400., "the agents' time"),
            LimitKind::MilestoneSeconds => ("max-milestone-seconds", 5400., 10_800., "this milestone's time"),
            LimitKind::PlanReviews => ("planning-review-call-limit", 2., 4., "plan reviews"),
            LimitKind::Iterations => ("max-iterations", 0., 30., "iterations"),
            LimitKind::NoProgress => ("no-progress-limit", 3., 0., "builds in a row that changed nothing"),
            LimitKind::Replans => ("max-milestone-replans", 1., 0., "further sets of three fruitless rounds"),
            LimitKind::Recoveries => ("grant-recovery", 3., 0., "automatic recoveries"),
            LimitKind::RateLimitSeconds => ("max-rate-limit-seconds", 3600., 0., "waiting out a rate limit"),
            LimitKind::StageSeconds => ("max-stage-seconds", 3600., 7200., "one attempt"),
            LimitKind::IdleSeconds => ("max-idle-seconds", 300., 0., "silence"),
            LimitKind::ToolSeconds => ("max-tool-seconds", 1800., 0., "one tool call"),
            LimitKind::CheckSeconds => ("max-check-seconds", 900., 0., "one check"),
        };
        LimitSpec { flag, default, ceiling, counts }
    }

    /// `$0.42`, `90 s` or `3`
    pub fn amount(self, value: f64) -> String {
        match self {
            LimitKind::Cost => format!("${value:.2}"),
            _ if self.terms().flag.ends_with("seconds") => format!("{} s", (value * 10.).round() / 10.),
            _ => value.to_string(),
        }
    }

    /// What must have room before `role` is launched, in the order in which a stop names them.
    pub fn before(role: Role, is_repair: bool) -> &'static [LimitKind] {
        use LimitKind::*;
        match role {
            _ if is_repair => &[ActiveSeconds, Cost],
            Role::PlanReviewer => &[ActiveSeconds, Cost, PlanReviews],
            Role::Builder => &[ActiveSeconds, Cost, MilestoneSeconds, Iterations, NoProgress, Replans],
            Role::Tester => &[ActiveSeconds, Cost, Iterations, Replans],
            _ => &[ActiveSeconds, Cost],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Budget {
    pub limit: Option<f64>,
    pub spent: f64,
    /// What the attempt that is due is expected to add, if it is the first on a stronger route.
    pub projected: Option<f64>,
    pub owner: LimitOwner,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Owner")]
pub enum LimitOwner {
    Default,
    User,
    /// A person set it, and lets the Resolver extend it.
    Delegated,
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.limit.is_some_and(|limit| self.spent >= limit)
    }

    pub fn is_exhausted(&self) -> bool {
        self.is_spent() || self.limit.zip(self.projected).is_some_and(|(limit, more)| self.spent + more > limit)
    }

    /// A limit that lets the run go on for a while.
    pub fn raised(&self) -> f64 {
        (self.spent + self.limit.unwrap_or(1.).max(self.projected.unwrap_or(0.))).ceil()
    }
}

/// The one doubling of a limit. It lapses if a person sets another limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Extension")]
pub struct LimitExtension {
    pub bound: LimitKind,
    pub from: f64,
    pub to: f64,
}

impl RunState {
    pub fn budget(&self, bound: LimitKind) -> Budget {
        let is_set = self.settings.limits.contains_key(&bound);
        let owner = match is_set {
            true if self.settings.delegates_limits && bound.terms().ceiling > 0. => LimitOwner::Delegated,
            true => LimitOwner::User,
            false => LimitOwner::Default,
        };
        let limit = self.settings.limit(bound).map(|limit| {
            let extension = self.extensions.iter().find(|one| (one.bound, one.from) == (bound, limit));
            let granted = if bound == LimitKind::Recoveries { self.recovery.granted } else { 0 };
            extension.filter(|_| owner != LimitOwner::User).map_or(limit, |one| one.to) + f64::from(granted)
        });
        let projected = if owner == LimitOwner::User { escalation::projection(self, bound) } else { None };
        Budget { limit, spent: self.spent(bound), projected, owner }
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
            LimitKind::NoProgress => self.execution.unchanged_builds.into(),
            LimitKind::Replans => {
                (self.execution.fruitless_rounds.saturating_sub(1) / PATIENCE).saturating_sub(1).into()
            }
            LimitKind::Recoveries => self.recovery.used.into(),
            LimitKind::RateLimitSeconds => self.recovery.rate_limited.iter().copied().fold(0., sum),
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
            LimitKind::StageSeconds => execution.edited,
            _ if !self.planning.approved => self.planning.was_reworked,
            _ => {
                let repeats = execution.round.repair.as_ref().is_some_and(|repair| repair.is_repeat);
                self.source != self.start.base
                    && execution.unchanged_builds == 0
                    && execution.fruitless_rounds <= PATIENCE
                    && !repeats
            }
        }
    }
}
