//! The folders of a project's `farm run`s, each with a journal and its jobs' logs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use crate::host::fs::files;
use crate::jobs::farm::rules::JobList;
use crate::journal::database::{self, WriterLock};

const KEPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

fn folder(home: &str) -> PathBuf {
    Path::new(home).join("farm")
}

/// Newest first.
pub fn all(home: &str) -> Vec<PathBuf> {
    files::newest_first(&folder(home))
}

/// `key` is a digest of the jobs, and of the settings that their results rest on.
pub fn fresh(home: &str, key: &str) -> PathBuf {
    folder(home).join(format!("{}-{key}", Timestamp::now().strftime("%Y%m%d-%H%M%S%.6f")))
}

/// The last one with this key, if it is not finished. One that cannot be read is of no more use than none.
pub fn unfinished(home: &str, key: &str) -> Option<PathBuf> {
    let last = all(home).into_iter().find(|folder| folder.to_string_lossy().ends_with(key))?;
    database::read::<JobList>(&last).ok()?.is_some_and(|list| !list.is_finished()).then_some(last)
}

/// Returns the names of those that it removed.
pub fn remove_old(home: &str) -> Vec<String> {
    let idle = files::older_than(&folder(home), KEPT).filter(|folder| !WriterLock::is_held(folder));
    let removed = idle.filter(|folder| files::remove(folder).is_ok());
    removed.filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect()
}
