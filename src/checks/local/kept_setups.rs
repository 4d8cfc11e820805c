//! The detected set-ups that a project keeps from one command to the next.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use crate::host::fs::files;
use crate::host::fs::lock::FileLock;

const FOLDER: &str = "setups";
/// The most that are kept, apart from those in use. The ones that were used last stay.
const MAX_KEPT: usize = 4;
/// Each user of a set-up holds a shared lock on this file in its folder.
const USERS: &str = "users";

/// The folder of one set-up, which nothing removes until this is dropped.
pub struct KeptSetup {
    pub place: PathBuf,
    _share: File,
}

impl KeptSetup {
    /// Takes a share in the folder that `key` names, which is made if need be.
    pub fn open(home: &Path, key: &str) -> Result<KeptSetup> {
        let _lock = lock(home)?;
        let place = home.join(FOLDER).join(key);
        files::make_folder(&place)?;
        let share = File::create(place.join(USERS))?;
        share.lock_shared()?;
        share.set_modified(SystemTime::now())?;
        Ok(KeptSetup { place, _share: share })
    }

    pub fn exists(home: &Path, key: &str) -> bool {
        home.join(FOLDER).join(key).exists()
    }
}

/// Removes the oldest set-ups beyond the bound.
pub fn trim(home: &Path) -> Result<()> {
    remove_beyond(home, MAX_KEPT)
}

/// Removes every set-up that no command is using.
pub fn clear(home: &Path) -> Result<()> {
    remove_beyond(home, 0)
}

fn remove_beyond(home: &Path, count: usize) -> Result<()> {
    let _lock = lock(home)?;
    let trash = home.join(FOLDER).with_extension("trash");
    let mut places: Vec<_> = files::paths_in(&home.join(FOLDER)).collect();
    places.sort_by_key(|place| fs::metadata(place.join(USERS)).and_then(|users| users.modified()).ok());
    for place in places.iter().rev().skip(count) {
        let is_in_use = File::open(place.join(USERS)).is_ok_and(|users| users.try_lock().is_err());
        if !is_in_use {
            // A removal that is cut short must not leave a part of a set-up to be taken for the whole.
            files::remove(&trash)?;
            fs::rename(place, &trash)?;
        }
    }
    files::remove(&trash)
}

fn lock(home: &Path) -> Result<FileLock> {
    FileLock::wait(&home.join(FOLDER).with_extension("lock"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_go_first_and_one_that_is_in_use_stays() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        let _in_use = KeptSetup::open(home, "used").unwrap();
        for key in ["a", "b", "c", "d", "e", "f", "a"] {
            KeptSetup::open(home, key).unwrap();
        }
        let left = || {
            let names = ["used", "a", "b", "c", "d", "e", "f"].into_iter();
            Vec::from_iter(names.filter(|key| KeptSetup::exists(home, key))).join(" ")
        };
        trim(home).unwrap();
        assert_eq!(left(), "used a d e f");
        clear(home).unwrap();
        assert_eq!(left(), "used");
    }
}
