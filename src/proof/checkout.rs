//! What the user's checkout holds beside its source, and a copy of that source lacks.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::change::ChangeSide;
use super::layout::{self, FileRole};
use super::runners::results::TestResults;
use super::syntax::Language;
use crate::checks::CheckRunner;
use crate::git::dependencies::{self, DependencyPaths};
use crate::model::scope::{is_among, split};

/// Ignored files that tools leave behind, and that no test needs from an earlier run.
const LEFTOVERS: &str = "__pycache__ *.pyc *.log .*_cache .coverage* coverage htmlcov .nyc_output .hypothesis .tox .nox \
    .autocode .idea .vscode .DS_Store target tmp";
/// A test may need such a folder to write into, and none of its content.
const SCRATCH_FOLDERS: &str = "tmp temp log logs";
/// How far one untracked folder is looked into.
const MAX_ENTRIES: usize = 200;

/// The ignored files and folders that a copy does not have.
pub fn left_out(check_runner: &CheckRunner, given: &DependencyPaths, side: &ChangeSide) -> Result<Vec<PathBuf>> {
    let mut ignored = dependencies::ignored_in_checkout(&check_runner.repository, check_runner.workspace.place())?;
    ignored.retain(|path| {
        // A worker has only what its set-up makes.
        let is_given =
            check_runner.settings.farm.is_none() && given.entries.iter().any(|entry| path.starts_with(entry));
        let is_a_leftover = is_among(LEFTOVERS, &path.file_name().unwrap_or_default().to_string_lossy());
        !is_given && !is_a_leftover && !path.to_str().is_some_and(|path| side.entries.contains_key(path))
    });
    Ok(ignored)
}

/// The folders that a copy gets with nothing in them. Git has no record of a folder that holds no tracked file.
pub fn empty_folders(check_runner: &CheckRunner) -> Result<Vec<String>> {
    let root = &check_runner.repository.root;
    let mut found = Vec::new();
    for entry in dependencies::untracked_in_checkout(&check_runner.repository, check_runner.workspace.place())? {
        let path = root.join(&entry);
        if let Some(folders) = only_folders_in(&path) {
            found.extend(
                folders
                    .iter()
                    .flat_map(|folder| folder.strip_prefix(root))
                    .map(Path::to_owned),
            );
        } else if is_among(SCRATCH_FOLDERS, split(&entry.to_string_lossy()).1) && path.is_dir() {
            found.push(entry);
        }
    }
    let names = found
        .into_iter()
        .filter_map(|path| path.into_os_string().into_string().ok());
    Ok(names.take(MAX_ENTRIES).collect())
}

/// Lists `path` and the folders below it. Returns `None` if it is or holds anything other than a folder.
fn only_folders_in(path: &Path) -> Option<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in walk(path) {
        if !entry.file_type().is_dir() {
            return None;
        }
        folders.push(entry.into_path());
    }
    Some(folders)
}

/// Those of `left_out` that hold test files and lie beside the tests in `results`, where a runner would find them too.
pub fn ignored_tests<'a>(root: &Path, left_out: &'a [PathBuf], results: &TestResults) -> Vec<&'a str> {
    let is_a_test_file = |file: walkdir::DirEntry| {
        let name = file.file_name().to_string_lossy();
        let is_run = results
            .calls
            .iter()
            .any(|call| call.runner.language == Language::of(&name));
        is_run && file.file_type().is_file() && layout::role_of(&name) == FileRole::Test
    };
    let is_beside_tests = |entry: &&str| {
        let (folder, name) = split(entry);
        // Tests at the top would have every ignored folder of the project beside them.
        let is_too_wide = folder.is_empty() && root.join(entry).is_dir();
        let mut homes = results.tests.values().flat_map(|case| &case.homes);
        !is_too_wide && !name.starts_with('.') && homes.any(|home| home == folder || split(home).0 == folder)
    };
    let entries = left_out
        .iter()
        .filter(|entry| !dependencies::is_a_build(root, entry))
        .flat_map(|path| path.to_str());
    entries
        .filter(|entry| walk(&root.join(entry)).any(is_a_test_file))
        .filter(is_beside_tests)
        .collect()
}

fn walk(path: &Path) -> impl Iterator<Item = walkdir::DirEntry> + use<> {
    WalkDir::new(path)
        .follow_root_links(false)
        .into_iter()
        .take(MAX_ENTRIES)
        .flatten()
}
