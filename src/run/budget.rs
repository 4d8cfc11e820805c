//! The bounds on a run. They gate launches only, so a result is always judged before its limit.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    PlanReviews,
    Iterations,
    NoProgress,
    Replans,
    StageSeconds,
    CheckSeconds,
}

pub struct Terms {
    pub flag: &'static str,
    /// Zero is no limit, here and in every flag.
    pub default: f64,
    pub status: &'static str,
    /// What is counted, as a message says it.
    pub counts: &'static str,
}

impl Bound {
    pub fn terms(self) -> Terms {
        let (flag, default, status, counts) = match self {
            Bound::PlanReviews => ("planning-review-call-limit", 2., "PAUSED_PLANNING_BUDGET", "plan reviews"),
            Bound::Iterations => ("max-iterations", 0., "PAUSED_ITERATION_LIMIT", "iterations"),
            Bound::NoProgress => {
                ("no-progress-limit", 3., "PAUSED_NO_PROGRESS", "builds in a row that changed nothing")
            }
            Bound::Replans => {
                ("max-milestone-replans", 1., "PAUSED_MILESTONE_STALLED", "further sets of three fruitless rounds")
            }
            Bound::StageSeconds => ("max-stage-seconds", 3600., "PAUSED_PROVIDER_TIMEOUT", "seconds for one attempt"),
            Bound::CheckSeconds => ("max-check-seconds", 900., "PAUSED_CHECK_TIMEOUT", "seconds for one check"),
        };
        Terms { flag, default, status, counts }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Budget {
    pub limit: Option<f64>,
    pub spent: f64,
    pub owner: Owner,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Default,
    User,
}

impl Budget {
    pub fn is_exhausted(&self) -> bool {
        self.limit.is_some_and(|limit| self.spent >= limit)
    }

    /// A limit that lets the run go on for a while.
    pub fn raised(&self) -> f64 {
        (self.spent + self.limit.unwrap_or(1.)).ceil()
    }
}
