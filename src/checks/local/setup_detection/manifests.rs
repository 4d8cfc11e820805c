//! The paths of a revision or of the checkout, with the text of each file that set-up detection reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::Result;

use super::package_managers::{ecosystems, is_named};
use crate::git::compose::TreeEntry;
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::model::ci_workflow;
use crate::model::ids::{TreeId, digest};
use crate::model::scope::{is_within, split};

const MAX_FILE_MIB: u64 = 64;
/// This many Python test files are read, to tell their runner, and as many packages' `__init__.py`.
const SAMPLES: usize = 8;

/// What set-up detection knows of a project's files. Every path is from the top of the repository.
pub struct ProjectManifests {
    paths: BTreeSet<String>,
    texts: BTreeMap<String, String>,
}

/// The files of a Git tree, before any is read.
pub struct ListedTree<'a> {
    repository: &'a Repository,
    files: BTreeMap<String, TreeEntry>,
}

impl<'a> ListedTree<'a> {
    pub fn of(repository: &'a Repository, tree: &TreeId) -> Result<Self> {
        let files = repository.files(tree)?.collect();
        Ok(ListedTree { repository, files })
    }

    /// Two trees with one digest have the same installs. A mutant has that of its source.
    pub fn digest(&self) -> String {
        let inputs = self.files.iter().filter(|(path, _)| is_an_input(path));
        let objects: Vec<_> = inputs.map(|(_, file)| &file.object).collect();
        digest(&(Vec::from_iter(self.files.keys()), objects), 16)
    }

    pub fn read(self) -> Result<ProjectManifests> {
        let paths = self.files.keys().cloned().collect();
        let wanted = files_to_read(&paths);
        let entries: Vec<_> = wanted.iter().map(|path| &self.files[path]).collect();
        let texts = self.repository.contents(&entries)?.into_iter().map(as_text);
        Ok(ProjectManifests {
            texts: wanted.into_iter().zip(texts).collect(),
            paths,
        })
    }
}

impl ProjectManifests {
    pub fn of_checkout(repository: &Repository) -> Result<ProjectManifests> {
        let paths = repository.checkout_files()?.into_iter().collect();
        let read = |path: String| {
            let bytes = read_if_regular(&repository.root.join(&path))?;
            Some((path, as_text(bytes)))
        };
        Ok(ProjectManifests {
            texts: files_to_read(&paths).into_iter().filter_map(read).collect(),
            paths,
        })
    }

    #[cfg(test)]
    pub fn of_texts(files: &[(&str, &str)]) -> ProjectManifests {
        let paths = files.iter().map(|(path, _)| path.to_string()).collect();
        let wanted = files_to_read(&paths);
        let texts = files
            .iter()
            .map(|(path, text)| (path.to_string(), as_text(text.as_bytes().into())));
        ProjectManifests {
            texts: texts.filter(|(path, _)| wanted.contains(path)).collect(),
            paths,
        }
    }

    /// The paths at any depth below `dir`.
    pub fn within<'a>(&'a self, dir: &'a str) -> impl Iterator<Item = &'a str> {
        let paths = self.paths.iter().map(String::as_str);
        paths.filter(move |path| is_within(path, dir))
    }

    /// The paths and texts of the files below `dir` that have been read.
    pub fn texts_within<'a>(&'a self, dir: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let texts = self.texts.iter().map(|(path, text)| (path.as_str(), text.as_str()));
        texts.filter(move |(path, _)| is_within(path, dir))
    }

    pub fn get(&self, dir: &str, name: &str) -> Option<&str> {
        self.texts.get(&path_in(dir, name)).map(String::as_str)
    }

    /// A file's text, which is empty if there is no such file.
    pub fn text(&self, dir: &str, name: &str) -> &str {
        self.get(dir, name).unwrap_or_default()
    }
}

pub fn path_in(dir: &str, name: &str) -> String {
    if dir.is_empty() {
        name.to_owned()
    } else {
        format!("{dir}/{name}")
    }
}

pub fn is_a_python_test(path: &str) -> bool {
    let name = split(path).1;
    name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py"))
}

fn is_an_input(path: &str) -> bool {
    let is_a_list = path.contains("requirements") && (path.ends_with(".txt") || path.ends_with(".in"));
    let is_in_the_table = || {
        let mut all = ecosystems().iter();
        all.any(|ecosystem| is_named(&ecosystem.manifests, path) || is_named(&ecosystem.inputs, path))
    };
    (is_a_list || is_in_the_table() || ci_workflow::is_a_workflow(path)) && !path.contains("node_modules/")
}

fn files_to_read(paths: &BTreeSet<String>) -> Vec<String> {
    let tests = paths.iter().filter(|path| is_a_python_test(path)).take(SAMPLES);
    let inputs = paths.iter().filter(|path| is_an_input(path));
    let is_a_top_package = |path: &&String| split(path).1 == "__init__.py" && path.matches('/').count() == 1;
    let packages = paths.iter().filter(is_a_top_package).take(SAMPLES);
    inputs.chain(tests).chain(packages).cloned().collect()
}

fn read_if_regular(path: &Path) -> Option<Vec<u8>> {
    if !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    files::read_bytes(File::open(path).ok()?, MAX_FILE_MIB).ok()
}

/// The same text however it was saved. PowerShell writes `pip freeze > requirements.txt` as UTF-16.
fn as_text(bytes: Vec<u8>) -> String {
    let text = match bytes.strip_prefix(b"\xff\xfe") {
        Some(rest) => {
            let units = rest.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair));
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        }
        None => String::from_utf8_lossy(&bytes).into_owned(),
    };
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
