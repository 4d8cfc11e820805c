//! Carries a change from one base to another, in the object store alone.

use anyhow::{Result, bail};

use super::merge::merge_trees;
use super::repository::{DETACHED, Repository};
use super::workspace::Workspace;
use crate::model::ids::{CommitId, Revision, some_of};

/// A change on its new base.
pub struct MovedChange {
    /// One commit on the new base, or that base itself if the change adds nothing to it.
    pub source: Revision,
    /// The files that Git could not merge. Those that are text hold its markers.
    pub conflicts: Vec<String>,
}

impl Repository {
    /// Only what leads from `base` to `source` is carried. So commits that the branch has since lost, as by a forced
    /// push, do not come back.
    pub fn move_change(&self, [base, source]: [&Revision; 2], onto: &Revision, message: &str) -> Result<MovedChange> {
        let side = |revision: &Revision| self.commit(&revision.tree, &[&base.commit], "");
        let (tree, conflicts) = if source.tree == base.tree {
            (onto.tree.clone(), None)
        } else {
            merge_trees(self, &side(onto)?, &side(source)?)?
        };
        let mut moved = onto.clone();
        if tree != onto.tree {
            moved.commit = self.commit(&tree, &[&onto.commit], message)?;
            moved.tree = tree;
        }
        Ok(MovedChange {
            source: moved,
            conflicts: conflicts.unwrap_or_default(),
        })
    }

    /// The messages of the commits after `base` up to `tip`, oldest first.
    pub fn messages(&self, base: &CommitId, tip: &CommitId) -> Result<Vec<String>> {
        let log = self.git().command("log -z --reverse --no-show-signature --format=%B");
        let text = log.args([&tip.0, "--not", &base.0, "--"]).text()?;
        Ok(text.split_terminator('\0').map(str::to_owned).collect())
    }

    /// Those of `files` that still hold a marker of `move_change`, which names each side by its commit.
    pub fn with_conflict_markers(&self, revision: &Revision, files: &[String]) -> Result<Vec<String>> {
        let mut marked = Vec::new();
        for file in files {
            let glob = format!(":(literal){file}");
            marked.extend(self.grep(&revision.tree, "^(<{7,}|>{7,}) [0-9a-f]{40}", &glob)?);
        }
        Ok(marked)
    }

    /// One revision that holds the work of both.
    pub fn join(&self, one: &Revision, other: &Revision) -> Result<Revision> {
        if self.holds(&one.commit.0, &other.commit.0)? {
            return Ok(one.clone());
        }
        if self.holds(&other.commit.0, &one.commit.0)? {
            return Ok(other.clone());
        }
        let (tree, conflicts) = merge_trees(self, &one.commit, &other.commit)?;
        if let Some(conflicts) = conflicts {
            bail!("they conflict in {}", some_of(&conflicts));
        }
        // A repeat makes the same commit, so that a run on it is not moved again.
        let message = "Join the results that a task starts from\n";
        let commit = self.commit_dated_as(&other.commit, &tree, &[&one.commit, &other.commit], message)?;
        self.revision(&commit.0, one)
    }

    /// Moves `branch` from `old` to `new` if no work tree has it, and returns whether it did. A detached `HEAD` may be
    /// a rebase of that branch, so nothing is moved then.
    pub fn advance_if_idle(&self, branch: &str, old: &CommitId, new: &CommitId) -> Result<bool> {
        let name = format!("refs/heads/{branch}");
        if branch == DETACHED || self.checked_out()? == DETACHED || self.ensure_not_checked_out(&name).is_err() {
            return Ok(false);
        }
        let update = self
            .git()
            .command("update-ref -m")
            .args(["autocode: land a task", &name, &new.0, &old.0]);
        update.run()?;
        Ok(true)
    }

    /// Whether merging `commit` into `tip` would change nothing, as after a merge, a squash or a rebase.
    pub fn has_the_work_of(&self, tip: &Revision, commit: &CommitId) -> Result<bool> {
        let shared = self
            .git()
            .command("merge-base")
            .args([&tip.commit.0, &commit.0])
            .attempt()?;
        Ok(shared.status.success() && merge_trees(self, &tip.commit, commit)? == (tip.tree.clone(), None))
    }
}

impl Workspace {
    /// Puts the run's branch at `commit` before its work lands there. It is for a run whose work was on another ref.
    pub fn begin_its_branch(&self, commit: &CommitId) -> Result<()> {
        let branch = format!("refs/heads/autocode/{}", self.run_id);
        self.repository().ensure_not_checked_out(&branch)?;
        self.repository().set_refs(&[branch], commit)
    }

    /// Brings the tree's submodules to the commits that `source` has. Its ignored files are mirrored or made again.
    pub fn move_submodules(&self, source: &Revision) -> Result<()> {
        self.tree.reset(source, &[])?;
        self.record(&source.commit, &format!("seen/{}", source.commit))
    }
}
