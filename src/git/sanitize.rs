//! Makes a tree that a launch has written to safe for the runner's Git to read.
//!
//! Git waits for ever on a named pipe that is called `.gitignore`, and fails on a file that it may not open.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::tree::Tree;
use crate::host::fs::files;
use crate::model::scope::ENGINE_CONFIGURATION;

impl Tree {
    /// Goes through every folder but `spared`, and looks at no ordinary file, which keeps it cheaper than a `git
    /// status`.
    /// Returns what configures Git or an engine, at any depth, and the links in it.
    pub(super) fn sanitize(&self, spared: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        // Each folder comes with whether it is part of some configuration.
        let mut unvisited = vec![(PathBuf::new(), false)];
        while let Some((folder, is_configuration)) = unvisited.pop() {
            self.make_readable(&folder)?;
            for entry in files::entries(&self.dir.join(&folder)) {
                let Ok(kind) = entry.file_type() else { continue };
                let name = entry.file_name();
                let is_at_the_top = folder.as_os_str().is_empty();
                if is_at_the_top && (name == ".git" || (name == ".autocode" && self.is_checkout())) {
                    continue;
                }
                let configures = is_configuration || names_configuration(&name);
                if kind.is_file() && !configures && !name.as_bytes().starts_with(b".git") {
                    continue;
                }
                let path = folder.join(name);
                if configures && (!is_configuration || kind.is_symlink()) {
                    found.push(path.clone());
                }
                // A socket in the checkout may be a server's of the user's, and Git does not wait on one.
                let is_a_users_socket = kind.is_socket() && self.is_checkout();
                if kind.is_dir() {
                    if !spared.contains(&path) {
                        unvisited.push((path, configures));
                    }
                } else if !kind.is_symlink() && !is_a_users_socket {
                    self.make_readable(&path)?;
                }
            }
        }
        Ok(found)
    }

    /// Removes a special file, and gives anything else back to its owner. Git records neither.
    /// In the user's checkout, only what has changed since a Builder was given it is touched.
    pub(super) fn make_readable(&self, path: &Path) -> Result<()> {
        let path = self.dir.join(path);
        let Ok(found) = fs::symlink_metadata(&path) else {
            return Ok(());
        };
        let is_special = !found.is_dir() && !found.is_file() && !found.is_symlink();
        let needed = if found.is_dir() { 0o700 } else { 0o400 };
        let is_the_users = || self.is_checkout() && self.lent_at().is_none_or(|lent| files::changed_at(&found) < lent);
        let is_readable = !is_special && found.mode() & needed == needed;
        if is_readable || is_the_users() {
            return Ok(());
        }
        if is_special {
            return files::remove(&path);
        }
        // It fails for another user's file, which no launch can have made.
        fs::set_permissions(&path, Permissions::from_mode(found.mode() | needed)).ok();
        Ok(())
    }
}

fn names_configuration(name: &OsStr) -> bool {
    name == ".git" || ENGINE_CONFIGURATION.iter().any(|known| name == *known)
}
