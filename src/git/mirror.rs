//! Keeps a copy of some folders equal to their originals, at the cost of what differs.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::host::fs::files::{self, changed_at};

/// `stamp` is a file that says when the copies were last made, and from where.
/// An entry that is a link is copied as one, unless the user made it and `follows_links` says so.
pub fn refresh(from: &Path, to: &Path, entries: &[PathBuf], stamp: &Path, follows_links: bool) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let origin = from.as_os_str().as_bytes();
    let same_origin = fs::read(stamp).is_ok_and(|stamped| stamped == origin);
    let mirrored_at = fs::metadata(stamp).ok().filter(|_| same_origin).map(|found| changed_at(&found));
    for entry in entries {
        if make_real_folders(to, entry.parent().unwrap_or(Path::new("")))? {
            // A `node_modules` that is a link would lead every write to the user's own.
            let original = from.join(entry).canonicalize().ok().filter(|_| follows_links).unwrap_or(from.join(entry));
            mirror(&original, &to.join(entry), mirrored_at)
                .with_context(|| format!("cannot copy {}", from.join(entry).display()))?;
        }
    }
    files::replace(stamp, origin)
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    mirror(from, to, None)
}

/// False if the candidate has put a file or a link on the way, through which we would write somewhere else.
pub fn make_real_folders(root: &Path, below: &Path) -> Result<bool> {
    let mut folder = root.to_owned();
    for part in below {
        folder.push(part);
        match fs::symlink_metadata(&folder) {
            Ok(found) if !found.is_dir() => return Ok(false),
            Ok(_) => {}
            Err(_) => fs::create_dir(&folder)?,
        }
    }
    Ok(true)
}

fn mirror(from: &Path, to: &Path, mirrored_at: Option<SystemTime>) -> Result<()> {
    let Ok(original) = fs::symlink_metadata(from) else { return files::remove(to) };
    let copy = fs::symlink_metadata(to).ok();
    if original.is_dir() {
        if !copy.is_some_and(|copy| copy.is_dir() && copy.mode() & 0o700 == 0o700) {
            files::remove(to)?;
            fs::create_dir(to)?;
        }
        let names = |folder| fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<HashSet<_>>>();
        let wanted = names(from)?;
        names(to)?.difference(&wanted).try_for_each(|extra| files::remove(&to.join(extra)))?;
        return wanted.iter().try_for_each(|name| mirror(&from.join(name), &to.join(name), mirrored_at));
    }
    if original.is_symlink() {
        let target = fs::read_link(from)?;
        if fs::read_link(to).is_ok_and(|current| current == target) {
            return Ok(());
        }
        files::remove(to)?;
        return Ok(symlink(target, to)?);
    }
    let looks = |file: &Metadata| (file.mode(), file.len(), file.modified().ok());
    let is_intact = |copy: &Metadata| changed_at(&original) < changed_at(copy) && Some(changed_at(copy)) < mirrored_at;
    if copy.is_some_and(|copy| looks(&copy) == looks(&original) && is_intact(&copy)) {
        return Ok(());
    }
    files::remove(to)?;
    if original.is_file() {
        fs::copy(from, to)?;
        // Python's compiled files are only valid beside a source with the time that they recorded.
        File::open(to)?.set_modified(original.modified()?)?;
    }
    Ok(())
}
