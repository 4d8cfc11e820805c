//! Finds the commands that run a project's tests, or those of one package in it, from its files.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::build_step::TestedPackage;
use super::declared_commands::{self, DeclaredCommand, PythonTests};
use super::layout::{self, FileRole, PYTHON_MANIFESTS};
use super::runners::arguments::quote;
use super::suite::{AvailableSuiteCommands, SuiteCommand};
use super::syntax::Language;
use super::{java_detection, makefile, other_suites};
use crate::checks::local::setup_detection::manifests::is_a_python_test;
use crate::checks::local::setup_detection::package_managers::node_program;
use crate::checks::local::setup_detection::projects::is_the_projects;
use crate::git::dependencies::DependencyPaths;
use crate::git::repository::Repository;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::model::ci_workflow;
use crate::model::package::{in_folder, test_command, test_folder};
use crate::model::scope::{below, is_within, split, upwards};
use crate::model::settings::Settings;

/// A tree on disk. Every path here is from its top.
#[derive(Clone)]
pub struct ProjectFiles<'a> {
    pub root: &'a Path,
    /// The package's folder, which is empty for the whole tree.
    package: &'a str,
    /// The package's files.
    paths: Vec<&'a str>,
    virtualenv: Option<&'a Path>,
    /// Whether a detected set-up has made the virtualenv, so that the base may have none.
    virtualenv_is_new: bool,
    /// What tox and CI run within the package.
    declared: Vec<DeclaredCommand>,
}

/// The ways to run a project's JavaScript tests.
struct JavaScriptCommands {
    /// The outermost `test` scripts.
    detected: Vec<SuiteCommand>,
    /// Other ways to run the tests that those scripts may not name.
    spare: Vec<SuiteCommand>,
}

/// The suite that a run would start with, by a look at the user's checkout.
pub fn of_checkout(repository: &Repository, settings: &Settings) -> Result<Option<String>> {
    let root = &repository.root;
    let package = settings.package.as_deref().unwrap_or_default();
    let files = repository.checkout_files()?;
    let mut usual = upwards(package).flat_map(|dir| [".venv", "venv"].map(|name| Path::new(dir).join(name)));
    let virtualenv = usual.find(|path| root.join(path).is_dir());
    Ok(test_command(settings).or_else(|| ProjectFiles::new(root, package, &files, virtualenv.as_deref()).command()))
}

/// The file of tox's or of CI's that the checkout's suite is taken from, if it is taken from one.
pub fn declared_in_checkout(repository: &Repository, settings: &Settings) -> Result<Option<String>> {
    let files = repository.checkout_files()?;
    let project = ProjectFiles::new(
        &repository.root,
        settings.package.as_deref().unwrap_or_default(),
        &files,
        None,
    );
    let file = project.declaring_file().filter(|_| settings.test_command.is_none());
    Ok(file.map(str::to_owned))
}

/// Whether a proof finds tests in the checkout that it would leave out if it were told to use `command`.
pub fn has_more_than(repository: &Repository, command: &str) -> Result<bool> {
    let files = repository.checkout_files()?;
    let project = ProjectFiles::new(&repository.root, "", &files, None);
    let has_members = command == "cargo test" && project.read("", "Cargo.toml").contains("members");
    let is_detected = project.command().is_some_and(|own| own == command) || command.contains("bin/python -m");
    Ok(has_members
        || is_detected
            && (project.detected_commands().len() > 1 || project.has_a_test_target("") && command != "make test"))
}

pub fn package_script(dir: &Path, name: &str) -> Option<String> {
    let manifest: Value = serde_json::from_str(&files::text_or_empty(&dir.join("package.json"))).ok()?;
    manifest["scripts"][name].as_str().map(str::to_owned)
}

fn command(dir: &str, line: impl Into<String>, language: Language) -> SuiteCommand {
    SuiteCommand {
        dir: dir.to_owned(),
        line: line.into(),
        language: Some(language),
    }
}

pub fn python(virtualenv: Option<&Path>) -> String {
    virtualenv
        .and_then(|virtualenv| virtualenv.join("bin/python").to_str().map(quote))
        .unwrap_or("python3".to_owned())
}

