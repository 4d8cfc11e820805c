//! Changes files in the user's checkout, all of them or none.
//!
//! Each new file is written whole beside the others first, and then takes its place by a rename. So a full disk stops
//! the work before it begins, and a kill leaves every file as it was or as it was to be.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::command::{path_of, quoted};
use super::compose::TreeEdit;
use super::repository::TreeDifference;
use super::tree::Tree;
use crate::host::faults;
use crate::host::fs::files;
use crate::model::ids::{Revision, TreeId, some_of};

/// The staging folder is at the top of the checkout, since a rename cannot cross disks.
const STAGING: &str = ".autocode-staging";

/// Changes under way. They are undone by [`CheckoutTransaction::undo`], and stay when this is dropped.
pub(super) struct CheckoutTransaction {
    checkout: PathBuf,
    staging: PathBuf,
    /// The paths that have been changed, in order, each with the place of its old file if it had one.
    done: Vec<(PathBuf, Option<PathBuf>)>,
}

impl CheckoutTransaction {
    pub fn begin(checkout: &Path) -> Result<CheckoutTransaction> {
        let overwrite = CheckoutTransaction {
            checkout: checkout.into(),
            staging: checkout.join(STAGING),
            done: Vec::new(),
        };
        // A kill may have left one.
        files::remove(&overwrite.staging)?;
        files::put(&overwrite.staging.join(".gitignore"), "*\n")?;
        Ok(overwrite)
    }

    /// Where the new file for `path` is to be written.
    pub fn staged(&self, path: &Path) -> PathBuf {
        self.staging.join("new").join(path)
    }

    /// Puts the staged file in the place of whatever file `path` is.
    pub fn install(&mut self, path: &Path) -> Result<()> {
        let new = self.staged(path);
        let target = self.checkout.join(path);
        let mut kept = None;
        match target.symlink_metadata() {
            Ok(old) if old.is_dir() => remove_empty_folders(&target)?,
            Ok(old) => {
                if old.is_file() && !new.is_symlink() {
                    inherit_mode(&new, old.mode())?;
                }
                let place = self.place_for_an_old_file();
                // Some file systems have no hard links.
                if fs::hard_link(&target, &place).is_err() {
                    fs::copy(&target, &place)?;
                }
                kept = Some(place);
            }
            Err(_) => files::make_folder_for(&target)?,
        }
        if let Err(error) = rename(&new, &target) {
            self.remove_emptied_folders_above(path);
            return Err(error);
        }
        self.done.push((path.into(), kept));
        Ok(())
    }

    fn remove(&mut self, path: &Path) -> Result<()> {
        let place = self.place_for_an_old_file();
        rename(&self.checkout.join(path), &place)?;
        self.done.push((path.into(), Some(place)));
        self.remove_emptied_folders_above(path);
        Ok(())
    }

    fn place_for_an_old_file(&self) -> PathBuf {
        self.staging.join(format!("old-{}", self.done.len()))
    }

    fn remove_emptied_folders_above(&self, path: &Path) {
        for folder in path.ancestors().skip(1).filter(|folder| *folder != Path::new("")) {
            if fs::remove_dir(self.checkout.join(folder)).is_err() {
                break;
            }
        }
    }

    /// Puts every file back after `cause`, and returns the error that says so.
    pub fn undo(mut self, cause: anyhow::Error) -> anyhow::Error {
        // Removing the staged files frees room for any folder that has to be made again.
        files::remove(&self.staged(Path::new(""))).ok();
        let mut stranded = Vec::new();
        for (path, old) in std::mem::take(&mut self.done).into_iter().rev() {
            if self.restore_file(&path, old).is_err() {
                stranded.push(path.display().to_string());
            }
        }
        if stranded.is_empty() {
            cause.context("Your files are as they were")
        } else {
            cause.context(format!("These files could not be put back: {}", some_of(&stranded)))
        }
    }

    /// Moves the `old` file back to `path`, or removes the new one if there was none before it.
    fn restore_file(&self, path: &Path, old: Option<PathBuf>) -> Result<()> {
        let target = self.checkout.join(path);
        if let Some(old) = old {
            files::make_folder_for(&target)?;
            fs::rename(old, &target)?;
        } else {
            files::remove(&target)?;
            self.remove_emptied_folders_above(path);
        }
        Ok(())
    }
}

impl Drop for CheckoutTransaction {
    fn drop(&mut self) {
        files::remove(&self.staging).ok();
    }
}

/// A rename that a test can make fail.
fn rename(from: &Path, to: &Path) -> Result<()> {
    faults::failure("overwrite")?;
    fs::rename(from, to)?;
    Ok(())
}

/// Gives the `new` file the old one's permissions, apart from whether it can be executed. Git knows only that, and a
/// private file must stay private.
fn inherit_mode(new: &Path, old_mode: u32) -> std::io::Result<()> {
    let is_executable = new.metadata()?.mode() & 0o100 != 0;
    // Whoever may read an executable file may also execute it.
    let execute_bits = if is_executable { (old_mode & 0o444) >> 2 } else { 0 };
    fs::set_permissions(new, Permissions::from_mode((old_mode & 0o666) | execute_bits))
}

