//! The tree that a run builds in, and the refs that keep its work.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::command::paths;
use super::dependencies::{self, DependencyPaths};
use super::ignored_backup;
use super::launch_view::VIEWS;
use super::repository::{Repository, TreeDifference};
use super::tree::Tree;
use super::undo::ScopeViolationUndo;
use crate::host::fs::files;
use crate::model::edits::{AttemptEdits, ScopeViolation};
use crate::model::ids::{AttemptId, CommitId, MilestoneId, Revision, RunId, TreeId};
use crate::model::workspace::WorkspaceConfig;

/// The batch's number under which a reproduction is made and landed.
pub const BEFORE_ANY_BATCH: u32 = 0;

/// The tree that a run or one of its Builders works in, and the refs that keep that work.
#[derive(Clone)]
pub struct Workspace {
    pub tree: Tree,
    pub(super) run_id: RunId,
    /// The ref that the run's work is on. An in-place run has none.
    branch: Option<String>,
    /// This is false for a look that is to leave no ref behind once its command has ended.
    keeps_work: bool,
}

/// What is needed to turn a Builder's edits into a commit.
pub struct BuilderEdits<'a> {
    pub attempt: &'a AttemptId,
    pub before: &'a Revision,
    pub parent: &'a CommitId,
    pub owned: &'a [String],
    pub message: &'a str,
    /// When the Builder's last process ended, if a person has had the tree since.
    pub ended: Option<SystemTime>,
    /// The run's folder, and the path below it where changes outside the scope are kept.
    pub keep_in: (&'a Path, String),
}

impl Workspace {
    pub fn of(repository: &Repository, config: &WorkspaceConfig) -> Workspace {
        let place = place(&config.home, &config.id);
        let mut repository = repository.clone();
        repository.builds_in_place = config.in_place;
        repository.package = config.package.clone().unwrap_or_default();
        let repository = &repository;
        let tree = if config.in_place {
            Tree::checkout(repository, place)
        } else {
            Tree::within(repository, place)
        };
        Workspace {
            tree,
            run_id: config.id.clone(),
            branch: config.work_ref(),
            keeps_work: true,
        }
    }

    /// Makes every later ref a temporary one, for work that only repeats a run's.
    pub fn leave_no_refs(&mut self) {
        self.branch = None;
        self.keeps_work = false;
    }

    /// The workspace of one parallel Builder. It has no branch, and a ref keeps each of its attempts' work.
    pub fn of_member(&self, config: &WorkspaceConfig, batch: u32, milestone: &MilestoneId) -> Workspace {
        let tree = Tree::within(self.repository(), config.member_place(batch, milestone).into());
        Workspace {
            tree,
            run_id: self.run_id.clone(),
            branch: None,
            keeps_work: true,
        }
    }

    /// The Reproducer's workspace. Its edits reach the run's own only once the runner has seen its tests fail.
    pub fn of_reproducer(&self, config: &WorkspaceConfig, source: &Revision) -> Workspace {
        self.of_member(config, BEFORE_ANY_BATCH, &MilestoneId(format!("{:.12}", source.commit)))
    }

    /// Keeps a commit from Git's garbage collection.
    pub fn keep(&self, commit: &CommitId) -> Result<()> {
        self.keep_as(&format!("seen/{commit}"), commit)
    }

    pub(super) fn keep_as(&self, name: &str, commit: &CommitId) -> Result<()> {
        self.repository().set_refs(&[self.ref_name(name)], commit)
    }

    /// Makes a commit that could follow `onto`. No tree or branch moves.
    pub fn propose(&self, onto: &Revision, tree: &TreeId, message: &str) -> Result<Revision> {
        if *tree == onto.tree {
            return Ok(onto.clone());
        }
        let commit = self.repository().commit(tree, &[&onto.commit], message)?;
        self.keep_as(&format!("proposed/{commit}"), &commit)?;
        Ok(Revision {
            commit,
            tree: tree.clone(),
            ..onto.clone()
        })
    }

    /// The user's `HEAD`, and their checkout as it is: the base of a new run.
    pub fn capture(
        repository: &Repository,
        home: &str,
        run_id: &RunId,
        keeps_work: bool,
    ) -> Result<(CommitId, Revision)> {
        let (head, head_tree) = repository.head()?;
        let checkout = Tree::checkout(repository, place(home, run_id));
        let submodules = checkout.seed_with_submodules(&head)?;
        let workspace = Workspace {
            tree: checkout,
            run_id: run_id.clone(),
            branch: None,
            keeps_work,
        };
        let committed = Revision {
            commit: head.clone(),
            tree: head_tree,
            submodules,
        };
        let base = workspace.observe_as(&committed, "Uncommitted changes at the start of the run\n")?;
        Ok((head, base))
    }

