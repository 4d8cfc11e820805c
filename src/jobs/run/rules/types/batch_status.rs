//! A batch and its members, as `status` shows them.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::ids::{CommitId, MilestoneId};

/// How far one member of a batch has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(rename = "Progress")]
pub enum BatchMemberProgress {
    Building,
    Stopped,
    Built,
    SerialEscalation,
}

/// A batch as `status` shows it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Batch")]
pub struct BatchStatus {
    pub id: u32,
    pub status: &'static str,
    pub baseline: CommitId,
    pub workers: Vec<BatchMemberStatus>,
}

/// One member of a batch, as `status` shows it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Worker")]
pub struct BatchMemberStatus {
    pub milestone_id: MilestoneId,
    pub status: BatchMemberProgress,
    /// Its work so far, which a ref keeps.
    pub commit: CommitId,
    /// Until the batch is integrated.
    pub workspace: Option<String>,
}
