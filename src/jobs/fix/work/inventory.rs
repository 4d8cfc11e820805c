//! A folder's files as they are on disk: each one's path, mode and SHA-256.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::git::raw_files::{self, FileListing};
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::process::cores::on_every_core;
use crate::jobs::fix::rules::machine::Baseline;
use crate::jobs::fix::rules::record::FileStamp;
use crate::model::ids::sha256;

/// The files to look at, as paths below `root`.
pub struct Sources {
    pub root: PathBuf,
    /// What is scanned, in order. In a checkout, some may be gone or be folders.
    pub own: Vec<PathBuf>,
    /// The files of submodules and nested repositories.
    foreign: Vec<PathBuf>,
    /// Their folders.
    pub nested: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub struct Inventory(pub BTreeMap<PathBuf, FileStamp>);

impl Sources {
    /// With no look at the disk beyond Git's own.
    pub fn listed_in(repository: &Repository) -> Result<Sources> {
        let FileListing { paths: mut own, private } = repository.listing()?;
        own.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        Ok(Sources { root: repository.root.clone(), own, foreign: Vec::new(), nested: Vec::new(), private })
    }

    /// Just the files and links that are there, with those of each repository within.
    pub fn of_checkout(repository: &Repository) -> Result<Sources> {
        let mut sources = Sources::listed_in(repository)?;
        for path in std::mem::take(&mut sources.own) {
            let whole = sources.root.join(&path);
            match whole.symlink_metadata() {
                Ok(found) if found.is_file() || found.is_symlink() => sources.own.push(path),
                Ok(_) if whole.join(".git").exists() => {
                    let inner = Repository::around(&whole)?;
                    // A `.git` that is no repository leads back up to this one.
                    if inner.root == whole {
                        let inner = Sources::of_checkout(&inner)?;
                        sources.foreign.extend(inner.all().map(|below| path.join(below)));
                        sources.private.extend(inner.private.iter().map(|below| path.join(below)));
                        sources.nested.push(path);
                    }
                }
                _ => {}
            }
        }
        Ok(sources)
    }

    /// Whatever is in a copy of the checkout, whether or not it should be.
    pub fn of_copy(root: &Path, baseline: &Baseline) -> Result<Sources> {
        let paths = |names: &[String]| names.iter().map(PathBuf::from).collect::<Vec<_>>();
        let (nested, found) = (paths(&baseline.nested), files::walk(root, |_| true).map(|entry| Ok(entry?.0)));
        let mut all = found.collect::<Result<Vec<_>>>().with_context(|| format!("cannot read {}", root.display()))?;
        all.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        let (foreign, own) = all.into_iter().partition(|path| nested.iter().any(|folder| path.starts_with(folder)));
        Ok(Sources { root: root.into(), own, foreign, nested, private: paths(&baseline.private) })
    }

    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.own.iter().chain(&self.foreign)
    }

    /// Those that a launch may be given, each with its content.
    pub fn public(&self) -> impl Iterator<Item = (&Path, std::io::Result<(u32, Vec<u8>)>)> {
        self.public_among(self.all().map(PathBuf::as_path))
    }

    pub fn public_among<'a>(
        &'a self,
        paths: impl Iterator<Item = &'a Path>,
    ) -> impl Iterator<Item = (&'a Path, std::io::Result<(u32, Vec<u8>)>)> {
        let public = paths.filter(|path| self.private.iter().all(|private| private != path));
        public.map(|path| (path, raw_files::read(&self.root.join(path))))
    }

    /// Whether it is a regular file of the project's own.
    pub fn has_file(&self, path: &str) -> bool {
        self.own.binary_search_by(|own| own.as_os_str().cmp(path.as_ref())).is_ok()
            && self.root.join(path).symlink_metadata().is_ok_and(|found| found.is_file())
    }

    pub fn inventory(&self) -> Result<Inventory> {
        let read = |path: &&PathBuf| {
            let stamp = stamp_of(&self.root.join(path)).with_context(|| format!("cannot read {}", path.display()))?;
            Ok(Some(((*path).clone(), stamp)))
        };
        Ok(Inventory(on_every_core(&self.all().collect::<Vec<_>>(), read)?.into_iter().collect()))
    }
}

impl Inventory {
    pub fn digest(&self) -> String {
        let mut hasher = Sha256::new();
        for (path, FileStamp { mode, sha256 }) in &self.0 {
            hasher.update([path.as_os_str().as_bytes(), format!("\0{mode:o} {sha256}\0").as_bytes()].concat());
        }
        hex::encode(hasher.finalize())
    }
}

pub fn stamp_of(file: &Path) -> std::io::Result<FileStamp> {
    let found = file.symlink_metadata()?;
    if found.is_symlink() {
        return Ok(FileStamp { mode: 0, sha256: sha256(fs::read_link(file)?.as_os_str().as_bytes()) });
    }
    Ok(FileStamp { mode: found.mode() & 0o7777, sha256: files::sha256(file)? })
}
