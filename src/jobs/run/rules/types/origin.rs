//! What a run can start from besides a checkout: a change that someone has made, or an earlier run.

use serde::{Deserialize, Serialize};

use crate::model::edits::FileChange;
use crate::model::ids::{Revision, RunId, TreeId};

/// The change that `run --from` names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdoptedWork {
    pub source: Revision,
    /// These lead from the run's base to `source`.
    pub changes: Vec<FileChange>,
}

/// What a follow-up knows of the run that it goes on from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierRun {
    pub run_id: RunId,
    pub request: String,
    /// Its plan's outcome, or the text of its review, answer or design.
    pub result: String,
    /// What it found and left open.
    pub findings: Vec<String>,
    /// The tests that it proved, which have to keep passing.
    pub guards: Vec<String>,
    /// The source that it ended with.
    pub tree: TreeId,
}

impl EarlierRun {
    /// On any other source, a person may have renamed or changed the guards. The suite still holds those that are left.
    pub fn for_a_run_on(mut self, base: &Revision) -> EarlierRun {
        if base.tree != self.tree {
            self.guards.clear();
        }
        self
    }
}
