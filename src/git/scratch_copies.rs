//! Scratch copies, kept between uses and between runs, and moved from one revision to the next by difference.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::dependencies::DependencyPaths;
use super::repository::Repository;
use super::slot_contents::{SlotContents, Undone};
use super::tree::Tree;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::sandbox::can_mount;
use crate::model::ids::Revision;

/// A scratch copy that is ours until it is dropped. Whatever is written to it is thrown away.
pub struct Slot {
    pub tree: Tree,
    is_contained: bool,
    contents: Option<SlotContents>,
    _lease: FileLock,
}

impl Slot {
    /// Returns `None` if someone else has the slot with this number.
    pub fn take(repository: &Repository, home: &Path, number: usize, is_contained: bool) -> Result<Option<Slot>> {
        let slots = home.join("slots");
        files::make_folder(&slots)?;
        let tree = Tree::within(repository, slots.join(number.to_string()));
        let lease = FileLock::try_take(&slots.join(format!("{number}.lock")))?;
        Ok(lease.map(|lease| Slot {
            tree,
            is_contained,
            contents: None,
            _lease: lease,
        }))
    }

    pub fn last_held(&self) -> Option<&Revision> {
        self.contents.as_ref().map(|contents| &contents.revision)
    }

    fn is_untouched(&self) -> bool {
        let Some(contents) = &self.contents else { return false };
        !FileLock::is_held(&self.tree.guard()) && !contents.saw_a_write()
    }

    /// The tracked files that differ from what it was loaded with.
    pub fn edited(&self) -> Result<Vec<String>> {
        if self.is_untouched() {
            return Ok(Vec::new());
        }
        let mut edited = self.tree.edited()?;
        if let Some(contents) = &self.contents {
            edited.retain(|path| !contents.dependencies.updated_locks().contains(path));
        }
        Ok(edited)
    }

    /// Makes the slot hold `revision`, its dependencies, and nothing else. Returns false if none of those had to change.
    pub fn load(&mut self, revision: &Revision, dependencies: &Arc<DependencyPaths>) -> Result<bool> {
        // Its last user may have left anything there, and what cannot be mended in one way is mended in the next.
        if let Ok(Some(has_changed)) = self.load_by_difference(revision, dependencies) {
            return Ok(has_changed);
        }
        // The old watcher is dropped here, before anything more is written.
        self.contents = None;
        let tree = &self.tree;
        if fill(tree, revision, dependencies).is_err() {
            files::remove(&tree.place)?;
            fill(tree, revision, dependencies)?;
        }
        if self.is_contained && !can_mount() {
            // The launch would do this, but by then the watcher would take it for a write.
            tree.link_to_view()?;
        }
        // Only a sandbox keeps a launch from the index, so without one that is watched too.
        let watched: &[&Path] = if self.is_contained {
            &[&tree.dir]
        } else {
            &[&tree.dir, &tree.admin]
        };
        self.contents = SlotContents::watch(tree, watched, revision, dependencies)?;
        Ok(true)
    }

    /// For a slot whose guard is held by an idle launch of ours. Returns true if it holds `revision` and its
    /// dependencies again, and only new files had to be removed for that.
    pub fn undo_additions(&mut self, revision: &Revision, dependencies: &Arc<DependencyPaths>) -> bool {
        let is_the_same =
            |it: &&mut SlotContents| it.revision == *revision && Arc::ptr_eq(&it.dependencies, dependencies);
        let Some(contents) = self.contents.as_mut().filter(is_the_same) else {
            return false;
        };
        let undone = contents.undo_writes(&self.tree).unwrap_or(None);
        if undone.is_none() {
            self.contents = None;
        }
        undone == Some(Undone::OnlyAdditions)
    }

    /// Returns `None` if the slot needs a full reset.
    fn load_by_difference(&mut self, revision: &Revision, dependencies: &Arc<DependencyPaths>) -> Result<Option<bool>> {
        let tree = &self.tree;
        let Some(contents) = &mut self.contents else {
            return Ok(None);
        };
        let is_alike =
            Arc::ptr_eq(&contents.dependencies, dependencies) && contents.revision.submodules == revision.submodules;
        if !is_alike || FileLock::is_held(&tree.guard()) {
            return Ok(None);
        }
        let Some(undone) = contents.undo_writes(tree)? else {
            return Ok(None);
        };
        if contents.revision == *revision {
            return Ok(Some(undone == Undone::Dependencies));
        }
        tree.advance(&revision.commit)?;
        update_locks(tree, dependencies)?;
        let is_watched = contents.accept_writes(tree)?;
        contents.revision = revision.clone();
        Ok(is_watched.then_some(true))
    }

    /// Lets the runner set the times of a slot's files, which it has just loaded, without that counting as a write.
    pub fn adjust<T>(&mut self, work: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        let output = work(&self.tree)?;
        if let Some(contents) = &mut self.contents
            && !contents.accept_writes(&self.tree)?
        {
            self.contents = None;
        }
        Ok(output)
    }
}

/// How many slots there are, and how many of them are in use.
pub fn count(home: &Path) -> (usize, usize) {
    let made: Vec<_> = locks(home).filter(|lock| lock.with_extension("").exists()).collect();
    (made.len(), made.iter().filter(|lock| FileLock::is_held(lock)).count())
}

fn locks(home: &Path) -> impl Iterator<Item = PathBuf> {
    (0..)
        .map(|number| home.join(format!("slots/{number}.lock")))
        .take_while(|lock| lock.exists())
}

/// Removes the slots that nobody is using.
pub fn drain(home: &Path) -> Result<()> {
    for lock in locks(home) {
        if let Some(_lease) = FileLock::try_take(&lock)? {
            files::remove(&lock.with_extension(""))?;
        }
    }
    Ok(())
}

/// Makes the tree hold `revision`, its dependencies, and nothing else.
pub fn fill(tree: &Tree, revision: &Revision, dependencies: &DependencyPaths) -> Result<()> {
    tree.reset(revision, &dependencies.entries)?;
    update_locks(tree, dependencies)?;
    dependencies.mirror_into(tree)
}

fn update_locks(tree: &Tree, dependencies: &DependencyPaths) -> Result<()> {
    for path in dependencies.updated_locks() {
        dependencies.update_lock_in(tree, path)?;
    }
    Ok(())
}
