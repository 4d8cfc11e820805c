//! Turns one input into events.

mod actions;
mod attempts;
mod execution;
mod planning;

use jiff::Timestamp;

use super::budget::Bound;
use super::event::{Event, Launch, Step};
use super::ids::{AttemptId, Role};
use super::input::Input;
use super::machine::{Machine, Refusal};
use super::pause::Pause;
use super::state::State;

pub fn decide(state: &State, now: Timestamp, input: Input) -> Result<Vec<Event>, Refusal> {
    let mut turn = Turn { state: state.clone(), now, events: Vec::new() };
    match input {
        Input::Act(action, by) => turn.act(action, by)?,
        Input::Merged(commit) => turn.emit(Event::Merged(commit)),
        Input::Proceed => turn.proceed(),
        // Work that ends after the run has stopped changes nothing.
        _ if !state.driven => {}
        Input::Halted(pause) => turn.emit(Event::Paused(pause)),
        Input::Inspected(seen) => turn.inspected(seen),
        Input::Preflighted(baseline) => {
            turn.emit(Event::Preflighted(baseline));
            turn.move_to(Step::Stage(Role::Planner));
        }
        Input::Attempted(attempted) => turn.attempted(*attempted),
        Input::Replayed(replay) => turn.replayed(replay),
    }
    turn.launch();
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

    /// Journals the intent to run the stage that is due, if the budgets allow it.
    fn launch(&mut self) {
        let state = &self.state;
        let Step::Stage(role) = state.step else { return };
        if !state.driven || state.uninspected || state.running().is_some() {
            return;
        }
        let original = state.rejections.first().map(|rejection| &rejection.attempt);
        let repaired = state.attempts.iter().map(|attempt| &attempt.launch).rfind(|l| Some(&l.id) == original);
        let bounds: &[Bound] = match role {
            _ if repaired.is_some() => &[],
            Role::PlanReviewer => &[Bound::PlanReviews],
            Role::Builder => &[Bound::Iterations, Bound::NoProgress, Bound::Replans],
            Role::Tester => &[Bound::Iterations, Bound::Replans],
            Role::Planner | Role::CompletionReviewer => &[],
        };
        if let Some(bound) = bounds.iter().find(|bound| state.budget(**bound).is_exhausted()) {
            return self.emit(Event::Paused(Pause::Budget(*bound)));
        }
        let prefix = format!("{:03}/{}-", state.iteration.max(1), role.key());
        let number = 1 + state.attempts.iter().filter(|attempt| attempt.launch.id.0.starts_with(&prefix)).count();
        self.emit(Event::AttemptStarted(Launch {
            id: AttemptId(format!("{prefix}{number:02}")),
            role,
            route: state.settings.route(role),
            binding: repaired.map_or_else(|| state.binding(role), |launch| launch.binding.clone()),
            is_repair: repaired.is_some(),
        }));
    }
}
