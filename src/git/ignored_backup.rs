//! The ignored files and folders of the user's checkout, which no commit could bring back, while a Builder works in
//! place.
//!
//! Each is copied first. A contained Builder is given the copy in its place, so the original is never written to. Where
//! that cannot be done, the copy is what a deleted file is put back from.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::overwrite::CheckoutTransaction;
use super::tree::Tree;
use super::{dependencies, mirror};
use crate::host::fs::files;
use crate::host::sandbox::policy::{SandboxPathRule, SandboxPolicy};

/// For all the copies together, apart from those of dependencies, which any Builder gets.
const MAX_BYTES: u64 = 1 << 30;
/// bubblewrap takes only so many arguments.
const MAX_MOUNTS: usize = 1000;
const RECORD: &str = "ignored.json";

/// The record of how each ignored path is protected while a Builder has the checkout.
#[derive(Default, Serialize, Deserialize)]
struct IgnoredFilesBackup {
    /// The Builder gets the copies of these in their place.
    replaced: Vec<OsString>,
    /// These are too large to copy, so the Builder can only read them.
    read_only: Vec<OsString>,
    /// The Builder can reach the originals of these.
    backed_up: Vec<OsString>,
    /// Without a sandbox the Builder can reach them all, and one that a server of the user's is writing to must be left
    /// alone.
    is_contained: bool,
}

/// Makes the copies, before a Builder runs. `can_mount` says whether its sandbox can show one in place of another.
pub fn save(checkout: &Tree, ignored: &[PathBuf], can_mount: bool) -> Result<()> {
    let mut precious: Vec<_> = ignored
        .iter()
        .filter(|path| !is_disposable(&checkout.dir, path))
        .collect();
    precious.sort();
    precious.dedup_by(|inner, outer| inner.starts_with(outer));
    precious.sort_by_key(|path| (path.components().count(), checkout.dir.join(path).is_dir()));
    let mut backup = IgnoredFilesBackup {
        is_contained: can_mount,
        ..IgnoredFilesBackup::default()
    };
    let mut copied = Vec::new();
    let mut room = MAX_BYTES;
    for path in precious {
        let original = checkout.dir.join(path);
        let mounts = backup.replaced.len() + backup.read_only.len();
        let is_mounted = can_mount && !original.is_symlink() && mounts < MAX_MOUNTS;
        let size = if dependencies::is_well_known(&checkout.dir, path) {
            Some(0)
        } else {
            files::size_within(&original, room)
        };
        match size {
            Some(size) => {
                room -= size;
                copied.push(path.clone());
                if is_mounted {
                    backup.replaced.push(path.into());
                } else {
                    backup.backed_up.push(path.into());
                }
            }
            None if is_mounted => backup.read_only.push(path.into()),
            None => tracing::warn!(
                "{} is ignored and too large to copy, so nothing protects it",
                path.display()
            ),
        }
    }
    files::make_folder(&copies_of(checkout))?;
    mirror::refresh(
        &checkout.dir,
        &copies_of(checkout),
        &copied,
        &checkout.scratch_file("ignored.stamp"),
        false,
    )?;
    files::replace(&checkout.scratch_file(RECORD), serde_json::to_vec(&backup)?)
}

/// Whether it needs no copy: our own links, a tool's cache, or what is no file at all, such as a server's socket.
fn is_disposable(checkout: &Path, path: &Path) -> bool {
    let whole = checkout.join(path);
    let is_a_cache = path.ends_with("__pycache__") || whole.join("CACHEDIR.TAG").exists();
    path.starts_with(".autocode") || (is_a_cache && !dependencies::is_well_known(checkout, path)) || is_special(&whole)
}

fn is_special(path: &Path) -> bool {
    !path.is_dir() && !path.is_file() && !path.is_symlink()
}

fn copies_of(checkout: &Tree) -> PathBuf {
    checkout.place.join("ignored")
}

/// Reads the record, which is empty unless a Builder has the checkout.
fn backup_of(tree: &Tree) -> IgnoredFilesBackup {
    if tree.lent_at().is_none() {
        return IgnoredFilesBackup::default();
    }
    let record = fs::read(tree.scratch_file(RECORD)).unwrap_or_default();
    serde_json::from_slice(&record).unwrap_or_default()
}

