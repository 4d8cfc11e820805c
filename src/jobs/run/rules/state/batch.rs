//! A batch within the run: its members, their work, and how it lands.

use std::mem::take;

use super::RunState;
use crate::jobs::run::rules::types::batch::{Batch, BatchMember};
use crate::jobs::run::rules::types::batch_status::{BatchMemberProgress, BatchMemberStatus, BatchStatus};
use crate::jobs::run::rules::types::event::{AttemptOutcome, MilestoneTask};
use crate::jobs::run::rules::types::input::RunWork;
use crate::jobs::run::rules::types::lane::Lane;
use crate::jobs::run::rules::types::report::BuildReport;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::edits::SavedBuilderWork;
use crate::model::ids::{MilestoneId, Role};

impl Batch {
    pub fn new(state: &RunState, tasks: &[MilestoneTask]) -> Batch {
        let member = |task: &MilestoneTask| {
            let mut lane = Lane::new(RunStep::Stage(Role::Builder), state.source().clone());
            lane.assignment.task = Some(task.clone());
            BatchMember {
                id: task.milestone.clone(),
                is_deferred: false,
                lane,
            }
        };
        Batch {
            number: state.iteration,
            baseline: state.source().clone(),
            members: tasks.iter().map(member).collect(),
            first_attempt: state.attempts.len(),
            accepts_edit: false,
            overloads_charged: 0,
            combined: None,
        }
    }

    pub fn record(&self, status: &'static str, state: &RunState) -> BatchStatus {
        let has_trees = !matches!(status, "INTEGRATED" | "DEFERRED");
        let tree_of =
            |member: &BatchMember| format!("{}/tree", state.start.workspace().member_place(self.number, &member.id));
        let member_status = |member: &BatchMember| BatchMemberStatus {
            milestone_id: member.id.clone(),
            status: member.progress(),
            commit: member.lane.source.commit.clone(),
            workspace: has_trees.then(|| tree_of(member)),
        };
        BatchStatus {
            id: self.number,
            status,
            baseline: self.baseline.commit.clone(),
            workers: self.members.iter().map(member_status).collect(),
        }
    }
}

impl RunState {
    pub fn members(&self, progress: BatchMemberProgress) -> impl Iterator<Item = &BatchMember> + Clone {
        self.batch
            .iter()
            .flat_map(|batch| &batch.members)
            .filter(move |member| member.progress() == progress)
    }

    /// The run as this member's Builder has it.
    pub fn as_member(&self, id: &MilestoneId) -> RunState {
        let mut view = self.clone();
        view.focus_on(id);
        view
    }

    /// Makes [`RunState::lane`] this member's, if the batch has such a member.
    pub fn focus_on(&mut self, id: &MilestoneId) {
        self.focus = self
            .batch
            .as_ref()
            .and_then(|batch| batch.member(id))
            .map(|member| member.id.clone());
    }

    /// Whether a sibling of the member in focus has already been charged for the overload that it has met.
    ///
    /// An outage hits every Builder, each at its own moment. So a member's first overload is the same outage as a
    /// sibling's first, its second the same as their second, and so on.
    pub fn is_in_a_charged_outage(&self) -> bool {
        let charged = self.batch.as_ref().map_or(0, |batch| batch.overloads_charged);
        self.focus.is_some() && self.lane().recovery.overloads < charged
    }

    /// The attempts and waits of the members that are still building.
    pub fn members_work(&self) -> Vec<RunWork> {
        let Some(batch) = &self.batch else { return Vec::new() };
        let attempts = &self.attempts[batch.first_attempt..];
        let mut all = Vec::new();
        for member in self.members(BatchMemberProgress::Building) {
            let running = attempts.iter().find(|attempt| {
                attempt.outcome == AttemptOutcome::Running && attempt.launch.member.as_ref() == Some(&member.id)
            });
            let work = match running {
                Some(attempt) => RunWork::Attempt(attempt.launch.id.clone()),
                None if member.lane.recovery.wait.is_some() && !self.uninspected => RunWork::Wait,
                None => continue,
            };
            all.push(RunWork::Member(member.id.clone(), Box::new(work)));
        }
        all
    }

    /// The combined work becomes the source, and its members are judged together.
    pub fn land(&mut self) {
        let Some(combined) = self.batch.as_ref().and_then(|batch| batch.combined.clone()) else {
            return;
        };
        let built: Vec<_> = self.members(BatchMemberProgress::Built).cloned().collect();
        let mut summaries = Vec::new();
        for member in &built {
            if let Some(build) = &member.lane.assignment.build {
                summaries.push(format!("{}: {}", member.id, build.summary));
            }
        }
        let assignment = &mut self.own_lane.assignment;
        assignment.group = built.iter().map(|member| member.id.clone()).collect();
        assignment.changes = built
            .iter()
            .flat_map(|member| member.lane.assignment.changes.clone())
            .collect();
        assignment.task = built.first().and_then(|first| first.lane.assignment.task.clone());
        assignment.build = Some(BuildReport::done(summaries.join("\n")));
        self.own_lane.continue_from(combined.source);
        self.steps.extend(combined.steps);
        self.unused_work
            .extend(combined.unused.into_iter().map(|work| (work.milestone.clone(), work)));
        self.close_batch(if built.is_empty() { "DEFERRED" } else { "INTEGRATED" });
    }

    pub fn close_batch(&mut self, status: &'static str) {
        let Some(batch) = take(&mut self.batch) else { return };
        for BatchMember { id, lane, .. } in &batch.members {
            if batch.combined.is_none() && lane.source != batch.baseline {
                let from = batch.baseline.commit.clone();
                let to = lane.source.commit.clone();
                self.unused_work.insert(
                    id.clone(),
                    SavedBuilderWork {
                        milestone: id.clone(),
                        from,
                        to,
                    },
                );
            }
        }
        self.past_batches.push(batch.record(status, self));
    }
}
