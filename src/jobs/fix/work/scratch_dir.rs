//! Where a scan or a fix keeps its trees, and how those of processes that are gone are removed.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::checks::local::kept_setups;
use crate::git::repository::Repository;
use crate::git::{raw_files, scratch_copies, workspace};
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::model::ids::RunId;

/// The folder for one process's trees. It goes when the process ends, or else when the next one starts.
pub struct ScratchDir {
    pub id: RunId,
    pub folder: PathBuf,
    _lock: FileLock,
}

impl ScratchDir {
    pub fn claim(home: &str) -> Result<ScratchDir> {
        let _runs_lock = remove_abandoned(Path::new(home))?;
        let id = RunId(format!(
            "{}{}",
            std::process::id(),
            jiff::Timestamp::now().strftime("-%s%f")
        ));
        let folder = workspace::place(home, &id);
        files::make_folder(&folder)?;
        let lock = FileLock::wait(&folder.join("lock"))?;
        Ok(ScratchDir {
            id,
            folder,
            _lock: lock,
        })
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        files::remove(&self.folder).ok();
    }
}

/// Removes the folders of processes that are gone. No new folder is made while the lock that it returns is held.
fn remove_abandoned(home: &Path) -> Result<FileLock> {
    let runs_lock = FileLock::wait(&home.join("runs.lock"))?;
    for folder in files::paths_in(&home.join("runs")) {
        if !FileLock::is_held(&folder.join("lock")) {
            files::remove(&folder)?;
        }
    }
    Ok(runs_lock)
}

/// Removes the project's raw store, copies, set-ups and images, unless a scan or a fix is using them.
pub fn clean(repository: &Repository) -> Result<()> {
    let home = raw_files::home_of(repository)?;
    if !home.exists() {
        return Ok(());
    }
    let _runs_lock = remove_abandoned(&home)?;
    let is_in_use = std::fs::read_dir(home.join("runs")).is_ok_and(|mut entries| entries.next().is_some());
    if !is_in_use {
        scratch_copies::drain(&home)?;
        kept_setups::clear(&home)?;
        files::remove(&home.join("store"))?;
        files::remove(&home.join("images"))?;
    }
    Ok(())
}
