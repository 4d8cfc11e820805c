//! Keeps the packed history of recent bases, so that a new base costs only what was committed since.
//!
//! An entry is a folder whose packs hold all that one commit leads to, and nothing else. It shares the packs of an
//! ancestor's entry by hard links, so any entry can be removed without harm to another or to a launch.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use once_cell::sync::OnceCell;

use super::history_pack::{packs_by_size, share_packs};
use super::history_refs::RefListing;
use super::repository::Repository;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::model::ids::{CommitId, digest};

const FOLDER: &str = "history";
const LOCK: &str = "history.lock";
/// For each repository. Those that were used longest ago are removed.
const MAX_ENTRIES: usize = 8;
/// Git slows down with each pack that it must search, so an entry that reaches this many has its small ones joined.
const MAX_PACKS: usize = 16;
/// The first pack ends this many commits before the base, so that branches which fork nearby can share it.
const RECENT_COMMITS: usize = 200;

/// The history that every launch of one job may read, which is that of the job's base.
pub struct HistoryCache {
    pub(super) base: CommitId,
    home: PathBuf,
    /// The repository's branches and tags, as the first launch found them.
    refs: OnceCell<RefListing>,
}

impl HistoryCache {
    /// `home` is the project's folder within the state folder.
    pub fn new(repository: &Repository, home: &Path, base: CommitId) -> HistoryCache {
        // A raw store is a cache itself, and its history goes when it does.
        let is_a_raw_store = repository.origin.is_some();
        HistoryCache {
            base,
            home: if is_a_raw_store {
                repository.common_dir.clone()
            } else {
                home.into()
            },
            refs: OnceCell::new(),
        }
    }

    /// The cache for a submodule that is at `base`.
    pub(super) fn of_submodule(&self, base: CommitId) -> HistoryCache {
        HistoryCache {
            base,
            home: self.home.clone(),
            refs: OnceCell::new(),
        }
    }

    /// Gives the Git folder `to` the history of `commit`, with the branches and tags that lie within it.
    pub(super) fn share(&self, repository: &Repository, commit: &CommitId, to: &Path) -> Result<()> {
        let refs = self.refs.get_or_try_init(|| RefListing::of(repository))?;
        files::make_folder(&self.home)?;
        let _lock = FileLock::wait(&self.home.join(LOCK))?;
        let name = digest(&repository.common_dir.as_os_str().as_bytes(), 12);
        let entries = HistoryEntries {
            repository,
            folder: self.home.join(FOLDER).join(name),
            extent: extent(repository, commit),
        };
        let entry = entries.obtain(commit)?;
        share_packs(&entry, to)?;
        refs.share(&entry, commit, to)
    }
}

/// Removes a project's cache. A launch that is at work keeps the packs that it has.
pub fn clear(home: &Path) -> Result<()> {
    let _lock = FileLock::wait(&home.join(LOCK))?;
    let removed = home.join(FOLDER).with_extension("removed");
    files::remove(&removed)?;
    if home.join(FOLDER).exists() {
        // A removal that is cut short must not leave an entry that lacks some of its packs.
        fs::rename(home.join(FOLDER), &removed)?;
    }
    files::remove(&removed)
}

/// A digest of how much of the history of `commit` is there. It changes when a shallow or partial clone gets more.
fn extent(repository: &Repository, commit: &CommitId) -> String {
    let read = |name: &str| fs::read_to_string(repository.common_dir.join(name)).unwrap_or_default();
    let mut shallow = read("shallow");
    // A worker adds to this list with each job, which changes nothing for a commit that is on it.
    if shallow.contains(&commit.0) {
        shallow.clone_from(&commit.0);
    }
    let promisor_packs = repository.promisor_packs();
    let fetched: Vec<_> = promisor_packs.iter().map(|pack| pack.file_name()).collect();
    digest(&(shallow, read("info/grafts"), fetched), 12)
}

/// The entries of one repository, while the cache is locked.
struct HistoryEntries<'a> {
    repository: &'a Repository,
    folder: PathBuf,
    /// Only the entries that were made at this extent are used.
    extent: String,
}