impl<'a> ProjectFiles<'a> {
    pub fn in_copy(tree: &'a Tree, files: impl IntoIterator<Item = &'a String>, with: &'a DependencyPaths) -> Self {
        let virtualenv = with.virtualenv.as_deref();
        let is_the_checkouts = virtualenv.is_some_and(|path| tree.repository.root.join(path).exists());
        ProjectFiles {
            virtualenv_is_new: with.detected.is_some() && !is_the_checkouts,
            ..ProjectFiles::new(&tree.dir, &tree.repository.package, files, virtualenv)
        }
    }

    fn new(
        root: &'a Path,
        package: &'a str,
        files: impl IntoIterator<Item = &'a String>,
        virtualenv: Option<&'a Path>,
    ) -> Self {
        let mut paths: Vec<_> = files.into_iter().map(String::as_str).collect();
        let mut workflows = paths.clone();
        workflows.retain(|path| ci_workflow::is_a_workflow(path));
        let mut declared = declared_commands::read(root, package, &workflows);
        declared.retain(|command| is_within(&command.dir, package));
        paths.retain(|path| below(package, path).is_some());
        ProjectFiles {
            root,
            package,
            paths,
            virtualenv,
            virtualenv_is_new: false,
            declared,
        }
    }

    pub fn offer(&self, settings: &Settings) -> AvailableSuiteCommands {
        let own = |dir: &str, line: &str| SuiteCommand {
            dir: dir.to_owned(),
            line: line.to_owned(),
            language: None,
        };
        let named = match settings.test_command.as_deref().map(str::trim) {
            Some("") => return AvailableSuiteCommands::default(),
            Some(line) => Some(own(test_folder(settings), line)),
            None => None,
        };
        let make = (named.is_none() && self.has_a_test_target(self.package)).then(|| own(self.package, "make test"));
        AvailableSuiteCommands {
            named,
            make,
            detected: self.detected_commands(),
            spare: self.javascript_commands().spare,
        }
    }

    /// The file of tox's or of CI's without which the suite would be another, if there is one.
    pub fn declaring_file(&self) -> Option<&str> {
        let commands_by = |file: &str| {
            let mut project = self.clone();
            project.declared.retain(|declared| declared.file == file);
            project.detected_commands()
        };
        let mut files: Vec<_> = self.declared.iter().map(|declared| declared.file.as_str()).collect();
        files.dedup();
        if files.is_empty() || self.has_a_test_target(self.package) {
            return None;
        }
        let chosen = self.detected_commands();
        if chosen == commands_by("") {
            return None;
        }
        files.into_iter().find(|file| commands_by(file) == chosen)
    }

    /// One command to run from the top, whether or not its runner names its tests.
    pub fn command(&self) -> Option<String> {
        // A package need have no manifest of its own, and may be a folder of several. So may a Python workspace.
        let is_whole = self.package.is_empty() && self.python_members("").is_empty();
        let usual = self
            .usual_command(self.package)
            .map(|command| in_folder(self.package, &command));
        let commands = if !is_whole {
            self.detected_commands()
        } else if usual.is_none() {
            let mut commands = self.detected_commands();
            // A suite that a manifest further down shows is not the whole project's.
            commands.retain(|command| command.language.is_none());
            commands
        } else {
            Vec::new()
        };
        let commands: Vec<_> = commands.iter().map(SuiteCommand::text).collect();
        match &commands[..] {
            [] => usual,
            [only] => Some(only.clone()),
            several => Some(format!("({})", several.join(") && ("))),
        }
    }

    fn usual_command(&self, dir: &str) -> Option<String> {
        if self.has(dir, "Cargo.toml") {
            Some("cargo test".to_owned())
        } else if self.has(dir, "go.mod") {
            Some("go test ./...".to_owned())
        } else if let Some(java) = self.java_commands().into_iter().find(|java| java.dir == dir) {
            Some(java.line)
        } else if self.has_a_test_script(dir) {
            Some(self.test_script(dir))
        } else if self.uses_bun_test(dir) {
            Some("bun test".to_owned())
        } else {
            self.python_line(dir, dir)
                .or_else(|| self.has_a_test_target(dir).then(|| "make test".to_owned()))
        }
    }

    fn has_a_test_script(&self, dir: &str) -> bool {
        package_script(&self.root.join(dir), "test").is_some_and(|script| !script.contains("no test specified"))
    }

