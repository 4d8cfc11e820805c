//! The queue as a `Machine`, which is all that the journal and the Orchestrator know of it.

use jiff::Timestamp;
use serde_json::Value;

use super::decide;
use super::state::QueueState;
use super::types::{QueueEvent, QueueInput, QueueStart, QueueStop};
use crate::model::ids::TaskId;
use crate::model::machine::{InputRefusal, Machine};

impl Machine for QueueState {
    type Start = QueueStart;
    type Input = QueueInput;
    type Event = QueueEvent;
    /// The task whose turn is under way.
    type Work = TaskId;

    fn new(_: Timestamp, _: QueueStart) -> QueueState {
        QueueState::default()
    }

    fn decide(&self, now: Timestamp, input: QueueInput) -> Result<Vec<QueueEvent>, InputRefusal> {
        decide::decide(self, now, input)
    }

    fn apply(&mut self, _: Timestamp, event: &QueueEvent) {
        self.fold(event);
    }

    fn input_for(message: Value) -> Option<QueueInput> {
        serde_json::from_value(message).ok()
    }

    fn next(&self) -> Vec<TaskId> {
        if self.stop == Some(QueueStop::Now) {
            return Vec::new();
        }
        self.turns().map(|(id, _)| id).collect()
    }
}
