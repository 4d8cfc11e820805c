//! A run as a `Machine`, which is all that the journal and the Orchestrator know of it.

use jiff::Timestamp;
use serde_json::Value;

use super::decide;
use super::state::{RunState, apply};
use super::types::event::{RunEvent, RunStart};
use super::types::input::{RunInput, RunWork};
use crate::model::machine::{InputRefusal, Machine};

impl Machine for RunState {
    type Start = RunStart;
    type Input = RunInput;
    type Event = RunEvent;
    type Work = RunWork;

    fn new(at: Timestamp, start: RunStart) -> RunState {
        RunState::at_start(at, start)
    }

    fn decide(&self, now: Timestamp, input: RunInput) -> Result<Vec<RunEvent>, InputRefusal> {
        decide::decide(self, now, input)
    }

    fn apply(&mut self, at: Timestamp, event: &RunEvent) {
        apply::apply(self, at, event);
    }

    fn input_for(message: Value) -> Option<RunInput> {
        let (action, by) = serde_json::from_value(message).ok()?;
        Some(RunInput::Act(action, by))
    }

    fn next(&self) -> Vec<RunWork> {
        self.work_due()
    }
}
