//! What a person's actions do, and when they are refused.

use super::Turn;
use crate::run::action::{Action, Approval, Person};
use crate::run::event::{Event, Outcome, PauseAsk, Spend, Step};
use crate::run::ids::{AttemptId, CriterionId, Role, list};
use crate::run::machine::Refusal;
use crate::run::{gate, proving};

impl Turn {
    pub(super) fn act(&mut self, action: Action, by: Person) -> Result<(), Refusal> {
        match (self.state.step, &action) {
            (Step::Cancelled, Action::Cancel) => return Ok(()),
            (Step::Cancelled, _) => refuse!("This run was cancelled. Start a new one with `autocode run`."),
            (Step::Complete, Action::Cancel) => refuse!("This run is complete, so there is nothing to cancel."),
            (_, Action::Resume(_)) if self.state.merged => return Ok(()),
            _ if self.state.merged => refuse!("This run is merged. Start a new one with `autocode run`."),
            _ => self.emit(Event::Invoked { command: by.command.clone() }),
        }
        match action {
            Action::Answer(answers) => self.answer(answers),
            Action::Approve { token } => self.approve_by_token(token, by),
            Action::Feedback(feedback) => self.feedback(feedback),
            Action::AcceptReview { criteria, token } => self.accept_review(criteria, token, by),
            Action::AcceptCompletion => self.accept_completion(by),
            Action::AllowUncontained => {
                if !self.state.is_uncontained {
                    self.emit(Event::Approved { approval: Approval::UncontainedToolsAccepted, by: Some(by) });
                }
                Ok(())
            }
            Action::Abandon(id) => self.abandon(id, by),
            Action::Respond { request, token, response } => self.respond(&request, &token, response),
            Action::Pause => {
                self.ask_pause(PauseAsk::AtBoundary);
                Ok(())
            }
            Action::Resume(resume) => self.resume(*resume, by),
            Action::Cancel => {
                self.set_aside();
                self.move_to(Step::Cancelled);
                Ok(())
            }
        }
    }

    fn answer(&mut self, answers: Vec<(String, String)>) -> Result<(), Refusal> {
        for (id, answer) in answers {
            let open: Vec<_> = self.state.planning.questions.iter().map(|question| &question.id).collect();
            match open[..] {
                [] => refuse!("This run has no open question."),
                _ if !open.contains(&&id) => refuse!("There is no open question {id}. Open: {}.", list(open)),
                _ if matches!(answer.trim(), "" | "...") => refuse!("The answer to {id} is empty."),
                _ => self.emit(Event::Answered { id, answer }),
            }
        }
        if self.state.planning.questions.is_empty() {
            self.move_to(Step::Stage(Role::Planner));
        }
        Ok(())
    }

    fn approve_by_token(&mut self, token: String, by: Person) -> Result<(), Refusal> {
        if self.state.step != Step::Approval {
            refuse!("No plan is waiting for approval.");
        }
        if token.trim() != self.state.plan_token() {
            refuse!("The token {token} is stale or mistyped: it does not name the plan that is waiting.");
        }
        if let Some(gap) = proving::unstated(&self.state) {
            refuse!(
                "{gap}\nSay that, with the constructor, in: autocode revise --feedback 'This changes CLASS(path): ...'"
            );
        }
        self.approve(Some(by));
        Ok(())
    }

    fn feedback(&mut self, feedback: String) -> Result<(), Refusal> {
        if feedback.trim().is_empty() {
            refuse!("The feedback is empty.");
        }
        if self.state.step == Step::Preflight {
            refuse!("Planning has not begun, so there is nothing to revise.");
        }
        if self.state.running().is_some() {
            refuse!("An attempt is unfinished. Resume the run first, so that its work is not lost.");
        }
        self.set_aside();
        self.emit(Event::FeedbackGiven(feedback));
        self.move_to(Step::Stage(Role::Planner));
        Ok(())
    }

    fn accept_review(&mut self, criteria: Vec<CriterionId>, token: String, by: Person) -> Result<(), Refusal> {
        if self.state.step != Step::HumanReview {
            refuse!("Nothing is waiting for a person's review.");
        }
        if token.trim() != self.state.review_token() {
            refuse!("The token {token} is stale or mistyped: it does not name the work that is waiting.");
        }
        for criterion in criteria {
            let pending = self.state.pending_human_reviews();
            if !pending.contains(&criterion) {
                refuse!("{criterion} is not waiting for review. Waiting: {}.", list(pending));
            }
            let approval = Approval::Review { criterion, token: token.clone() };
            self.emit(Event::Approved { approval, by: Some(by.clone()) });
        }
        if self.state.pending_human_reviews().is_empty() {
            self.accept_milestone();
        }
        Ok(())
    }

    /// A person takes the Completion Reviewer's place. The rest of the gate stands.
    fn accept_completion(&mut self, by: Person) -> Result<(), Refusal> {
        let state = &self.state;
        if state.running().is_some() {
            refuse!("An attempt is unfinished. Resume the run first, so that its work is not lost.");
        }
        if state.contract().is_none() || !state.remaining().is_empty() {
            refuse!("The run has not reached its last milestone.");
        }
        if !matches!(state.step, Step::Stage(_) | Step::Answers) {
            refuse!("The run is not waiting on an agent's decision.");
        }
        self.set_aside();
        self.emit(Event::Approved { approval: Approval::Completion, by: Some(by) });
        if let Some(objection) = gate::objections(&self.state).pop() {
            refuse!("The evidence does not carry a completion: {}.", objection.into_text());
        }
        self.advance();
        Ok(())
    }

    fn abandon(&mut self, id: AttemptId, by: Person) -> Result<(), Refusal> {
        match self.state.attempts.last().filter(|last| last.outcome != Outcome::Accepted) {
            None => refuse!("No attempt is unfinished."),
            Some(last) if last.launch.id != id => {
                refuse!("Only the latest attempt, {}, can be abandoned.", last.launch.id)
            }
            Some(last) if last.is_abandoned => {}
            Some(_) => self.emit(Event::Approved { approval: Approval::Abandon { attempt: id }, by: Some(by) }),
        }
        Ok(())
    }

    /// Drops whatever the run was doing or held by.
    fn set_aside(&mut self) {
        if let Some(id) = self.state.running().map(|launch| launch.id.clone()) {
            self.emit(Event::AttemptEnded { id, outcome: Outcome::Interrupted, spend: Spend::default() });
        }
        if self.state.pause.is_some() {
            self.emit(Event::Released);
        }
    }
}
