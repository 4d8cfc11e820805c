//! The loop's copy of the project, in `--out`. A candidate is laid into it, and taken out again unless it is accepted.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::draft::{FileContent, FileRewrite, FixDraft};
use super::inventory::{Inventory, Sources};
use crate::git::mirror::make_real_folders;
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::process::cores::on_every_core;
use crate::jobs::fix::rules::machine::FixLoop;
use crate::jobs::fix::rules::record::{FileStamp, FixChange};
use crate::model::ids::sha256;

/// The copy has this name only while it holds nothing but accepted work.
pub const RESULT: &str = "tree";
const WORKING: &str = "candidate";
const PENDING: &str = "pending.json";

pub struct OutputTree {
    pub out: PathBuf,
}

impl OutputTree {
    pub fn tree(&self) -> PathBuf {
        self.out.join(WORKING)
    }

    pub fn attempt_folder(&self, number: usize) -> PathBuf {
        self.out.join(format!("attempts/{number:03}"))
    }

    pub fn copy(&self, checkout: &Sources) -> Result<()> {
        files::remove(&self.tree())?;
        files::make_folder(&self.tree())?;
        let (links, plain): (Vec<_>, Vec<_>) = checkout.all().partition(|path| checkout.root.join(path).is_symlink());
        let copy = |path: &&PathBuf, how: fn(&Path, &Path) -> std::io::Result<()>| {
            let (from, to) = (checkout.root.join(path), self.tree().join(path));
            files::make_folder_for(&to)?;
            how(&from, &to).with_context(|| format!("cannot copy {}", from.display())).map(|()| None::<()>)
        };
        // The links come last, so that nothing is written through one.
        on_every_core(&plain, |path| copy(path, |from, to| fs::copy(from, to).map(drop)))?;
        on_every_core(&links, |path| copy(path, |from, to| symlink(fs::read_link(from)?, to))).map(drop)
    }

    /// Makes the copy hold the last tree that was accepted, and shows from the disk that it does.
    pub fn settle(&self, state: &FixLoop) -> Result<(Sources, Inventory)> {
        if !self.tree().exists() {
            fs::rename(self.out.join(RESULT), self.tree()).context("the tree in --out is gone")?;
        }
        if let Ok(pending) = fs::read(self.out.join(PENDING)) {
            let (number, changes): (usize, Vec<FixChange>) = serde_json::from_slice(&pending)?;
            if state.attempts.get(number - 1).is_none_or(|attempt| attempt.accepted().is_none()) {
                changes.iter().try_for_each(|change| self.put(&change.path, change.before.as_ref()))?;
            }
            files::remove(&self.out.join(PENDING))?;
        }
        let sources = Sources::of_copy(&self.tree(), state.baseline.as_ref().context("there is no baseline")?)?;
        let inventory = sources.inventory()?;
        ensure!(
            inventory.digest() == state.inventory,
            "The tree in {} is no longer the one that was accepted. Start again, with another --out.",
            self.out.display()
        );
        Ok((sources, inventory))
    }

    /// Both sides of each file are kept first, by their digests, so that it can be undone from any point.
    pub fn lay(&self, number: usize, draft: &FixDraft) -> Result<Vec<FixChange>> {
        files::make_folder(&self.out.join("blobs"))?;
        let keep = |FileContent { bytes, mode }: &FileContent| {
            let stamp = FileStamp { mode: *mode, sha256: sha256(bytes) };
            files::replace(&self.blob(&stamp), bytes).map(|()| stamp)
        };
        let change = |(path, FileRewrite { old, new }): (&String, &FileRewrite)| {
            Ok(FixChange { path: path.clone(), before: old.as_ref().map(keep).transpose()?, after: keep(new)? })
        };
        let changes = draft.iter().map(change).collect::<Result<Vec<_>>>()?;
        files::replace(&self.out.join(PENDING), serde_json::to_vec(&(number, &changes))?)?;
        changes.iter().try_for_each(|change| self.put(&change.path, Some(&change.after))).map(|()| changes)
    }

    fn blob(&self, stamp: &FileStamp) -> PathBuf {
        self.out.join("blobs").join(&stamp.sha256)
    }

    fn put(&self, path: &str, stamp: Option<&FileStamp>) -> Result<()> {
        let (tree, folder) = (self.tree(), Path::new(path).parent().unwrap_or(Path::new("")));
        ensure!(make_real_folders(&tree, folder)?, "{path} lies behind a link");
        let file = tree.join(path);
        files::remove(&file)?;
        let Some(stamp) = stamp else {
            // Only those that are empty go.
            folder.ancestors().filter(|above| *above != "").for_each(|above| drop(fs::remove_dir(tree.join(above))));
            return Ok(());
        };
        fs::copy(self.blob(stamp), &file).with_context(|| format!("cannot write {}", file.display()))?;
        Ok(fs::set_permissions(&file, Permissions::from_mode(stamp.mode))?)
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
        let side = |stamp_in: fn(&FixChange) -> Option<&FileStamp>| {
            let present = changes.clone().filter_map(|change| Some((Path::new(&change.path), stamp_in(change)?)));
            let read = |stamp: &FileStamp| Ok((stamp.mode, fs::read(self.blob(stamp))?));
            store.record(None, present.map(|(path, stamp)| (path, read(stamp))))
        };
        let patch = store.raw_patch(&side(|change| change.before.as_ref())?, &side(|change| Some(&change.after))?)?;
        files::remove(&folder).map(|()| patch)
    }
}
