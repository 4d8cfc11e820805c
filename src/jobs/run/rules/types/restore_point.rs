//! A source that a person can take a run back to. Users know it as a checkpoint.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::ids::{CommitId, MilestoneId, Revision};

/// The source at the first approval, after a Builder's attempt, or at a milestone's acceptance.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Checkpoint")]
pub struct RestorePoint {
    /// `start`, the attempt's id, or the milestone's.
    pub name: String,
    pub source: Revision,
    /// The milestone that was built or accepted there.
    pub milestone_id: Option<MilestoneId>,
    pub accepted: bool,
    /// The parent of a Builder's next commit from there.
    #[serde(skip)]
    pub parent: CommitId,
    /// How many steps the run had saved by then.
    #[serde(skip)]
    pub steps: usize,
}
