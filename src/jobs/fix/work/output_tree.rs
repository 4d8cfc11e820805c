//! The loop's copy of the project, in `--out`. A candidate is laid into it, and taken out again unless it is accepted.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::draft::{FileContent, FileRewrite, FixDraft};
use super::inventory::{FileInventory, FilesToScan};
use crate::git::mirror::make_real_folders;
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::process::cores::on_every_core;
use crate::jobs::fix::rules::record::{FileModeAndDigest, FixChange};
use crate::jobs::fix::rules::state::FixState;
use crate::model::ids::sha256;

/// The copy has this name only while it holds nothing but accepted work.
pub const RESULT: &str = "tree";
/// In an attempt's folder: its patch, and for scanners' fixes the edits of each round.
pub const CANDIDATE_PATCH: &str = "candidate.patch";
pub const ROUNDS: &str = "edits.json";
const WORKING: &str = "candidate";
const PENDING: &str = "pending.json";

/// The folder that `--out` names, which holds the copy and what is needed to undo a candidate in it.
pub struct FixOutputTree {
    pub out: PathBuf,
}

impl FixOutputTree {
    pub fn tree(&self) -> PathBuf {
        self.out.join(WORKING)
    }

    /// Whether the copy is there, under either of its names.
    pub fn has_a_copy(&self) -> bool {
        self.tree().exists() || self.out.join(RESULT).exists()
    }

    /// Leaves the report, the patches and the logs. The loop cannot go on after this.
    pub fn remove_copy(&self) -> Result<()> {
        for name in [RESULT, WORKING, "blobs"] {
            files::remove(&self.out.join(name))?;
        }
        Ok(())
    }

    pub fn attempt_folder(&self, number: usize) -> PathBuf {
        self.out.join(format!("attempts/{number:03}"))
    }

    pub fn copy(&self, checkout: &FilesToScan) -> Result<()> {
        files::remove(&self.tree())?;
        files::make_folder(&self.tree())?;
        let (links, plain): (Vec<_>, Vec<_>) = checkout.all().partition(|path| checkout.root.join(path).is_symlink());
        let copy = |path: &&PathBuf, how: fn(&Path, &Path) -> std::io::Result<()>| {
            let from = checkout.root.join(path);
            let to = self.tree().join(path);
            files::make_folder_for(&to)?;
            how(&from, &to).with_context(|| format!("cannot copy {}", from.display()))?;
            anyhow::Ok(None::<()>)
        };
        // The links come last, so that nothing is written through one.
        on_every_core(&plain, |path| copy(path, copy_file))?;
        on_every_core(&links, |path| copy(path, copy_link))?;
        Ok(())
    }

    /// Makes the copy hold the last tree that was accepted, and shows from the disk that it does.
    pub fn restore_accepted(&self, state: &FixState) -> Result<(FilesToScan, FileInventory)> {
        if !self.tree().exists() {
            fs::rename(self.out.join(RESULT), self.tree()).context("the tree in --out is gone")?;
        }
        self.undo_candidate(state)?;
        let baseline = state.baseline.as_ref().context("there is no baseline")?;
        let sources = FilesToScan::of_copy(&self.tree(), baseline)?;
        let inventory = sources.inventory()?;
        ensure!(
            inventory.digest() == state.inventory,
            "The tree in {} is no longer the one that was accepted. Start again, with another --out.",
            self.out.display()
        );
        Ok((sources, inventory))
    }

    /// Takes the last draft that was written out of the copy, unless it was accepted.
    pub fn undo_candidate(&self, state: &FixState) -> Result<()> {
        if let Ok(pending) = fs::read(self.out.join(PENDING)) {
            let (number, changes): (usize, Vec<FixChange>) = serde_json::from_slice(&pending)?;
            if state
                .attempts
                .get(number - 1)
                .is_none_or(|attempt| attempt.accepted().is_none())
            {
                for change in &changes {
                    self.put(&change.path, change.before.as_ref())?;
                }
            }
            files::remove(&self.out.join(PENDING))?;
        }
        Ok(())
    }

