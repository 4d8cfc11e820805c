//! Keeps a copy of some folders equal to their originals, at the cost of what differs.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::host::fs::files::{self, changed_at};

/// What is known of a copy that is there already.
#[derive(Clone, Copy)]
enum EarlierCopy {
    Unknown,
    /// It was whole at this time, and a launch may have written to it since.
    MadeAt(SystemTime),
    /// No launch can write to it.
    Untouched,
}

/// Makes each of `entries` below `to` equal to the one below `from`.
///
/// `stamp` is a file that says when the copies were last made, and from where.
/// An entry that is a link is copied as one, unless the user made it and `follows_links` says so.
pub fn refresh(from: &Path, to: &Path, entries: &[PathBuf], stamp: &Path, follows_links: bool) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let origin = from.as_os_str().as_bytes();
    let same_origin = fs::read(stamp).is_ok_and(|stamped| stamped == origin);
    let earlier = match fs::metadata(stamp) {
        Ok(found) if same_origin => EarlierCopy::MadeAt(changed_at(&found)),
        _ => EarlierCopy::Unknown,
    };
    for entry in entries {
        if !make_real_folders(to, entry.parent().unwrap_or(Path::new("")))? {
            continue;
        }
        let named = from.join(entry);
        // A `node_modules` that is a link would lead every write to the user's own.
        let original = match named.canonicalize() {
            Ok(real) if follows_links => real,
            _ => named.clone(),
        };
        mirror(&original, &to.join(entry), earlier).with_context(|| format!("cannot copy {}", named.display()))?;
    }
    files::replace(stamp, origin)
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    mirror(from, to, EarlierCopy::Unknown)
}

/// Like `copy`, onto an earlier copy that no launch can write to.
pub fn update(from: &Path, to: &Path) -> Result<()> {
    mirror(from, to, EarlierCopy::Untouched)
}

/// Makes the folders from `root` down to `below`. Returns false if the candidate has put a file or a link on the way,
/// through which we would write somewhere else.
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

fn mirror(from: &Path, to: &Path, earlier: EarlierCopy) -> Result<()> {
    let Ok(original) = fs::symlink_metadata(from) else {
        return files::remove(to);
    };
    let copy = fs::symlink_metadata(to).ok();
    if original.is_dir() {
        mirror_folder(from, to, copy.as_ref(), earlier)
    } else if original.is_symlink() {
        mirror_link(from, to)
    } else if copy.is_some_and(|copy| is_up_to_date(&copy, &original, earlier)) {
        Ok(())
    } else {
        copy_file(from, to, &original)
    }
}

fn mirror_folder(from: &Path, to: &Path, copy: Option<&Metadata>, earlier: EarlierCopy) -> Result<()> {
    let is_usable = copy.is_some_and(|copy| copy.is_dir() && copy.mode() & 0o700 == 0o700);
    if !is_usable {
        files::remove(to)?;
        fs::create_dir(to)?;
    }
    let names = |folder| {
        fs::read_dir(folder)?
            .map(|entry| Ok(entry?.file_name()))
            .collect::<Result<HashSet<_>>>()
    };
    let wanted = names(from)?;
    for extra in names(to)?.difference(&wanted) {
        files::remove(&to.join(extra))?;
    }
    for name in &wanted {
        mirror(&from.join(name), &to.join(name), earlier)?;
    }
    Ok(())
}

fn mirror_link(from: &Path, to: &Path) -> Result<()> {
    let target = fs::read_link(from)?;
    if fs::read_link(to).is_ok_and(|current| current == target) {
        return Ok(());
    }
    files::remove(to)?;
    symlink(target, to)?;
    Ok(())
}

/// Whether the copy was made after the original last changed, and has not been touched since the last refresh.
fn is_up_to_date(copy: &Metadata, original: &Metadata, earlier: EarlierCopy) -> bool {
    let attributes = |file: &Metadata| (file.mode(), file.len(), file.modified().ok());
    let is_unchanged = match earlier {
        EarlierCopy::Unknown => false,
        EarlierCopy::MadeAt(time) => changed_at(original) < changed_at(copy) && changed_at(copy) < time,
        EarlierCopy::Untouched => true,
    };
    is_unchanged && attributes(copy) == attributes(original)
}

/// A special file, such as a socket, gets no copy.
fn copy_file(from: &Path, to: &Path, original: &Metadata) -> Result<()> {
    files::remove(to)?;
    if original.is_file() {
        fs::copy(from, to)?;
        // Python's compiled files are only valid beside a source with the time that they recorded.
        File::open(to)?.set_modified(original.modified()?)?;
    }
    Ok(())
}
