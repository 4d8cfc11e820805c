//! Where a checkout's runs and investigations are kept: in Git's own folder, which no `git clean` reaches.
//!
//! Each has a link in the checkout's `.autocode`, for people and their scripts. Nothing of ours rests on those links.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::files;

/// The name of the folder, in a checkout's own Git folder, that holds its records.
pub const FOLDER: &str = "autocode";
/// The file that leads from a checkout's records back to the checkout.
const CHECKOUT_PATH_FILE: &str = "autocode-checkout";

/// The records of one kind, such as `runs`. Each is a folder.
#[derive(Clone)]
pub struct RecordsFolder {
    checkout: PathBuf,
    /// The folder that really holds the records.
    pub folder: PathBuf,
    /// The folder of the checkout that links to them.
    shown_in: PathBuf,
    /// The paths in the checkout's `.autocode` that Git tracks.
    committed: Vec<PathBuf>,
}

impl RecordsFolder {
    /// `base` is the folder for all kinds of this checkout's records.
    pub fn new(checkout: &Path, base: &Path, kind: &str) -> RecordsFolder {
        RecordsFolder {
            checkout: checkout.into(),
            folder: base.join(kind),
            shown_in: checkout.join(".autocode").join(kind),
            committed: Vec::new(),
        }
    }

    /// The records of a project that is not a Git repository, and so is never cleaned.
    pub fn within(project: &Path, kind: &str) -> RecordsFolder {
        RecordsFolder::new(project, &project.join(".autocode"), kind)
    }

    /// Whether the checkout itself holds any record, as release 0.1.0 kept them.
    pub fn are_any_in_the_checkout(&self) -> bool {
        files::entries(&self.shown_in).any(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
    }

    /// Passes over the records that hold any of these tracked paths. A record names commands to run, and one that is
    /// committed may have come from anyone.
    pub fn pass_over(&mut self, committed: impl IntoIterator<Item = PathBuf>) {
        self.committed = committed.into_iter().map(|path| self.checkout.join(path)).collect();
    }

    /// Where the record with this name is, or would be made.
    pub fn find(&self, name: impl AsRef<Path>) -> PathBuf {
        let kept = self.folder.join(&name);
        let shown = self.shown_in.join(&name);
        let is_committed = self
            .committed
            .iter()
            .any(|path| path.starts_with(&shown) || shown.starts_with(path));
        if !kept.exists() && is_a_real_folder(&shown) && !is_committed {
            shown
        } else {
            kept
        }
    }

    /// Lists every record, in descending order of name.
    pub fn all(&self) -> Vec<PathBuf> {
        let records = self.names().into_iter().map(|name| self.find(name));
        records.filter(|record| record.is_dir()).collect()
    }

    /// The names that may be those of records, in descending order. None of them is looked at.
    pub fn names(&self) -> Vec<OsString> {
        let entries = files::entries(&self.folder).chain(files::entries(&self.shown_in));
        let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        names.sort_by(|left, right| right.cmp(left));
        names.dedup();
        names
    }

    /// Makes the folder for new records. Their raw captures may hold secrets, so it is the user's alone.
    pub fn prepare(&self) -> Result<()> {
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        made.with_context(|| format!("cannot create {}", self.folder.display()))?;
        files::make_folder(&self.shown_in)?;
        for (ignore, patterns) in [(".gitignore", "*\n"), ("../.gitignore", "/.gitignore\n/project.json\n")] {
            if !self.shown_in.join(ignore).exists() {
                files::replace(&self.shown_in.join(ignore), patterns)?;
            }
        }
        if self.folder == self.shown_in {
            return Ok(());
        }
        let path_to_checkout = self.relative(&self.checkout, &self.folder);
        let path_to_checkout = path_to_checkout.as_os_str().as_bytes();
        let checkout_path_file = self.folder.join(CHECKOUT_PATH_FILE);
        if !fs::read(&checkout_path_file).is_ok_and(|saved| saved == path_to_checkout) {
            files::replace(&checkout_path_file, path_to_checkout)?;
        }
        for record in self.all() {
            if let Some(name) = record.file_name() {
                self.move_and_link(name);
            }
        }
        Ok(())
    }

    /// Brings the links up to date, if there are any records.
    /// The records work without that, so a failure is passed over.
    pub fn refresh_links(&self) {
        if !self.all().is_empty() {
            self.prepare().ok();
        }
    }

    /// Like [`RecordsFolder::prepare`], but it looks at no record unless the checkout has lost its links, as to `git clean`.
    pub fn prepare_if_needed(&self) -> Result<()> {
        let is_prepared = self.folder.join(CHECKOUT_PATH_FILE).exists() && self.shown_in.join(".gitignore").exists();
        if is_prepared { Ok(()) } else { self.prepare() }
    }

    /// Brings the link to this record up to date. The record works without that, so a failure is passed over.
    pub fn refresh_link(&self, record: &Path) {
        if let Some(name) = record.file_name()
            && self.prepare_if_needed().is_ok()
            && self.folder.join(name) == record
            && self.folder != self.shown_in
        {
            self.move_and_link(name);
        }
    }

    /// Moves a record that is still in the checkout, as release 0.1.0 kept them, and links it.
    /// One that cannot be moved, as to another disk, is used where it is.
    fn move_and_link(&self, name: &OsStr) {
        let kept = self.folder.join(name);
        let shown = self.shown_in.join(name);
        if is_a_real_folder(&shown) && (kept.exists() || fs::rename(&shown, &kept).is_err()) {
            return;
        }
        let target = self.relative(&kept, &self.shown_in);
        if fs::read_link(&shown).ok().as_ref() != Some(&target) {
            fs::remove_file(&shown).ok();
            symlink(target, shown).ok();
        }
    }

    /// The way to `target` from the folder `start`. Within the checkout it is relative, and so survives a move.
    fn relative(&self, target: &Path, start: &Path) -> PathBuf {
        match (target.strip_prefix(&self.checkout), start.strip_prefix(&self.checkout)) {
            (Ok(down), Ok(up)) => up.iter().map(|_| Path::new("..")).collect::<PathBuf>().join(down),
            _ => target.to_owned(),
        }
    }
}

/// The checkout that `path` is a record of, if it is in one.
pub fn checkout_of(path: &Path) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    real.ancestors().find_map(|folder| {
        let path_to_checkout = fs::read(folder.join(CHECKOUT_PATH_FILE)).ok()?;
        Some(folder.join(OsStr::from_bytes(&path_to_checkout)))
    })
}

fn is_a_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
