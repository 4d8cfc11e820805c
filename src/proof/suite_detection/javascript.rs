//! Finds the commands that run a project's JavaScript tests.

use std::path::Path;

use serde_json::Value;

use super::build_step::TestedPackage;
use super::project_files::ProjectFiles;
use crate::checks::local::setup_detection::package_managers::node_program;
use crate::host::fs::files;
use crate::model::scope::{below, is_within, upwards};
use crate::proof::layout::{self, FileRole};
use crate::proof::runners::arguments::quote;
use crate::proof::suite::SuiteCommand;
use crate::proof::syntax::Language;

/// The ways to run a project's JavaScript tests.
pub(super) struct JavaScriptCommands {
    /// The outermost `test` scripts.
    pub detected: Vec<SuiteCommand>,
    /// Other ways to run the tests that those scripts may not name.
    pub spare: Vec<SuiteCommand>,
}

/// The `package.json` in `dir`, if it is there and is JSON.
fn read_manifest(dir: &Path) -> Option<Value> {
    serde_json::from_str(&files::text_or_empty(&dir.join("package.json"))).ok()
}

pub fn package_script(dir: &Path, name: &str) -> Option<String> {
    read_manifest(dir)?["scripts"][name].as_str().map(str::to_owned)
}

impl<'a> ProjectFiles<'a> {
    pub(super) fn javascript_commands(&self) -> JavaScriptCommands {
        let mut detected = Vec::<SuiteCommand>::new();
        let mut spare = Vec::new();
        let mut dirs = self.folders_with(&["package.json"]);
        let has_packages = dirs.iter().any(|dir| self.has_a_test_script(dir));
        if !has_packages {
            dirs.insert(self.package);
        }
        for dir in dirs {
            let mut lines = Vec::new();
            let has_a_script = self.has_a_test_script(dir);
            if has_a_script {
                lines.push(self.test_script(dir));
            }
            let uses_node_test = self
                .javascript_tests(dir)
                .any(|path| self.read("", path).contains("node:test"));
            // The root of a workspace with no script leaves the tests to its members.
            let has_own_tests = has_a_script || !has_packages || !dir.is_empty();
            if has_own_tests && uses_node_test {
                lines.push("node --test".to_owned());
            } else if has_own_tests && !has_a_script && self.uses_bun_test(dir) {
                lines.push("bun test".to_owned());
            }
            let mut commands = lines
                .into_iter()
                .map(|line| SuiteCommand::detected(dir, line, Language::JavaScript));
            let is_outermost = detected.iter().all(|other| !is_within(dir, &other.dir));
            if is_outermost && let Some(first) = commands.next() {
                detected.push(first);
            }
            spare.extend(commands);
        }
        if detected.is_empty() && self.javascript_tests(self.package).next().is_some() {
            detected.extend(
                upwards(self.package)
                    .skip(1)
                    .find_map(|dir| self.shared_javascript_command(dir)),
            );
        }
        JavaScriptCommands { detected, spare }
    }

    fn has_a_test_script(&self, dir: &str) -> bool {
        let Some(manifest) = read_manifest(&self.root.join(dir)) else {
            // A broken manifest may well have one, and the package manager will say what is wrong with the file.
            return dir == self.package && self.has(dir, "package.json") && self.javascript_tests(dir).next().is_some();
        };
        let script = manifest["scripts"]["test"].as_str();
        script.is_some_and(|script| !script.contains("no test specified"))
    }

    /// The command for the `test` script in `dir`, after the build that its tests import.
    fn test_script(&self, dir: &str) -> String {
        let program = node_program(self.root, dir);
        // `bun test` would start Bun's own runner instead.
        let test = format!("{program} {}", if program == "bun" { "run test" } else { "test" });
        let manifest = |folder| read_manifest(&self.root.join(folder)).unwrap_or_default();
        let folders = self.folders_with(&["package.json"]).into_iter();
        let package = TestedPackage {
            dir,
            manifests: folders
                .filter(|folder| is_within(folder, dir))
                .map(|folder| (folder, manifest(folder)))
                .collect(),
            paths: &self.paths,
            is_built_in_ci: self
                .declared
                .iter()
                .any(|declared| declared.dir == dir && declared.runs_script("build")),
        };
        match package.script_to_run_first(self.javascript_tests(dir).map(|path| self.read("", path))) {
            Some(script) => format!("{program} run {script} && {test}"),
            None => test,
        }
    }

    fn uses_bun_test(&self, dir: &str) -> bool {
        let is_a_bun_project = node_program(self.root, dir) == "bun";
        self.javascript_tests(dir).any(|path| {
            let text = self.read("", path);
            text.contains("bun:test") || is_a_bun_project && text.contains("expect(")
        })
    }

    /// The first few JavaScript files within `dir` that are not product code.
    fn javascript_tests(&self, dir: &str) -> impl Iterator<Item = &'a str> {
        let scripts = self
            .paths
            .iter()
            .copied()
            .filter(|path| Language::of(path) == Some(Language::JavaScript));
        scripts
            .filter(move |path| is_within(path, dir) && layout::role_in(self.package, path) != FileRole::Product)
            .take(20)
    }

    /// One Vitest or Jest in `dir`, above the packages, may serve them all. Either takes a folder as a filter.
    fn shared_javascript_command(&self, dir: &str) -> Option<SuiteCommand> {
        let folder = self.root.join(dir);
        let script = package_script(&folder, "test")?;
        let line = format!("npm test -- {}", quote(&format!("{}/", below(dir, self.package)?)));
        let takes_a_filter = |script: &str| script.contains("vitest") || script.contains("jest");
        // The script may hand over to another, as in `npm run unit`.
        let mut called = script
            .split_whitespace()
            .filter_map(|name| package_script(&folder, name));
        let is_fit = takes_a_filter(&script) || called.any(|other| takes_a_filter(&other));
        is_fit.then(|| SuiteCommand::detected(dir, line, Language::JavaScript))
    }
}
