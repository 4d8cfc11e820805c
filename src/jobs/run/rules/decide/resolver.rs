//! The Resolver's rules: what the run recovers from by itself, what it diagnoses, and what it asks a person.

use super::RunTransition;
use super::attempts::SubmittedReport;
use crate::jobs::run::rules::state::budget::limits_before;
use crate::jobs::run::rules::state::escalation;
use crate::jobs::run::rules::types::event::{MilestoneTask, RunEvent};
use crate::jobs::run::rules::types::incident::FailedRound;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::person_request::{ACCEPT_REVISION, ResolverQuestionResponse};
use crate::jobs::run::rules::types::recovery::{LaunchDelayReason, RecoverableFault};
use crate::jobs::run::rules::types::report::{
    ClarifyingQuestion, CriterionRewording, ResolverDiagnosis, ResolverRemedy,
};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::Role;
use crate::model::limits::LimitKind;
use crate::model::machine::InputRefusal;
use crate::model::retry::RetryPolicy;
use crate::model::sandbox::SandboxDenial;

const MAX_DENIALS: u32 = 3;
const REPLAN: &str =
    "Replan: three rounds have passed no new criterion. Take another approach, or do a smaller part first.";

impl RunTransition {
    /// Every pause comes through here, and every request to a person is published here.
    pub(super) fn pause(&mut self, pause: Pause) {
        let attempts = self.state.attempts.len();
        let is_asked = self
            .state
            .request
            .as_ref()
            .is_some_and(|last| last.about == pause && last.attempts == attempts);
        let is_a_question = !is_asked && !pause.was_asked_for() && self.state.focus.is_none();
        self.emit(RunEvent::Paused(pause));
        if is_a_question {
            self.emit(RunEvent::Published);
        }
    }

    /// Allows one try without what was refused, and three in a row at most. Returns false if the run pauses instead.
    pub(super) fn try_without(&mut self, denials: Vec<SandboxDenial>, failure: String) -> bool {
        let recovery = &self.state.lane().recovery;
        let is_hopeless =
            recovery.denials_in_a_row >= MAX_DENIALS || denials.iter().any(|denial| recovery.denied.contains(denial));
        if is_hopeless {
            self.pause(Pause::Denied { denials, failure });
        } else {
            self.emit(RunEvent::Denied(denials));
        }
        !is_hopeless
    }

    /// Charges the fault that is pending, or stops at the ceiling.
    pub(super) fn recover(&mut self) {
        let recovery = &self.state.lane().recovery;
        let Some(fault) = recovery.pending.clone() else { return };
        let streak = f64::from(recovery.timeouts_in_a_row);
        let keeps_stalling = matches!(fault, RecoverableFault::Timeout { .. })
            && self
                .state
                .budget(LimitKind::NoProgress)
                .limit
                .is_some_and(|limit| streak >= limit);
        if matches!(fault, RecoverableFault::Capacity { .. }) && self.state.is_in_a_charged_outage() {
            self.emit(RunEvent::SharedRecovery(fault.clone()));
        } else if keeps_stalling || !self.state.restart_policy().allows(self.state.recoveries.used) {
            return self.pause(Pause::Unrecovered(fault));
        } else {
            self.emit(RunEvent::Recovered(fault.clone()));
        }
        let earlier_recoveries = self.state.recoveries.used.saturating_sub(1);
        match fault {
            // After a resume, a person has already let time pass.
            RecoverableFault::Capacity { error, .. } if !self.state.uninspected => {
                let seconds = RetryPolicy::backoff_seconds(&error, earlier_recoveries);
                self.emit(RunEvent::Delayed {
                    reason: LaunchDelayReason::Backoff,
                    seconds,
                });
            }
            RecoverableFault::Timeout { timeout, .. } => {
                self.extend(timeout.clock);
            }
            _ => {}
        }
    }

    /// Extends a limit if the Resolver may, and returns whether it did.
    pub(super) fn extend(&mut self, kind: LimitKind) -> bool {
        let Some(extension) = self.state.extension(kind) else {
            return false;
        };
        self.emit(RunEvent::Extended(extension));
        true
    }

    /// A member that needs a stronger model leaves its batch, so that the dearer attempts are watched one at a time.
    pub(super) fn escalate(&mut self, role: Role) {
        let Some(route) = escalation::next(&self.state, role) else {
            return;
        };
        let changes_model = route.model != self.state.route(role).model;
        match self.state.focus.clone() {
            Some(milestone) if changes_model => self.emit(RunEvent::Deferred {
                milestone,
                route: Some(route),
            }),
            _ => self.emit(RunEvent::Escalated { role, route }),
        }
    }

    /// Assigns the task that is to mend a failed round. Every third fruitless round is diagnosed, and replanned.
    pub(super) fn assign_repair(&mut self, mut task: MilestoneTask) {
        let failure = FailedRound::of(&self.state, &task.requirements);
        let role = task.role();
        let replans = self.state.replan().is_some();
        if replans {
            task.requirements.push(REPLAN.to_owned());
        }
        self.assign(task);
        self.emit(RunEvent::Failed(failure));
        self.escalate(role);
        if replans {
            self.move_to(RunStep::Stage(Role::Resolver));
        }
    }

