//! A person's change to the plan, now or at a live run's next boundary.

use super::RunTransition;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::state::analysis::plan_problem;
use crate::jobs::run::rules::state::plan_check::problems;
use crate::jobs::run::rules::types::action::{Approval, PlanRevisionRequest};
use crate::jobs::run::rules::types::batch_status::BatchMemberProgress;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::plan_revision::UNJUDGED;
use crate::jobs::run::rules::types::report::TesterVerdict;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{CriterionId, Role};
use crate::model::machine::InputRefusal;
use crate::model::person::Person;

impl RunTransition {
    pub(super) fn revise(&mut self, revise: PlanRevisionRequest, by: Person) -> Result<(), InputRefusal> {
        check_revision(&revise, &self.state)?;
        if !self.state.driven {
            check_stopped_at_a_boundary(&self.state)?;
        }
        // A message in the inbox is read again if the supervisor died before it could remove it.
        if self.state.queued.iter().all(|(queued, _)| *queued != revise) {
            self.emit(RunEvent::Queued(revise, by));
        }
        if self.state.driven {
            return Ok(());
        }
        if matches!(self.state.pause(), None | Some(Pause::Requested(_))) && self.has_a_built_batch() {
            self.set_aside();
        } else {
            self.take_up_revisions();
        }
        Ok(())
    }

    /// A batch that is built is integrated before a revision, since that costs nothing and keeps its work.
    fn has_a_built_batch(&self) -> bool {
        let mut unfinished = self
            .state
            .members(BatchMemberProgress::Building)
            .chain(self.state.members(BatchMemberProgress::Stopped));
        self.state.batch.is_some() && unfinished.next().is_none()
    }

    pub(super) fn revise_at_a_boundary(&mut self, work_has_ended: bool, was_driven: bool) {
        let state = &self.state;
        let must_wait = matches!(
            state.step(),
            RunStep::Preflight | RunStep::Reproduce | RunStep::Verify | RunStep::Land | RunStep::Cancelled
        ) || (state.step() == RunStep::IndependentTests && state.is_analysing())
            || state.pause().is_some_and(Pause::was_asked_for)
            || state.running().is_some()
            || self.has_a_built_batch();
        if state.queued.is_empty() || !was_driven || must_wait || !self.is_at_a_boundary(work_has_ended) {
            return;
        }
        let pause_asked = state.pause_asked;
        self.take_up_revisions();
        // What has just ended may have stopped the run on the old plan.
        if !self.state.driven {
            self.emit(RunEvent::Proceeded);
            if let Some(when) = pause_asked {
                self.ask_pause(when);
            }
        }
    }

    fn take_up_revisions(&mut self) {
        let queued = self.state.queued.clone();
        let has_failed = self
            .state
            .round()
            .validation
            .as_ref()
            .is_some_and(|validation| validation.report.verdict == TesterVerdict::Fail);
        let is_judged = matches!(
            self.state.step(),
            RunStep::Stage(Role::Tester | Role::CompletionReviewer)
                | RunStep::Replay
                | RunStep::Proof
                | RunStep::IndependentTests
                | RunStep::HumanReview
        );
        if is_judged && !has_failed {
            let built: Vec<_> = self
                .state
                .current()
                .into_iter()
                .map(|milestone| milestone.id.clone())
                .collect();
            for milestone in built {
                self.emit(RunEvent::Revoked {
                    milestone,
                    why: Some(UNJUDGED.to_owned()),
                });
            }
        }
        self.emit(RunEvent::Dequeued);
        self.set_aside();
        if self.state.batch.is_some() {
            self.emit(RunEvent::Archived);
        }
        let has_feedback = queued
            .iter()
            .any(|(revise, _)| matches!(revise, PlanRevisionRequest::Feedback(_)));
        for (revise, by) in queued {
            match revise {
                PlanRevisionRequest::Feedback(text) => self.emit(RunEvent::FeedbackGiven(text)),
                PlanRevisionRequest::Goal(goal) => {
                    let approval = Approval::GoalEdit {
                        revision: self.state.planning.revision + 1,
                    };
                    self.emit(RunEvent::Approved { approval, by: Some(by) });
                    self.emit(RunEvent::Written((*goal).clone()));
                    self.emit(RunEvent::Drafted(*goal));
                }
            }
        }
        if self.state.is_analysing() {
            self.move_to(self.state.start.workflow.first_stage());
        } else if has_feedback {
            self.move_to(RunStep::Stage(Role::Planner));
        } else {
            self.move_to(RunStep::Stage(Role::PlanReviewer));
        }
    }

    /// Whatever the new plan says, the milestones of a rejected criterion go back to a Builder.
    pub(super) fn reject_review(&mut self, notes: Vec<(CriterionId, String)>, by: Person) -> Result<(), InputRefusal> {
        if let Some((id, _)) = notes.iter().find(|(_, note)| note.trim().is_empty()) {
            refuse!("The note on {id} is empty.");
        }
        let milestones = self
            .state
            .contract()
            .into_iter()
            .flat_map(|contract| &contract.milestones);
        let owners = milestones.filter(|milestone| notes.iter().any(|(id, _)| milestone.criteria.contains(id)));
        let owners: Vec<_> = owners.map(|milestone| milestone.id.clone()).collect();
        let token = self.state.review_token();
        for (criterion, _) in notes.iter().cloned() {
            self.emit(RunEvent::Approved {
                approval: Approval::Rejection {
                    criterion,
                    token: token.clone(),
                },
                by: Some(by.clone()),
            });
        }
        let feedback: Vec<_> = notes.iter().map(|(id, note)| id.rejected(note)).collect();
        self.revise(PlanRevisionRequest::Feedback(feedback.join("\n")), by)?;
        for milestone in owners {
            self.emit(RunEvent::Revoked { milestone, why: None });
        }
        Ok(())
    }
}

fn check_revision(revise: &PlanRevisionRequest, state: &RunState) -> Result<(), InputRefusal> {
    match revise {
        PlanRevisionRequest::Feedback(text) if text.trim().is_empty() => refuse!("The feedback is empty."),
        PlanRevisionRequest::Feedback(_) => {}
        PlanRevisionRequest::Goal(_) if state.is_analysing() => {
            refuse!("This run has no plan to replace. Give it --feedback.")
        }
        PlanRevisionRequest::Goal(goal) => {
            let problems = problems(goal, state).into_iter().map(|problem| problem.text);
            if let Some(problem) = problems.chain(plan_problem(state, goal)).next() {
                refuse!("That plan could not start: {problem}");
            }
        }
    }
    Ok(())
}

/// A run with no supervisor takes a revision at once, so it must not be in the middle of any work.
fn check_stopped_at_a_boundary(state: &RunState) -> Result<(), InputRefusal> {
    match state.step() {
        RunStep::Preflight if state.contract().is_some() => {
            refuse!("The runner has not measured the new base. Resume the run first.")
        }
        RunStep::Preflight => refuse!("Planning has not begun, so there is nothing to revise."),
        RunStep::Land => refuse!("Work is being integrated. Resume the run first, so that it is not lost."),
        RunStep::Reproduce | RunStep::Verify => refuse!("The runner has not finished its tests. Resume the run first."),
        _ if state.running().is_some() => {
            refuse!("An attempt is unfinished. Resume the run first, so that its work is not lost.")
        }
        _ => Ok(()),
    }
}
