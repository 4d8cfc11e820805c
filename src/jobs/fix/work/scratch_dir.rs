//! Where a scan or a fix keeps its trees, and how those of processes that are gone are removed.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::repository::Repository;
use crate::git::{raw_files, scratch_copies, workspace};
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::model::ids::RunId;

/// The folder for one process's trees. It goes when the process ends, or else when the next one starts.
pub struct ScratchDir {
    pub id: RunId,
    pub folder: PathBuf,
    _lock: Lock,
}

impl ScratchDir {
    pub fn claim(home: &str) -> Result<ScratchDir> {
        let _turn = sweep(Path::new(home))?;
        let id = RunId(std::process::id().to_string() + &jiff::Timestamp::now().strftime("-%s%f").to_string());
        let folder = workspace::place(home, &id);
        files::make_folder(&folder)?;
        Ok(ScratchDir { _lock: Lock::wait(&folder.join("lock"))?, id, folder })
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        files::remove(&self.folder).ok();
    }
}

/// Removes the places of processes that are gone. No other is made while the lock is held.
fn sweep(home: &Path) -> Result<Lock> {
    let turn = Lock::wait(&home.join("runs.lock"))?;
    let places = files::paths_in(&home.join("runs"));
    places.filter(|place| !Lock::is_held(&place.join("lock"))).try_for_each(|place| files::remove(&place))?;
    Ok(turn)
}

/// Removes the project's raw store, copies and images, unless a scan or a fix is using them.
pub fn clean(repository: &Repository) -> Result<()> {
    let home = raw_files::home_of(repository)?;
    if home.exists() {
        let _turn = sweep(&home)?;
        if std::fs::read_dir(home.join("runs")).into_iter().flatten().next().is_none() {
            scratch_copies::drain(&home)?;
            ["store", "images"].iter().try_for_each(|name| files::remove(&home.join(name)))?;
        }
    }
    Ok(())
}