    /// Writes a draft into the copy. Both sides of each file are saved first, so that it can be undone from any point.
    pub fn write_candidate(&self, number: usize, draft: &FixDraft) -> Result<Vec<FixChange>> {
        let changes = self.save(draft)?;
        files::replace(&self.out.join(PENDING), serde_json::to_vec(&(number, &changes))?)?;
        for change in &changes {
            self.put(&change.path, Some(&change.after))?;
        }
        Ok(changes)
    }

    /// Saves both sides of each file of a draft, from which its patch can be made.
    pub fn save(&self, draft: &FixDraft) -> Result<Vec<FixChange>> {
        files::make_folder(&self.out.join("blobs"))?;
        let mut changes = Vec::new();
        for (path, FileRewrite { old, new }) in draft {
            let before = match old {
                Some(old) => Some(self.save_blob(old)?),
                None => None,
            };
            let after = self.save_blob(new)?;
            changes.push(FixChange {
                path: path.clone(),
                before,
                after,
            });
        }
        Ok(changes)
    }

    /// The files as they were before these changes, each with its mode and its content.
    pub fn before<'a>(
        &self,
        changes: impl Iterator<Item = &'a FixChange>,
    ) -> impl Iterator<Item = (&'a Path, std::io::Result<(u32, Vec<u8>)>)> {
        changes.filter_map(|change| Some((Path::new(&change.path), self.read_blob(change.before.as_ref()?))))
    }

    pub fn read_blob(&self, stamp: &FileModeAndDigest) -> std::io::Result<(u32, Vec<u8>)> {
        Ok((stamp.mode, fs::read(self.blob(stamp))?))
    }

    fn save_blob(&self, content: &FileContent) -> Result<FileModeAndDigest> {
        let stamp = FileModeAndDigest {
            mode: content.mode,
            sha256: sha256(&content.bytes),
        };
        if !self.blob(&stamp).exists() {
            files::replace(&self.blob(&stamp), &content.bytes)?;
        }
        Ok(stamp)
    }

    fn blob(&self, stamp: &FileModeAndDigest) -> PathBuf {
        self.out.join("blobs").join(&stamp.sha256)
    }

    /// Makes `path` hold the saved content with this stamp, or removes the file if there is no stamp.
    fn put(&self, path: &str, stamp: Option<&FileModeAndDigest>) -> Result<()> {
        let tree = self.tree();
        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        ensure!(make_real_folders(&tree, folder)?, "{path} lies behind a link");
        let file = tree.join(path);
        files::remove(&file)?;
        let Some(stamp) = stamp else {
            // This fails for a folder that is not empty, so only the empty ones go.
            for above in folder.ancestors().filter(|above| *above != "") {
                fs::remove_dir(tree.join(above)).ok();
            }
            return Ok(());
        };
        fs::copy(self.blob(stamp), &file).with_context(|| format!("cannot write {}", file.display()))?;
        fs::set_permissions(&file, Permissions::from_mode(stamp.mode))?;
        Ok(())
    }

    /// Git's patch for these changes, made in a store of its own so that no secret enters the one that launches read.
    pub fn patch<'a>(
        &self,
        repository: &Repository,
        changes: impl Iterator<Item = &'a FixChange> + Clone,
    ) -> Result<Vec<u8>> {
        let folder = self.out.join("patch-store");
        files::remove(&folder)?;
        let store = repository.raw_store(&folder.join("store"))?;
        let before = store.record(None, self.before(changes.clone()))?;
        let written = changes.map(|change| (Path::new(&change.path), self.read_blob(&change.after)));
        let after = store.record(None, written)?;
        let patch = store.raw_patch(&before, &after)?;
        files::remove(&folder)?;
        Ok(patch)
    }
}

fn copy_file(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::copy(from, to)?;
    Ok(())
}

fn copy_link(from: &Path, to: &Path) -> std::io::Result<()> {
    symlink(fs::read_link(from)?, to)
}
