//! From a request to an approved contract.

use std::collections::BTreeSet;

use super::RunTransition;
use super::attempts::SubmittedReport;
use crate::jobs::run::rules::state::analysis::{is_a_small_fix, plan_problem};
use crate::jobs::run::rules::state::plan_check::{is_plain_id, problems};
use crate::jobs::run::rules::state::{RunState, carried_work, proving};
use crate::jobs::run::rules::types::action::Approval;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::plan_revision::CarriedWork;
use crate::jobs::run::rules::types::report::{PlanReport, PlanReview, PlanVerdict};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::Role;
use crate::model::person::Person;

impl RunTransition {
    pub(super) fn planned(&mut self, submission: &SubmittedReport) -> Result<(), String> {
        let PlanReport { questions, contract } = submission.read()?;
        if !questions.is_empty() {
            let mut ids = BTreeSet::new();
            for question in &questions {
                if !is_plain_id(&question.id) || !ids.insert(&question.id) || question.question.trim().is_empty() {
                    return Err("each question needs its text, and an id of its own such as Q1".to_owned());
                }
            }
            self.move_to(RunStep::Answers);
            self.emit(RunEvent::Asked(questions));
            return Ok(());
        }
        let contract = contract.ok_or("the report has neither questions nor a contract")?;
        let mut problems: Vec<_> = problems(&contract, &self.state)
            .into_iter()
            .map(|problem| problem.text)
            .collect();
        problems.extend(plan_problem(&self.state, &contract));
        problems.extend_from_slice(&submission.faults);
        if !problems.is_empty() {
            return Err(format!("the plan could not start:\n- {}", problems.join("\n- ")));
        }
        self.emit(RunEvent::Drafted(contract));
        self.move_to(RunStep::Stage(Role::PlanReviewer));
        Ok(())
    }

    pub(super) fn plan_reviewed(&mut self, submission: &SubmittedReport) -> Result<(), String> {
        let review: PlanReview = submission.read()?;
        let verdict = review.verdict;
        if verdict == PlanVerdict::Revise && review.concerns.iter().all(|concern| concern.trim().is_empty()) {
            return Err("REVISE needs at least one concern".to_owned());
        }
        self.emit(RunEvent::PlanReviewed(review));
        match verdict {
            PlanVerdict::Revise => {
                if self.state.planning.reviews > 1 {
                    self.escalate(Role::Planner);
                }
                self.move_to(RunStep::Stage(Role::Planner));
            }
            PlanVerdict::Accept if self.policy_approves() => self.approve(None),
            PlanVerdict::Accept => self.move_to(RunStep::Approval),
        }
        Ok(())
    }

    /// Leave to weaken a test, or a plan that a person approved or wrote, is a person's to give.
    fn policy_approves(&self) -> bool {
        let planning = &self.state.planning;
        let keeps_tests = planning
            .contract
            .as_ref()
            .is_some_and(|contract| contract.may_change_tests.is_empty());
        (self.state.settings.approve_by_policy || is_a_small_fix(&self.state))
            && keeps_tests
            && planning.dropped().is_empty()
            && planning.planner_changes().is_empty()
            && proving::unstated(&self.state).is_none()
    }

    pub(super) fn approve_by_policy(&mut self) {
        if self.policy_approves() {
            self.approve(None);
        }
    }

    pub(super) fn approve(&mut self, by: Option<Person>) {
        let RunState {
            planning,
            ledger,
            execution,
            ..
        } = &self.state;
        if let Some(old) = &planning.last_approved
            && let Some(new) = &planning.contract
        {
            let moves = ledger.moves(old, new, planning.revision, &execution.accepted);
            if !moves.is_empty() {
                self.emit(RunEvent::Rescoped(moves));
            }
        }
        let carried_work = carried_work::carried_work(&self.state);
        let quick = by.is_none() && self.state.is_quick();
        let small_fix = by.is_none() && !quick && !self.state.settings.approve_by_policy;
        self.emit(RunEvent::Approved {
            approval: Approval::Plan {
                token: self.state.plan_token(),
                small_fix,
                quick,
            },
            by,
        });
        if carried_work != CarriedWork::default() {
            self.emit(RunEvent::Inherited(carried_work));
        }
        if self.state.waits_for_its_turn() {
            self.wait_for_a_turn();
        } else {
            self.schedule();
        }
    }
}
