//! What a run knows of the queue that it is a task of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::ids::{Role, TaskId};

/// A run's place in the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuePlace {
    pub task: TaskId,
    /// The tasks whose results it starts from.
    pub after: Vec<EarlierTask>,
}

/// A task that is built before this one, as its Planner is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierTask {
    pub request: String,
    /// The outcome and the criteria of its plan, if it has one yet.
    pub plan: Vec<String>,
}

/// How far the queue lets a run go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnGrant {
    /// Without this, an approved plan waits.
    pub may_build: bool,
    /// The most that the run may have cost in all, if the queue has a cap.
    pub cap_usd: Option<f64>,
    /// What each role's attempt has lately cost in the queue. None is launched that this leaves no room for.
    pub likely_usd: BTreeMap<Role, f64>,
}