    /// The command for the `test` script in `dir`, after the build that its tests import.
    fn test_script(&self, dir: &str) -> String {
        let program = node_program(self.root, dir);
        // `bun test` would start Bun's own runner instead.
        let test = format!("{program} {}", if program == "bun" { "run test" } else { "test" });
        let manifest = |folder| serde_json::from_str(&self.read(folder, "package.json")).unwrap_or_default();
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

    fn has_a_test_target(&self, dir: &str) -> bool {
        makefile::has_a_test_target(&self.root.join(dir))
    }

    fn uses_bun_test(&self, dir: &str) -> bool {
        let is_a_bun_project = node_program(self.root, dir) == "bun";
        self.javascript_tests(dir).any(|path| {
            let text = self.read("", path);
            text.contains("bun:test") || is_a_bun_project && text.contains("expect(")
        })
    }

    fn detected_commands(&self) -> Vec<SuiteCommand> {
        let commands = [self.commands_of_manifests(), self.commands_of_ci()].concat();
        if !commands.is_empty() || self.has_a_test_target(self.package) {
            return commands;
        }
        // In any other project, CMake more likely builds a part of the product.
        self.commands_in_the_package(other_suites::of_cmake(&self.root.join(self.package)))
    }

    fn commands_in_the_package<'l>(&self, lines: impl IntoIterator<Item = &'l str>) -> Vec<SuiteCommand> {
        let in_the_package = |line: &str| SuiteCommand {
            dir: self.package.to_owned(),
            line: line.to_owned(),
            language: None,
        };
        lines.into_iter().map(in_the_package).collect()
    }

    /// The test commands of the first file of tox or CI that has any, if nothing else shows a suite.
    fn commands_of_ci(&self) -> Vec<SuiteCommand> {
        let mut commands = Vec::new();
        if self.declared.is_empty() || self.has_a_test_target(self.package) || !self.commands_of_manifests().is_empty()
        {
            return commands;
        }
        for of_one_file in self.declared.chunk_by(|one, next| one.file == next.file) {
            for declared in of_one_file {
                let found = declared
                    .test_line(&self.python_in(&declared.dir))
                    .map(|line| SuiteCommand {
                        dir: declared.dir.clone(),
                        line,
                        language: None,
                    });
                commands.extend(found.filter(|found| !commands.contains(found)));
            }
            if !commands.is_empty() {
                break;
            }
        }
        commands
    }

    fn commands_of_manifests(&self) -> Vec<SuiteCommand> {
        [
            self.cargo_commands(),
            self.go_commands(),
            self.java_commands(),
            self.javascript_commands().detected,
            self.python_commands(),
            self.commands_in_the_package(other_suites::of_scripts(&self.root.join(self.package))),
        ]
        .concat()
    }

    fn cargo_commands(&self) -> Vec<SuiteCommand> {
        let crates = self.folders_with(&["Cargo.toml"]);
        if self.is_part_of("Cargo.toml") {
            // From a member, --workspace would take in its siblings.
            let dirs = if crates.is_empty() {
                self.own_folder_if_it_has(Language::Rust)
            } else {
                crates
            };
            return dirs
                .into_iter()
                .map(|dir| command(dir, "cargo test", Language::Rust))
                .collect();
        }
        let outermost = crates
            .iter()
            .filter(|dir| !crates.iter().any(|outer| outer != *dir && is_within(dir, outer)));
        outermost
            .map(|dir| command(dir, "cargo test --workspace", Language::Rust))
            .collect()
    }

    fn go_commands(&self) -> Vec<SuiteCommand> {
        let mut modules = self.folders_with(&["go.mod"]);
        if modules.is_empty() && self.is_part_of("go.mod") {
            modules = self.own_folder_if_it_has(Language::Go);
        }
        modules
            .into_iter()
            .map(|dir| command(dir, "go test ./...", Language::Go))
            .collect()
    }

    fn java_commands(&self) -> Vec<SuiteCommand> {
        java_detection::commands(self.root, &self.folders_with(&java_detection::BUILD_FILES), &self.paths)
    }

    fn javascript_commands(&self) -> JavaScriptCommands {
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
            let mut commands = lines.into_iter().map(|line| command(dir, line, Language::JavaScript));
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
        is_fit.then(|| command(dir, line, Language::JavaScript))
    }

