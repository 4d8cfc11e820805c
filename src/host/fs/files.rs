//! File operations that must not be left half done, or go on without a bound.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::host::secrets::redaction::redact;

pub const MAX_SETTINGS_MIB: u64 = 1;

/// Stdin for `-`.
pub fn open_or_stdin(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// It reads no further than the limit, so a pipe or a device is bounded too.
pub fn read_bytes(source: impl Read, max_mib: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take((max_mib << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_mib << 20, "it is larger than {max_mib} MiB");
    Ok(bytes)
}

/// UTF-8 text, less a byte-order mark.
pub fn read_text(source: impl Read, max_mib: u64) -> Result<String> {
    let mut text =
        String::from_utf8(read_bytes(source, max_mib)?).ok().context("it is not UTF-8 text; save it as UTF-8")?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

/// `None` if there is no such file.
pub fn read_settings(path: &Path) -> Result<Option<String>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => read_text(file?, MAX_SETTINGS_MIB).map(Some),
    }
}

/// A project's file, which could be a link to anything. Empty unless it is text of a sane size.
pub fn text_or_empty(path: &Path) -> String {
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    file.and_then(|file| read_text(file, 16).ok()).unwrap_or_default()
}

/// The last bytes of a regular file, and where they start. A link could lead anywhere, and a pipe would never end.
pub fn read_end(path: &Path, most: u64) -> Result<(Vec<u8>, u64)> {
    ensure!(path.symlink_metadata()?.is_file(), "it is not a regular file");
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    file.take(most).read_to_end(&mut bytes)?;
    Ok((bytes, start))
}

/// None, if the folder cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

pub fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder).map(|entry| entry.path())
}

/// For entries whose names sort by age.
pub fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let mut all: Vec<_> = paths_in(folder).collect();
    all.sort_by(|one, other| other.cmp(one));
    all
}

pub fn make_folder_for(file: &Path) -> Result<()> {
    file.parent().map_or(Ok(()), make_folder)
}

/// [`replace`], in a folder that may not be there yet.
pub fn put(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    make_folder_for(path).and_then(|()| replace(path, content))
}

/// A reader sees the old content or the new, never a part, however many write at once.
pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        // The umask applies to these permissions, as it does for any new file.
        let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        draft.as_file_mut().write_all(content.as_ref())?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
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
        Ok(found) if found.is_dir() => {
            fs::remove_dir_all(path).or_else(|_| open_up(path).and_then(|()| fs::remove_dir_all(path)))
        }
        _ => fs::remove_file(path),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

fn open_up(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_up(&entry.path())?;
        }
    }
    Ok(())
}

/// Whether joining it to a folder gives a path in that folder.
pub fn stays_below(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_))) && path != ""
}

/// The entries of `folder` that have not been modified for this long.
pub fn older_than(folder: &Path, age: Duration) -> impl Iterator<Item = PathBuf> + use<> {
    let idle_for = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    let entries = entries(folder);
    entries.filter(move |entry| idle_for(entry) > Some(age)).map(|entry| entry.path())
}

/// The free and the total bytes of the disk that holds `path`.
pub fn room(path: &Path) -> Option<(u64, u64)> {
    let disk = nix::sys::statvfs::statvfs(path).ok()?;
    // macOS counts blocks in 32 bits.
    let bytes =
        |blocks: nix::libc::fsblkcnt_t| u64::try_from(u128::from(blocks) * u128::from(disk.fragment_size())).ok();
    bytes(disk.blocks_available()).zip(bytes(disk.blocks()))
}

/// The free MiB there, if that is under 256 MiB and under a twentieth of the disk.
pub fn scarce_room(path: &Path) -> Option<u64> {
    room(path).filter(|(free, total)| *free < (total / 20).min(256 << 20)).map(|(free, _)| free >> 20)
}

/// A status-change time. Any write moves it forward, and unlike a modification time no program can set it back.
pub fn changed_at(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32)
}

