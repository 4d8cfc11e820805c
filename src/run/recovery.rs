//! The faults that a run recovers from by itself, and its one count of them.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::Bound;
use super::containment::Denial;
use super::ids::Role;
use super::schema::Moment;
use super::usage::EngineError;

/// The children of the supervision tree's root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Child {
    Orchestrator,
    Watchdog,
    Resolver,
    Stages,
    Proof,
}

impl Child {
    pub const ALL: [Child; 5] = [Child::Orchestrator, Child::Watchdog, Child::Resolver, Child::Stages, Child::Proof];
}

/// Something that takes one automatic recovery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    Timeout { role: Role, stall: Stall },
    Capacity { role: Role, error: EngineError },
    Crash { child: Child, error: String },
}

/// A clock that ran out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub clock: Bound,
    pub limit: f64,
    /// The tool that was running. A tool's clock with no tool named was inferred from the process tree.
    pub tool: Option<String>,
}

/// A delay before the next launch.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Wait {
    #[schemars(with = "Moment")]
    pub since: Timestamp,
    pub seconds: f64,
    pub reason: Delay,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delay {
    RateLimit,
    Backoff,
}

impl Wait {
    /// A clock that was set back cannot make it longer than it was.
    pub fn seconds_left(&self, now: Timestamp) -> f64 {
        (self.seconds - now.duration_since(self.since).as_secs_f64()).clamp(0., self.seconds)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Recovery {
    /// Never reset. Only a person's grant makes more room.
    pub used: u32,
    pub granted: u32,
    /// Timeouts recovered from since a report was last accepted, or a person last resumed.
    pub timeouts_in_a_row: u32,
    /// The waits for a rate limit in that same time.
    pub rate_limited: Vec<f64>,
    /// Not yet charged. Nothing starts until it is.
    pub pending: Option<Setback>,
    /// What the next attempt is told about.
    pub last: Option<Setback>,
    /// What launches have failed on since a person last resumed. These have a ceiling of their own.
    pub denied: Vec<Denial>,
    pub denials_in_a_row: u32,
    pub wait: Option<Wait>,
    pub restarts: BTreeMap<Child, u32>,
}

impl Recovery {
    pub(super) fn charge(&mut self, setback: &Setback) {
        self.used += 1;
        self.pending = None;
        match setback {
            Setback::Crash { child, .. } => *self.restarts.entry(*child).or_default() += 1,
            _ => self.last = Some(setback.clone()),
        }
        self.timeouts_in_a_row += u32::from(matches!(setback, Setback::Timeout { .. }));
    }

    pub(super) fn end_streak(&mut self) {
        (self.timeouts_in_a_row, self.denials_in_a_row) = (0, 0);
        self.rate_limited.clear();
    }
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Setback::Timeout { role, stall } => write!(f, "The {role} was stopped: {stall}."),
            Setback::Capacity { role, error } => write!(f, "The {role}'s engine is overloaded: {}", error.message),
            Setback::Crash { child, error } => write!(f, "The runner's {child:?} actor failed: {error}"),
        }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let limit = self.clock.amount(self.limit);
        match (self.clock, &self.tool) {
            (Bound::IdleSeconds, _) => write!(f, "it was idle for {limit}"),
            (Bound::ToolSeconds, Some(tool)) => write!(f, "its tool `{tool}` ran for {limit}"),
            (Bound::ToolSeconds, None) => write!(f, "a tool (inferred from its processes) ran for {limit}"),
            (Bound::Cost, _) => write!(f, "the cost passed its cap of {limit}"),
            _ => write!(f, "its stage reached {limit}"),
        }
    }
}
