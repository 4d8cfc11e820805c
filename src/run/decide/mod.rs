//! Turns one input into events.

macro_rules! refuse {
    ($($message:tt)*) => {
        return Err(Refusal(format!($($message)*)))
    };
}

mod actions;
mod admission;
mod attempts;
mod execution;
mod planning;
mod resolver;
mod resume;

use jiff::Timestamp;

use super::event::{Event, PauseAsk, Step};
use super::input::Input;
use super::machine::{Machine, Refusal};
use super::pause::Pause;
use super::recovery::Setback;
use super::state::State;

pub fn decide(state: &State, now: Timestamp, input: Input) -> Result<Vec<Event>, Refusal> {
    let mut turn = Turn { state: state.clone(), now, events: Vec::new() };
    let ends_work = !matches!(input, Input::Act(..) | Input::Proceed | Input::PauseAsked(_) | Input::Crashed(..));
    match input {
        Input::Act(action, by) => turn.act(action, by)?,
        Input::Merged(commit) => turn.emit(Event::Merged(commit)),
        Input::Proceed => turn.proceed(),
        // An attempt was paid for, so it is heard even if the run has stopped meanwhile. Other work is not.
        Input::Attempted(attempted) => turn.attempted(*attempted),
        _ if !state.driven => {}
        Input::PauseAsked(when) => turn.ask_pause(when),
        Input::Crashed(child, error) => turn.emit(Event::SetBack(Setback::Crash { child, error })),
        Input::Halted(pause) => turn.pause(pause),
        Input::Withdrawn(reason) => turn.withdrawn(reason),
        Input::Inspected(seen) => turn.inspected(seen),
        Input::Preflighted(baseline) => turn.preflighted(baseline),
        Input::Checked(checked) => turn.checked(checked),
        Input::Proved(proved) => turn.proved(proved),
        Input::Waited => turn.emit(Event::Waited),
    }
    turn.admit(ends_work);
    Ok(turn.events)
}

/// A decision in the making. Each event is applied as it is emitted, so later rules see the earlier ones.
struct Turn {
    state: State,
    now: Timestamp,
    events: Vec<Event>,
}

impl Turn {
    fn emit(&mut self, event: Event) {
        self.state.apply(self.now, &event);
        self.events.push(event);
    }

    fn move_to(&mut self, step: Step) {
        self.emit(Event::Moved(step));
    }

    fn proceed(&mut self) {
        let state = &self.state;
        let waits = matches!(state.step, Step::Answers | Step::Approval | Step::Cancelled);
        if state.pause.is_none() && !waits && !state.merged {
            self.emit(Event::Proceeded);
        }
    }

    fn ask_pause(&mut self, when: PauseAsk) {
        if self.state.driven && self.state.pause_asked < Some(when) {
            self.emit(Event::PauseAsked(when));
        }
    }

    fn withdrawn(&mut self, reason: Option<Pause>) {
        if self.state.running().is_some() {
            self.emit(Event::AttemptWithdrawn);
            reason.into_iter().for_each(|pause| self.pause(pause));
        }
    }
}
