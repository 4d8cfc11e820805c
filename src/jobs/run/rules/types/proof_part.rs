//! The parts of a proof, each of which is run and journalled by itself.

use serde::{Deserialize, Serialize};

use crate::model::lifecycle::LifecycleResult;
use crate::model::proof_record::{MutationResult, ProofRecord};

/// One part of a proof. Each has an actor of its own, and is journalled as it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProofPart {
    Tests,
    Lifecycle,
    Mutation,
}

/// What one part of a proof has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProofPartResult {
    Tests(Box<ProofRecord>),
    Lifecycle(Vec<LifecycleResult>),
    Mutation(MutationResult),
}