    fn python_commands(&self) -> Vec<SuiteCommand> {
        let projects = self.folders_with(&PYTHON_MANIFESTS);
        let command_for = |home: &str, dir| Some(command(home, self.python_line(home, dir)?, Language::Python));
        if projects.is_empty() {
            // A part of an importable package is imported from above the whole of that.
            let home = upwards(self.package).find(|dir| !self.has(dir, "__init__.py"));
            return Vec::from_iter(command_for(home.unwrap_or_default(), self.package));
        }
        if !projects.contains(self.package) {
            return projects.into_iter().filter_map(|dir| command_for(dir, dir)).collect();
        }
        let members = self.python_members(self.package);
        let mut own_paths = self
            .paths
            .iter()
            .filter(|path| members.iter().all(|member| !is_within(path, member)));
        let has_own_tests = members.is_empty() || own_paths.any(|path| is_a_python_test(split(path).1));
        let mut commands = Vec::new();
        if has_own_tests && let Some(mut top) = command_for(self.package, self.package) {
            if top.line.contains("pytest") {
                for member in members.iter().filter_map(|member| below(self.package, member)) {
                    top.line += &format!(" --ignore={}", quote(member));
                }
            }
            commands.push(top);
        }
        commands.extend(members.iter().filter_map(|dir| command_for(dir, dir)));
        commands
    }

