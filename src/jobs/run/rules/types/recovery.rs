//! The faults that a run recovers from by itself, and its one count of them.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::clocks::AttemptTimeout;
use crate::model::ids::{MilestoneId, Role};
use crate::model::sandbox::SandboxDenial;
use crate::model::schema::UtcTimestamp;
use crate::model::usage::EngineError;

/// The children of the supervision tree's root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Child")]
pub enum SupervisedChild {
    Watchdog,
    Orchestrator,
    Builder,
    Agent,
    CheckReplay,
    TestProof,
    MutationRunner,
    LifecycleRunner,
    Resolver,
    // Only the journals of release 0.1.0 name these two. They were all attempts, and all of the runner's own work.
    Stages,
    Proof,
}

impl SupervisedChild {
    /// The kinds of child that a run has now, in the order in which they start.
    pub const ALL: [SupervisedChild; 9] = [
        SupervisedChild::Watchdog,
        SupervisedChild::Orchestrator,
        SupervisedChild::Builder,
        SupervisedChild::Agent,
        SupervisedChild::CheckReplay,
        SupervisedChild::TestProof,
        SupervisedChild::MutationRunner,
        SupervisedChild::LifecycleRunner,
        SupervisedChild::Resolver,
    ];
}

impl fmt::Display for SupervisedChild {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One child's place in the supervision tree. Restarts are counted for each place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SupervisedChildId {
    pub child: SupervisedChild,
    /// The milestone of a parallel Builder.
    pub milestone: Option<MilestoneId>,
}

impl From<SupervisedChild> for SupervisedChildId {
    fn from(child: SupervisedChild) -> SupervisedChildId {
        SupervisedChildId { child, milestone: None }
    }
}

/// Something that takes one automatic recovery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecoverableFault {
    Timeout {
        role: Role,
        #[serde(rename = "stall")]
        timeout: AttemptTimeout,
    },
    Capacity {
        role: Role,
        error: EngineError,
    },
    Crash {
        child: SupervisedChild,
        /// The milestone of a parallel Builder.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        milestone: Option<MilestoneId>,
        error: String,
    },
}

impl RecoverableFault {
    /// The child that failed, if this is a crash.
    pub fn crashed_child(&self) -> Option<SupervisedChildId> {
        match self {
            RecoverableFault::Crash { child, milestone, .. } => Some(SupervisedChildId {
                child: *child,
                milestone: milestone.clone(),
            }),
            RecoverableFault::Timeout { .. } | RecoverableFault::Capacity { .. } => None,
        }
    }
}

/// A delay before the next launch.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Wait")]
pub struct LaunchDelay {
    #[schemars(with = "UtcTimestamp")]
    pub since: Timestamp,
    #[schemars(with = "UtcTimestamp")]
    pub until: Timestamp,
    pub seconds: f64,
    pub reason: LaunchDelayReason,
}

/// Why a launch is delayed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Delay")]
pub enum LaunchDelayReason {
    RateLimit,
    Quota,
    /// The engine is down, and that costs no recovery.
    Outage,
    Backoff,
}

impl LaunchDelayReason {
    /// The words that follow "it waits".
    pub fn words(self) -> &'static str {
        match self {
            LaunchDelayReason::RateLimit => "for the rate limit's reset",
            LaunchDelayReason::Quota => "for the quota's reset",
            LaunchDelayReason::Outage => "for the engine to come back",
            LaunchDelayReason::Backoff => "before the next try",
        }
    }
}

impl LaunchDelay {
    /// A clock that was set back cannot make the wait longer than it was.
    pub fn seconds_left(&self, now: Timestamp) -> f64 {
        (self.seconds - now.duration_since(self.since).as_secs_f64()).clamp(0., self.seconds)
    }
}

/// The recoveries of the whole run, which all count against one ceiling.
#[derive(Clone, Debug, Default)]
pub struct RecoveryCount {
    /// This is never reset. Only a person's grant makes more room.
    pub used: u32,
    pub granted: u32,
    pub restarts: BTreeMap<SupervisedChildId, u32>,
}

/// What one lane is recovering from.
#[derive(Clone, Debug, Default)]
pub struct Recovery {
    /// How often its engine was overloaded and was tried again.
    pub overloads: u32,
    /// Timeouts recovered from since a report was last accepted, or a person last resumed.
    pub timeouts_in_a_row: u32,
    /// The waits for a rate limit or a quota in that same time.
    pub rate_limited: Vec<f64>,
    /// The waits for the end of an outage in that time.
    pub outage_waits: Vec<f64>,
    /// How many attempts an engine has turned away in that time.
    pub refusals: u32,
    /// The fault that is not charged yet. Nothing starts until it is.
    pub pending: Option<RecoverableFault>,
    /// What the next attempt is told about.
    pub last: Option<RecoverableFault>,
    /// What launches have failed on since a person last resumed. These have a ceiling of their own.
    pub denied: Vec<SandboxDenial>,
    pub denials_in_a_row: u32,
    pub wait: Option<LaunchDelay>,
}

impl RecoveryCount {
    pub fn charge(&mut self, fault: &RecoverableFault) {
        self.used += 1;
        if let Some(child) = fault.crashed_child() {
            *self.restarts.entry(child).or_default() += 1;
        }
    }
}

impl Recovery {
    /// Notes that the lane goes on after `fault`.
    pub fn get_past(&mut self, fault: &RecoverableFault) {
        self.pending = None;
        match fault {
            RecoverableFault::Crash { .. } => return,
            RecoverableFault::Timeout { .. } => self.timeouts_in_a_row += 1,
            RecoverableFault::Capacity { .. } => self.overloads += 1,
        }
        self.last = Some(fault.clone());
    }

    pub fn end_streak(&mut self) {
        self.timeouts_in_a_row = 0;
        self.denials_in_a_row = 0;
        self.rate_limited.clear();
        self.outage_waits.clear();
        self.refusals = 0;
    }
}

impl fmt::Display for RecoverableFault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            RecoverableFault::Timeout { role, timeout } => write!(f, "The {role} was stopped: {timeout}."),
            RecoverableFault::Capacity { role, error } => {
                write!(f, "The {role}'s engine is overloaded: {}", error.message)
            }
            RecoverableFault::Crash { child, error, .. } => write!(f, "The runner's {child} actor failed: {error}"),
        }
    }
}
