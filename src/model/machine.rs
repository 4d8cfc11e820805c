//! The shape that every journalled job has, so that the journal and the Orchestrator are written once.

use std::fmt::Debug;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// `input → decide → events → journal → apply → state`, and `next` names the work that the state calls for.
/// Resuming is therefore the ordinary path: fold the journal, and call `next`.
pub trait Machine: Clone + Send + Unpin + 'static {
    /// The first record of the journal, from which the first state is made.
    type Start: Serialize + DeserializeOwned;
    /// Something that has happened, or that a person asks for.
    type Input: Send + 'static;
    /// A record of the journal.
    type Event: Serialize + DeserializeOwned + Send + Unpin;
    /// The name of one piece of work.
    type Work: Clone + Ord + Debug + Send + Unpin + 'static;

    fn new(at: Timestamp, start: Self::Start) -> Self;
    fn decide(&self, now: Timestamp, input: Self::Input) -> Result<Vec<Self::Event>, InputRefusal>;
    fn apply(&mut self, at: Timestamp, event: &Self::Event);
    fn next(&self) -> Vec<Self::Work>;
    /// The input for a message that another command has left in the job's inbox, if the job understands it.
    fn input_for(message: Value) -> Option<Self::Input>;
}

/// Why an input changed nothing.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct InputRefusal(pub String);