fn remove_empty_folders(folder: &Path) -> std::io::Result<()> {
    for inner in files::paths_in(folder) {
        remove_empty_folders(&inner)?;
    }
    fs::remove_dir(folder)
}

impl Tree {
    /// Takes the checkout from `now`, which is a snapshot of it that a ref keeps, to `wanted`. No index is touched.
    pub(super) fn overwrite(&self, now: &TreeId, wanted: &TreeId) -> Result<CheckoutTransaction> {
        let is_a_submodule =
            |difference: &TreeDifference| difference.before.starts_with("160000") || difference.mode_after == "160000";
        let mut differences = self.repository.differences(now, wanted)?;
        // A sparse checkout lacks some of its files, and goes on lacking them.
        let is_there =
            |difference: &TreeDifference| self.dir.join(path_of(&difference.path)).symlink_metadata().is_ok();
        differences
            .retain(|difference| !is_a_submodule(difference) && (difference.status == 'A' || is_there(difference)));
        let (removed, written): (Vec<_>, Vec<_>) = differences.iter().partition(|difference| difference.status == 'D');
        let removed: Vec<_> = removed.iter().map(|difference| path_of(&difference.path)).collect();
        let mut overwrite = CheckoutTransaction::begin(&self.dir).context("Your files are as they were")?;
        let mut change = || {
            self.stage(wanted, &written, &overwrite.staged(Path::new("")))?;
            // A filter can take its time, and an editor may have saved a file meanwhile.
            self.ensure_unchanged(now, &differences, &removed)?;
            for path in &removed {
                overwrite
                    .remove(path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
            for path in written.iter().map(|difference| path_of(&difference.path)) {
                overwrite
                    .install(&path)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            anyhow::Ok(())
        };
        match change() {
            Ok(()) => Ok(overwrite),
            Err(error) => Err(overwrite.undo(error)),
        }
    }

    /// Fails unless the paths that are about to change are as `snapshot` has them, with nothing else in their way.
    fn ensure_unchanged(&self, snapshot: &TreeId, due: &[TreeDifference], removed: &[PathBuf]) -> Result<()> {
        let since = self.repository.edits(snapshot, &self.snapshot_with(|_| false)?)?;
        for difference in due {
            let path = path_of(&difference.path);
            ensure!(
                !since.contains_key(&difference.path),
                "{} has just been changed. Give the command again",
                path.display()
            );
            if difference.status == 'A'
                && let Some(obstacle) = self.file_in_the_way_of(&path, removed)
            {
                bail!(
                    "your {}, which is in no commit, is in the way. Move it away",
                    obstacle.display()
                );
            }
        }
        Ok(())
    }

    /// Keeps the files that would be replaced on the way to `wanted` byte for byte, which a snapshot does not: Git's
    /// filters may leave parts of a file out of that. Returns `now` with them in it.
    pub(super) fn with_exact_bytes(&self, now: &Revision, wanted: &TreeId) -> Result<Revision> {
        let mut replaced = self.repository.edits(wanted, &now.tree)?;
        replaced.retain(|path, old| {
            matches!(old, TreeEdit::Take(entry) if entry.is_file()) && self.dir.join(path_of(path)).is_file()
        });
        let paths: String = replaced.keys().map(|path| quoted(path) + "\n").collect();
        let objects = self
            .git()
            .command("hash-object -w --no-filters --stdin-paths")
            .input(paths)
            .text()?;
        for (old, object) in replaced.values_mut().zip(objects.lines()) {
            if let TreeEdit::Take(entry) = old {
                entry.object = object.to_owned();
            }
        }
        self.repository.with_edits(now, replaced)
    }

    /// A file at, above or below a new one's path, other than those that are about to be `removed`.
    fn file_in_the_way_of(&self, new: &Path, removed: &[PathBuf]) -> Option<PathBuf> {
        if let Some(obstacle) = self.obstacle_to(new) {
            let obstacle = obstacle.to_owned();
            return (!removed.contains(&obstacle)).then_some(obstacle);
        }
        let folder = self.dir.join(new);
        let mut files_below = files::walk(&folder, |_| true)
            .flatten()
            .map(|(below, _)| new.join(below));
        files_below.find(|path| !removed.contains(path))
    }

    /// Writes these files of `tree` below `folder`, through the filters and line-ending rules of a checkout.
    fn stage(&self, tree: &TreeId, files: &[&TreeDifference], folder: &Path) -> Result<()> {
        let index = self.scratch_file("staging.index");
        files::remove(&index.with_added_extension("lock"))?;
        let git = || self.git().env("GIT_INDEX_FILE", &index);
        git().command("read-tree").args([&tree.0]).run()?;
        let paths: Vec<u8> = files
            .iter()
            .flat_map(|difference| [&difference.path[..], b"\0"].concat())
            .collect();
        git()
            .command("checkout-index -z --stdin --prefix")
            .args([folder])
            .input(paths)
            .run()?;
        let is_staged =
            |difference: &&TreeDifference| folder.join(path_of(&difference.path)).symlink_metadata().is_ok();
        ensure!(files.iter().all(is_staged), "Git did not write every file");
        faults::failure("overwrite")
    }
}
