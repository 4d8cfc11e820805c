//! The tree that a run builds in, and the refs that keep its work.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::dependencies::{self, Dependencies};
use super::keepsakes;
use super::repository::{Difference, Repository};
use super::tree::Tree;
use crate::host::files;
use crate::run::event::Start;
use crate::run::ids::{AttemptId, CommitId, Revision, RunId, TreeId};
use crate::run::input::{Edits, Trespass};
use crate::run::scope;

pub struct Workspace {
    pub tree: Tree,
    run_id: RunId,
    /// The full name of the result's branch. An in-place run has none.
    branch: Option<String>,
}

/// What is needed to turn a Builder's edits into a commit.
pub struct Handover<'a> {
    pub attempt: &'a AttemptId,
    pub before: &'a Revision,
    pub parent: &'a CommitId,
    pub owned: &'a [String],
    pub message: &'a str,
    /// The run's folder, and the path below it where changes outside the scope are kept.
    pub keep_in: (&'a Path, String),
}

impl Workspace {
    pub fn of(repository: &Repository, start: &Start) -> Workspace {
        let place = place(&start.home, &start.run_id);
        let tree = if start.in_place { Tree::checkout(repository, place) } else { Tree::within(repository, place) };
        Workspace {
            tree,
            run_id: start.run_id.clone(),
            branch: start.branch().map(|name| format!("refs/heads/{name}")),
        }
    }

    /// The user's `HEAD`, and their checkout as it is: the base of a new run.
    pub fn capture(repository: &Repository, home: &str, run_id: &RunId) -> Result<(CommitId, Revision)> {
        let (head, head_tree) = repository.head()?;
        let checkout = Tree::checkout(repository, place(home, run_id));
        let mut submodules = BTreeMap::new();
        let mut unseeded = checkout.seed(&head)?;
        while let Some(path) = unseeded.pop() {
            if checkout.dir.join(&path).join(".git").exists() {
                let name = path.to_str().context("a submodule's path is not UTF-8")?;
                let inner = checkout.submodule(name)?;
                let (inner_head, _) = inner.repository.head()?;
                unseeded.extend(inner.seed(&inner_head)?.iter().map(|nested| path.join(nested)));
                submodules.insert(name.to_owned(), inner_head);
            }
        }
        let workspace = Workspace { tree: checkout, run_id: run_id.clone(), branch: None };
        let committed = Revision { commit: head.clone(), tree: head_tree, submodules };
        Ok((head, workspace.observe_as(&committed, "Uncommitted changes at the start of the run\n")?))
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
        let tip = self.tip()?.map_or(known.clone(), |(commit, tree)| Revision { commit, tree, ..known.clone() });
        self.tree.reset(&tip, &[])?;
        self.record(&tip.commit, "base")?;
        Ok(tip)
    }

    fn observe_as(&self, known: &Revision, message: &str) -> Result<Revision> {
        self.tree.wait_until_idle()?;
        self.tree.prepare()?;
        let submodules = self.tree.snapshot_submodules(&known.submodules)?;
        let survey = self.tree.survey()?;
        if survey.is_clean_at(&known.commit) {
            return Ok(Revision { submodules, ..known.clone() });
        }
        if let Some(nested) = survey.nested_repositories().first() {
            bail!(
                "{} is a Git repository of its own, so its files cannot be recorded.\nIgnore it in .gitignore, or make \
                 it a submodule.",
                self.tree.dir.join(nested).display()
            );
        }
        let (tip, tip_tree) = self.tip()?.unwrap_or((known.commit.clone(), known.tree.clone()));
        let (commit, tree) = match self.tree.snapshot()? {
            tree if tree == tip_tree => (tip, tree),
            // The branch was moved from elsewhere, and the worktree only lags behind it.
            tree if tree == known.tree => self.tree.read(&tip.0).map(|()| (tip, tip_tree))?,
            tree => (self.tree.repository.commit(&tree, &[&tip], message)?, tree),
        };
        self.record(&commit, &format!("seen/{commit}"))?;
        Ok(Revision { commit, tree, submodules })
    }

