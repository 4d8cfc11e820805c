//! The bounds on a run. They gate launches only, so a result is always judged before its limit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checkpoint::PATIENCE;
use super::event::Outcome;
use super::ids::Role;
use super::ladder;
use super::state::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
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

pub struct Terms {
    pub flag: &'static str,
    /// Zero is no limit, here and in every flag.
    pub default: f64,
    /// The most that the Resolver may extend it to. Zero if it never does.
    pub ceiling: f64,
    /// What is counted, as a message says it.
    pub counts: &'static str,
}

impl Bound {
    pub const ALL: [Bound; 13] = {
        use Bound::*;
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

    pub fn terms(self) -> Terms {
        let (flag, default, ceiling, counts) = match self {
            Bound::Cost => ("max-cost-usd", 0., 0., "cost"),
            Bound::ActiveSeconds => ("max-seconds", 43_200., 86_400., "the agents' time"),
            Bound::MilestoneSeconds => ("max-milestone-seconds", 5400., 10_800., "this milestone's time"),
            Bound::PlanReviews => ("planning-review-call-limit", 2., 4., "plan reviews"),
            Bound::Iterations => ("max-iterations", 0., 30., "iterations"),
            Bound::NoProgress => ("no-progress-limit", 3., 0., "builds in a row that changed nothing"),
            Bound::Replans => ("max-milestone-replans", 1., 0., "further sets of three fruitless rounds"),
            Bound::Recoveries => ("grant-recovery", 3., 0., "automatic recoveries"),
            Bound::RateLimitSeconds => ("max-rate-limit-seconds", 3600., 0., "waiting out a rate limit"),
            Bound::StageSeconds => ("max-stage-seconds", 3600., 7200., "one attempt"),
            Bound::IdleSeconds => ("max-idle-seconds", 300., 0., "silence"),
            Bound::ToolSeconds => ("max-tool-seconds", 1800., 0., "one tool call"),
            Bound::CheckSeconds => ("max-check-seconds", 900., 0., "one check"),
        };
        Terms { flag, default, ceiling, counts }
    }

    /// `$0.42`, `90 s` or `3`
    pub fn amount(self, value: f64) -> String {
        match self {
            Bound::Cost => format!("${value:.2}"),
            _ if self.terms().flag.ends_with("seconds") => format!("{} s", (value * 10.).round() / 10.),
            _ => value.to_string(),
        }
    }

    /// What must have room before `role` is launched, in the order in which a stop names them.
    pub fn before(role: Role, is_repair: bool) -> &'static [Bound] {
        use Bound::*;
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
    pub owner: Owner,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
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
pub struct Extension {
    pub bound: Bound,
    pub from: f64,
    pub to: f64,
}

impl State {
    pub fn budget(&self, bound: Bound) -> Budget {
        let is_set = self.settings.limits.contains_key(&bound);
        let owner = match is_set {
            true if self.settings.delegates_limits && bound.terms().ceiling > 0. => Owner::Delegated,
            true => Owner::User,
            false => Owner::Default,
        };
        let limit = self.settings.limit(bound).map(|limit| {
            let extension = self.extensions.iter().find(|one| (one.bound, one.from) == (bound, limit));
            let granted = if bound == Bound::Recoveries { self.recovery.granted } else { 0 };
            extension.filter(|_| owner != Owner::User).map_or(limit, |one| one.to) + f64::from(granted)
        });
        let projected = if owner == Owner::User { ladder::projection(self, bound) } else { None };
        Budget { limit, spent: self.spent(bound), projected, owner }
    }

    pub fn is_held_by(&self, bound: Bound) -> bool {
        self.budget(bound).is_exhausted() && self.extension(bound).is_none()
    }

    fn spent(&self, bound: Bound) -> f64 {
        let spends = self.attempts.iter().map(|attempt| &attempt.spend);
        let milestone = self.milestone().map(|milestone| &milestone.id);
        let sum = |sum, one| sum + one;
        match bound {
            Bound::Cost => self.attempts.iter().map(|attempt| self.counted_usd(attempt)).fold(0., sum),
            Bound::ActiveSeconds => spends.map(|spend| spend.seconds).fold(0., sum),
            Bound::MilestoneSeconds => (self.attempts.iter())
                .filter(|attempt| milestone.is_some_and(|id| attempt.milestones.contains(id)))
                .map(|attempt| attempt.spend.seconds)
                .fold(0., sum),
            Bound::PlanReviews => self.planning.reviews.into(),
            // The task that is due has been counted already, and has not run yet.
            Bound::Iterations => self.iteration.saturating_sub(1).into(),
            Bound::NoProgress => self.execution.unchanged_builds.into(),
            Bound::Replans => (self.execution.fruitless_rounds.saturating_sub(1) / PATIENCE).saturating_sub(1).into(),
            Bound::Recoveries => self.recovery.used.into(),
            Bound::RateLimitSeconds => self.recovery.rate_limited.iter().copied().fold(0., sum),
            Bound::StageSeconds | Bound::IdleSeconds | Bound::ToolSeconds | Bound::CheckSeconds => 0.,
        }
    }

    /// The extension of `bound` that the Resolver may grant now, if the work deserves one.
    pub fn extension(&self, bound: Bound) -> Option<Extension> {
        let budget = self.budget(bound);
        let from = budget.limit?;
        let to = bound.terms().ceiling.min(from * 2.);
        let mut accepted = self.attempts.iter().filter(|attempt| attempt.outcome == Outcome::Accepted);
        let is_allowed = budget.owner != Owner::User
            && to > from.max(budget.spent)
            && self.extensions.iter().all(|earlier| earlier.bound != bound)
            && accepted.all(|attempt| attempt.spend.is_known())
            && !self.budget(Bound::Cost).is_exhausted();
        (is_allowed && self.is_progressing(bound)).then_some(Extension { bound, from, to })
    }

    fn is_progressing(&self, bound: Bound) -> bool {
        let execution = &self.execution;
        match bound {
            // What was stopped has no report to show, so its edits speak for it.
            Bound::StageSeconds => execution.edited,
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
