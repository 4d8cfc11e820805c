//! The small ignored files of the user's checkout, such as `.env`, which no commit could bring back.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::dependencies::paths;
use super::mirror;
use super::tree::Tree;
use crate::host::files;

const MAX_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 200;

/// Copies them aside, before an in-place Builder runs.
pub fn save(checkout: &Tree, ignored: &[PathBuf]) -> Result<()> {
    let is_small = |path: &&PathBuf| {
        fs::symlink_metadata(checkout.dir.join(path)).is_ok_and(|found| found.is_file() && found.len() <= MAX_BYTES)
    };
    let mut kept: Vec<_> = ignored.iter().filter(is_small).filter(|path| !path.starts_with(".autocode")).collect();
    kept.sort_by_key(|path| path.components().count());
    kept.truncate(MAX_FILES);
    let folder = checkout.place.join("ignored");
    files::make_folder(&folder)?;
    kept.iter().try_for_each(|path| copy(&checkout.dir, &folder, path))?;
    let names: Vec<_> = kept.iter().map(|path| path.as_os_str().as_bytes()).collect();
    files::replace(&checkout.scratch_file("keepsakes"), names.join(&0))
}

pub fn deleted(tree: &Tree) -> Vec<PathBuf> {
    let mut saved = paths(&fs::read(tree.scratch_file("keepsakes")).unwrap_or_default());
    saved.retain(|path| fs::symlink_metadata(tree.dir.join(path)).is_err());
    saved
}

pub fn restore(tree: &Tree, path: &Path) -> Result<()> {
    copy(&tree.place.join("ignored"), &tree.dir, path)
}

fn copy(from: &Path, to: &Path, path: &Path) -> Result<()> {
    if mirror::make_real_folders(to, path.parent().unwrap_or(Path::new("")))? {
        mirror::copy(&from.join(path), &to.join(path))?;
    }
    Ok(())
}
