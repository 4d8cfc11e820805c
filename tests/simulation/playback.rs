//! Whatever happens in a schedule, a replay works its input out again from the events alone.

use anyhow::Result;
use jiff::Timestamp;

use super::driver::{self, Verdict};
use super::person;
use super::world::RunWorld;
use crate::jobs::run::replay::{self, RecordedOutput, ReplayIo, StepResult};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::AttemptLaunch;
use crate::jobs::run::rules::types::input::{Input, Work};
use crate::model::attempt::AttemptEnding;
use crate::model::edits::Edits;
use crate::model::machine::Machine;

/// Gives away only an agent's answer, and the result of the runner's own work.
struct Prompter<'a>(&'a Input);

impl ReplayIo for Prompter<'_> {
    fn report(&mut self, launch: &AttemptLaunch) -> Result<RecordedOutput> {
        match self.0 {
            Input::Member(_, input) => Prompter(input).report(launch),
            Input::Attempted(attempted) if attempted.id == launch.id => match attempted.ending.clone() {
                AttemptEnding::Answered(answer) => Ok(RecordedOutput {
                    answer,
                    ..RecordedOutput::default()
                }),
                ending => anyhow::bail!("it asked for the report of {ending:?}"),
            },
            input => anyhow::bail!("it took {input:?} for {}", launch.id),
        }
    }

    fn faults(&self, _: &RunState, _: &AttemptLaunch, _: &str, _: &Edits) -> Result<Vec<String>> {
        let input = if let Input::Member(_, own) = self.0 {
            own
        } else {
            self.0
        };
        Ok(if let Input::Attempted(attempted) = input {
            attempted.faults.clone()
        } else {
            Vec::new()
        })
    }

    fn perform(&mut self, _: &RunState, _: &Work) -> Result<Input> {
        let is_given = matches!(
            self.0,
            Input::Act(..) | Input::Attempted(_) | Input::Member(..) | Input::PauseAsked(_) | Input::Crashed(..)
        );
        anyhow::ensure!(!is_given, "it took {:?} for the runner's work", self.0);
        Ok(self.0.clone())
    }
}

pub fn check(state: &RunState, now: Timestamp, input: &Input) -> Verdict {
    let events = state.decide(now, input.clone()).unwrap_or_default();
    if events.is_empty() {
        return Ok(());
    }
    let is_halted = |input: &Input| matches!(input, Input::Halted(_));
    match replay::play(state, now, &events, &mut Prompter(input)).map_err(|error| error.to_string())? {
        StepResult::Same(count) if count == events.len() => Ok(()),
        StepResult::Skipped(_) if is_halted(input) || matches!(input, Input::Member(_, own) if is_halted(own)) => {
            Ok(())
        }
        StepResult::Different(replayed) => {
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
        world.plays_back = true;
        driver::play(&mut world, false).unwrap_or_else(|broken| panic!("SEED={seed}: {broken}"));
    }
}
