//! Turns one input into events.

macro_rules! refuse {
    ($($message:tt)*) => {
        return Err(InputRefusal(format!($($message)*)))
    };
}

mod actions;
mod admission;
mod analysis;
mod attempts;
mod batch;
mod completion_review;
mod disputes;
mod engine_limits;
mod execution;
mod free_checks;
mod inspection;
mod package;
mod plan_revision;
mod planning;
mod preflight;
mod queueing;
mod quick;
mod reopening;
mod report_repair;
mod resolver;
mod restore;
mod resume;
mod schedule;

use jiff::Timestamp;

use super::state::RunState;
use super::state::apply::apply;
use super::types::event::RunEvent;
use super::types::input::RunInput;
use super::types::pause::{Pause, PauseTiming};
use super::types::recovery::{RecoverableFault, SupervisedChild};
use super::types::step::RunStep;
use crate::model::ids::MilestoneId;
use crate::model::machine::InputRefusal;

/// The events that `input` leads to in `state`, or why the rules refuse it.
pub fn decide(state: &RunState, now: Timestamp, input: RunInput) -> Result<Vec<RunEvent>, InputRefusal> {
    let mut transition = RunTransition {
        state: state.clone(),
        now,
        events: Vec::new(),
    };
    let ends_work = !matches!(
        input,
        RunInput::Act(..) | RunInput::Proceed | RunInput::PauseAsked(_) | RunInput::Crashed(..)
    );
    transition.handle(input)?;
    transition.revise_at_a_boundary(ends_work, state.driven);
    transition.admit(ends_work);
    Ok(transition.events)
}

/// A decision in the making. Each event is applied as it is emitted, so later rules see the earlier ones.
struct RunTransition {
    state: RunState,
    now: Timestamp,
    events: Vec<RunEvent>,
}

impl RunTransition {
    fn handle(&mut self, input: RunInput) -> Result<(), InputRefusal> {
        match input {
            RunInput::Act(action, by) => self.act(action, by)?,
            RunInput::Merged { target, commit } => {
                if let Some(target) = target {
                    self.emit(RunEvent::Targeted(target));
                }
                self.emit(RunEvent::Merged(commit));
            }
            RunInput::Proceed => self.proceed(),
            RunInput::Member(_, input) if self.state.step() == RunStep::Cancelled => self.handle(*input)?,
            RunInput::Member(id, input) if self.state.step() == RunStep::Batch => {
                self.within(&id, |transition| transition.handle(*input))?
            }
            RunInput::Member(..) => {}
            // An attempt was paid for, so it is heard even if the run has stopped meanwhile. Other work is not.
            RunInput::Attempted(attempted) => self.attempted(*attempted),
            _ if !self.state.driven => {}
            RunInput::PauseAsked(when) => self.ask_pause(when),
            RunInput::Crashed(child, error) => self.crashed(child, error),
            RunInput::Halted(pause) => self.halted(pause),
            RunInput::Withdrawn(reason) => self.withdrawn(reason),
            RunInput::Limited(limit) => self.heard_of_a_limit(limit),
            RunInput::Inspected(seen) if self.state.is_analysing() => self.inspected_in_an_analysis(seen),
            RunInput::Inspected(seen) => self.inspected(seen),
            RunInput::Preflighted(suite) => self.preflighted(suite),
            RunInput::ReproductionTried(tried) => self.reproduction_tried(*tried),
            RunInput::Verified(proof) => self.verified(proof),
            RunInput::Checked(checked) => self.checked(checked),
            RunInput::Proved(proved) => self.proved(proved),
            RunInput::IndependentTestsTried(trial) => self.independent_tests_tried(trial),
            RunInput::Waited => self.emit(RunEvent::Waited),
            RunInput::Surveyed(survey) => self.surveyed(&survey),
            RunInput::Combined { edited, outcome } => self.combined(edited, outcome),
            RunInput::Edited { tree, source } => self.member_was_edited(tree, source),
            RunInput::Landed => self.landed(),
        }
        Ok(())
    }

    fn emit(&mut self, event: RunEvent) {
        apply(&mut self.state, self.now, &event);
        self.events.push(match self.state.focus.clone() {
            Some(milestone) => RunEvent::Member {
                milestone,
                event: Box::new(event),
            },
            None => event,
        });
    }

    /// Applies the rules to one member of the batch.
    fn within<T>(&mut self, member: &MilestoneId, rules: impl FnOnce(&mut RunTransition) -> T) -> T {
        self.state.focus_on(member);
        let outcome = rules(self);
        self.state.focus = None;
        outcome
    }

    fn move_to(&mut self, step: RunStep) {
        self.emit(RunEvent::Moved(step));
    }

    fn proceed(&mut self) {
        let state = &self.state;
        let waits = matches!(state.step(), RunStep::Answers | RunStep::Approval | RunStep::Cancelled);
        if state.pause().is_none() && !waits && !state.merged {
            self.emit(RunEvent::Proceeded);
        }
    }

    /// Only a Builder has an actor for each member of a batch, so only its crash names a milestone.
    fn crashed(&mut self, child: SupervisedChild, error: String) {
        let milestone = self.state.focus.clone().filter(|_| child == SupervisedChild::Builder);
        self.emit(RunEvent::FaultOccurred(RecoverableFault::Crash {
            child,
            milestone,
            error,
        }));
    }

    fn ask_pause(&mut self, when: PauseTiming) {
        if self.state.driven && self.state.pause_asked < Some(when) {
            self.emit(RunEvent::PauseAsked(when));
        }
    }

    fn withdrawn(&mut self, reason: Option<Pause>) {
        if self.state.running().is_some() {
            self.emit(RunEvent::AttemptWithdrawn);
            if let Some(pause) = reason {
                self.pause(pause);
            }
        }
    }
}
