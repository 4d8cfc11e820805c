//! The Completion Reviewer's decision, and whether the evidence lets the run follow it.

use super::RunTransition;
use super::attempts::SubmittedReport;
use super::disputes::test_named;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::state::gate::{self, GateObjection};
use crate::jobs::run::rules::state::plan_check::GIT_STATUS;
use crate::jobs::run::rules::types::cited_checks::runs_git_status;
use crate::jobs::run::rules::types::event::{MilestoneTask, RunEvent};
use crate::jobs::run::rules::types::findings::FindingAuthor;
use crate::jobs::run::rules::types::report::{CompletionDecision, CompletionReview, NextTask, TaskKind};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{FindingId, Role, list};
use crate::model::independent_tests::IndependentResult;

impl RunTransition {
    pub(super) fn reviewed(&mut self, submission: &SubmittedReport) -> Result<(), String> {
        let mut review: CompletionReview = submission.read()?;
        for name in &mut review.unasked_changes {
            *name = behaviour_change_named(name, &self.state)?;
        }
        let launch = submission.launch;
        self.record_findings(
            FindingAuthor::CompletionReviewer,
            &launch.id,
            !launch.is_repair,
            review.findings.clone(),
        );
        self.emit(RunEvent::Reviewed(review.clone()));
        if !review.unasked_changes.is_empty() {
            self.list_the_runners_findings();
        }
        let CompletionReview {
            decision,
            reason,
            next_task,
            ..
        } = review;
        // Only a defect brings a carried milestone back to a Builder.
        let is_redundant = |next: &NextTask| self.state.execution.carried.contains_key(&next.milestone_id);
        let next = next_task.filter(|next| match decision {
            CompletionDecision::Rework => true,
            CompletionDecision::Continue => !is_redundant(next),
            CompletionDecision::Blocked | CompletionDecision::Complete => false,
        });
        if let Some(next) = &next {
            check_next_task(next, &self.state)?;
        }
        if decision == CompletionDecision::Rework {
            check_size(next.as_ref().map_or(&[], |next| &next.findings), &self.state)?;
        }
        let remaining = self.state.remaining();
        let moves_on = match &next {
            Some(next) => remaining.contains(&&next.milestone_id),
            None => !remaining.is_empty(),
        };
        match (decision, next) {
            (CompletionDecision::Blocked, _) => self.reviewer_blocked(reason),
            (CompletionDecision::Complete, _) => self.advance(),
            (CompletionDecision::Continue, _) if moves_on => self.advance(),
            (CompletionDecision::Continue, None) => {
                return Err("no milestone remains, so CONTINUE needs a next_task; if none is due, say COMPLETE".into());
            }
            (CompletionDecision::Rework, None) => self.rework(TaskKind::Build, vec![reason]),
            (_, Some(next)) if moves_on => return Err(format!("{} has no work to redo yet", next.milestone_id)),
            (
                _,
                Some(NextTask {
                    kind,
                    milestone_id,
                    mut requirements,
                    findings,
                }),
            ) => {
                if requirements.is_empty() {
                    requirements.push(reason);
                }
                let task = MilestoneTask {
                    kind,
                    milestone: milestone_id,
                    requirements,
                    findings,
                };
                let has_failed = decision == CompletionDecision::Rework
                    || self.state.replan().is_some()
                    || !gate::objections(&self.state).is_empty();
                if has_failed {
                    self.assign_repair(task)
                } else {
                    self.assign(task)
                }
            }
        }
        Ok(())
    }

    /// The reviewer wants to go on, or a quick run has none to ask. The evidence decides whether the run does.
    pub(super) fn advance(&mut self) {
        let objections = gate::objections(&self.state);
        if !objections.is_empty() {
            let defective = objections
                .iter()
                .any(|objection| matches!(objection, GateObjection::Defect(_)));
            let reasons: Vec<_> = objections.into_iter().map(GateObjection::into_text).collect();
            self.emit(RunEvent::Overruled(reasons.clone()));
            if !self.state.is_quick() {
                self.escalate(Role::CompletionReviewer);
            }
            self.rework(if defective { TaskKind::Build } else { TaskKind::Validate }, reasons);
        } else if self.state.pending_human_reviews().is_empty() {
            self.accept_current();
        } else {
            self.move_to(RunStep::HumanReview);
        }
    }
}

/// The whole name of the test that shows a change of behaviour.
fn behaviour_change_named(name: &str, state: &RunState) -> Result<String, String> {
    let tests = state.independent_tests.all.iter();
    match test_named(
        name,
        tests.filter(|test| test.is_held() && test.result == IndependentResult::BehaviourChange),
    ) {
        Some(test) => Ok(test.name.clone()),
        None => Err(format!(
            "unasked_changes: {name} is none of testers_tests with the result behaviour_change; make any other a finding"
        )),
    }
}

fn check_next_task(next: &NextTask, state: &RunState) -> Result<(), String> {
    if state
        .contract()
        .and_then(|contract| contract.milestone(&next.milestone_id))
        .is_none()
    {
        return Err(format!(
            "next_task: the contract has no milestone {}",
            next.milestone_id
        ));
    }
    if let Some(id) = next
        .findings
        .iter()
        .find(|id| state.ledger.all().iter().all(|entry| entry.id != **id))
    {
        return Err(format!(
            "next_task.findings: no finding has the id {id}; leave it empty to take them all"
        ));
    }
    if next.requirements.iter().any(|requirement| runs_git_status(requirement)) {
        return Err(format!("next_task.requirements: {GIT_STATUS}"));
    }
    Ok(())
}

/// A rework may take no more findings than `max-findings-per-task` allows.
fn check_size(named: &[FindingId], state: &RunState) -> Result<(), String> {
    let count = state
        .ledger
        .open()
        .filter(|entry| named.is_empty() || named.contains(&entry.id))
        .count();
    let most = state.settings.max_findings_per_task;
    if most == 0 || count <= most {
        return Ok(());
    }
    let open = list(state.ledger.open().map(|entry| &entry.id));
    Err(format!(
        "a task may take at most {most} findings, not {count}; name the first to fix in next_task.findings, out of {open}"
    ))
}
