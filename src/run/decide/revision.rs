//! A person's change to the plan, now or at a live run's next boundary.

use super::Turn;
use crate::run::action::{Approval, Person, Revise};
use crate::run::batch::Progress;
use crate::run::event::{Event, Step};
use crate::run::ids::{CriterionId, Role};
use crate::run::machine::Refusal;
use crate::run::pause::Pause;
use crate::run::plan_check::problems;

impl Turn {
    pub(super) fn revise(&mut self, revise: Revise, by: Person) -> Result<(), Refusal> {
        let state = &self.state;
        match &revise {
            Revise::Feedback(text) if text.trim().is_empty() => refuse!("The feedback is empty."),
            Revise::Feedback(_) => {}
            Revise::Goal(goal) => {
                if let Some(problem) = problems(goal, &state.source).first() {
                    refuse!("That plan could not start: {}", problem.text);
                }
            }
        }
        match state.step {
            _ if state.driven => {}
            Step::Preflight => refuse!("Planning has not begun, so there is nothing to revise."),
            Step::Land => refuse!("A batch is being integrated. Resume the run first, so that its work is not lost."),
            _ if state.running().is_some() => {
                refuse!("An attempt is unfinished. Resume the run first, so that its work is not lost.")
            }
            _ => {}
        }
        // A letter is read again if the supervisor died before it could remove it.
        if state.queued.iter().all(|(queued, _)| *queued != revise) {
            self.emit(Event::Queued(revise, by));
        }
        if !self.state.driven {
            self.take_up_revisions();
        }
        Ok(())
    }

    /// A batch whose members are all built is integrated first, since that costs nothing and keeps their work.
    pub(super) fn revise_at_a_boundary(&mut self, work_has_ended: bool, was_driven: bool) {
        let state = &self.state;
        let is_built = [Progress::Building, Progress::Stopped].into_iter().all(|it| state.members(it).next().is_none());
        let must_wait = matches!(state.step, Step::Preflight | Step::Land | Step::Cancelled)
            || matches!(state.pause, Some(Pause::Requested(_)))
            || state.running().is_some()
            || state.driven && state.batch.is_some() && is_built;
        if state.queued.is_empty() || !was_driven || must_wait || !self.is_at_a_boundary(work_has_ended) {
            return;
        }
        let pause_asked = state.pause_asked;
        self.take_up_revisions();
        // What has just ended may have stopped the run on the old plan.
        if !self.state.driven {
            self.emit(Event::Proceeded);
            pause_asked.into_iter().for_each(|when| self.ask_pause(when));
        }
    }

    fn take_up_revisions(&mut self) {
        let queued = self.state.queued.clone();
        self.emit(Event::Dequeued);
        self.set_aside();
        if self.state.batch.is_some() {
            self.emit(Event::Archived);
        }
        let has_feedback = queued.iter().any(|(revise, _)| matches!(revise, Revise::Feedback(_)));
        for (revise, by) in queued {
            match revise {
                Revise::Feedback(text) => self.emit(Event::FeedbackGiven(text)),
                Revise::Goal(goal) => {
                    let approval = Approval::GoalEdit { revision: self.state.planning.revision + 1 };
                    self.emit(Event::Approved { approval, by: Some(by) });
                    self.emit(Event::Drafted(*goal));
                }
            }
        }
        self.move_to(Step::Stage(if has_feedback { Role::Planner } else { Role::PlanReviewer }));
    }

    /// Whatever the new plan says, the milestones of a rejected criterion go back to a Builder.
    pub(super) fn reject_review(&mut self, notes: Vec<(CriterionId, String)>, by: Person) -> Result<(), Refusal> {
        if let Some((id, _)) = notes.iter().find(|(_, note)| note.trim().is_empty()) {
            refuse!("The note on {id} is empty.");
        }
        let milestones = self.state.contract().into_iter().flat_map(|contract| &contract.milestones);
        let owners = milestones.filter(|milestone| notes.iter().any(|(id, _)| milestone.criteria.contains(id)));
        for milestone in owners.map(|milestone| milestone.id.clone()).collect::<Vec<_>>() {
            self.emit(Event::Revoked { milestone, why: None });
        }
        let told: Vec<_> = notes.iter().map(|(id, note)| format!("{id} was rejected in review: {note}")).collect();
        self.revise(Revise::Feedback(told.join("\n")), by)
    }
}