    /// Only a person unblocks a Builder, so no diagnosis is paid for.
    pub(super) fn builder_blocked(&mut self, why: String) {
        if self.state.focus.is_some() {
            return self.pause(Pause::Blocked(why));
        }
        self.emit(RunEvent::Blocked {
            role: Role::Builder,
            why,
        });
        self.act_on_diagnosis();
    }

    /// A criterion may be at fault, so the Resolver can offer a new wording, if there is room to pay for that.
    pub(super) fn reviewer_blocked(&mut self, why: String) {
        self.emit(RunEvent::Blocked {
            role: Role::CompletionReviewer,
            why,
        });
        if self.can_pay_for_a_diagnosis() {
            self.move_to(RunStep::Stage(Role::Resolver));
        } else {
            self.act_on_diagnosis();
        }
    }

    pub(super) fn can_pay_for_a_diagnosis(&self) -> bool {
        let mut limits = limits_before(Role::Resolver, false).iter();
        limits.all(|kind| !self.state.budget(*kind).is_exhausted())
    }

    pub(super) fn diagnosed(&mut self, submission: &SubmittedReport) -> Result<(), String> {
        let mut diagnosis: ResolverDiagnosis = submission.read()?;
        let criteria = self
            .state
            .contract()
            .map_or(&[][..], |contract| &contract.acceptance_criteria);
        diagnosis.recommended_revision.retain(|new| {
            !new.criterion.trim().is_empty()
                && criteria
                    .iter()
                    .any(|old| old.id == new.id && old.criterion != new.criterion)
        });
        self.emit(RunEvent::Diagnosed(diagnosis));
        self.act_on_diagnosis();
        Ok(())
    }

    /// A diagnosis is advice, so the run goes on in the same way if the Resolver gave none.
    pub(super) fn act_on_diagnosis(&mut self) {
        if !self.state.round().disputes.is_empty() {
            return self.settle_disputes();
        }
        let blocked = self.state.round().blocked.clone();
        let diagnosis = self.state.round().diagnosis.clone();
        let Some(task_role) = self.state.assignment().task.as_ref().map(MilestoneTask::role) else {
            return;
        };
        let question_for_a_person = diagnosis
            .as_ref()
            .filter(|diagnosis| diagnosis.action == ResolverRemedy::AskUser);
        match blocked {
            Some((role, why))
                if question_for_a_person.is_none_or(|diagnosis| diagnosis.recommended_revision.is_empty()) =>
            {
                let advice = diagnosis.map_or(String::new(), |found| {
                    format!("\nThe Resolver finds: {}", found.diagnosis)
                });
                let question = format!("The {role} is blocked: {why}{advice}\nWhat should be done?");
                self.move_to(RunStep::Answers);
                self.emit(RunEvent::Asked(vec![ClarifyingQuestion {
                    id: "B1".to_owned(),
                    question,
                }]));
            }
            _ => {
                self.move_to(RunStep::Stage(blocked.map_or(task_role, |(role, _)| role)));
                if let Some(diagnosis) = question_for_a_person {
                    self.pause(Pause::Consult(diagnosis.clone()));
                }
            }
        }
    }

    pub(super) fn respond(
        &mut self,
        id: &str,
        token: &str,
        response: ResolverQuestionResponse,
    ) -> Result<(), InputRefusal> {
        let latest = self.state.request.as_ref().filter(|request| request.id() == id.trim());
        match latest.and_then(|request| request.response.as_ref()) {
            Some(taken) if *taken == response => return Ok(()),
            Some(_) => refuse!("The request {id} is already answered, and takes one response."),
            None => {}
        }
        let Some(request) = self.state.open_request() else {
            refuse!("The Resolver has no open request.")
        };
        if latest.is_none() || request.token(&self.state) != token.trim() {
            refuse!(
                "That request or token is stale or mistyped. The open request is {}.",
                request.id()
            );
        }
        let revision = match (&response, &request.about) {
            (ResolverQuestionResponse::ProvideInformation(text), _) if matches!(text.trim(), "" | "...") => {
                refuse!("The message is empty.")
            }
            (ResolverQuestionResponse::ProvideInformation(text), Pause::Consult(found))
                if text.trim() == ACCEPT_REVISION =>
            {
                found.recommended_revision.clone()
            }
            _ => Vec::new(),
        };
        // Other information leaves a recommendation undecided, so it is asked about again.
        let is_undecided = match (&response, &request.about) {
            (ResolverQuestionResponse::ProvideInformation(_), Pause::Consult(found)) => {
                found.recommended_revision != revision
            }
            _ => false,
        };
        self.emit(RunEvent::Responded(response));
        if is_undecided {
            self.emit(RunEvent::Published);
        }
        if !revision.is_empty() {
            self.reword_criteria(revision);
        }
        Ok(())
    }

    /// Drafts the approved plan again with the Resolver's wording, and sends it to the Plan Reviewer.
    fn reword_criteria(&mut self, rewordings: Vec<CriterionRewording>) {
        let Some(mut contract) = self.state.contract().cloned() else {
            return;
        };
        for new in rewordings {
            self.emit(RunEvent::FeedbackGiven(format!(
                "{} must now read: {}",
                new.id, new.criterion
            )));
            for old in contract.acceptance_criteria.iter_mut().filter(|old| old.id == new.id) {
                old.criterion = new.criterion.clone();
            }
        }
        self.emit(RunEvent::Released);
        self.emit(RunEvent::Drafted(contract));
        self.move_to(RunStep::Stage(Role::PlanReviewer));
    }
}