/// Keeps a launch from the originals. What is read-only for it already stays so.
pub fn protect_originals(tree: &Tree, policy: &mut SandboxPolicy) {
    let backup = backup_of(tree);
    let copies = backup
        .replaced
        .iter()
        .map(|path| (path, SandboxPathRule::Write(copies_of(tree).join(path))));
    let originals = backup
        .read_only
        .iter()
        .map(|path| (path, SandboxPathRule::Read(tree.dir.join(path))));
    for (path, rule) in copies.chain(originals) {
        let at = tree.inside().join(path);
        if matches!(policy.at(&at), Some((_, SandboxPathRule::Write(_)))) && tree.dir.join(path).exists() {
            policy.set(at, rule);
        }
    }
}

/// What a Builder could reach and is gone.
/// A tool may replace the files of a build or a dependency, but not remove it whole.
pub fn deleted(tree: &Tree) -> Vec<PathBuf> {
    let is_gone = |path: &PathBuf| tree.dir.join(path).symlink_metadata().is_err();
    let mut found = Vec::new();
    for entry in backup_of(tree).backed_up.into_iter().map(PathBuf::from) {
        if is_gone(&entry) {
            found.push(entry);
        } else if !is_made_by_tools(tree, &entry) {
            found.extend(copied_files(tree, &entry).into_iter().filter(is_gone));
        }
    }
    found
}

/// What a contained Builder could reach and has written over, other than builds and dependencies.
pub fn overwritten(tree: &Tree) -> Vec<PathBuf> {
    let backup = backup_of(tree);
    if !backup.is_contained {
        return Vec::new();
    }
    let entries = backup
        .backed_up
        .iter()
        .map(Path::new)
        .filter(|entry| !is_made_by_tools(tree, entry));
    entries
        .flat_map(|entry| copied_files(tree, entry))
        .filter(|path| has_changed(tree, &tree.dir.join(path)))
        .collect()
}

/// The new files that a Builder has put in its copies of the ignored folders, other than among the dependencies.
pub fn added(tree: &Tree) -> Vec<PathBuf> {
    let backup = backup_of(tree);
    let entries = backup
        .replaced
        .iter()
        .map(Path::new)
        .filter(|entry| !dependencies::is_well_known(&tree.dir, entry));
    let is_new = |path: &PathBuf| {
        let copy = copies_of(tree).join(path);
        tree.dir.join(path).symlink_metadata().is_err()
            && !copy.is_symlink()
            && copy.is_file()
            && has_changed(tree, &copy)
    };
    entries
        .flat_map(|entry| copied_files(tree, entry))
        .filter(is_new)
        .collect()
}

fn is_made_by_tools(tree: &Tree, entry: &Path) -> bool {
    dependencies::is_well_known(&tree.dir, entry) || dependencies::is_a_build(&tree.dir, entry)
}

/// Whether `file` has changed since the Builder was given the checkout.
fn has_changed(tree: &Tree, file: &Path) -> bool {
    file.symlink_metadata()
        .is_ok_and(|found| Some(files::changed_at(&found)) > tree.lent_at())
}

/// The entry itself, or the files below it if its copy is a folder.
fn copied_files(tree: &Tree, entry: &Path) -> Vec<PathBuf> {
    let copy = copies_of(tree).join(entry);
    match copy.symlink_metadata() {
        Ok(found) if found.is_dir() => files::walk(&copy, |_| true)
            .flatten()
            .map(|(below, _)| entry.join(below))
            .collect(),
        Ok(_) => vec![entry.to_owned()],
        Err(_) => Vec::new(),
    }
}

/// Puts the copy of `path` in the checkout.
pub fn restore(tree: &Tree, path: &Path) -> Result<()> {
    if !mirror::make_real_folders(&tree.dir, path.parent().unwrap_or(Path::new("")))? {
        return Ok(());
    }
    let mut overwrite = CheckoutTransaction::begin(&tree.dir)?;
    files::make_folder_for(&overwrite.staged(path))?;
    mirror::copy(&copies_of(tree).join(path), &overwrite.staged(path))?;
    overwrite.install(path)
}
