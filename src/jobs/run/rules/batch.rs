//! Milestones that are built at the same time, each by a Builder in a worktree of its own.
//!
//! A member keeps its own copy of the parts of the state that a Builder's stage touches. With those swapped in, the run
//! looks like a serial one on that milestone, so every rule about an attempt serves a member unchanged.

use std::collections::BTreeMap;
use std::mem::{swap, take};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checkpoint::SavedWork;
use super::event::{AttemptOutcome, FileChange, Rejection, Step, Task};
use super::input::{ScopeViolation, Work};
use super::pause::Pause;
use super::recovery::Recovery;
use super::report::BuildReport;
use super::settings::Route;
use super::state::{Round, RunState};
use crate::model::ids::{CommitId, MilestoneId, Revision, Role};

#[derive(Clone, Debug)]
pub struct Batch {
    /// The iteration that it is.
    pub number: u32,
    pub baseline: Revision,
    pub members: Vec<BatchMember>,
    /// How many attempts the run had made before it.
    pub first_attempt: usize,
    /// A person lets their own edits be combined with it.
    pub accepts_edit: bool,
    pub combined: Option<CombinedWork>,
}

#[derive(Clone, Debug)]
pub struct BatchMember {
    pub id: MilestoneId,
    /// It is left to a serial build.
    pub is_deferred: bool,
    pub lane: MemberState,
}

/// Each field stands for its namesake in the state.
#[derive(Clone, Debug)]
pub struct MemberState {
    step: Step,
    pub pause: Option<Pause>,
    pub source: Revision,
    checkpoint: CommitId,
    rejections: Vec<Rejection>,
    pub recovery: Recovery,
    pub climbs: BTreeMap<Role, Route>,
    task: Option<Task>,
    group: Vec<MilestoneId>,
    round: Round,
    unchanged_builds: u32,
    edited: bool,
    trespasses: Vec<ScopeViolation>,
    pub build: Option<BuildReport>,
    changes: Vec<FileChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(rename = "Progress")]
pub enum MemberProgress {
    Building,
    Stopped,
    Built,
    SerialEscalation,
}

/// The members' patches as commits, which are on no branch yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CombinedWork {
    /// The baseline, with any edit that a person has accepted.
    pub onto: Revision,
    pub source: Revision,
    pub steps: Vec<SavedWork>,
    /// The work of the members that were deferred.
    pub unused: Vec<SavedWork>,
}

/// A member that changed what another did, or what a person did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlap {
    pub milestone: MilestoneId,
    pub with: Option<MilestoneId>,
    pub paths: Vec<String>,
}

/// A batch as `status` shows it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Batch")]
pub struct BatchStatus {
    pub id: u32,
    pub status: &'static str,
    pub baseline: CommitId,
    pub workers: Vec<MemberStatus>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Worker")]
pub struct MemberStatus {
    pub milestone_id: MilestoneId,
    pub status: MemberProgress,
    /// Its work so far, which a ref keeps.
    pub commit: CommitId,
    /// Until the batch is integrated.
    pub workspace: Option<String>,
}

impl BatchMember {
    pub fn progress(&self) -> MemberProgress {
        match self.lane.step {
            _ if self.is_deferred => MemberProgress::SerialEscalation,
            _ if self.lane.pause.is_some() => MemberProgress::Stopped,
            Step::Stage(Role::Builder) => MemberProgress::Building,
            _ => MemberProgress::Built,
        }
    }
}

impl Batch {
    pub(super) fn new(state: &RunState, tasks: &[Task]) -> Batch {
        let member = |task: &Task| BatchMember {
            id: task.milestone.clone(),
            is_deferred: false,
            lane: MemberState {
                step: Step::Stage(Role::Builder),
                pause: None,
                source: state.source.clone(),
                checkpoint: state.source.commit.clone(),
                rejections: Vec::new(),
                recovery: Recovery::default(),
                climbs: BTreeMap::new(),
                task: Some(task.clone()),
                group: Vec::new(),
                round: Round::default(),
                unchanged_builds: 0,
                edited: false,
                trespasses: Vec::new(),
                build: None,
                changes: Vec::new(),
            },
        };
        Batch {
            number: state.iteration,
            baseline: state.source.clone(),
            members: tasks.iter().map(member).collect(),
            first_attempt: state.attempts.len(),
            accepts_edit: false,
            combined: None,
        }
    }

