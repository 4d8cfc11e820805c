//! The limits that a person can set, and how much of one is spent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::restart::RestartPolicy;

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
            LimitKind::Recoveries => {
                ("grant-recovery", RestartPolicy::DEFAULT_CEILING.into(), 0., "automatic recoveries")
            }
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
