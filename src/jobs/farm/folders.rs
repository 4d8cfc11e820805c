//! The folders of a project's `farm run`s, each with a journal and its jobs' logs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use crate::host::fs::files;
use crate::jobs::farm::rules::FarmRunState;
use crate::journal::database::{self, WriterLock};

const KEPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

fn folder(home: &str) -> PathBuf {
    Path::new(home).join("farm")
}

/// The folders of all of the project's lists, newest first.
pub fn all(home: &str) -> Vec<PathBuf> {
    files::newest_first(&folder(home))
}

/// The folder for a new list. `key` is a digest of the jobs, and of the settings that their results rest on.
pub fn fresh(home: &str, key: &str) -> PathBuf {
    folder(home).join(format!("{}-{key}", Timestamp::now().strftime("%Y%m%d-%H%M%S%.6f")))
}

/// The last list with this key, if it can be continued. One that cannot be read is treated as absent.
pub fn unfinished(home: &str, key: &str) -> Option<PathBuf> {
    let last = all(home)
        .into_iter()
        .find(|folder| folder.to_string_lossy().ends_with(key))?;
    let list = database::read::<FarmRunState>(&last).ok()??;
    if list.is_finished() || list.is_cancelled() {
        None
    } else {
        Some(last)
    }
}

/// Removes the lists that have been idle for a week, and returns their names.
pub fn remove_old(home: &str) -> Vec<String> {
    let mut removed = Vec::new();
    for old in files::older_than(&folder(home), KEPT) {
        if !WriterLock::is_held(&old)
            && files::remove(&old).is_ok()
            && let Some(name) = old.file_name().and_then(|name| name.to_str())
        {
            removed.push(name.to_owned());
        }
    }
    removed
}
