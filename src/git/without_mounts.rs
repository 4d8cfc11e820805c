//! What a tree needs in order to work at its own path, where the sandbox cannot show it at the project's.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::dependencies::DependencyPaths;
use super::tree::Tree;
use crate::host::fs::files;
use crate::host::sandbox::machine::{SettingsFileExposure, without_secrets};
use crate::host::sandbox::policy::{SandboxPathRule, SandboxPolicy};

/// All that reading a repository's history takes, besides its settings.
const HISTORY: [&str; 7] = ["objects", "refs", "packed-refs", "reftable", "shallow", "info", "lfs"];

impl Tree {
    /// Lets Git read the history in a launch. Git cannot work without its settings, and those may hold a password. In
    /// that case the tree is pointed at a Git folder of links, with a copy of the settings that has none.
    pub(super) fn show_git_without_mounts(&self, policy: &mut SandboxPolicy) -> Result<()> {
        let common = &self.repository.common_dir;
        policy.clear(common);
        policy.set(common, SandboxPathRule::Concealed);
        policy.set(&self.admin, SandboxPathRule::Read(self.admin.clone()));
        for name in HISTORY.iter().chain(&["HEAD"]) {
            policy.set(common.join(name), SandboxPathRule::Read(common.join(name)));
        }
        let SettingsFileExposure::CleanCopy(settings) = without_secrets(&common.join("config"), &self.admin)? else {
            policy.set(common.join("config"), SandboxPathRule::Read(common.join("config")));
            return Ok(());
        };
        let view = self.scratch_file("view");
        files::remove(&view)?;
        files::put(&view.join("HEAD"), fs::read(self.admin.join("HEAD"))?)?;
        for name in HISTORY {
            symlink(common.join(name), view.join(name))?;
        }
        symlink(self.admin.join("index"), view.join("index"))?;
        symlink(settings, view.join("config"))?;
        files::replace(
            &self.dir.join(".git"),
            [b"gitdir: ", view.as_os_str().as_bytes(), b"\n"].concat(),
        )
    }
}

impl DependencyPaths {
    /// Points the tree's copy of a virtualenv at the tree.
    /// Its scripts and editable installs name the folder that it was made in.
    pub fn relocate_virtualenv(&self, tree: &Tree) -> Result<()> {
        let Some(virtualenv) = self.virtualenv.as_ref().map(|path| tree.dir.join(path)) else {
            return Ok(());
        };
        let Some(from) = self.root.to_str() else { return Ok(()) };
        let Some(to) = tree.dir.to_str() else { return Ok(()) };
        let urls = as_a_url(&self.root).zip(as_a_url(&tree.dir));
        for file in files_that_name_a_path(&virtualenv) {
            // A link on the way could lead out of the tree.
            if !file.canonicalize().is_ok_and(|real| real == file) || !files::fits(&file, 1 << 20) {
                continue;
            }
            let text = files::text_or_empty(&file);
            let mut aimed = with_folder_replaced(&text, from, to);
            if let Some((from_url, to_url)) = &urls {
                aimed = with_folder_replaced(&aimed, from_url, to_url);
            }
            if aimed != text {
                fs::write(&file, aimed)?;
            }
        }
        Ok(())
    }
}

fn as_a_url(folder: &Path) -> Option<String> {
    url::Url::from_file_path(folder).ok().map(String::from)
}

/// The virtualenv's scripts, and whatever makes or describes an editable install.
fn files_that_name_a_path(virtualenv: &Path) -> Vec<PathBuf> {
    let mut found: Vec<_> = files::paths_in(&virtualenv.join("bin")).collect();
    let pythons = files::paths_in(&virtualenv.join("lib"));
    for entry in pythons.flat_map(|python| files::paths_in(&python.join("site-packages"))) {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".dist-info") {
            let origin = entry.join("direct_url.json");
            let about: Value = serde_json::from_str(&files::text_or_empty(&origin)).unwrap_or_default();
            if about["dir_info"]["editable"] == true {
                found.push(origin);
            }
        } else if name.ends_with(".pth") || name.ends_with(".egg-link") || name.starts_with("__editable__") {
            found.push(entry);
        }
    }
    found
}

/// A longer name that only begins with `from` is another folder.
fn with_folder_replaced(text: &str, from: &str, to: &str) -> String {
    let mut parts = text.split(from);
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        let is_whole = rest.is_empty() || rest.starts_with(['/', '\n', '\r', '\'', '"']);
        replaced += if is_whole { to } else { from };
        replaced += rest;
    }
    replaced
}
