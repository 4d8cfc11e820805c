//! What a person's actions do, and when they are refused.

use super::Transition;
use crate::jobs::run::rules::state::{Attempt, gate, proving};
use crate::jobs::run::rules::types::action::{Action, Approval};
use crate::jobs::run::rules::types::event::{AttemptOutcome, Event, Spend};
use crate::jobs::run::rules::types::pause::PauseTiming;
use crate::jobs::run::rules::types::report::TaskKind;
use crate::jobs::run::rules::types::step::Step;
use crate::model::ids::{AttemptId, CriterionId, FindingId, Role, list};
use crate::model::machine::Refusal;
use crate::model::person::Person;

impl Transition {
    pub(super) fn act(&mut self, action: Action, by: Person) -> Result<(), Refusal> {
        match (self.state.step(), &action) {
            (Step::Cancelled, Action::Cancel) => return Ok(()),
            (Step::Cancelled, _) => refuse!("This run was cancelled. Start a new one with `autocode run`."),
            (Step::Complete, Action::Cancel) => refuse!("This run is complete, so there is nothing to cancel."),
            (_, Action::Resume(_)) if self.state.merged => return Ok(()),
            _ if self.state.merged => refuse!("This run is merged. Start a new one with `autocode run`."),
            _ => self.emit(Event::Invoked {
                command: by.command.clone(),
            }),
        }
        if matches!(
            action,
            Action::Approve { .. } | Action::AcceptReview { .. } | Action::AcceptCompletion
        ) {
            self.check_approver(&by)?;
        }
        match action {
            Action::Answer { answers, token } => self.answer(answers, token),
            Action::Approve { token } => self.approve_by_token(token, by),
            Action::Revise(revise) => self.revise(revise, by),
            Action::AcceptReview { criteria, token } => self.accept_review(criteria, token, by),
            Action::RejectReview { notes, token } => {
                self.check_review(notes.iter().map(|(id, _)| id), &token)?;
                self.reject_review(notes, by)
            }
            Action::CloseFindings(ids) => self.close_findings(ids, &by),
            Action::AcceptCompletion => self.accept_completion(by),
            Action::AllowUncontained => {
                if !self.state.is_uncontained {
                    self.emit(Event::Approved {
                        approval: Approval::UncontainedToolsAccepted,
                        by: Some(by),
                    });
                }
                Ok(())
            }
            Action::Abandon(id) => self.abandon(id, by),
            Action::Respond {
                request,
                token,
                response,
            } => self.respond(&request, &token, response),
            Action::Pause => {
                self.ask_pause(PauseTiming::AtBoundary);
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

    fn check_approver(&self, by: &Person) -> Result<(), Refusal> {
        let listed = &self.state.settings.require_approver;
        let email = by.email.as_deref().unwrap_or_default();
        if !listed.is_empty()
            && listed
                .iter()
                .all(|address| address.to_lowercase() != email.to_lowercase())
        {
            refuse!(
                "Only {} may approve (require-approver), and Git's user.email here is {}.",
                list(listed),
                by.email.as_deref().unwrap_or("not set")
            );
        }
        Ok(())
    }

    fn answer(&mut self, answers: Vec<(String, String)>, token: Option<String>) -> Result<(), Refusal> {
        if let Some(token) = token.filter(|token| token.trim() != self.state.questions_token()) {
            refuse!("The token {token} is stale or mistyped: it does not name the questions that are waiting.");
        }
        for (id, answer) in answers {
            let open: Vec<_> = self
                .state
                .planning
                .questions
                .iter()
                .map(|question| &question.id)
                .collect();
            if open.is_empty() {
                refuse!("This run has no open question.");
            }
            if !open.contains(&&id) {
                refuse!("There is no open question {id}. Open: {}.", list(open));
            }
            if matches!(answer.trim(), "" | "...") {
                refuse!("The answer to {id} is empty.");
            }
            self.emit(Event::Answered { id, answer });
        }
        if self.state.planning.questions.is_empty() {
            self.move_to(Step::Stage(Role::Planner));
        }
        Ok(())
    }

    fn approve_by_token(&mut self, token: String, by: Person) -> Result<(), Refusal> {
        if self.state.step() != Step::Approval {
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

    fn check_review<'a>(&self, mut ids: impl Iterator<Item = &'a CriterionId>, token: &str) -> Result<(), Refusal> {
        if self.state.step() != Step::HumanReview {
            refuse!("Nothing is waiting for a person's review.");
        }
        if token.trim() != self.state.review_token() {
            refuse!("The token {token} is stale or mistyped: it does not name the work that is waiting.");
        }
        let pending = self.state.pending_human_reviews();
        if let Some(id) = ids.find(|id| !pending.contains(id)) {
            refuse!("{id} is not waiting for review. Waiting: {}.", list(pending));
        }
        Ok(())
    }

    fn accept_review(&mut self, criteria: Vec<CriterionId>, token: String, by: Person) -> Result<(), Refusal> {
        for criterion in criteria {
            self.check_review([&criterion].into_iter(), &token)?;
            let approval = Approval::Review {
                criterion,
                token: token.clone(),
            };
            self.emit(Event::Approved {
                approval,
                by: Some(by.clone()),
            });
        }
        if self.state.step() == Step::HumanReview && self.state.pending_human_reviews().is_empty() {
            self.accept_current();
        }
        Ok(())
    }

    /// The gate asks for the runner's receipts all the same, so closing a finding of the runner's passes no check.
    fn close_findings(&mut self, ids: Vec<FindingId>, by: &Person) -> Result<(), Refusal> {
        let open: Vec<_> = self.state.ledger.open().map(|entry| entry.id.clone()).collect();
        for finding in ids {
            if open.is_empty() {
                refuse!("This run has no open finding.");
            }
            if !open.contains(&finding) {
                refuse!("There is no open finding {finding}. Open: {}.", list(open));
            }
            self.emit(Event::Approved {
                approval: Approval::FindingClosed { finding },
                by: Some(by.clone()),
            });
        }
        let builder_is_due = self.state.step() == Step::Stage(Role::Builder) && self.state.running().is_none();
        if builder_is_due && self.repair_has_lost_its_findings() {
            self.retry(TaskKind::Validate);
        }
        Ok(())
    }

    /// A repair whose findings are all closed has nothing left for a Builder to do.
    fn repair_has_lost_its_findings(&self) -> bool {
        let state = &self.state;
        let Some(task) = &state.assignment().task else {
            return false;
        };
        let is_open = |id: &FindingId| state.ledger.open().any(|entry| entry.id == *id);
        state.round().repair.is_some() && !task.findings.is_empty() && !task.findings.iter().any(is_open)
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
        if !matches!(state.step(), Step::Stage(_) | Step::Answers) {
            refuse!("The run is not waiting on an agent's decision.");
        }
        self.set_aside();
        self.emit(Event::Approved {
            approval: Approval::Completion,
            by: Some(by),
        });
        if let Some(objection) = gate::objections(&self.state).pop() {
            refuse!("The evidence does not carry a completion: {}.", objection.into_text());
        }
        self.advance();
        Ok(())
    }

    fn abandon(&mut self, id: AttemptId, by: Person) -> Result<(), Refusal> {
        let member = self
            .state
            .attempt(&id)
            .and_then(|attempt| attempt.launch.member.as_ref());
        let is_in_its_lane =
            |attempt: &&Attempt| self.state.batch.is_none() || attempt.launch.member.as_ref() == member;
        let latest = self.state.attempts.iter().rfind(is_in_its_lane);
        let Some(latest) = latest.filter(|latest| latest.outcome != AttemptOutcome::Accepted) else {
            refuse!("No attempt is unfinished.");
        };
        if latest.launch.id != id {
            refuse!("Only the latest attempt, {}, can be abandoned.", latest.launch.id);
        }
        if !latest.is_abandoned {
            self.emit(Event::Approved {
                approval: Approval::Abandon { attempt: id },
                by: Some(by),
            });
        }
        Ok(())
    }

    /// Drops whatever the run was doing or held by.
    pub(super) fn set_aside(&mut self) {
        while let Some(id) = self.state.running().map(|launch| launch.id.clone()) {
            self.emit(Event::AttemptEnded {
                id,
                outcome: AttemptOutcome::Interrupted,
                spend: Spend::default(),
            });
        }
        if self.state.pause().is_some() {
            self.emit(Event::Released);
        }
    }
}
