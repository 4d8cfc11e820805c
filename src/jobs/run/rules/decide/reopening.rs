//! Moves a run onto another base, or gives it a pull request's feedback. Its approved plan stands.

use super::RunTransition;
use crate::jobs::run::rules::types::event::{MilestoneTask, RunEvent};
use crate::jobs::run::rules::types::reopening::{PullRequestFeedback, SyncRequest};
use crate::jobs::run::rules::types::report::TaskKind;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{Role, list};
use crate::model::machine::InputRefusal;

const FEEDBACK: &str = "The work is published, and its pull request has feedback. Mend what `pull_request_feedback` \
                        rightly finds wrong. Change nothing for a failure that the work does not cause, and say so.";

impl RunTransition {
    pub(super) fn sync(&mut self, request: Box<SyncRequest>) -> Result<(), InputRefusal> {
        if let Some(obstacle) = self.state.obstacle_to_a_sync() {
            refuse!("{obstacle}");
        }
        self.set_aside();
        self.emit(RunEvent::SyncAsked(request));
        self.move_to(RunStep::Land);
        Ok(())
    }

    /// Which of the suite's failures are old is a fact about the base, so the new one is measured first.
    pub(super) fn synced(&mut self) {
        self.emit(RunEvent::Synced);
        self.move_to(RunStep::Preflight);
    }

    pub(super) fn go_on_after_a_sync(&mut self, interrupted_step: RunStep) {
        let state = &self.state;
        if state.waits_for_its_turn() {
            return self.wait_for_a_turn();
        }
        let task = state.assignment().task.clone();
        if state.reopening.has_open_conflicts {
            return self.assign_the_conflicts(task);
        }
        match (task, interrupted_step) {
            (None, _) | (_, RunStep::Schedule) => self.move_to(RunStep::Schedule),
            (Some(task), RunStep::Stage(Role::Builder | Role::Resolver) | RunStep::Answers) => self.assign(task),
            _ => self.retry(TaskKind::Validate),
        }
    }

    fn assign_the_conflicts(&mut self, task: Option<MilestoneTask>) {
        let state = &self.state;
        let ready = state
            .contract()
            .and_then(|plan| plan.ready(&state.execution.accepted).next());
        let unfinished = task
            .clone()
            .filter(|task| !state.execution.accepted.contains(&task.milestone));
        let milestone = match (&unfinished, ready, task) {
            (Some(task), ..) => task.milestone.clone(),
            (None, Some(milestone), _) => milestone.id.clone(),
            (None, None, Some(task)) => task.milestone,
            (None, None, None) => return self.move_to(RunStep::Schedule),
        };
        let mut requirements = vec![format!(
            "Resolve the conflicts with the branch in {}, so that what each side does still holds.",
            list(&state.reopening.conflicts)
        )];
        for path in state.syncs.last().into_iter().flat_map(|sync| &sync.unmarked) {
            let changes = &state.assignment().changes;
            let [kept, lost] = if changes.iter().any(|change| change.path == *path) {
                ["work", "branch"]
            } else {
                ["branch", "work"]
            };
            requirements.push(format!(
                "{path} has no markers. It now stands as the {kept} has it, so the {lost}'s change to it, or its removal, \
                 is lost unless you carry that over. Say in your summary what you chose, and why."
            ));
        }
        requirements.extend(unfinished.into_iter().flat_map(|task| task.requirements));
        self.assign(MilestoneTask {
            kind: TaskKind::Build,
            milestone,
            requirements,
            findings: Vec::new(),
        });
    }

    /// The checks and the proof have passed on a clean move of work that was complete, so no reviewer is paid again.
    pub(super) fn keeps_the_judgement(&mut self) -> bool {
        if !self.state.can_keep_the_judgement() {
            return false;
        }
        self.emit(RunEvent::JudgementKept);
        self.check_the_verdict();
        self.go_on();
        true
    }

    pub(super) fn answer_the_pull_request(&mut self, feedback: PullRequestFeedback) -> Result<(), InputRefusal> {
        let task = self.state.assignment().task.clone();
        let Some(task) = task.filter(|_| self.state.step() == RunStep::Complete) else {
            refuse!("Only a complete run that has built something can answer a pull request.");
        };
        self.emit(RunEvent::PullRequestAnswered(feedback));
        self.assign(MilestoneTask {
            kind: TaskKind::Build,
            milestone: task.milestone,
            requirements: vec![FEEDBACK.to_owned()],
            findings: Vec::new(),
        });
        Ok(())
    }
}
