//! Milestones that are built at the same time, each by a Builder in a worktree of its own.

use super::batch_status::BatchMemberProgress;
use super::lane::Lane;
use super::step::RunStep;
use crate::model::edits::CombinedBatchCommits;
use crate::model::ids::{MilestoneId, Revision, Role};

/// The milestones that are being built at the same time, from one baseline.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The iteration of the run in which the batch began.
    pub number: u32,
    pub baseline: Revision,
    pub members: Vec<BatchMember>,
    /// How many attempts the run had made before it.
    pub first_attempt: usize,
    /// A person lets their own edits be combined with it.
    pub accepts_edit: bool,
    /// The most overloads of the engine that any one member has recovered from. Each was charged once for all.
    pub overloads_charged: u32,
    pub combined: Option<CombinedBatchCommits>,
}

/// One milestone of a batch, with its Builder's own line of work.
#[derive(Clone, Debug)]
pub struct BatchMember {
    pub id: MilestoneId,
    /// It is left to a serial build.
    pub is_deferred: bool,
    pub lane: Lane,
}

impl Batch {
    pub fn member(&self, id: &MilestoneId) -> Option<&BatchMember> {
        self.members.iter().find(|member| member.id == *id)
    }

    pub fn member_mut(&mut self, id: &MilestoneId) -> Option<&mut BatchMember> {
        self.members.iter_mut().find(|member| member.id == *id)
    }
}

impl BatchMember {
    pub fn progress(&self) -> BatchMemberProgress {
        if self.is_deferred {
            BatchMemberProgress::SerialEscalation
        } else if self.lane.pause.is_some() {
            BatchMemberProgress::Stopped
        } else if self.lane.step == RunStep::Stage(Role::Builder) {
            BatchMemberProgress::Building
        } else {
            BatchMemberProgress::Built
        }
    }
}
