//! The project's warm build: what the build tools have cached from the trusted source, for every launch to start from.
//!
//! A launch gets a copy of it beside its tree. Only a job on the trusted source is copied back, so nothing that a
//! candidate has built outlives that candidate.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::build_cache::BuildCacheFolder;
use crate::checks::runner::CheckRunner;
use crate::git::file_times::FileTimes;
use crate::git::mirror;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, digest};
use crate::model::scope::{declares_dependencies, split};

const FOLDER: &str = "warm";
/// The times of the files that Cargo has built from. It is written last, so it also marks the warm build as whole.
const TIMES: &str = "times.json";
/// The folder of a cache, beside its tree or within `FOLDER`.
const CACHE: &str = "cache";
/// An older build is still used, but the source has moved on, so it is made again when there is a choice.
const FRESH_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// Says that the warm build has all that some commands build, with today's dependencies and toolchains.
pub struct WarmBuildMark(PathBuf);

impl WarmBuildMark {
    pub fn is_set(&self) -> bool {
        files::age_of(&self.0).is_some_and(|age| age < FRESH_FOR)
    }

    pub fn set(&self) -> Result<()> {
        for old in self
            .0
            .parent()
            .into_iter()
            .flat_map(|marks| files::older_than(marks, FRESH_FOR))
        {
            files::remove(&old)?;
        }
        files::put(&self.0, "")
    }
}

impl CheckRunner {
    pub fn warm_build_mark(&self, source: &Revision, commands: &[String]) -> Result<WarmBuildMark, Fault> {
        let manifests = self
            .repository
            .files(&source.tree)?
            .filter(|(path, _)| declares_dependencies(path));
        let manifests = Vec::from_iter(manifests.map(|(path, file)| (path, file.object)));
        let name = digest(&(manifests, commands, self.digest_of_toolchains()?), 16);
        Ok(WarmBuildMark(self.warm_folder().join("marks").join(name)))
    }

    /// Whether the warm build has anything for a command that runs without our hooks.
    pub(super) fn has_a_build_for_any_command(&self) -> bool {
        let cache = self.warm_folder().join(CACHE);
        ["cargo", "go", "jest"]
            .iter()
            .any(|part| files::entries(&cache.join(part)).next().is_some())
    }

    /// The build cache of a Builder's tree. It is made when that holds `source`, and then lasts as long as the tree.
    pub fn build_cache_of_a_builder(&self, tree: &Tree, source: &Revision) -> Result<Option<BuildCacheFolder>> {
        let folder = tree.place.join(CACHE);
        if folder.exists() {
            return Ok(Some(BuildCacheFolder(folder)));
        }
        // The times of the user's own files are not ours to set.
        if tree.is_checkout() || !self.has_a_build_for_any_command() || !tree.edited()?.is_empty() {
            return Ok(None);
        }
        self.copy_warm_build(tree, source).map(Some)
    }

    /// Puts a copy of the warm build in the place of the cache of `tree`, which holds `revision`.
    pub(super) fn copy_warm_build(&self, tree: &Tree, revision: &Revision) -> Result<BuildCacheFolder> {
        let _lock = FileLock::wait_to_read(&lock_of(&self.home))?;
        let folder = tree.place.join(CACHE);
        match self.times_of_the_warm_build() {
            Some(times) => {
                let stamp = tree.place.join("cached");
                mirror::refresh(&self.warm_folder(), &tree.place, &[CACHE.into()], &stamp, false)?;
                tree.take_file_times(revision, &times)?;
            }
            None => files::remove(&folder)?,
        }
        Ok(BuildCacheFolder(folder))
    }

    /// Makes `cache` the warm build. A job on the trusted `revision` has just ended in `tree`, and nothing else has
    /// written to that cache since it was copied.
    pub(super) fn keep_warm_build(&self, tree: &Tree, revision: &Revision, cache: &BuildCacheFolder) -> Result<()> {
        let mut times = FileTimes::default();
        if files::entries(&cache.0.join("cargo")).next().is_some() {
            if !tree.edited()?.iter().all(|path| split(path).1 == "Cargo.lock") {
                return Ok(());
            }
            times = tree.file_times(revision)?;
        }
        let _lock = FileLock::wait(&lock_of(&self.home))?;
        let warm = self.warm_folder();
        files::remove(&warm.join(TIMES))?;
        files::make_folder(&warm)?;
        mirror::update(&cache.0, &warm.join(CACHE))?;
        files::replace(&warm.join(TIMES), serde_json::to_vec(&times)?)
    }

    fn warm_folder(&self) -> PathBuf {
        self.home.join(FOLDER)
    }

    fn times_of_the_warm_build(&self) -> Option<FileTimes> {
        serde_json::from_slice(&fs::read(self.warm_folder().join(TIMES)).ok()?).ok()
    }
}

fn lock_of(home: &Path) -> PathBuf {
    home.join(FOLDER).with_extension("lock")
}

/// Removes the warm build from a project's state folder.
pub fn clear(home: &Path) -> Result<()> {
    let folder = home.join(FOLDER);
    if folder.exists() {
        let _lock = FileLock::wait(&lock_of(home))?;
        files::remove(&folder)?;
    }
    Ok(())
}
