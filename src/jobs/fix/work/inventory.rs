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
use crate::jobs::fix::rules::record::FileModeAndDigest;
use crate::jobs::fix::rules::state::FixBaseline;
use crate::model::ids::sha256;

/// The files to look at, as paths below `root`.
pub struct FilesToScan {
    pub root: PathBuf,
    /// What is scanned, in order. In a checkout, some may be gone or be folders.
    pub own: Vec<PathBuf>,
    /// The files of submodules and nested repositories.
    foreign: Vec<PathBuf>,
    /// The folders of submodules and nested repositories.
    pub nested: Vec<PathBuf>,
    /// Secrets that are not committed. No launch is given them.
    pub private: Vec<PathBuf>,
}

/// The mode and the digest of each file in a tree, by its path.
#[derive(Clone, PartialEq)]
pub struct FileInventory(pub BTreeMap<PathBuf, FileModeAndDigest>);

impl FilesToScan {
    /// The paths that Git lists, with no further look at the disk.
    pub fn listed_in(repository: &Repository) -> Result<FilesToScan> {
        let FileListing {
            paths: mut own,
            private,
        } = repository.listing()?;
        own.sort_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
        Ok(FilesToScan {
            root: repository.root.clone(),
            own,
            foreign: Vec::new(),
            nested: Vec::new(),
            private,
        })
    }

    /// The files and links that are really in the checkout, with those of each repository within it.
    pub fn of_checkout(repository: &Repository) -> Result<FilesToScan> {
        let mut sources = FilesToScan::listed_in(repository)?;
        for path in std::mem::take(&mut sources.own) {
            let full_path = sources.root.join(&path);
            match full_path.symlink_metadata() {
                Ok(found) if found.is_file() || found.is_symlink() => sources.own.push(path),
                Ok(_) if full_path.join(".git").exists() => sources.add_nested(path)?,
                _ => {}
            }
        }
        Ok(sources)
    }

    fn add_nested(&mut self, path: PathBuf) -> Result<()> {
        let folder = self.root.join(&path);
        let repository = Repository::around(&folder)?;
        // A `.git` that is no repository leads back up to the outer one.
        if repository.root != folder {
            return Ok(());
        }
        let inner = FilesToScan::of_checkout(&repository)?;
        self.foreign.extend(inner.all().map(|below| path.join(below)));
        self.private.extend(inner.private.iter().map(|below| path.join(below)));
        self.nested.push(path);
        Ok(())
    }

    /// Whatever is in a copy of the checkout, whether or not it should be.
    pub fn of_copy(root: &Path, baseline: &FixBaseline) -> Result<FilesToScan> {
        let nested: Vec<_> = baseline.nested.iter().map(PathBuf::from).collect();
        let private = baseline.private.iter().map(PathBuf::from).collect();
        let mut all = Vec::new();
        for entry in files::walk(root, |_| true) {
            let (path, _) = entry.with_context(|| format!("cannot read {}", root.display()))?;
            all.push(path);
        }
        all.sort_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
        let (foreign, own) = all
            .into_iter()
            .partition(|path| nested.iter().any(|folder| path.starts_with(folder)));
        Ok(FilesToScan {
            root: root.into(),
            own,
            foreign,
            nested,
            private,
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.own.iter().chain(&self.foreign)
    }

    /// The files that a launch may be given, each with its mode and its content.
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
        self.own
            .binary_search_by(|own| own.as_os_str().cmp(path.as_ref()))
            .is_ok()
            && self
                .root
                .join(path)
                .symlink_metadata()
                .is_ok_and(|found| found.is_file())
    }

    pub fn inventory(&self) -> Result<FileInventory> {
        let read = |path: &&PathBuf| {
            let stamp = stamp_of(&self.root.join(path)).with_context(|| format!("cannot read {}", path.display()))?;
            Ok(Some(((*path).clone(), stamp)))
        };
        let paths: Vec<_> = self.all().collect();
        let stamps = on_every_core(&paths, read)?;
        Ok(FileInventory(stamps.into_iter().collect()))
    }
}

impl FileInventory {
    pub fn digest(&self) -> String {
        let mut hasher = Sha256::new();
        for (path, FileModeAndDigest { mode, sha256 }) in &self.0 {
            hasher.update([path.as_os_str().as_bytes(), format!("\0{mode:o} {sha256}\0").as_bytes()].concat());
        }
        hex::encode(hasher.finalize())
    }
}

pub fn stamp_of(file: &Path) -> std::io::Result<FileModeAndDigest> {
    let found = file.symlink_metadata()?;
    if found.is_symlink() {
        return Ok(FileModeAndDigest {
            mode: 0,
            sha256: sha256(fs::read_link(file)?.as_os_str().as_bytes()),
        });
    }
    Ok(FileModeAndDigest {
        mode: found.mode() & 0o7777,
        sha256: files::sha256(file)?,
    })
}
