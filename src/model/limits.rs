//! The limits that a person can set, and how much of one is spent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::restart::RestartPolicy;

// What a limit of the settings counts.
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

/// The flag, the default and the wording of one kind of limit.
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

    pub fn spec(self) -> LimitSpec {
        let (flag, default, ceiling, counts) = match self {
            LimitKind::Cost => ("max-cost-usd", 0., 0., "cost"),
            LimitKind::ActiveSeconds => ("max-seconds", 43_200., 86_400., "the agents' time"),
            LimitKind::MilestoneSeconds => ("max-milestone-seconds", 5400., 10_800., "this milestone's time"),
            LimitKind::PlanReviews => ("planning-review-call-limit", 2., 4., "plan reviews"),
            LimitKind::Iterations => ("max-iterations", 0., 30., "iterations"),
            LimitKind::NoProgress => ("no-progress-limit", 3., 0., "builds in a row that changed nothing"),
            LimitKind::Replans => (
                "max-milestone-replans",
                1.,
                0.,
                "further sets of three fruitless rounds",
            ),
            LimitKind::Recoveries => (
                "grant-recovery",
                RestartPolicy::DEFAULT_CEILING.into(),
                0.,
                "automatic recoveries",
            ),
            LimitKind::RateLimitSeconds => ("max-rate-limit-seconds", 21_600., 0., "waiting for an engine"),
            LimitKind::StageSeconds => ("max-stage-seconds", 3600., 7200., "one attempt"),
            LimitKind::IdleSeconds => ("max-idle-seconds", 300., 0., "silence"),
            LimitKind::ToolSeconds => ("max-tool-seconds", 1800., 0., "one tool call"),
            LimitKind::CheckSeconds => ("max-check-seconds", 900., 0., "one check"),
        };
        LimitSpec {
            flag,
            default,
            ceiling,
            counts,
        }
    }

    /// `$0.42`, `90 s` or `3`
    pub fn amount(self, value: f64) -> String {
        match self {
            LimitKind::Cost => format!("${value:.2}"),
            _ if self.spec().flag.ends_with("seconds") => format!("{} s", (value * 10.).round() / 10.),
            _ => value.to_string(),
        }
    }
}

/// The most of something that a job may spend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Unlimited,
    /// With zero, nothing may be spent. An investigation's policy is read in this way.
    AtMost(f64),
}

impl Limit {
    /// Reads a number of a run or a `fix`, where zero means no limit.
    pub fn unless_zero(amount: f64) -> Limit {
        if amount > 0. {
            Limit::AtMost(amount)
        } else {
            Limit::Unlimited
        }
    }
}

impl From<Option<f64>> for Limit {
    fn from(amount: Option<f64>) -> Limit {
        amount.map_or(Limit::Unlimited, Limit::AtMost)
    }
}

// A limit, and how much has been spent against it. A `limit` of `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Budget {
    pub limit: Option<f64>,
    pub spent: f64,
    /// What the attempt that is due is expected to add, if it is the first on a stronger route.
    pub projected: Option<f64>,
    pub owner: LimitOwner,
}

// Who set a limit, which decides whether the Resolver may extend it.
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
    /// A budget that only a person can extend.
    pub fn new(limit: Limit, spent: f64) -> Budget {
        let limit = match limit {
            Limit::Unlimited => None,
            Limit::AtMost(amount) => Some(amount),
        };
        Budget {
            limit,
            spent,
            projected: None,
            owner: LimitOwner::User,
        }
    }

    /// Whether more is spent than the limit allows.
    pub fn is_overrun(&self) -> bool {
        self.limit.is_some_and(|limit| self.spent > limit)
    }

    /// Whether nothing is left.
    pub fn is_spent(&self) -> bool {
        self.limit.is_some_and(|limit| self.spent >= limit)
    }

    /// Whether too little is left for the attempt that is due.
    pub fn is_exhausted(&self) -> bool {
        self.is_spent()
            || self
                .limit
                .zip(self.projected)
                .is_some_and(|(limit, more)| self.spent + more > limit)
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
    #[serde(rename = "bound")]
    pub kind: LimitKind,
    pub from: f64,
    pub to: f64,
}
