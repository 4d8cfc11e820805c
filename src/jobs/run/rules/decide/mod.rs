//! Turns one input into events.

macro_rules! refuse {
    ($($message:tt)*) => {
        return Err(Refusal(format!($($message)*)))
    };
}

mod actions;
mod admission;
mod analysis;
mod attempts;
mod batch;
mod completion_review;
mod execution;
mod inspection;
mod package;
mod plan_revision;
mod planning;
mod report_repair;
mod resolver;
mod resume;
mod schedule;

use jiff::Timestamp;

use super::state::RunState;
use super::state::apply::apply;
use super::types::event::Event;
use super::types::input::Input;
use super::types::pause::{Pause, PauseTiming};
use super::types::recovery::{RecoverableFault, SupervisedChild};
use super::types::step::Step;
use crate::model::ids::MilestoneId;
use crate::model::machine::Refusal;

/// The events that `input` leads to in `state`, or why the rules refuse it.
pub fn decide(state: &RunState, now: Timestamp, input: Input) -> Result<Vec<Event>, Refusal> {
    let mut transition = Transition {
        state: state.clone(),
        now,
        events: Vec::new(),
    };
    let ends_work = !matches!(
        input,
        Input::Act(..) | Input::Proceed | Input::PauseAsked(_) | Input::Crashed(..)
    );
    transition.handle(input)?;
    transition.revise_at_a_boundary(ends_work, state.driven);
    transition.admit(ends_work);
    Ok(transition.events)
}

/// A decision in the making. Each event is applied as it is emitted, so later rules see the earlier ones.
struct Transition {
    state: RunState,
    now: Timestamp,
    events: Vec<Event>,
}

impl Transition {
    fn handle(&mut self, input: Input) -> Result<(), Refusal> {
        match input {
            Input::Act(action, by) => self.act(action, by)?,
            Input::Merged { target, commit } => {
                if let Some(target) = target {
                    self.emit(Event::Targeted(target));
                }
                self.emit(Event::Merged(commit));
            }
            Input::Proceed => self.proceed(),
            Input::Member(_, input) if self.state.step() == Step::Cancelled => self.handle(*input)?,
            Input::Member(id, input) if self.state.step() == Step::Batch => {
                self.within(&id, |transition| transition.handle(*input))?
            }
            Input::Member(..) => {}
            // An attempt was paid for, so it is heard even if the run has stopped meanwhile. Other work is not.
            Input::Attempted(attempted) => self.attempted(*attempted),
            _ if !self.state.driven => {}
            Input::PauseAsked(when) => self.ask_pause(when),
            Input::Crashed(child, error) => self.crashed(child, error),
            Input::Halted(pause) => self.pause(pause),
            Input::Withdrawn(reason) => self.withdrawn(reason),
            Input::Inspected(seen) if self.state.is_analysing() => self.inspected_in_an_analysis(seen),
            Input::Inspected(seen) => self.inspected(seen),
            Input::Preflighted(baseline) => self.preflighted(baseline),
            Input::ReproductionTried(tried) => self.reproduction_tried(*tried),
            Input::Verified(proof) => self.verified(proof),
            Input::Checked(checked) => self.checked(checked),
            Input::Proved(proved) => self.proved(proved),
            Input::Waited => self.emit(Event::Waited),
            Input::Surveyed(survey) => self.surveyed(&survey),
            Input::Combined { edited, outcome } => self.combined(edited, outcome),
            Input::Edited { tree, source } => self.member_was_edited(tree, source),
            Input::Landed => self.landed(),
        }
        Ok(())
    }

    fn emit(&mut self, event: Event) {
        apply(&mut self.state, self.now, &event);
        self.events.push(match self.state.focus.clone() {
            Some(milestone) => Event::Member {
                milestone,
                event: Box::new(event),
            },
            None => event,
        });
    }

    /// Applies the rules to one member of the batch.
    fn within<T>(&mut self, member: &MilestoneId, rules: impl FnOnce(&mut Transition) -> T) -> T {
        self.state.focus_on(member);
        let outcome = rules(self);
        self.state.focus = None;
        outcome
    }

    fn move_to(&mut self, step: Step) {
        self.emit(Event::Moved(step));
    }

    fn proceed(&mut self) {
        let state = &self.state;
        let waits = matches!(state.step(), Step::Answers | Step::Approval | Step::Cancelled);
        if state.pause().is_none() && !waits && !state.merged {
            self.emit(Event::Proceeded);
        }
    }

    /// Only a Builder has an actor for each member of a batch, so only its crash names a milestone.
    fn crashed(&mut self, child: SupervisedChild, error: String) {
        let milestone = self.state.focus.clone().filter(|_| child == SupervisedChild::Builder);
        self.emit(Event::FaultOccurred(RecoverableFault::Crash {
            child,
            milestone,
            error,
        }));
    }

    fn ask_pause(&mut self, when: PauseTiming) {
        if self.state.driven && self.state.pause_asked < Some(when) {
            self.emit(Event::PauseAsked(when));
        }
    }

    fn withdrawn(&mut self, reason: Option<Pause>) {
        if self.state.running().is_some() {
            self.emit(Event::AttemptWithdrawn);
            if let Some(pause) = reason {
                self.pause(pause);
            }
        }
    }
}