impl HistoryEntries<'_> {
    fn path_of(&self, commit: &str) -> PathBuf {
        self.folder.join(format!("{}-{commit}", self.extent))
    }

    /// The entry of `commit`, which is made if need be.
    fn obtain(&self, commit: &CommitId) -> Result<PathBuf> {
        let entry = self.path_of(&commit.0);
        if entry.exists() {
            mark_as_used(&entry)?;
            return Ok(entry);
        }
        // A base may be a snapshot that nothing will descend from. The next is likely to share the user's own commits.
        let shared = self.ask("merge-base", &["HEAD", &commit.0])?;
        let shared = shared.unwrap_or(commit.0.clone());
        let mut ancestor = self.fullest_ancestor(&commit.0)?;
        let mut steps = Vec::new();
        if ancestor.is_none() {
            steps.extend(self.ask("rev-parse -q --verify", &[&format!("{shared}~{RECENT_COMMITS}")])?);
        }
        let lacks_shared = match &ancestor {
            Some(ancestor) => shared != commit.0 && *ancestor != shared && self.is_ancestor(ancestor, &shared)?,
            None => shared != commit.0,
        };
        if lacks_shared {
            steps.push(shared);
        }
        steps.push(commit.0.clone());
        for step in steps {
            self.make(&step, ancestor.as_deref())?;
            ancestor = Some(step);
        }
        self.remove_least_used()?;
        Ok(entry)
    }

    /// Of the ancestors of `commit` that have an entry, the one that has the most history.
    fn fullest_ancestor(&self, commit: &str) -> Result<Option<String>> {
        let mut tips = Vec::new();
        for entry in files::paths_in(&self.folder) {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            if let Some(tip) = name.strip_prefix(&format!("{}-", self.extent)) {
                let objects: u64 = packs_by_size(&entry)?.iter().map(|(objects, _)| objects).sum();
                tips.push((objects, tip.to_owned()));
            }
        }
        tips.sort();
        // The smallest is what a branch that forks early is built on, so it is kept too.
        if let Some((_, smallest)) = tips.first() {
            mark_as_used(&self.path_of(smallest))?;
        }
        for (_, tip) in tips.into_iter().rev() {
            if self.is_ancestor(&tip, commit)? {
                mark_as_used(&self.path_of(&tip))?;
                return Ok(Some(tip));
            }
        }
        Ok(None)
    }

    fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(self.ask("merge-base --is-ancestor", &[older, newer])?.is_some())
    }

    /// What Git prints, or `None` if it says no. A replacement could make any commit look like an ancestor.
    fn ask(&self, command: &str, arguments: &[&str]) -> Result<Option<String>> {
        let git = self.repository.git().env("GIT_NO_REPLACE_OBJECTS", "1");
        let output = git.command(command).args(arguments).attempt()?;
        let text = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        Ok(output.status.success().then_some(text))
    }

    /// Makes the entry of `commit` from that of `ancestor`. It appears whole or not at all.
    fn make(&self, commit: &str, ancestor: Option<&str>) -> Result<()> {
        let draft = self.folder.join("draft");
        files::remove(&draft)?;
        let mut revisions = vec![commit.to_owned()];
        if let Some(ancestor) = ancestor {
            revisions.push(format!("^{ancestor}"));
            share_packs(&self.path_of(ancestor), &draft)?;
        }
        if let Err(error) = self.extend(&draft, &revisions) {
            // A pack that filled the disk must not keep it full.
            files::remove(&draft)?;
            return Err(error.context("cannot pack the history that agents and checks may read"));
        }
        let entry = self.path_of(commit);
        files::remove(&entry)?;
        fs::rename(&draft, &entry)?;
        mark_as_used(&entry)
    }

    fn extend(&self, draft: &Path, revisions: &[String]) -> Result<()> {
        self.repository.pack_history(revisions, draft, true)?;
        if packs_by_size(draft)?.len() >= MAX_PACKS {
            self.repository.join_small_packs(draft)?;
        }
        Ok(())
    }

    /// Entries of an earlier extent share no pack with the later ones, so fewer of them are kept.
    fn remove_least_used(&self) -> Result<()> {
        let mut entries: Vec<_> = files::paths_in(&self.folder).collect();
        entries.sort_by_cached_key(|entry| Reverse(entry.metadata().and_then(|found| found.modified()).ok()));
        for (rank, entry) in entries.iter().enumerate() {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let most = if name.starts_with(&self.extent) {
                MAX_ENTRIES
            } else {
                MAX_ENTRIES / 2
            };
            if rank >= most {
                // As in `clear`, the entry loses its name before it loses a pack.
                let draft = self.folder.join("draft");
                fs::rename(entry, &draft)?;
                files::remove(&draft)?;
            }
        }
        Ok(())
    }
}

fn mark_as_used(entry: &Path) -> Result<()> {
    Ok(File::open(entry)?.set_modified(SystemTime::now())?)
}
