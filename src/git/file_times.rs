//! The times of a tree's files, by which Cargo tells whether a build that was made in another tree still holds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::tree::Tree;
use crate::model::ids::Revision;

/// The Git object and the modification time of each file of a tree.
#[derive(Default, Serialize, Deserialize)]
pub struct FileTimes(BTreeMap<String, (String, SystemTime)>);

impl Tree {
    /// The times of the files, which hold `revision`.
    pub fn file_times(&self, revision: &Revision) -> Result<FileTimes> {
        let mut times = BTreeMap::new();
        for (path, entry) in self.repository.files(&revision.tree)? {
            if let Ok(time) = fs::symlink_metadata(self.dir.join(&path)).and_then(|file| file.modified()) {
                times.insert(path, (entry.object, time));
            }
        }
        Ok(FileTimes(times))
    }

    /// Makes the tree, which holds `revision`, look as if the tree of `earlier` had just been edited into it. A file
    /// that is the same in both gets its earlier time, and any other gets the present one.
    pub fn take_file_times(&self, revision: &Revision, earlier: &FileTimes) -> Result<()> {
        if earlier.0.is_empty() {
            return Ok(());
        }
        let now = SystemTime::now();
        let entries = self.repository.entries(&revision.tree)?;
        for (path, entry) in entries.iter().filter(|(_, entry)| entry.is_file()) {
            let kept = earlier.0.get(path).filter(|(object, _)| *object == entry.object);
            set_time(&self.dir.join(path), kept.map_or(now, |(_, time)| *time))?;
        }
        // A build script may watch a whole folder, of which only the time shows that a file has gone.
        for path in earlier.0.keys().filter(|path| !entries.contains_key(*path)) {
            for folder in Path::new(path).ancestors().skip(1) {
                set_time(&self.dir.join(folder), now)?;
            }
        }
        for submodule in revision.submodules.keys() {
            for file in WalkDir::new(self.dir.join(submodule)).follow_root_links(false) {
                set_time(file?.path(), now)?;
            }
        }
        // Otherwise the next checkout would take each file with another time for an edit, and write it anew.
        self.git().command("update-index -q --refresh").attempt()?;
        Ok(())
    }
}

/// A link is left alone, and so is anything behind one.
fn set_time(path: &Path, time: SystemTime) -> Result<()> {
    let Ok(found) = fs::symlink_metadata(path) else {
        return Ok(());
    };
    if found.modified()? != time && (found.is_file() || found.is_dir()) && path.canonicalize()? == path {
        File::open(path)?.set_modified(time)?;
    }
    Ok(())
}
