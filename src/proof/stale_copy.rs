//! Finds out whether the tests would run an installed or built copy of the changed code, and not the code itself.

use std::collections::BTreeSet;

use anyhow::Result;

use super::change::ChangeSide;
use super::layout::is_prose;
use super::runners::results::TestResults;
use super::suite_runner::SuiteRunner;
use crate::model::scope::{is_among, split, upwards};

const NATIVE_SOURCES: &str = "*.c *.cc *.cpp *.cxx *.h *.hpp *.pyx *.pxd *.rs *.f90";

/// Says why the tests would run a stale copy, and what to do about it. `changed` are the paths that differ in
/// `candidate`, and `runs` are of its suite.
pub fn find(
    suite_runner: &SuiteRunner,
    candidate: &ChangeSide,
    changed: &[&str],
    runs: [&TestResults; 2],
) -> Result<Option<String>> {
    if let Some(file) = changed
        .iter()
        .find(|file| runs.iter().any(|run| run.stale_files.contains(**file)))
    {
        return Ok(Some(format!(
            "The tests import an installed copy of {file}, and not the code under proof. Install the project in \
             editable form (pip install -e .), or give a --setup-command that does."
        )));
    }
    if suite_runner
        .check_runner
        .builds_each_revision(&suite_runner.dependencies)
    {
        return Ok(None);
    }
    if let Some(extension) = suite_runner.dependencies.extensions().next()
        && let Some(file) = changed.iter().find(|file| is_among(NATIVE_SOURCES, split(file).1))
    {
        return Ok(Some(format!(
            "The tests load {}, which was built before the change to {file}. Give a --setup-command that builds it.",
            extension.display()
        )));
    }
    copied_package(suite_runner, candidate, changed)
}

/// A package of the repository that another depends on, and that was installed as a copy and not as a link.
fn copied_package(suite_runner: &SuiteRunner, candidate: &ChangeSide, changed: &[&str]) -> Result<Option<String>> {
    let installed: Vec<_> = suite_runner
        .dependencies
        .entries
        .iter()
        .filter(|path| path.ends_with("node_modules"))
        .collect();
    if installed.is_empty() {
        return Ok(None);
    }
    let paths = candidate
        .entries
        .keys()
        .map(String::as_str)
        .filter(|path| split(path).1 == "package.json");
    let manifests = candidate.read(paths)?;
    let manifests: Vec<(&str, serde_json::Value)> = manifests
        .iter()
        .map(|(path, text)| (split(path).0, serde_json::from_slice(text).unwrap_or_default()))
        .collect();
    let mut local = BTreeSet::new();
    for (_, manifest) in &manifests {
        let wanted = ["dependencies", "devDependencies"]
            .iter()
            .filter_map(|key| manifest[key].as_object())
            .flatten();
        let is_local = |version: &str| version.starts_with("file:") || version.starts_with("workspace:");
        local.extend(
            wanted
                .filter(|(_, version)| version.as_str().is_some_and(is_local))
                .map(|(name, _)| name.as_str()),
        );
    }
    for file in changed.iter().filter(|file| !is_prose(file)) {
        let owner = upwards(split(file).0).find_map(|folder| manifests.iter().find(|(dir, _)| *dir == folder));
        let Some(name) = owner.and_then(|(_, manifest)| manifest["name"].as_str()) else {
            continue;
        };
        if !local.contains(name) {
            continue;
        }
        for folder in &installed {
            let copy = suite_runner.dependencies.root.join(folder).join(name);
            let is_a_copy = copy
                .canonicalize()
                .is_ok_and(|real| real.iter().any(|part| part == "node_modules"));
            if is_a_copy {
                return Ok(Some(format!(
                    "The tests import a copy of {file} from {}, and not the code under proof. Install {name} as a link.",
                    folder.join(name).display()
                )));
            }
        }
    }
    Ok(None)
}