    pub fn record(&self, status: &'static str, state: &RunState) -> BatchStatus {
        let has_trees = !matches!(status, "INTEGRATED" | "DEFERRED");
        let worker = |member: &BatchMember| MemberStatus {
            milestone_id: member.id.clone(),
            status: member.progress(),
            commit: member.lane.source.commit.clone(),
            workspace: has_trees.then(|| format!("{}/tree", state.start.member_place(self.number, &member.id))),
        };
        let (id, baseline) = (self.number, self.baseline.commit.clone());
        BatchStatus { id, status, baseline, workers: self.members.iter().map(worker).collect() }
    }
}

impl RunState {
    pub fn members(&self, progress: MemberProgress) -> impl Iterator<Item = &BatchMember> + Clone {
        self.batch.iter().flat_map(|batch| &batch.members).filter(move |member| member.progress() == progress)
    }

    /// The run as this member's Builder has it.
    pub fn as_member(&self, id: &MilestoneId) -> RunState {
        let mut view = self.clone();
        view.turn_to(id);
        view
    }

    /// Swaps this member's lane in, or, if it is in, out again.
    pub(super) fn turn_to(&mut self, id: &MilestoneId) {
        let mut members = self.batch.iter_mut().flat_map(|batch| &mut batch.members);
        let Some(BatchMember { lane, .. }) = members.find(|member| member.id == *id) else { return };
        self.focus = self.focus.take().xor(Some(id.clone()));
        let execution = &mut self.execution;
        macro_rules! exchange {
            ($ours:expr, $theirs:expr, $($field:ident)*) => { $(swap(&mut $ours.$field, &mut $theirs.$field);)* };
        }
        exchange!(self, lane, step pause source checkpoint rejections recovery climbs);
        exchange!(execution, lane, task group round unchanged_builds edited trespasses build changes);
        // The ceiling on recoveries is the whole run's.
        exchange!(self.recovery, lane.recovery, used granted restarts);
    }

    /// The attempts and waits of the members that are still building.
    pub(super) fn members_work(&self) -> Vec<Work> {
        let attempts = &self.attempts[self.batch.as_ref().map_or(self.attempts.len(), |batch| batch.first_attempt)..];
        let work = |member: &BatchMember| {
            let mut running =
                attempts.iter().filter(|one| one.outcome == AttemptOutcome::Running).map(|one| &one.launch);
            let attempt = running.find(|launch| launch.member.as_ref() == Some(&member.id));
            let wait = member.lane.recovery.wait.as_ref().filter(|_| !self.uninspected).map(|_| Work::Wait);
            let work = attempt.map(|launch| Work::Attempt(launch.id.clone())).or(wait)?;
            Some(Work::Member(member.id.clone(), Box::new(work)))
        };
        self.members(MemberProgress::Building).filter_map(work).collect()
    }

    /// The combined work becomes the source, and its members are judged together.
    pub(super) fn land(&mut self) {
        let Some(combined) = self.batch.as_ref().and_then(|batch| batch.combined.clone()) else { return };
        let built: Vec<_> = self.members(MemberProgress::Built).cloned().collect();
        let said = built.iter().filter_map(|one| Some(format!("{}: {}", one.id, one.lane.build.as_ref()?.summary)));
        let execution = &mut self.execution;
        execution.group = built.iter().map(|member| member.id.clone()).collect();
        execution.changes = built.iter().flat_map(|member| member.lane.changes.clone()).collect();
        execution.task = built.first().and_then(|first| first.lane.task.clone());
        execution.build = Some(BuildReport::done(said.collect::<Vec<_>>().join("\n")));
        (self.checkpoint, self.source) = (combined.source.commit.clone(), combined.source);
        self.steps.extend(combined.steps);
        self.unused_work.extend(combined.unused.into_iter().map(|work| (work.milestone.clone(), work)));
        self.close_batch(if built.is_empty() { "DEFERRED" } else { "INTEGRATED" });
    }

    pub(super) fn close_batch(&mut self, status: &'static str) {
        let Some(batch) = take(&mut self.batch) else { return };
        for BatchMember { id, lane, .. } in &batch.members {
            if batch.combined.is_none() && lane.source != batch.baseline {
                let (from, to) = (batch.baseline.commit.clone(), lane.source.commit.clone());
                self.unused_work.insert(id.clone(), SavedWork { milestone: id.clone(), from, to });
            }
        }
        self.past_batches.push(batch.record(status, self));
    }
}