/// The latest of those at `path` or within `depth` levels of it.
pub fn last_change(path: &Path, depth: usize) -> Option<SystemTime> {
    let own = fs::metadata(path).ok().as_ref().map(changed_at);
    let entries = (depth > 0).then(|| fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    let below = entries.map(|entry| {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        last_change(&entry.path(), if is_folder { depth - 1 } else { 0 })
    });
    below.fold(own, Option::max)
}

/// Whether the files at and below `path` hold at most this many bytes.
pub fn fits(path: &Path, bytes: u64) -> bool {
    size_within(path, bytes).is_some()
}

/// The bytes at and below `path`, unless they are more than `most`. A folder that may not be listed could hold any number.
pub fn size_within(path: &Path, most: u64) -> Option<u64> {
    let size = |entry: walkdir::Result<DirEntry>| match entry.and_then(|entry| entry.metadata()) {
        Err(error) if error.io_error().map(io::Error::kind) == Some(ErrorKind::PermissionDenied) => None,
        found => Some(found.map_or(0, |found| found.len())),
    };
    let mut entries = WalkDir::new(path).follow_root_links(false).into_iter();
    entries.try_fold(most, |left, entry| left.checked_sub(size(entry)?)).map(|left| most - left)
}

/// What is below `root` and is no folder, by its path from there. No link is followed, and no folder entered that `takes` refuses.
pub fn walk<'a>(
    root: &'a Path,
    takes: impl FnMut(&DirEntry) -> bool + 'a,
) -> impl Iterator<Item = io::Result<(PathBuf, DirEntry)>> + 'a {
    let entries = WalkDir::new(root).min_depth(1).into_iter().filter_entry(takes);
    entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir())).map(move |entry| {
        let entry = entry?;
        Ok((entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned(), entry))
    })
}

pub fn sha256(path: &Path) -> io::Result<String> {
    use io::BufRead;
    let (mut reader, mut hasher) = (io::BufReader::new(File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let count = chunk.len();
        reader.consume(count);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// The last bytes of a stream, however long it grows.
pub struct Tail {
    bytes: Vec<u8>,
    keep: usize,
}

impl Tail {
    pub fn new(keep: usize) -> Self {
        Tail { bytes: Vec::new(), keep }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend_from_slice(&chunk[chunk.len().saturating_sub(self.keep)..]);
        if self.bytes.len() > 2 * self.keep {
            self.bytes.drain(..self.bytes.len() - self.keep);
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.bytes.len().saturating_sub(self.keep)..]
    }

    /// Its last lines, as many as fit in a message.
    pub fn excerpt(&self) -> String {
        // Cut after its secrets are out, or the cut would leave half of one that nothing knows again.
        let text = redact(&String::from_utf8_lossy(&self.bytes[self.bytes.len().saturating_sub(16 << 10)..]));
        let lines: Vec<_> = text[text.ceil_char_boundary(text.len().saturating_sub(2000))..].trim().lines().collect();
        lines[lines.len().saturating_sub(25)..].join("\n")
    }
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
                scope.spawn(move || (0..200).for_each(|_| replace(file, [byte; 4096]).unwrap()));
            }
        });
        let content = fs::read(file).unwrap();
        assert_eq!((content, entries(folder.path()).count()), (vec![fs::read(file).unwrap()[0]; 4096], 1));
    }

    #[test]
    fn a_folder_that_cannot_be_listed_does_not_fit_however_small() {
        let root = tempfile::tempdir().unwrap();
        let (inner, mode) =
            (root.path().join("inner"), |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)));
        make_folder(&inner).and_then(|()| replace(&inner.join("file"), [0; 100_000])).unwrap();
        [root.path(), &inner].iter().try_for_each(|path| mode(path, 0o755)).unwrap();
        // Root may list anything, so a thread of its own gives that up.
        let fits_for_a_user = |bytes| {
            let look = || (nix::unistd::setfsuid(65534.into()), fits(root.path(), bytes)).1;
            std::thread::scope(|scope| scope.spawn(look).join().unwrap())
        };
        assert!(fits_for_a_user(1 << 20) && !fits_for_a_user(99_999));
        mode(&inner, 0o300).unwrap();
        assert!(!fits_for_a_user(1 << 20));
        remove(&inner).unwrap();
    }
}
