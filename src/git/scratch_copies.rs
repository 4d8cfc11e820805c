//! Scratch copies, kept between uses and between runs, and moved from one revision to the next by difference.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::dependencies::DependencyPaths;
use super::repository::Repository;
use super::tree::Tree;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::fs::write_watcher::WriteWatcher;
use crate::host::sandbox::can_mount;
use crate::model::ids::Revision;

/// A scratch copy that is ours until it is dropped. Whatever is written to it is thrown away.
pub struct Slot {
    pub tree: Tree,
    is_contained: bool,
    contents: Option<SlotContents>,
    _lease: FileLock,
}

/// What a slot was last filled with, and the means to tell that it still holds just that.
struct SlotContents {
    revision: Revision,
    dependencies: Arc<DependencyPaths>,
    watcher: WriteWatcher,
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
        !FileLock::is_held(&self.tree.guard()) && !contents.watcher.saw_a_write()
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

    /// Makes the slot hold `revision`, its dependencies, and nothing else. Returns false if it already did.
    pub fn load(&mut self, revision: &Revision, dependencies: &Arc<DependencyPaths>) -> Result<bool> {
        let tree = &self.tree;
        let is_untouched = self.is_untouched();
        let reusable = self
            .contents
            .take()
            .filter(|contents| is_untouched && Arc::ptr_eq(&contents.dependencies, dependencies));
        if reusable.as_ref().is_some_and(|contents| contents.revision == *revision) {
            self.contents = reusable;
            return Ok(false);
        }
        // The old watcher is dropped here, before anything is written.
        let can_advance = reusable.is_some_and(|contents| contents.revision.submodules == revision.submodules);
        let filled = if can_advance {
            advance(tree, revision, dependencies)
        } else {
            fill(tree, revision, dependencies)
        };
        if filled.is_err() {
            // Its last user may have left anything there. Nothing in it is precious, so a fresh start mends all.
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
        self.contents = WriteWatcher::start(watched).map(|watcher| SlotContents {
            revision: revision.clone(),
            dependencies: dependencies.clone(),
            watcher,
        });
        Ok(true)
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

/// Like [`fill`], for a tree that nothing has written to since it was last filled.
fn advance(tree: &Tree, revision: &Revision, dependencies: &DependencyPaths) -> Result<()> {
    tree.advance(&revision.commit)?;
    provide(tree, dependencies)
}

/// Makes the tree hold `revision`, its dependencies, and nothing else.
pub fn fill(tree: &Tree, revision: &Revision, dependencies: &DependencyPaths) -> Result<()> {
    tree.reset(revision, &dependencies.entries)?;
    provide(tree, dependencies)
}

fn provide(tree: &Tree, dependencies: &DependencyPaths) -> Result<()> {
    for path in dependencies.updated_locks() {
        dependencies.update_lock_in(tree, path)?;
    }
    dependencies.mirror_into(tree)
}
