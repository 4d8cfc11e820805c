//! File operations that must not be left half done, or go on without a bound.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::host::secrets::redaction::redact;

pub const MAX_SETTINGS_MIB: u64 = 1;

/// Opens the file, or stdin if the path is `-`.
pub fn open_or_stdin(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    })
}

/// Reads no further than the limit, so a pipe or a device is bounded too.
pub fn read_bytes(source: impl Read, max_mib: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take((max_mib << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_mib << 20, "it is larger than {max_mib} MiB");
    Ok(bytes)
}

/// Reads UTF-8 text, and removes a byte-order mark from its start.
pub fn read_text(source: impl Read, max_mib: u64) -> Result<String> {
    let bytes = read_bytes(source, max_mib)?;
    let mut text = String::from_utf8(bytes)
        .ok()
        .context("it is not UTF-8 text; save it as UTF-8")?;
    let mark_length = text.len() - text.trim_start_matches('\u{feff}').len();
    text.drain(..mark_length);
    Ok(text)
}

/// Reads a settings file. Returns `None` if there is no such file.
pub fn read_settings(path: &Path) -> Result<Option<String>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => read_text(file?, MAX_SETTINGS_MIB).map(Some),
    }
}

/// Reads a project's file, which could be a link to anything. The result is empty unless it is text of a sane size.
pub fn text_or_empty(path: &Path) -> String {
    if !path.is_file() {
        return String::new();
    }
    let Ok(file) = File::open(path) else {
        return String::new();
    };
    read_text(file, 16).unwrap_or_default()
}

/// The last bytes of a regular file, and where they start. A link could lead anywhere, and a pipe would never end.
pub fn read_end(path: &Path, most: u64) -> Result<(Vec<u8>, u64)> {
    ensure!(path.symlink_metadata()?.is_file(), "it is not a regular file");
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let start = file.seek(SeekFrom::Start(length.saturating_sub(most)))?;
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    Ok((bytes, start))
}

/// Lists a folder. One that cannot be read has no entries.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

pub fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder).map(|entry| entry.path())
}

/// Lists a folder whose entries have names that sort by age.
pub fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths_in(folder).collect();
    paths.sort_by(|left, right| right.cmp(left));
    paths
}

pub fn make_folder_for(file: &Path) -> Result<()> {
    match file.parent() {
        Some(folder) => make_folder(folder),
        None => Ok(()),
    }
}

/// Like [`replace`], but makes the file's folder first.
pub fn put(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    make_folder_for(path)?;
    replace(path, content)
}

/// Replaces a file atomically. A reader sees the old content or the new, never a part, however many write at once.
pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        // The umask applies to these permissions, as it does for any new file.
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        draft.as_file_mut().write_all(content.as_ref())?;
        draft.persist(path).map_err(|failure| failure.error)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Removes whatever is at `path`, if anything is, even folders that a test left read-only. Follows no link.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => remove_folder(path),
        _ => fs::remove_file(path),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

fn remove_folder(folder: &Path) -> io::Result<()> {
    if fs::remove_dir_all(folder).is_ok() {
        return Ok(());
    }
    make_folders_writable(folder)?;
    fs::remove_dir_all(folder)
}

fn make_folders_writable(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_folders_writable(&entry.path())?;
        }
    }
    Ok(())
}

/// Whether joining `path` to a folder gives a path in that folder.
pub fn stays_below(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_))) && path != ""
}

/// The entries of `folder` that have not been modified for this long.
pub fn older_than(folder: &Path, age: Duration) -> impl Iterator<Item = PathBuf> + use<> {
    paths_in(folder).filter(move |path| age_of(path) > Some(age))
}

/// How long ago `path` was last written to.
pub fn age_of(path: &Path) -> Option<Duration> {
    path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// The free and the total bytes of the disk that holds `path`.
pub fn room(path: &Path) -> Option<(u64, u64)> {
    let disk = nix::sys::statvfs::statvfs(path).ok()?;
    // macOS counts blocks in 32 bits.
    let bytes =
        |blocks: nix::libc::fsblkcnt_t| u64::try_from(u128::from(blocks) * u128::from(disk.fragment_size())).ok();
    bytes(disk.blocks_available()).zip(bytes(disk.blocks()))
}

/// The free MiB of the disk that holds `path`, if that is under 256 MiB and under a twentieth of the disk.
pub fn low_disk_space(path: &Path) -> Option<u64> {
    let (free, total) = room(path)?;
    let threshold = (total / 20).min(256 << 20);
    (free < threshold).then_some(free >> 20)
}

/// The file's status-change time.
/// Any write moves it forward, and unlike a modification time no program can set it back.
pub fn changed_at(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32)
}

