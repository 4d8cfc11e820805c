//! A run as a `Machine`, which is all that the journal and the Orchestrator know of it.

use jiff::Timestamp;
use serde_json::Value;

use super::decide;
use super::state::{RunState, apply};
use super::types::event::{Event, Start};
use super::types::input::{Input, Work};
use crate::model::machine::{Machine, Refusal};

impl Machine for RunState {
    type Start = Start;
    type Input = Input;
    type Event = Event;
    type Work = Work;

    fn new(at: Timestamp, start: Start) -> RunState {
        RunState::at_start(at, start)
    }

    fn decide(&self, now: Timestamp, input: Input) -> Result<Vec<Event>, Refusal> {
        decide::decide(self, now, input)
    }

    fn apply(&mut self, at: Timestamp, event: &Event) {
        apply::apply(self, at, event);
    }

    fn input_for(message: Value) -> Option<Input> {
        let (action, by) = serde_json::from_value(message).ok()?;
        Some(Input::Act(action, by))
    }

    fn next(&self) -> Vec<Work> {
        self.work_due()
    }
}