    /// The Python projects below `top` that have tests to run from their own folders. Run from above, two of them
    /// would clash over a name such as `tests.conftest`, and neither would have its own settings.
    fn python_members(&self, top: &str) -> Vec<&'a str> {
        let settings: String = PYTHON_MANIFESTS
            .iter()
            .chain(&["tox.ini"])
            .map(|name| self.read(top, name))
            .collect();
        let test_paths = settings
            .split_once("testpaths")
            .map_or("", |(_, rest)| rest.split([']', '=']).nth(1).unwrap_or(rest));
        let is_a_workspace = settings.contains("tool.uv.workspace");
        let is_a_member = |dir: &&str| {
            let Some(inside) = below(top, dir).filter(|inside| !inside.is_empty()) else {
                return false;
            };
            let has_own_settings =
                self.has(dir, "pytest.ini") || self.read(dir, "pyproject.toml").contains("tool.pytest");
            let is_run_from_the_top = test_paths.contains(inside.split('/').next().unwrap_or(inside));
            (is_a_workspace || has_own_settings) && !is_run_from_the_top && self.python_line(dir, dir).is_some()
        };
        self.folders_with(&PYTHON_MANIFESTS)
            .into_iter()
            .filter(is_a_member)
            .collect()
    }

    /// The command to run in `home` for the tests in `dir`.
    fn python_line(&self, home: &str, dir: &str) -> Option<String> {
        let top = self.root.join(dir);
        let folder = ["tests", "test", "."]
            .into_iter()
            .find(|folder| has_python_tests(&top.join(folder), 3))?;
        let tests: Vec<_> = python_test_files(&top.join(folder))
            .map(|file| self.read(dir, &format!("{folder}/{file}")))
            .collect();
        let tests_say = |text: &str| tests.iter().any(|test| test.contains(text));
        let has_cases = tests_say("TestCase");
        let has_functions = tests_say("\ndef test");
        let files = [
            "pyproject.toml",
            "setup.cfg",
            "tox.ini",
            "requirements.txt",
            "requirements-dev.txt",
        ];
        let is_set_up_for_pytest = ["pytest.ini", "conftest.py", "tests/conftest.py"]
            .iter()
            .any(|file| self.has(dir, file))
            || files.iter().any(|file| self.read(dir, file).contains("pytest"));
        let wants_pytest = is_set_up_for_pytest || has_functions || tests_say("import pytest") || !has_cases;
        let lacks_pytest = self
            .virtualenv
            .is_some_and(|path| !self.root.join(path).join("bin/pytest").exists())
            && has_cases
            && !has_functions
            && !tests_say("pytest");
        let python = self.python_in(home);
        if home == dir
            && let Some(line) = self.declared_python_line(dir)
        {
            return Some(line);
        }
        if !is_set_up_for_pytest && self.read(dir, "manage.py").contains("django") && home == dir {
            return Some(format!("{python} manage.py test"));
        }
        let uses_pytest = wants_pytest && !lacks_pytest;
        let subfolder = if home == dir { None } else { below(home, dir).map(quote) };
        let arguments = match subfolder {
            None if uses_pytest => "pytest -q".to_owned(),
            Some(subfolder) if uses_pytest => format!("pytest -q {subfolder}"),
            Some(subfolder) => format!("unittest discover -s {subfolder} -t ."),
            None if folder == "." || self.has(dir, &format!("{folder}/__init__.py")) => "unittest".to_owned(),
            None => format!("unittest discover -s {folder}"),
        };
        Some(format!("{python} -m {arguments}"))
    }

    /// The Python for a command that runs in `dir`. Below the top, the virtualenv is found by the PATH.
    fn python_in(&self, dir: &str) -> String {
        let is_activated = dir.is_empty() || self.virtualenv == Some(&Path::new(dir).join(".venv"));
        if self.virtualenv_is_new && is_activated {
            python(None)
        } else if dir.is_empty() {
            python(self.virtualenv)
        } else {
            python(self.has(dir, ".venv/pyvenv.cfg").then_some(Path::new(".venv")))
        }
    }

    /// The command to run in `dir`, if tox or CI show what no manifest does: a runner of Django's, or its settings.
    fn declared_python_line(&self, dir: &str) -> Option<String> {
        let within = self.declared.iter().filter(|declared| is_within(&declared.dir, dir));
        let runs: Vec<_> = within
            .filter_map(|declared| Some((declared, declared.python_tests()?)))
            .collect();
        let pytest = runs.iter().find_map(|(declared, tests)| match tests {
            PythonTests::Pytest(arguments) if declared.dir == dir => Some((declared, arguments)),
            _ => None,
        });
        if let Some((declared, arguments)) = pytest {
            let settings = declared.settings();
            let words = arguments.join(" ").replace("--ds ", "--ds=");
            let option = words
                .split(' ')
                .find(|word| word.starts_with("--ds=") && !word.contains(['$', '{']));
            let line = format!("{settings}{} -m pytest -q", self.python_in(dir));
            return match option {
                Some(option) => Some(format!("{line} {}", quote(option))),
                None => settings.contains("DJANGO_SETTINGS_MODULE").then_some(line),
            };
        }
        let (declared, _) = runs
            .iter()
            .find(|(_, tests)| matches!(tests, PythonTests::OwnRunner(_)))?;
        let line = declared.test_line(&self.python_in(&declared.dir))?;
        Some(in_folder(below(dir, &declared.dir).unwrap_or_default(), &line))
    }

    fn folders_with(&self, names: &[&str]) -> BTreeSet<&'a str> {
        let manifests = self
            .paths
            .iter()
            .map(|path| split(path))
            .filter(|(_, name)| names.contains(name));
        manifests
            .map(|(folder, _)| folder)
            .filter(|folder| is_the_projects(self.package, folder))
            .collect()
    }

    /// Whether a folder above the package has this manifest.
    fn is_part_of(&self, manifest: &str) -> bool {
        upwards(self.package).skip(1).any(|dir| self.has(dir, manifest))
    }

    /// The package's own folder, if it holds code in this language.
    fn own_folder_if_it_has(&self, language: Language) -> BTreeSet<&'a str> {
        let has_code = self.paths.iter().any(|path| Language::of(path) == Some(language));
        if has_code {
            BTreeSet::from([self.package])
        } else {
            BTreeSet::new()
        }
    }

    fn has(&self, dir: &str, file: &str) -> bool {
        self.root.join(dir).join(file).exists()
    }

    fn read(&self, dir: &str, file: &str) -> String {
        files::text_or_empty(&self.root.join(dir).join(file))
    }
}

fn python_test_files(folder: &Path) -> impl Iterator<Item = String> {
    let names = files::entries(folder).flat_map(|entry| entry.file_name().into_string());
    names.filter(|name| is_a_python_test(name))
}

fn has_python_tests(folder: &Path, depth: u32) -> bool {
    let entries = files::entries(folder);
    let mut folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    python_test_files(folder).next().is_some()
        || (depth > 0 && folders.any(|entry| !is_foreign(&entry.path()) && has_python_tests(&entry.path(), depth - 1)))
}

fn is_foreign(folder: &Path) -> bool {
    folder.ends_with("node_modules")
        || folder
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