/// The latest status-change time at `path` or within `depth` levels of it.
pub fn last_change(path: &Path, depth: usize) -> Option<SystemTime> {
    let mut latest = fs::metadata(path).ok().as_ref().map(changed_at);
    if depth == 0 {
        return latest;
    }
    for entry in entries(path) {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let depth_below = if is_folder { depth - 1 } else { 0 };
        latest = latest.max(last_change(&entry.path(), depth_below));
    }
    latest
}

/// Whether the files at and below `path` hold at most this many bytes.
pub fn fits(path: &Path, bytes: u64) -> bool {
    size_within(path, bytes).is_some()
}

/// The bytes at and below `path`, unless they are more than `most`.
/// A folder that may not be listed could hold any number.
pub fn size_within(path: &Path, most: u64) -> Option<u64> {
    let mut left = most;
    for entry in WalkDir::new(path).follow_root_links(false) {
        match entry.and_then(|entry| entry.metadata()) {
            Ok(metadata) => left = left.checked_sub(metadata.len())?,
            Err(error) if error.io_error().map(io::Error::kind) == Some(ErrorKind::PermissionDenied) => return None,
            Err(_) => {}
        }
    }
    Some(most - left)
}

/// Lists everything below `root` that is not a folder, each with its path from there.
/// It follows no link, and enters no folder that `takes` refuses.
pub fn walk<'a>(
    root: &'a Path,
    takes: impl FnMut(&DirEntry) -> bool + 'a,
) -> impl Iterator<Item = io::Result<(PathBuf, DirEntry)>> + 'a {
    let entries = WalkDir::new(root).min_depth(1).into_iter().filter_entry(takes);
    let without_folders = entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()));
    without_folders.map(move |entry| {
        let entry = entry?;
        let relative = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned();
        Ok((relative, entry))
    })
}

pub fn sha256(path: &Path) -> io::Result<String> {
    let mut reader = io::BufReader::new(File::open(path)?);
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let count = chunk.len();
        reader.consume(count);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// The last bytes of a stream, however long it grows.
pub struct TailBuffer {
    bytes: Vec<u8>,
    keep: usize,
}

impl TailBuffer {
    pub fn new(keep: usize) -> Self {
        TailBuffer {
            bytes: Vec::new(),
            keep,
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend_from_slice(last(chunk, self.keep));
        if self.bytes.len() > 2 * self.keep {
            self.bytes.drain(..self.bytes.len() - self.keep);
        }
    }

    pub fn bytes(&self) -> &[u8] {
        last(&self.bytes, self.keep)
    }

    /// The last lines, as many as fit in a message.
    pub fn excerpt(&self) -> String {
        // The text is cut after it is redacted. A cut before that could leave half a secret, which no pattern matches.
        let text = redact(&String::from_utf8_lossy(last(&self.bytes, 16 << 10)));
        let start = text.ceil_char_boundary(text.len().saturating_sub(2000));
        let lines: Vec<_> = text[start..].trim().lines().collect();
        last(&lines, 25).join("\n")
    }
}

/// The last `count` items, or all of them if there are fewer.
fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn threads_that_replace_one_file_at_once_all_succeed_and_leave_it_whole() {
        let folder = tempfile::tempdir().unwrap();
        let file = &folder.path().join("shared");
        std::thread::scope(|scope| {
            for byte in 0..4 {
                scope.spawn(move || {
                    for _ in 0..200 {
                        replace(file, [byte; 4096]).unwrap();
                    }
                });
            }
        });
        let content = fs::read(file).unwrap();
        assert_eq!(content, [content[0]; 4096]);
        assert_eq!(entries(folder.path()).count(), 1);
    }

    #[test]
    fn a_folder_that_cannot_be_listed_does_not_fit_however_small() {
        let root = tempfile::tempdir().unwrap();
        let inner = root.path().join("inner");
        let set_mode = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        put(&inner.join("file"), [0; 100_000]).unwrap();
        set_mode(root.path(), 0o755);
        set_mode(&inner, 0o755);
        // Root may list anything, so a thread of its own gives that up.
        let fits_for_a_user = |bytes| {
            let look = || {
                nix::unistd::setfsuid(65534.into());
                fits(root.path(), bytes)
            };
            std::thread::scope(|scope| scope.spawn(look).join().unwrap())
        };
        assert!(fits_for_a_user(1 << 20) && !fits_for_a_user(99_999));
        set_mode(&inner, 0o300);
        assert!(!fits_for_a_user(1 << 20));
        remove(&inner).unwrap();
    }
}
