//! What a tree needs in order to work at its own path, where the sandbox cannot show it at the project's.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::dependencies::DependencyPaths;
use super::tree::Tree;
use crate::host::fs::files;

impl Tree {
    /// Leads Git commands in the tree to its view, since no mount can put that in the place of its own Git folder.
    /// A link that is right already is left alone, because any write makes a scratch copy be reset.
    pub(super) fn link_to_view(&self) -> Result<()> {
        let link = self.dir.join(".git");
        let text = [b"gitdir: ", self.view().as_os_str().as_bytes(), b"\n"].concat();
        if files::read_end(&link, 1 << 16).is_ok_and(|(found, _)| found == text) {
            return Ok(());
        }
        files::remove(&link)?;
        Ok(fs::write(link, text)?)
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
