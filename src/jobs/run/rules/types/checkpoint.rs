//! What is kept of an accepted milestone.

use serde::{Deserialize, Serialize};

use crate::model::ids::TreeId;

/// This many rounds with no newly passing criterion call for another approach.
pub const PATIENCE: u32 = 3;

/// What a later plan needs in order to take the milestone as done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MilestoneCheckpoint {
    /// The revision of the plan that the milestone was accepted under.
    pub revision: u32,
    /// The latest tree that is known to hold its work unchanged.
    pub tree: TreeId,
    /// What it owns, and what else it changed.
    pub paths: Vec<String>,
    /// Each log of its evidence, with its hash.
    pub logs: Vec<(String, String)>,
    pub was_batched: bool,
}
