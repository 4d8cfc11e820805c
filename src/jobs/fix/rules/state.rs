//! The state of a fix loop, as its journal has built it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::contract::{FixContract, FixerKind};
use super::finding::ScanFinding;
use super::policy::{FixBudgetAmounts, FixPolicy};
use super::record::{FixAttempt, FixChange};
use super::stop::{FixStop, FixStopReason};
use crate::model::ids::{CommitId, Revision, RunId};
use crate::model::limits::Limit;
use crate::model::restart::RestartCounts;
use crate::model::workspace::WorkspaceConfig;

/// What a loop is started with, which no later invocation can change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FixStart {
    pub project: String,
    /// A digest of what every invocation must have in common.
    pub inputs: String,
    /// The id and the fingerprint of the one finding that a saved proposal is for.
    pub only: Option<(String, String)>,
    /// The scanners that were found in the project, since none was named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub detected: Vec<String>,
    /// `None` for a loop that was given a folder for its result, and so makes no branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<FixOrigin>,
}

/// Where a loop's branch starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixOrigin {
    pub id: RunId,
    pub head: CommitId,
    /// The branch that was checked out, or `HEAD` for none.
    pub checked_out: String,
    /// The checkout as it was, which is `head` unless it had uncommitted changes.
    pub base: Revision,
}

impl FixOrigin {
    /// `home` is the project's state folder.
    pub fn workspace(&self, home: String) -> WorkspaceConfig {
        WorkspaceConfig {
            head: self.head.clone(),
            checked_out: Some(self.checked_out.clone()),
            has_a_branch: true,
            ..WorkspaceConfig::scratch(self.id.clone(), home, self.base.clone(), None)
        }
    }
}

/// All that is known of one loop, over all of its invocations.
#[derive(Clone, Debug, Default)]
pub struct FixState {
    pub start: FixStart,
    pub policy: FixPolicy,
    /// The baseline's own findings have been moved to `findings`.
    pub baseline: Option<FixBaseline>,
    /// The digest and the findings of the last tree that was accepted.
    pub inventory: String,
    pub findings: Vec<ScanFinding>,
    pub attempts: Vec<FixAttempt>,
    /// The attempt under way.
    pub open: Option<FixContract>,
    /// How each file has changed from the baseline to the last tree that was accepted.
    pub changes: BTreeMap<String, FixChange>,
    pub spent: FixBudgetAmounts,
    pub stop: Option<FixStop>,
    /// The attempts that each fingerprint was alone in or left out of, and that count against it.
    pub(super) rejections: BTreeMap<String, Vec<usize>>,
    /// The parts of rejected batches. They are taken in order, so that a limit meets the smallest.
    pub(super) split_batches: Vec<(FixerKind, BTreeSet<String>)>,
    /// The number of attempts before this invocation.
    pub(super) earlier_attempts: usize,
    /// A person has asked for a stop once the attempt under way is judged.
    pub is_pausing: bool,
    /// The restarts of its actors in this invocation.
    pub restarts: RestartCounts,
}

/// The project as the loop's first scan found it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FixBaseline {
    pub inventory: String,
    /// Submodules and nested repositories, which are carried along and never changed.
    pub nested: Vec<String>,
    /// Secrets that are not committed.
    pub private: Vec<String>,
    pub findings: Vec<ScanFinding>,
    pub milliseconds: u64,
}

impl FixState {
    /// What is left of its `max-seconds`.
    pub fn time_left(&self) -> Duration {
        match Limit::unless_zero(self.policy.limits.milliseconds as f64) {
            Limit::Unlimited => Duration::MAX,
            Limit::AtMost(limit) => Duration::from_millis((limit as u64).saturating_sub(self.spent.milliseconds)),
        }
    }

    pub fn first_inventory(&self) -> &str {
        self.baseline.as_ref().map_or("", |baseline| &baseline.inventory)
    }

    pub fn is_cancelled(&self) -> bool {
        self.has_stopped_for(FixStopReason::Cancelled)
    }

    pub(super) fn has_stopped_for(&self, reason: FixStopReason) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.reason == reason)
    }
}
