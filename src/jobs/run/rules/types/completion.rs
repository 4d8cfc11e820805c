//! The record that a run has passed the completion gate.

use serde::{Deserialize, Serialize};

use crate::model::edits::FileChange;
use crate::model::ids::Revision;

/// What the gate saw when it let the run complete. Only `state/gate.rs` builds one, which the layering test checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub plan_token: String,
    pub source: Revision,
    pub changes: Vec<FileChange>,
    pub left_out: Vec<String>,
}
