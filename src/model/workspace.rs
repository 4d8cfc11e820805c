//! Where a job's trees are kept, what they start from, and which refs hold their work.

use super::ids::{CommitId, MilestoneId, Revision, RunId};

/// All that Git needs to know about the job that a workspace belongs to.
#[derive(Clone, Debug)]
pub struct WorkspaceConfig {
    pub id: RunId,
    /// The folder outside the checkout that holds the project's worktrees and scratch copies.
    pub home: String,
    /// The user's `HEAD`. It is also the base's commit, unless the checkout was dirty.
    pub head: CommitId,
    /// The branch that was checked out, or `HEAD` for none, if that was recorded.
    pub checked_out: Option<String>,
    pub base: Revision,
    /// The job works in the user's checkout.
    pub in_place: bool,
    /// The job's commits go on a branch of its own.
    pub has_a_branch: bool,
    /// The one folder that the change and its tests are held to.
    pub package: Option<String>,
}

impl WorkspaceConfig {
    /// A workspace that only holds scratch copies, and so needs no branch.
    pub fn scratch(id: RunId, home: String, base: Revision, package: Option<String>) -> WorkspaceConfig {
        let head = base.commit.clone();
        WorkspaceConfig {
            id,
            home,
            head,
            checked_out: None,
            base,
            in_place: false,
            has_a_branch: false,
            package,
        }
    }

    pub fn branch(&self) -> Option<String> {
        self.has_a_branch.then(|| format!("autocode/{}", self.id))
    }

    /// The ref that its commits are made on. After a dirty start they hold the user's own files, so it is no branch.
    pub fn work_ref(&self) -> Option<String> {
        let branch = self.branch()?;
        Some(if self.is_dirty() {
            format!("refs/{branch}/work")
        } else {
            format!("refs/heads/{branch}")
        })
    }

    /// The folder that holds the worktrees of one batch's Builders.
    pub fn batch_place(&self, batch: u32) -> String {
        format!("{}/runs/{}/builders/{batch}", self.home, self.id)
    }

    /// The folder of a parallel Builder's worktree and its bookkeeping.
    pub fn member_place(&self, batch: u32, milestone: &MilestoneId) -> String {
        format!("{}/{}", self.batch_place(batch), milestone.in_a_name())
    }

    /// Whether the checkout had uncommitted changes when the job began.
    pub fn is_dirty(&self) -> bool {
        self.head != self.base.commit
    }
}
