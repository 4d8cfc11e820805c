//! What a scratch copy was last filled with, and how it gets back to that at the cost of what a launch has written.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::dependencies::DependencyPaths;
use super::mirror;
use super::tree::Tree;
use crate::host::fs::files;
use crate::host::fs::write_watcher::WriteWatcher;
use crate::model::ids::Revision;

/// The clock that dates files ticks at least this often, in milliseconds, on any usual file system.
const LONGEST_TICK: usize = 12;

/// A revision and its dependencies, in a tree that is watched.
pub(super) struct SlotContents {
    pub revision: Revision,
    pub dependencies: Arc<DependencyPaths>,
    watcher: WriteWatcher,
    /// No file that the runner has written is as new as this.
    filled_before: SystemTime,
}

/// How a tree was brought back to its contents.
#[derive(PartialEq)]
pub(super) enum Undone {
    /// Nothing that was in it had been touched.
    OnlyAdditions,
    /// Some of its dependencies were copied again.
    Dependencies,
}

impl SlotContents {
    /// Starts to watch `folders` of a tree that has just been filled. Returns `None` if they cannot be watched.
    pub fn watch(
        tree: &Tree,
        folders: &[&Path],
        revision: &Revision,
        dependencies: &Arc<DependencyPaths>,
    ) -> Result<Option<SlotContents>> {
        let filled_before = next_tick(tree)?;
        Ok(WriteWatcher::start(folders).map(|watcher| SlotContents {
            revision: revision.clone(),
            dependencies: dependencies.clone(),
            watcher,
            filled_before,
        }))
    }

    pub fn saw_a_write(&self) -> bool {
        self.watcher.saw_a_write()
    }

    /// Takes back what was written. Returns `None` if that takes a full reset, as an edit to a tracked file does.
    pub fn undo_writes(&mut self, tree: &Tree) -> Result<Option<Undone>> {
        let seen = self.watcher.take_writes();
        if seen.is_empty() {
            return Ok(Some(Undone::OnlyAdditions));
        }
        let mut may_hide_a_link = seen.may_hide_a_link;
        let mut to_copy = Vec::new();
        for (path, is_new) in &seen.paths {
            let Ok(below) = path.strip_prefix(&tree.dir) else {
                return Ok(None);
            };
            if !is_new {
                let original = self.dependencies.root.join(below);
                let is_a_folder = original.symlink_metadata().is_ok_and(|found| found.is_dir());
                if is_a_folder || !self.dependencies.holds_as_it_is(below) {
                    return Ok(None);
                }
                to_copy.push((original, path));
            }
            may_hide_a_link |= path.symlink_metadata().is_ok_and(|found| found.nlink() > 1);
        }
        if seen.is_incomplete {
            return Ok(None);
        }
        // No folder that was there has been touched, so no link can be on the way to these.
        for path in seen.paths.keys() {
            files::remove(path)?;
        }
        if may_hide_a_link && has_a_file_since(&tree.dir, self.filled_before)? {
            return Ok(None);
        }
        for (original, copy) in &to_copy {
            mirror::copy(original, copy)?;
        }
        self.watcher.take_writes();
        if to_copy.is_empty() {
            return Ok(Some(Undone::OnlyAdditions));
        }
        self.filled_before = next_tick(tree)?;
        Ok(Some(Undone::Dependencies))
    }

    /// Takes what the runner itself has just written for part of the contents. Returns false if that has touched the
    /// dependencies, or if the tree can no longer be watched.
    pub fn accept_writes(&mut self, tree: &Tree) -> Result<bool> {
        let seen = self.watcher.take_writes();
        for path in seen.paths.keys() {
            let mut entries = self.dependencies.entries.iter().map(|entry| tree.dir.join(entry));
            let is_a_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
            if entries.any(|entry| entry.starts_with(path) || path.starts_with(entry))
                || is_a_folder && self.watcher.watch_all_of(path).is_none()
            {
                return Ok(false);
            }
        }
        if !seen.is_empty() {
            self.filled_before = next_tick(tree)?;
        }
        Ok(!seen.is_incomplete)
    }
}

/// A time that is later than that of any file which has been written, and no later than that of any which will be.
fn next_tick(tree: &Tree) -> Result<SystemTime> {
    let clock = tree.place.join("clock");
    let read = || -> Result<SystemTime> {
        fs::write(&clock, "tick")?;
        Ok(files::changed_at(&clock.metadata()?))
    };
    let before = read()?;
    for _ in 0..LONGEST_TICK {
        let now = read()?;
        if now > before {
            return Ok(now);
        }
        sleep(Duration::from_millis(1));
    }
    Ok(before)
}

/// Whether anything but a folder has changed below `folder` since `time`.
fn has_a_file_since(folder: &Path, time: SystemTime) -> Result<bool> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let has_changed = if entry.file_type()?.is_dir() {
            has_a_file_since(&entry.path(), time)?
        } else {
            files::changed_at(&entry.metadata()?) >= time
        };
        if has_changed {
            return Ok(true);
        }
    }
    Ok(false)
}
