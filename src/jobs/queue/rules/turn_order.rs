//! All that a turn's supervisor is told, so that it need not read the queue's journal.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::state::{QueueState, QueuedTask};
use super::types::{RunFlags, RunStanding, TaskSpec, TurnKind};
use crate::jobs::run::rules::types::reopening::Guards;
use crate::model::ids::{CommitId, Role, RunId, TaskId};

/// Guards are named one by one to a test runner. The suite holds the tests of earlier landings all the same.
const MAX_TESTS: usize = 200;
/// Each of these is one more command in every landing.
const MAX_CHECKS: usize = 10;

/// One turn of one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnOrder {
    pub spec: TaskSpec,
    pub run_id: RunId,
    pub kind: TurnKind,
    /// The most that the run may have cost at the end of the turn.
    pub cap_usd: Option<f64>,
    pub likely_usd: BTreeMap<Role, f64>,
    pub target: String,
    pub approves: bool,
    pub merges: bool,
    pub parents: Vec<ParentTask>,
    /// Those that the run has not been given yet, oldest first.
    pub new_flags: Vec<RunFlags>,
    /// Those of its parents, and of the tasks that have landed since its building began.
    pub guards: Guards,
    /// The commit that is known to have those tests.
    pub guarded_commit: Option<CommitId>,
}

/// A task whose result another starts from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParentTask {
    pub id: TaskId,
    pub request: String,
    /// It is `None` until the run exists.
    pub run_id: Option<RunId>,
    pub has_landed: bool,
    /// The commit that its landing made, if it made one.
    pub landed_as: Option<CommitId>,
}

impl QueueState {
    /// Returns `None` unless the task has a turn.
    pub fn order_for(&self, id: TaskId) -> Option<TurnOrder> {
        let task = self.tasks.get(&id)?;
        let turn = task.turn?;
        let parent = |parent: &QueuedTask| ParentTask {
            id: parent.spec.id,
            request: parent.spec.request.clone(),
            run_id: parent.run_id.clone().filter(|_| parent.report.is_some()),
            has_landed: parent.standing() == RunStanding::Landed,
            landed_as: parent.landed_as.map(|place| self.landings.all[place].commit.clone()),
        };
        Some(TurnOrder {
            spec: (*task.spec).clone(),
            run_id: task.run_id.clone()?,
            kind: turn.kind,
            cap_usd: turn.share_usd.map(|share| task.usd() + share),
            likely_usd: self.likely_usd.clone(),
            target: self.orders.target.clone(),
            approves: self.orders.approves,
            merges: self.orders.merges,
            parents: self.parents(task).map(parent).collect(),
            new_flags: self.flags.iter().skip(task.flags_seen).cloned().collect(),
            guards: self.guards_for(task),
            guarded_commit: self.landings.head().cloned(),
        })
    }

    fn guards_for(&self, task: &QueuedTask) -> Guards {
        let landings = &self.landings;
        let since_it_began = task.landings_seen.unwrap_or(usize::MAX)..landings.all.len();
        let of_the_parents = self.parents(task).filter_map(|parent| parent.landed_as);
        let mut tests = Vec::new();
        for place in of_the_parents.chain(since_it_began.clone().rev()) {
            if place >= landings.first_sure && tests.len() < MAX_TESTS {
                tests.extend_from_slice(&landings.all[place].proven_tests);
            }
        }
        tests.sort();
        tests.dedup();

        // A task that was planned with a result in view may change it on purpose, and a plan's command need not last.
        // So only those of its rivals count, and only if they are known to pass on the head.
        let last = landings.all.last();
        let passes = |check: &&String| {
            last.is_some_and(|last| last.checks.contains(check) || last.guarding_checks.contains(check))
        };
        let mut checks = Vec::new();
        for check in since_it_began
            .rev()
            .flat_map(|place| &landings.all[place].checks)
            .filter(passes)
        {
            if checks.len() < MAX_CHECKS && !checks.contains(check) {
                checks.push(check.clone());
            }
        }
        Guards { tests, checks }
    }
}
