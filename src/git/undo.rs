//! Takes back what a Builder changed outside its scope, and keeps its versions aside.
//!
//! Each path is noted before it is undone, or a repeat after a crash would find a clean tree and no scope violation.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::command::path_of;
use super::guarded_paths::GuardedPathComponent;
use super::repository::{Repository, TreeDifference};
use super::tree::Tree;
use super::{dependencies, ignored_backup, mirror};
use crate::host::fs::files;
use crate::model::ids::{Revision, TreeId};
use crate::model::scope;

/// The undoing of one attempt's changes outside its scope.
pub struct ScopeViolationUndo<'a> {
    pub tree: &'a Tree,
    /// The folder that keeps the Builder's versions, and the list of the undone paths.
    pub aside: PathBuf,
    /// What changed after this moment is a person's work, and stays.
    pub spares_after: Option<SystemTime>,
}

impl ScopeViolationUndo<'_> {
    /// The paths that have been noted, or `None` if nothing was undone.
    pub fn noted(&self) -> Option<Vec<String>> {
        serde_json::from_slice(&fs::read(self.aside.join("paths.json")).ok()?).ok()
    }

    fn note<'p>(&self, paths: impl IntoIterator<Item = &'p Path>) -> Result<()> {
        let new = paths.into_iter().map(|path| path.to_string_lossy().into_owned());
        let all: BTreeSet<_> = self.noted().into_iter().flatten().chain(new).collect();
        files::put(&self.aside.join("paths.json"), serde_json::to_vec(&all)?)
    }

    /// Whether the last change to `path` was the Builder's.
    /// A deletion shows in the time of the nearest folder that is left.
    fn is_the_builders(&self, path: &Path) -> bool {
        let whole = self.tree.dir.join(path);
        let Some(end) = self.spares_after else { return true };
        if self
            .noted()
            .is_some_and(|noted| noted.iter().any(|name| Path::new(name) == path))
        {
            // An undo that was cut short has itself changed the status of the file and of its folder.
            return !whole
                .symlink_metadata()
                .and_then(|found| found.modified())
                .is_ok_and(|written| written > end);
        }
        let found = whole.ancestors().find_map(|path| fs::symlink_metadata(path).ok());
        found.is_none_or(|found| files::changed_at(&found) <= end)
    }

    /// Undoes what a snapshot would not show.
    pub fn outside_git(&self, before: &Revision) -> Result<()> {
        if let Some(lent) = self.tree.lent_at() {
            self.guarded_paths()?;
            self.links_to_dependencies(lent)?;
        }
        self.ignored_files()?;
        self.submodules(before)
    }

    /// Puts back the checkout's ignored files that are deleted or overwritten, and brings in those that are new.
    fn ignored_files(&self) -> Result<()> {
        for deleted in ignored_backup::deleted(self.tree)
            .iter()
            .filter(|path| self.is_the_builders(path))
        {
            self.note([deleted.as_path()])?;
            ignored_backup::restore(self.tree, deleted)?;
        }
        for changed in ignored_backup::overwritten(self.tree)
            .iter()
            .filter(|path| self.is_the_builders(path))
        {
            let kept = self.aside.join("ignored").join(changed);
            files::make_folder_for(&kept)?;
            mirror::copy(&self.tree.dir.join(changed), &kept)?;
            ignored_backup::restore(self.tree, changed)?;
        }
        for added in ignored_backup::added(self.tree) {
            ignored_backup::restore(self.tree, &added)?;
        }
        Ok(())
    }

    /// Takes each submodule back to its commit in `before`, and keeps its changes as a patch.
    fn submodules(&self, before: &Revision) -> Result<()> {
        for submodule in before.submodules.keys() {
            if let Some(obstacle) = self.tree.obstacle_to(Path::new(submodule))
                && self.is_the_builders(obstacle)
            {
                self.move_aside(obstacle)?;
            }
        }
        for (path, edited) in self.tree.snapshot_submodules(&before.submodules)? {
            let original = &before.submodules[&path];
            let inner = self.tree.submodule(&path)?;
            if edited != *original {
                self.note([Path::new(&path)])?;
                self.keep_patch(
                    &inner.repository,
                    &original.0,
                    &edited.0,
                    &format!("submodule-{edited:.12}.patch"),
                )?;
                inner.read(&original.0)?;
                inner.set_head(original)?;
            }
        }
        Ok(())
    }

    /// Puts back the guarded links, and sets aside what is new under a guarded name.
    fn guarded_paths(&self) -> Result<()> {
        let known = self.tree.guarded();
        let names = self.tree.names_to_guard()?;
        let dir = &self.tree.dir;
        for (path, target) in known.iter().filter_map(|(path, link)| Some((path, link.as_ref()?))) {
            if fs::read_link(dir.join(path)).ok().as_ref() != Some(target) && self.is_the_builders(path) {
                let folder = path.parent().unwrap_or(path);
                self.move_aside(self.tree.obstacle_to(folder).unwrap_or(path))?;
                mirror::make_real_folders(dir, folder)?;
                symlink(target, dir.join(path))?;
            }
        }
        let is_new = |(path, _): &GuardedPathComponent| {
            let is_empty =
                !dir.join(path).is_symlink() && fs::read_dir(dir.join(path)).is_ok_and(|all| all.count() == 0);
            !is_empty && !path.ancestors().any(|above| known.contains_key(above))
        };
        let links = known.iter().filter(|(_, link)| link.is_some()).map(|(path, _)| path);
        for name in names.iter().chain(links) {
            // Only the first step goes: what a new link leads to may be anything of the user's.
            if let Some((path, _)) = self.tree.way_to(name).into_iter().find(is_new)
                && self.is_the_builders(&path)
            {
                self.move_aside(&path)?;
            }
        }
        Ok(())
    }

    /// A link among the checkout's dependencies is taken for the user's, and later launches are shown what it leads to.
    fn links_to_dependencies(&self, lent: SystemTime) -> Result<()> {
        if !self.tree.is_checkout() {
            return Ok(());
        }
        let dir = &self.tree.dir;
        let is_new = |(path, link): &GuardedPathComponent| {
            link.is_some()
                && dir
                    .join(path)
                    .symlink_metadata()
                    .is_ok_and(|found| files::changed_at(&found) >= lent)
        };
        for entry in dependencies::ignored(self.tree)? {
            for (name, is_python) in [(entry.join("bin/python"), true), (entry, false)] {
                let Ok(real) = dir.join(&name).canonicalize() else {
                    continue;
                };
                // A virtualenv that the Builder made leads to an interpreter that it could see already.
                let is_harmless = real.starts_with(dir) || (is_python && dependencies::is_an_interpreter(&real));
                if let Some((path, _)) = self.tree.way_to(&name).into_iter().find(is_new)
                    && !is_harmless
                    && self.is_the_builders(&path)
                {
                    self.move_aside(&path)?;
                }
            }
        }
        Ok(())
    }

    fn move_aside(&self, path: &Path) -> Result<()> {
        self.note([path])?;
        mirror::copy(
            &self.tree.dir.join(path),
            &self.aside.join(path.to_string_lossy().replace('/', "-")),
        )?;
        files::remove(&self.tree.dir.join(path))
    }

    /// Takes the differences that are to be undone out of `all`.
    pub fn outside_scope(
        &self,
        all: &mut Vec<TreeDifference>,
        owned: &[String],
        before: &Revision,
    ) -> Vec<TreeDifference> {
        let names: Vec<_> = all.iter().map(|difference| difference.change().path).collect();
        let mut outside: BTreeSet<_> = scope::violations(owned, &names).into_iter().collect();
        outside.extend(names.iter().filter(|name| before.submodules.contains_key(*name)));
        all.extract_if(.., |difference| {
            outside.contains(&difference.change().path) && self.is_the_builders(&path_of(&difference.path))
        })
        .collect()
    }

    /// Takes these back from `whole`, on disk too, and returns what is left.
    pub fn differences(&self, whole: &TreeId, undone: &[TreeDifference]) -> Result<TreeId> {
        let paths: Vec<_> = undone.iter().map(|difference| path_of(&difference.path)).collect();
        self.note(paths.iter().map(PathBuf::as_path))?;
        let index = self.tree.scratch_file("undo.index");
        files::remove(&index.with_added_extension("lock"))?;
        let git = || self.tree.git().env("GIT_INDEX_FILE", &index);
        let entries = undone
            .iter()
            .flat_map(|difference| [difference.before.as_bytes(), b"\t", &difference.path, b"\0"].concat());
        git().command("read-tree").args([&whole.0]).run()?;
        git()
            .command("update-index -z --index-info")
            .input(entries.collect::<Vec<_>>())
            .run()?;
        let left = git().command("write-tree").text().map(TreeId)?;
        self.keep_patch(&self.tree.repository, &left.0, &whole.0, "changes.patch")?;
        self.tree.read(&left.0)?;
        Ok(left)
    }

    fn keep_patch(&self, repository: &Repository, from: &str, to: &str, name: &str) -> Result<()> {
        repository
            .patch(from, to)
            .args([Path::new("--output"), &self.aside.join(name)])
            .run()?;
        Ok(())
    }
}
