//! All that a turn's supervisor is told, so that it need not read the queue's journal.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::state::{QueueState, QueuedTask};
use super::types::{RunFlags, RunStanding, TaskSpec, TurnKind};
use crate::model::ids::{CommitId, Role, RunId, TaskId};

/// Guards are named one by one to a test runner. The suite holds the tests of earlier landings all the same.
const MAX_GUARDS: usize = 200;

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
    /// The tests of its parents, and of the tasks that have landed since its building began.
    pub guards: Vec<String>,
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
            guarded_commit: self.landings.head.clone(),
        })
    }

    fn guards_for(&self, task: &QueuedTask) -> Vec<String> {
        let landings = &self.landings;
        let of_the_parents = self.parents(task).filter_map(|parent| parent.landed_as);
        let since_it_began = task.landings_seen.unwrap_or(usize::MAX)..landings.proven_tests.len();
        let mut guards = Vec::new();
        for place in of_the_parents.chain(since_it_began.rev()) {
            if place >= landings.first_sure && guards.len() < MAX_GUARDS {
                guards.extend_from_slice(&landings.proven_tests[place]);
            }
        }
        guards.sort();
        guards.dedup();
        guards
    }
}
