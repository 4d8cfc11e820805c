//! What a person's actions do, and when they are refused.

use super::RunTransition;
use crate::jobs::run::rules::state::{Attempt, gate, proving};
use crate::jobs::run::rules::types::action::{Approval, PersonAction};
use crate::jobs::run::rules::types::event::{AttemptOutcome, AttemptSpend, RunEvent};
use crate::jobs::run::rules::types::pause::PauseTiming;
use crate::jobs::run::rules::types::report::TaskKind;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{AttemptId, CriterionId, FindingId, Role, list};
use crate::model::machine::InputRefusal;
use crate::model::person::Person;

impl RunTransition {
    pub(super) fn act(&mut self, action: PersonAction, by: Person) -> Result<(), InputRefusal> {
        match (self.state.step(), &action) {
            (RunStep::Cancelled, PersonAction::Cancel) => return Ok(()),
            (RunStep::Cancelled, _) => refuse!("This run was cancelled. Start a new one with `autocode run`."),
            (RunStep::Complete, PersonAction::Cancel) => {
                refuse!("This run is complete, so there is nothing to cancel.")
            }
            (_, PersonAction::Resume(_)) if self.state.merged => return Ok(()),
            _ if self.state.merged => refuse!("This run is merged. Start a new one with `autocode run`."),
            _ => self.emit(RunEvent::Invoked {
                command: by.command.clone(),
            }),
        }
        if action.needs_an_approver() {
            self.check_approver(&by)?;
        }
        match action {
            PersonAction::Answer { answers, token } => self.answer(answers, token),
            PersonAction::Approve { token } => self.approve_by_token(token, by),
            PersonAction::Revise(revise) => self.revise(revise, by),
            PersonAction::AcceptReview { criteria, token } => self.accept_review(criteria, token, by),
            PersonAction::RejectReview { notes, token } => {
                self.check_review(notes.iter().map(|(id, _)| id), &token)?;
                self.reject_review(notes, by)
            }
            PersonAction::CloseFindings(ids) => self.close_findings(ids, &by),
            PersonAction::AcceptCompletion => self.accept_completion(by),
            PersonAction::AllowUncontained => {
                if !self.state.is_uncontained {
                    self.emit(RunEvent::Approved {
                        approval: Approval::UncontainedToolsAccepted,
                        by: Some(by),
                    });
                }
                Ok(())
            }
            PersonAction::Abandon(id) => self.abandon(id, by),
            PersonAction::Respond {
                request,
                token,
                response,
            } => self.respond(&request, &token, response),
            PersonAction::Restore(name) => self.restore(name),
            PersonAction::Sync(request) => self.sync(request),
            PersonAction::AnswerPullRequest(feedback) => self.answer_the_pull_request(feedback),
            PersonAction::GrantTurn(grant) => {
                self.grant_a_turn(grant);
                Ok(())
            }
            PersonAction::LeaveTheQueue => {
                self.leave_the_queue();
                Ok(())
            }
            PersonAction::Pause => {
                self.ask_pause(PauseTiming::AtBoundary);
                Ok(())
            }
            PersonAction::Resume(resume) => self.resume(*resume, by),
            PersonAction::Cancel => {
                self.set_aside();
                self.move_to(RunStep::Cancelled);
                Ok(())
            }
        }
    }

    fn check_approver(&self, by: &Person) -> Result<(), InputRefusal> {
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

    fn answer(&mut self, answers: Vec<(String, String)>, token: Option<String>) -> Result<(), InputRefusal> {
        if let Some(token) = token.filter(|token| token.trim() != self.state.questions_token()) {
            refuse!("The token {token} is stale or mistyped: it does not name the questions that are waiting.");
        }
        let is_for_the_builder = self.state.builder_waits_for_an_answer();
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
            self.emit(if is_for_the_builder {
                RunEvent::BuilderAnswered { id, answer }
            } else {
                RunEvent::Answered { id, answer }
            });
        }
        if self.state.planning.questions.is_empty() {
            let asker = if is_for_the_builder {
                Role::Builder
            } else {
                Role::Planner
            };
            self.move_to(RunStep::Stage(asker));
        }
        Ok(())
    }

    fn approve_by_token(&mut self, token: String, by: Person) -> Result<(), InputRefusal> {
        if self.state.step() != RunStep::Approval {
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

    fn check_review<'a>(
        &self,
        mut ids: impl Iterator<Item = &'a CriterionId>,
        token: &str,
    ) -> Result<(), InputRefusal> {
        if self.state.step() != RunStep::HumanReview {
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

    fn accept_review(&mut self, criteria: Vec<CriterionId>, token: String, by: Person) -> Result<(), InputRefusal> {
        for criterion in criteria {
            self.check_review([&criterion].into_iter(), &token)?;
            let approval = Approval::Review {
                criterion,
                token: token.clone(),
            };
            self.emit(RunEvent::Approved {
                approval,
                by: Some(by.clone()),
            });
        }
        if self.state.step() == RunStep::HumanReview && self.state.pending_human_reviews().is_empty() {
            self.accept_current();
        }
        Ok(())
    }

    /// The gate asks for the runner's receipts all the same, so closing a finding of the runner's passes no check.
    fn close_findings(&mut self, ids: Vec<FindingId>, by: &Person) -> Result<(), InputRefusal> {
        let open: Vec<_> = self.state.ledger.open().map(|entry| entry.id.clone()).collect();
        for finding in ids {
            if open.is_empty() {
                refuse!("This run has no open finding.");
            }
            if !open.contains(&finding) {
                refuse!("There is no open finding {finding}. Open: {}.", list(open));
            }
            self.emit(RunEvent::Approved {
                approval: Approval::FindingClosed { finding },
                by: Some(by.clone()),
            });
        }
        let builder_is_due = self.state.step() == RunStep::Stage(Role::Builder) && self.state.running().is_none();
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
    fn accept_completion(&mut self, by: Person) -> Result<(), InputRefusal> {
        let state = &self.state;
        if state.running().is_some() {
            refuse!("An attempt is unfinished. Resume the run first, so that its work is not lost.");
        }
        if state.contract().is_none() || !state.remaining().is_empty() {
            refuse!("The run has not reached its last milestone.");
        }
        if !matches!(state.step(), RunStep::Stage(_) | RunStep::Answers) {
            refuse!("The run is not waiting on an agent's decision.");
        }
        self.set_aside();
        self.emit(RunEvent::Approved {
            approval: Approval::Completion,
            by: Some(by),
        });
        if let Some(objection) = gate::objections(&self.state).pop() {
            refuse!("The evidence does not carry a completion: {}.", objection.into_text());
        }
        self.advance();
        Ok(())
    }

    fn abandon(&mut self, id: AttemptId, by: Person) -> Result<(), InputRefusal> {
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
            self.emit(RunEvent::Approved {
                approval: Approval::Abandon { attempt: id },
                by: Some(by),
            });
        }
        Ok(())
    }

    /// Drops whatever the run was doing or held by.
    pub(super) fn set_aside(&mut self) {
        while let Some(id) = self.state.running().map(|launch| launch.id.clone()) {
            self.emit(RunEvent::AttemptEnded {
                id,
                outcome: AttemptOutcome::Interrupted,
                spend: AttemptSpend::default(),
            });
        }
        if self.state.pause().is_some() {
            self.emit(RunEvent::Released);
        }
    }
}