    /// The repository, knowing whether this run builds in its checkout.
    pub fn repository(&self) -> &Repository {
        &self.tree.repository
    }

    /// The folder for the run's trees and their bookkeeping.
    pub fn place(&self) -> &Path {
        &self.tree.place
    }

    /// The source as it is now: `known`, unless a person has edited the tree or moved the branch.
    pub fn observe(&self, known: &Revision) -> Result<Revision> {
        if self.tree.has_index() {
            return self.observe_as(known, "Edits made outside the run\n");
        }
        if self.tree.is_checkout() {
            self.tree.seed(&known.commit)?;
            return self.observe(known);
        }
        let tip = match self.tip()? {
            Some((commit, tree)) => Revision {
                commit,
                tree,
                ..known.clone()
            },
            None => known.clone(),
        };
        self.tree.reset(&tip, &[])?;
        if self.branch.is_some() {
            self.record(&tip.commit, "base")?;
        }
        Ok(tip)
    }

    fn observe_as(&self, known: &Revision, message: &str) -> Result<Revision> {
        self.tree.wait_until_idle()?;
        self.tree.prepare()?;
        if self.tree.lent_at().is_some() {
            self.tree.sanitize(&[])?;
            self.tree.keep_keys_out()?;
            if !self.tree.is_checkout() {
                // Under Landlock, a launch that never started has left it pointing at its view.
                self.tree.link()?;
            }
        }
        let submodules = self.tree.snapshot_submodules(&known.submodules)?;
        let status = self.tree.status()?;
        if status.is_clean_at(&known.commit) {
            return Ok(Revision {
                submodules,
                ..known.clone()
            });
        }
        if let Some(nested) = status.nested_repositories().first() {
            bail!(
                "{} is a Git repository of its own, so its files cannot be recorded.\nIgnore it in .gitignore, or make \
                 it a submodule.",
                self.tree.dir.join(nested).display()
            );
        }
        let (tip, tip_tree) = self.tip()?.unwrap_or((known.commit.clone(), known.tree.clone()));
        let found = self.tree.snapshot()?;
        let (commit, tree) = if found == tip_tree {
            (tip, found)
        } else if found == known.tree {
            // The branch was moved from elsewhere, and the worktree only lags behind it.
            self.tree.read(&tip.0)?;
            (tip, tip_tree)
        } else {
            (self.tree.repository.commit(&found, &[&tip], message)?, found)
        };
        self.record(&commit, &format!("seen/{commit}"))?;
        Ok(Revision {
            commit,
            tree,
            submodules,
        })
    }

    /// Whether the source is still `revision`. Changes nothing.
    pub fn is_at(&self, revision: &Revision) -> Result<bool> {
        if !self.tree.has_index() {
            let tip = self.tip()?;
            return Ok(!self.tree.is_checkout() && tip.is_none_or(|(commit, _)| commit == revision.commit));
        }
        for (path, commit) in &revision.submodules {
            let inner = self.tree.submodule(path)?;
            if !inner.status()?.is_clean_at(commit) {
                return Ok(false);
            }
        }
        Ok(self.tree.status()?.is_clean_at(&revision.commit))
    }

