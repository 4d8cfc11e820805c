//! A batch, from its members' launches to the landing of their combined work.

use super::RunTransition;
use crate::jobs::run::rules::state::independent;
use crate::jobs::run::rules::types::action::ResumeRequest;
use crate::jobs::run::rules::types::batch::BatchMember;
use crate::jobs::run::rules::types::batch_status::BatchMemberProgress;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::report::BuildStatus;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::edits::{BatchEditOverlap, CombinedBatchCommits};
use crate::model::ids::{MilestoneId, Revision, Role, list};
use crate::model::machine::InputRefusal;

impl RunTransition {
    pub(super) fn member_ids(&self, progress: BatchMemberProgress) -> Vec<MilestoneId> {
        self.state.members(progress).map(|member| member.id.clone()).collect()
    }

    /// A member that stops holds the run only once its siblings have nothing left to do.
    pub(super) fn advance_batch(&mut self) {
        for id in self.member_ids(BatchMemberProgress::Building) {
            self.within(&id, RunTransition::go_on);
        }
        if !self.state.members_work().is_empty() {
            return;
        }
        let pause_of = |member: &BatchMember| Some((member.id.clone(), member.lane.pause.clone()?));
        let first_pause = self.state.members(BatchMemberProgress::Stopped).find_map(pause_of);
        match first_pause {
            Some((milestone, pause)) => self.pause(Pause::Member {
                milestone,
                pause: Box::new(pause),
            }),
            None if self.state.members(BatchMemberProgress::Building).next().is_none() => {
                self.move_to(RunStep::Combine)
            }
            None => {}
        }
    }

    pub(super) fn member_was_edited(&mut self, tree: String, source: Revision) {
        self.withdrawn(None);
        if self.state.batch.as_ref().is_some_and(|batch| batch.accepts_edit) {
            self.emit(RunEvent::Adopted(source));
        } else {
            self.pause(Pause::StaleBaseline(vec![tree]));
        }
    }

    /// A member that was blocked would not see what a person has mended in the run's own tree.
    pub(super) fn defer_the_blocked(&mut self) {
        let was_blocked = |member: &&BatchMember| {
            member
                .lane
                .assignment
                .build
                .as_ref()
                .is_some_and(|build| build.status == BuildStatus::Blocked)
        };
        let blocked = self
            .state
            .members(BatchMemberProgress::Building)
            .filter(was_blocked)
            .map(|member| member.id.clone());
        for milestone in blocked.collect::<Vec<_>>() {
            self.emit(RunEvent::Deferred { milestone, route: None });
        }
    }

    pub(super) fn combined(
        &mut self,
        edited: Vec<String>,
        outcome: Result<CombinedBatchCommits, Vec<BatchEditOverlap>>,
    ) {
        let Some(batch) = &self.state.batch else { return };
        if self.state.step() != RunStep::Combine {
            return;
        }
        if !edited.is_empty() && !batch.accepts_edit {
            return self.pause(Pause::StaleBaseline(edited));
        }
        match outcome {
            Err(overlaps) => self.pause(Pause::Overlap(overlaps)),
            Ok(combined) => {
                self.emit(RunEvent::Combined(combined));
                self.move_to(RunStep::Land);
            }
        }
    }

    pub(super) fn landed(&mut self) {
        if self.state.step() != RunStep::Land {
            return;
        }
        if self.state.reopening.pending.is_some() {
            return self.synced();
        }
        if self.state.restoring.is_some() {
            return self.restored();
        }
        if self.state.work_to_adopt().is_some() {
            self.emit(RunEvent::AdoptedWorkLanded);
            return self.begin_work();
        }
        if self.state.is_analysing() {
            self.emit(RunEvent::Reproduced);
            return self.follow_workflow();
        }
        if self.state.batch.is_none() {
            if let Some(source) = independent::to_commit(&self.state).cloned() {
                self.emit(RunEvent::TestsCommitted(source));
            }
            return self.accept_current();
        }
        self.emit(RunEvent::Landed);
        if self.state.assignment().group.is_empty() {
            self.schedule();
        } else {
            self.move_to(RunStep::Stage(Role::Tester));
        }
    }

    /// The member that a resume's grants are for: the first that it retries, or else the one that the pause is about.
    pub(super) fn subject_of(&self, resume: &ResumeRequest) -> Result<Option<MilestoneId>, InputRefusal> {
        let overlaps = matches!(self.state.lane().pause, Some(Pause::Overlap(_)));
        let retriable = self.member_ids(if overlaps {
            BatchMemberProgress::Built
        } else {
            BatchMemberProgress::Stopped
        });
        if let Some(id) = resume.retry_builders.iter().find(|id| !retriable.contains(id)) {
            if retriable.is_empty() {
                refuse!("No parallel Builder has stopped, so there is none to retry.");
            }
            refuse!(
                "{id} is not a Builder that can be retried. These are: {}.",
                list(retriable)
            );
        }
        let paused = match &self.state.lane().pause {
            Some(Pause::Member { milestone, .. }) => Some(milestone),
            _ => None,
        };
        let retried = if overlaps { None } else { resume.retry_builders.first() };
        Ok(retried.or(paused).cloned())
    }

    /// A member that has failed runs again only if the resume names it, or grants it something.
    pub(super) fn release_members(&mut self, resume: &ResumeRequest, subject: Option<&MilestoneId>) {
        for milestone in self.member_ids(BatchMemberProgress::Built) {
            if resume.retry_builders.contains(&milestone) {
                self.emit(RunEvent::Deferred { milestone, route: None });
            }
        }
        let grants = !resume.grant_paths.is_empty()
            || resume.grant_recoveries.is_some()
            || resume.retry_report.is_some()
            || resume.retry_failed_stage;
        for id in self.member_ids(BatchMemberProgress::Stopped) {
            let is_named = resume.retry_builders.contains(&id) || (grants && subject == Some(&id));
            self.within(&id, |transition| {
                let is_released = |pause: &Pause| {
                    (is_named || !pause.is_a_failure()) && !pause.holds_against(resume, &transition.state)
                };
                if transition.state.pause().is_some_and(is_released) {
                    transition.emit(RunEvent::Released);
                }
            });
        }
    }
}