    /// Whether the source is still `revision`. Changes nothing.
    pub fn is_at(&self, revision: &Revision) -> Result<bool> {
        if !self.tree.has_index() {
            let tip = self.tip()?;
            return Ok(!self.tree.is_checkout() && tip.is_none_or(|(commit, _)| commit == revision.commit));
        }
        self.tree.follow_repository()?;
        for (path, commit) in &revision.submodules {
            let inner = self.tree.submodule(path)?;
            if !inner.follow_repository().and_then(|()| inner.survey())?.is_clean_at(commit) {
                return Ok(false);
            }
        }
        Ok(self.tree.survey()?.is_clean_at(&revision.commit))
    }

    /// The worktree's ignored files, other than dependencies and the usual caches.
    pub fn left_out(&self) -> Result<Vec<String>> {
        if self.tree.is_checkout() {
            return Ok(Vec::new());
        }
        let query = self.tree.git().command("ls-files -z --others --directory --no-empty-directory --exclude-from");
        let found = dependencies::paths(&query.args([self.tree.scratch_file("excludes")]).run()?);
        Ok(found.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    /// Makes the tree ready for a Builder.
    pub fn equip(&self, source: &Revision, dependencies: &Dependencies) -> Result<()> {
        self.tree.wait_until_idle()?;
        if !self.tree.has_index() {
            self.observe(source)?;
        }
        files::replace(&self.tree.scratch_file("engines"), self.tree.engine_configuration().join("\n"))?;
        if self.tree.is_checkout() {
            // What the user ignores now stays theirs, whatever the Builder does to the ignore rules.
            let ignored = dependencies::ignored(&self.tree)?;
            keepsakes::save(&self.tree, &ignored)?;
            return self.tree.keep_out(&ignored);
        }
        self.tree.keep_out(&dependencies.entries)?;
        self.tree.link()?;
        dependencies.mirror_into(&self.tree)
    }

    /// Commits a Builder's edits, after undoing those outside its scope. Safe to repeat after a crash.
    pub fn take_edits(&self, handover: &Handover) -> Result<Edits> {
        let Handover { attempt, before, keep_in: (run_dir, kept_in), .. } = handover;
        let (repository, aside) = (&self.tree.repository, run_dir.join(kept_in));
        self.tree.wait_until_idle()?;
        // A tree that was deleted must not be taken for a Builder that deleted every file.
        if !self.tree.has_index() {
            self.observe(before)?;
        }
        self.tree.prepare()?;
        let mut paths = keepsakes::restore(&self.tree)?;
        paths.extend(self.undo_new_engine_configuration(&aside)?);
        paths.extend(self.undo_nested_repositories(&aside)?);
        paths.extend(self.undo_submodule_edits(before, &aside)?);

        let mut tree = self.tree.snapshot()?;
        let mut differences = repository.differences(&before.tree, &tree)?;
        let names: Vec<_> = differences.iter().map(|difference| difference.change().path).collect();
        let mut outside: std::collections::BTreeSet<_> =
            scope::violations(handover.owned, &names).into_iter().collect();
        outside.extend(names.iter().filter(|name| before.submodules.contains_key(*name)));
        if !outside.is_empty() {
            let whole = repository.commit(&tree, &[&before.commit], "Work with changes outside its scope\n")?;
            repository.set_refs(&[self.keeper(&format!("{attempt}-outside"))], &whole)?;
            let undone: Vec<_> = differences.extract_if(.., |one| outside.contains(&one.change().path)).collect();
            tree = self.without(&tree, &undone)?;
            keep_patch(repository, &tree.0, &whole.0, &aside.join("changes.patch"))?;
            self.tree.read(&tree.0)?;
            paths.extend(outside.into_iter().cloned());
        }

        let mut source = (*before).clone();
        if tree != before.tree {
            source =
                Revision { commit: repository.commit(&tree, &[handover.parent], handover.message)?, tree, ..source };
        }
        self.record(&source.commit, &attempt.0)?;
        // The list is kept with the changes, or a repeat after a crash would find a clean tree and no trespass.
        let list = aside.join("paths.json");
        if !paths.is_empty() {
            files::make_folder(&aside)?;
            files::replace(&list, serde_json::to_vec(&paths)?)?;
        }
        let paths = fs::read(&list).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let trespass = paths.map(|paths| Trespass { paths, kept_in: kept_in.clone() });
        Ok(Edits::Kept { source, changes: differences.iter().map(Difference::change).collect(), trespass })
    }

    /// No mount can protect a name that is not there, and Git may ignore what the Builder put under it.
    fn undo_new_engine_configuration(&self, aside: &Path) -> Result<Vec<String>> {
        let Ok(before) = fs::read_to_string(self.tree.scratch_file("engines")) else { return Ok(Vec::new()) };
        let mut new = self.tree.engine_configuration();
        new.retain(|name| !before.lines().any(|old| old == *name));
        for name in &new {
            files::make_folder(aside)?;
            super::mirror::copy(&self.tree.dir.join(name), &aside.join(name))?;
            files::remove(&self.tree.dir.join(name))?;
        }
        Ok(new.into_iter().map(String::from).collect())
    }

    fn undo_nested_repositories(&self, aside: &Path) -> Result<Vec<String>> {
        let mut undone = Vec::new();
        while let nested @ [_, ..] = &self.tree.survey()?.nested_repositories()[..] {
            for metadata in nested.iter().map(|folder| folder.join(".git")) {
                files::make_folder(aside)?;
                super::mirror::copy(&self.tree.dir.join(&metadata), &aside.join(format!("git-{}", undone.len())))?;
                files::remove(&self.tree.dir.join(&metadata))?;
                undone.push(metadata.to_string_lossy().into_owned());
            }
        }
        Ok(undone)
    }

    fn undo_submodule_edits(&self, before: &Revision, aside: &Path) -> Result<Vec<String>> {
        let mut undone = Vec::new();
        for (path, edited) in self.tree.snapshot_submodules(&before.submodules)? {
            let original = &before.submodules[&path];
            if edited != *original {
                let inner = self.tree.submodule(&path)?;
                let patch = aside.join(format!("submodule-{}.patch", undone.len()));
                keep_patch(&inner.repository, &original.0, &edited.0, &patch)?;
                inner.read(&original.0)?;
                inner.set_head(original)?;
                undone.push(path);
            }
        }
        Ok(undone)
    }

    /// `tree`, with these differences taken back.
    fn without(&self, tree: &TreeId, undone: &[Difference]) -> Result<TreeId> {
        let index = self.tree.scratch_file("undo.index");
        files::remove(&index.with_added_extension("lock"))?;
        let git = || self.tree.git().env("GIT_INDEX_FILE", &index);
        let entries = undone.iter().flat_map(|one| [one.before.as_bytes(), b"\t", &one.path, b"\0"].concat());
        git().command("read-tree").args([&tree.0]).run()?;
        git().command("update-index -z --index-info").input(entries.collect::<Vec<_>>()).run()?;
        git().command("write-tree").text().map(TreeId)
    }

    /// Moves the branch and the tree's `HEAD` to `commit`, and keeps it from Git's garbage collection as `name`.
    fn record(&self, commit: &CommitId, name: &str) -> Result<()> {
        self.branch.iter().try_for_each(|branch| self.tree.repository.ensure_not_checked_out(branch))?;
        let refs: Vec<_> = self.branch.iter().cloned().chain([self.keeper(name)]).collect();
        self.tree.repository.set_refs(&refs, commit)?;
        match &self.branch {
            Some(branch) => self.tree.git().command("symbolic-ref HEAD").args([branch]).run().map(drop),
            None => self.tree.set_head(commit),
        }
    }

    fn keeper(&self, name: &str) -> String {
        format!("refs/autocode/{}/{name}", self.run_id)
    }

    fn tip(&self) -> Result<Option<(CommitId, TreeId)>> {
        self.branch.as_ref().map_or(Ok(None), |branch| self.tree.repository.resolve(branch))
    }

    /// Where set-ups keep what they made.
    pub fn depots(&self) -> PathBuf {
        self.place().join("setup")
    }

    /// Removes what only further work would need.
    pub fn shed(&self) -> Result<()> {
        [self.depots(), self.place().join("files")].iter().try_for_each(|folder| files::remove(folder))
    }

    /// Removes the run's trees. Their content is on its refs.
    pub fn remove(&self) -> Result<()> {
        files::remove(self.place())
    }
}

pub fn place(home: &str, run_id: &RunId) -> PathBuf {
    Path::new(home).join("runs").join(&run_id.0)
}

fn keep_patch(repository: &Repository, from: &str, to: &str, file: &Path) -> Result<()> {
    files::make_folder(file.parent().unwrap_or(file))?;
    repository.patch(from, to).args([Path::new("--output"), file]).run().map(drop)
}