    /// The worktree's ignored files, other than dependencies and the usual caches.
    pub fn left_out(&self) -> Result<Vec<String>> {
        if self.tree.is_checkout() {
            return Ok(Vec::new());
        }
        let query = self
            .tree
            .git()
            .command("ls-files -z --others --directory --no-empty-directory --exclude-from");
        let found = paths(&query.args([self.tree.scratch_file("excludes")]).run()?);
        Ok(found.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    /// Makes the tree ready for a Builder. `can_mount` is true if its sandbox has mounts of its own.
    pub fn prepare_for_builder(
        &self,
        source: &Revision,
        dependencies: &DependencyPaths,
        can_mount: bool,
    ) -> Result<()> {
        self.tree.wait_until_idle()?;
        if !self.tree.has_index() {
            self.observe(source)?;
        }
        if self.tree.is_checkout() {
            // What the user ignores now stays theirs, whatever the Builder does to the ignore rules.
            self.tree.keep_keys_out()?;
            let ignored = dependencies::ignored(&self.tree)?;
            ignored_backup::save(&self.tree, &ignored, can_mount)?;
            self.tree.keep_out(&ignored)?;
        } else {
            self.tree.keep_out(&dependencies.entries)?;
            self.tree.link()?;
            dependencies.mirror_into(&self.tree)?;
        }
        self.tree.lend()
    }

    /// Commits a Builder's edits, after undoing those outside its scope. Safe to repeat after a crash.
    pub fn take_edits(&self, edits: &BuilderEdits) -> Result<AttemptEdits> {
        let BuilderEdits {
            attempt,
            before,
            keep_in: (run_dir, kept_in),
            ..
        } = edits;
        let repository = &self.tree.repository;
        self.tree.wait_until_idle()?;
        // A tree that was deleted must not be taken for a Builder that deleted every file.
        if !self.tree.has_index() {
            self.observe(before)?;
        }
        self.tree.prepare()?;
        let undo = ScopeViolationUndo {
            tree: &self.tree,
            aside: run_dir.join(kept_in),
            spares_after: edits.ended,
        };
        undo.outside_git(before)?;
        if !self.tree.is_checkout() {
            // Only a mount keeps a Builder from replacing it.
            self.tree.link()?;
        }
        let mut tree = self.tree.snapshot()?;
        let mut differences = repository.differences(&before.tree, &tree)?;
        let outside = undo.outside_scope(&mut differences, edits.owned, before);
        if !outside.is_empty() {
            let whole = repository.commit(&tree, &[&before.commit], "Work with changes outside its scope\n")?;
            repository.set_refs(&[self.ref_name(&format!("{attempt}-outside"))], &whole)?;
            tree = undo.differences(&tree, &outside)?;
        }

        let mut source = (*before).clone();
        if tree != before.tree {
            source.commit = repository.commit(&tree, &[edits.parent], edits.message)?;
            source.tree = tree;
        }
        self.record(&source.commit, &attempt.0)?;
        self.tree.keep_keys_out()?;
        self.tree.take_back()?;
        let scope_violation = undo.noted().map(|paths| ScopeViolation {
            paths,
            kept_in: kept_in.clone(),
        });
        Ok(AttemptEdits::Kept {
            source,
            changes: differences.iter().map(TreeDifference::change).collect(),
            scope_violation,
        })
    }

    /// Moves the branch and the tree's `HEAD` to `commit`, and keeps it from Git's garbage collection as `name`.
    pub(super) fn record(&self, commit: &CommitId, name: &str) -> Result<()> {
        let mut refs = Vec::new();
        if let Some(branch) = &self.branch {
            self.tree.repository.ensure_not_checked_out(branch)?;
            refs.push(branch.clone());
        }
        refs.push(self.ref_name(name));
        self.tree.repository.set_refs(&refs, commit)?;
        match &self.branch {
            Some(branch) => self.follow(branch),
            None => self.tree.set_head(commit),
        }
    }

    /// Points the tree's `HEAD` at a ref, if the tree is there.
    pub(super) fn follow(&self, name: &str) -> Result<()> {
        if self.tree.has_index() {
            self.tree.set_head_to_follow(name)?;
        }
        Ok(())
    }

    /// The whole name of the ref that keeps a commit as `name`.
    pub(super) fn ref_name(&self, name: &str) -> String {
        if self.keeps_work {
            format!("refs/autocode/{}/{name}", self.run_id)
        } else {
            self.repository().temporary_refs.fresh_ref()
        }
    }

    pub(super) fn tip(&self) -> Result<Option<(CommitId, TreeId)>> {
        match &self.branch {
            Some(branch) => self.tree.repository.resolve(branch),
            None => Ok(None),
        }
    }

    /// Where set-ups keep what they made.
    pub fn setup_folder(&self) -> PathBuf {
        self.place().join("setup")
    }

    /// Where engines keep the sessions that a later attempt may continue.
    pub fn sessions_folder(&self) -> PathBuf {
        self.place().join("sessions")
    }

    pub fn trash(&self) -> PathBuf {
        self.place().join("trash")
    }

    /// Removes what only further work would need.
    pub fn remove_scratch_files(&self) -> Result<()> {
        for folder in [
            self.setup_folder(),
            self.sessions_folder(),
            self.trash(),
            self.place().join("files"),
            self.place().join("ignored"),
            self.place().join(VIEWS),
        ] {
            files::remove(&folder)?;
        }
        Ok(())
    }

    /// Removes the run's trees. Their content is on its refs.
    pub fn remove(&self) -> Result<()> {
        files::remove(self.place())
    }
}

/// The folder for a run's trees and their bookkeeping.
pub fn place(home: &str, run_id: &RunId) -> PathBuf {
    Path::new(home).join("runs").join(&run_id.0)
}
