//! The state of one line of work.

use std::collections::BTreeMap;

use super::event::{MilestoneTask, ReportRejection};
use super::pause::Pause;
use super::recovery::Recovery;
use super::report::BuildReport;
use super::round::Round;
use super::step::RunStep;
use crate::model::edits::{FileChange, ScopeViolation};
use crate::model::ids::{CommitId, MilestoneId, Revision, Role};
use crate::model::settings::Route;

/// One line of work on one source. The run has a lane, and so has each parallel Builder.
///
/// Every rule about an attempt is written for a lane, so parallel Builders need no rules of their own for timeouts,
/// repairs, scope or budgets.
#[derive(Clone, Debug)]
pub struct Lane {
    pub step: RunStep,
    pub pause: Option<Pause>,
    pub source: Revision,
    /// The parent of the Builder's next commit, so that each milestone leaves one commit on the branch.
    pub checkpoint: CommitId,
    /// The rejected reports of the stage that is due, the original first.
    pub rejections: Vec<ReportRejection>,
    pub recovery: Recovery,
    /// The stronger routes of the roles that struggle, until the plan or a milestone is accepted.
    pub escalated_routes: BTreeMap<Role, Route>,
    pub assignment: TaskAssignment,
}

/// The task that a lane works on, and how far it has come. A newly approved plan starts it afresh.
#[derive(Clone, Debug, Default)]
pub struct TaskAssignment {
    pub task: Option<MilestoneTask>,
    /// The members of the batch that the task is on. They are judged and accepted together.
    pub group: Vec<MilestoneId>,
    pub round: Round,
    /// How many builds in a row have changed nothing.
    pub unchanged_builds: u32,
    /// The Builder has changed the source since it last reported.
    pub edited: bool,
    /// The current Builder's scope violations in a row.
    pub scope_violations: Vec<ScopeViolation>,
    pub build: Option<BuildReport>,
    pub changes: Vec<FileChange>,
}

impl Lane {
    pub fn new(step: RunStep, source: Revision) -> Lane {
        Lane {
            step,
            pause: None,
            checkpoint: source.commit.clone(),
            source,
            rejections: Vec::new(),
            recovery: Recovery::default(),
            escalated_routes: BTreeMap::new(),
            assignment: TaskAssignment::default(),
        }
    }

    /// Makes `source` the lane's source, and the parent of its next commit.
    pub fn continue_from(&mut self, source: Revision) {
        self.checkpoint = source.commit.clone();
        self.source = source;
    }
}
