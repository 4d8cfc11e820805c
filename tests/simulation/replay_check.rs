//! Whatever happens in a schedule, a replay works its input out again from the events alone.

use anyhow::Result;
use jiff::Timestamp;

use super::driver::{self, SimulationResult};
use super::person;
use super::world::RunWorld;
use crate::jobs::run::replay::{self, RecordedAttemptOutput, ReplayIo, ReplayStepResult};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::AttemptLaunch;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::model::attempt::AttemptEnding;
use crate::model::edits::AttemptEdits;
use crate::model::machine::Machine;

/// A replay's view of the original input. It reveals only an agent's answer, and the result of the runner's own work.
struct SimulatedReplayIo<'a>(&'a RunInput);

impl ReplayIo for SimulatedReplayIo<'_> {
    fn report(&mut self, launch: &AttemptLaunch) -> Result<RecordedAttemptOutput> {
        match self.0 {
            RunInput::Member(_, input) => SimulatedReplayIo(input).report(launch),
            RunInput::Attempted(attempted) if attempted.id == launch.id => match attempted.ending.clone() {
                AttemptEnding::Answered(answer) => Ok(RecordedAttemptOutput {
                    answer,
                    ..RecordedAttemptOutput::default()
                }),
                ending => anyhow::bail!("it asked for the report of {ending:?}"),
            },
            input => anyhow::bail!("it took {input:?} for {}", launch.id),
        }
    }

    fn faults(&self, _: &RunState, _: &AttemptLaunch, _: &str, _: &AttemptEdits) -> Result<Vec<String>> {
        let input = if let RunInput::Member(_, member_input) = self.0 {
            member_input
        } else {
            self.0
        };
        Ok(if let RunInput::Attempted(attempted) = input {
            attempted.faults.clone()
        } else {
            Vec::new()
        })
    }

    fn perform(&mut self, _: &RunState, _: &RunWork) -> Result<RunInput> {
        let is_external = matches!(
            self.0,
            RunInput::Act(..)
                | RunInput::Attempted(_)
                | RunInput::Member(..)
                | RunInput::PauseAsked(_)
                | RunInput::Crashed(..)
        );
        anyhow::ensure!(!is_external, "it took {:?} for the runner's work", self.0);
        Ok(self.0.clone())
    }
}

/// Checks that a replay of the events that `input` leads to produces the same events.
pub fn check(state: &RunState, now: Timestamp, input: &RunInput) -> SimulationResult {
    let events = state.decide(now, input.clone()).unwrap_or_default();
    if events.is_empty() {
        return Ok(());
    }
    let is_halted = match input {
        RunInput::Member(_, member_input) => matches!(**member_input, RunInput::Halted(_)),
        _ => matches!(input, RunInput::Halted(_)),
    };
    let result = replay::play(state, now, &events, &mut SimulatedReplayIo(input)).map_err(|error| error.to_string())?;
    match result {
        ReplayStepResult::Same(count) if count == events.len() => Ok(()),
        ReplayStepResult::Skipped(_) if is_halted => Ok(()),
        ReplayStepResult::Different(replayed) => {
            Err(format!("{input:?}\nled to {events:?}\nand in a replay to {replayed:?}"))
        }
        _ => Err(format!(
            "a replay did not play all of {input:?}, which led to {events:?}"
        )),
    }
}

#[test]
#[ignore = "slow"]
fn every_step_of_a_thousand_schedules_is_played_back_the_same() {
    let mut parser = person::parser();
    for seed in 0..1000 {
        let mut world = RunWorld::new(seed, None, &mut parser);
        world.checks_replay = true;
        driver::play(&mut world, false).unwrap_or_else(|broken| panic!("SEED={seed}: {broken}"));
    }
}
