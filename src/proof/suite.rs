//! Finds the commands that run a project's tests, or those of one package in it, from its files.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::layout::{self, Part};
use super::runners::detect::{in_command, package_script};
use super::runners::{Suite, quote};
use super::syntax::Language;
use crate::host::files;
use crate::run::package::{self, in_folder};
use crate::run::scope::{below, is_within, split, upwards};
use crate::run::settings::Settings;
use crate::source::dependencies::Dependencies;
use crate::source::repository::Repository;
use crate::source::tree::Tree;

const NOT_THE_PROJECTS: [&str; 8] =
    ["node_modules", "vendor", "third_party", "fixtures", "examples", "templates", "tests", "testdata"];
const PYTHON_MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini"];

/// A tree on disk. Every path here is from its top.
pub struct Project<'a> {
    pub root: &'a Path,
    /// Empty for all of it.
    package: &'a str,
    /// The package's files.
    paths: Vec<&'a str>,
    virtualenv: Option<&'a Path>,
}

/// A folder, and the command to run there.
type Found<'a> = (&'a str, String);

/// The suite that a run would start with, by a look at the user's checkout.
pub fn of_checkout(repository: &Repository, settings: &Settings) -> Result<Option<String>> {
    let (root, package, files) =
        (&repository.root, settings.package.as_deref().unwrap_or_default(), repository.checkout_files()?);
    let mut usual = upwards(package).flat_map(|dir| [".venv", "venv"].map(|name| Path::new(dir).join(name)));
    let virtualenv = usual.find(|path| root.join(path).is_dir());
    Ok(package::test_command(settings).or_else(|| Project::new(root, package, &files, virtualenv.as_deref()).command()))
}

/// Whether a proof finds tests in the checkout that it would leave out if it were told to use `command`.
pub fn has_more_than(repository: &Repository, command: &str) -> Result<bool> {
    let files = repository.checkout_files()?;
    let (project, named) =
        (Project::new(&repository.root, "", &files, None), in_command(&repository.root, "", command));
    let has_members = command == "cargo test" && project.read("", "Cargo.toml").contains("members");
    Ok(has_members || !named.is_empty() && project.suites().len() > named.len())
}

/// A workspace has one lock file, above its members.
pub fn package_manager(root: &Path, dir: &str) -> &'static str {
    let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("package-lock.json", "npm")];
    let nearest = upwards(dir).find_map(|dir| locks.iter().find(|(lock, _)| root.join(dir).join(lock).exists()));
    nearest.map_or("npm", |(_, tool)| tool)
}

pub fn python(virtualenv: Option<&Path>) -> String {
    virtualenv.and_then(|virtualenv| virtualenv.join("bin/python").to_str().map(quote)).unwrap_or("python3".to_owned())
}

impl<'a> Project<'a> {
    pub fn in_copy(tree: &'a Tree, files: impl IntoIterator<Item = &'a String>, with: &'a Dependencies) -> Self {
        Project::new(&tree.dir, &tree.repository.package, files, with.virtualenv.as_deref())
    }

    fn new(
        root: &'a Path,
        package: &'a str,
        files: impl IntoIterator<Item = &'a String>,
        virtualenv: Option<&'a Path>,
    ) -> Self {
        let paths = files.into_iter().map(String::as_str).filter(|path| below(package, path).is_some()).collect();
        Project { root, package, paths, virtualenv }
    }

    /// Each suite whose runner names its tests.
    pub fn suites(&self) -> Vec<Suite> {
        self.found().iter().flat_map(|(dir, command)| in_command(self.root, dir, command)).collect()
    }

    /// One command to run from the top, whether or not its runner names its tests.
    pub fn command(&self) -> Option<String> {
        // A package need have no manifest of its own, and may be a folder of several.
        let found = if self.package.is_empty() { Vec::new() } else { self.found() };
        let commands: Vec<_> = found.iter().map(|(dir, command)| in_folder(dir, command)).collect();
        match &commands[..] {
            [] => self.usual_command(self.package).map(|command| in_folder(self.package, &command)),
            [only] => Some(only.clone()),
            several => Some(format!("({})", several.join(") && ("))),
        }
    }

    fn usual_command(&self, dir: &str) -> Option<String> {
        let script = package_script(&self.root.join(dir), "test").filter(|it| !it.contains("no test specified"));
        if self.has(dir, "Cargo.toml") {
            Some("cargo test".to_owned())
        } else if self.has(dir, "go.mod") {
            Some("go test ./...".to_owned())
        } else if script.is_some() {
            Some(format!("{} test", package_manager(self.root, dir)))
        } else {
            let has_target = || self.read(dir, "Makefile").lines().any(|line| line.starts_with("test:"));
            self.of_python(dir, dir).or_else(|| has_target().then(|| "make test".to_owned()))
        }
    }

    fn found(&self) -> Vec<Found<'a>> {
        [self.of_cargo(), self.of_go(), self.of_javascript(), self.of_pythons()].concat()
    }

    fn of_cargo(&self) -> Vec<Found<'a>> {
        let crates = self.folders_with(&["Cargo.toml"]);
        if self.is_part_of("Cargo.toml") {
            // From a member, --workspace would take in its siblings.
            let dirs = if crates.is_empty() { self.itself_if(Language::Rust) } else { crates };
            return dirs.into_iter().map(|dir| (dir, "cargo test".to_owned())).collect();
        }
        let outermost = crates.iter().filter(|dir| !crates.iter().any(|outer| outer != *dir && is_within(dir, outer)));
        outermost.map(|dir| (*dir, "cargo test --workspace".to_owned())).collect()
    }

    fn of_go(&self) -> Vec<Found<'a>> {
        let mut modules = self.folders_with(&["go.mod"]);
        if modules.is_empty() && self.is_part_of("go.mod") {
            modules = self.itself_if(Language::Go);
        }
        modules.into_iter().map(|dir| (dir, "go test ./...".to_owned())).collect()
    }

    fn of_javascript(&self) -> Vec<Found<'a>> {
        let tests_in = |dir: &'a str| {
            let is_a_test = |path: &str| layout::part_in(self.package, path) != Part::Product;
            let scripts = self.paths.iter().filter(|path| Language::of(path) == Some(Language::JavaScript));
            scripts.filter(move |path| is_within(path, dir) && is_a_test(path)).take(20)
        };
        let mut found = Vec::<Found>::new();
        for dir in self.folders_with(&["package.json"]).into_iter().chain([self.package]) {
            if found.iter().any(|(other, _)| is_within(dir, other) || dir == self.package) {
                continue;
            }
            let script = format!("{} test", package_manager(self.root, dir));
            if !in_command(self.root, dir, &script).is_empty() {
                found.push((dir, script));
            } else if tests_in(dir).any(|path| self.read("", path).contains("node:test")) {
                found.push((dir, "node --test".to_owned()));
            }
        }
        // One Vitest or Jest above the packages may serve them all, and either takes a folder as a filter.
        let is_served = found.is_empty() && tests_in(self.package).next().is_some();
        let shared = upwards(self.package).skip(1).filter(|_| is_served).find_map(|dir| {
            let command = format!("npm test -- {}", quote(&format!("{}/", below(dir, self.package)?)));
            let takes_a_filter = |suite: &Suite| ["vitest", "jest"].contains(&suite.runner.name());
            in_command(self.root, dir, &command).iter().any(takes_a_filter).then_some((dir, command))
        });
        found.into_iter().chain(shared).collect()
    }

    fn of_pythons(&self) -> Vec<Found<'a>> {
        let projects = self.folders_with(&PYTHON_MANIFESTS);
        let places = if projects.is_empty() {
            // A part of an importable package is imported from above the whole of that.
            let home = upwards(self.package).find(|dir| !self.has(dir, "__init__.py"));
            vec![(home.unwrap_or_default(), self.package)]
        } else if projects.contains(self.package) {
            vec![(self.package, self.package)]
        } else {
            projects.into_iter().map(|dir| (dir, dir)).collect()
        };
        places.into_iter().filter_map(|(home, dir)| Some((home, self.of_python(home, dir)?))).collect()
    }

    /// The command to run in `home` for the tests in `dir`.
    fn of_python(&self, home: &str, dir: &str) -> Option<String> {
        let top = self.root.join(dir);
        let folder = ["tests", "test", "."].into_iter().find(|folder| has_python_tests(&top.join(folder), 3))?;
        let tests: Vec<_> =
            python_test_files(&top.join(folder)).map(|file| self.read(dir, &format!("{folder}/{file}"))).collect();
        let tests_say = |text: &str| tests.iter().any(|test| test.contains(text));
        let (has_cases, has_functions) = (tests_say("TestCase"), tests_say("\ndef test"));
        let files = ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];
        let wants_pytest = ["pytest.ini", "conftest.py", "tests/conftest.py"].iter().any(|file| self.has(dir, file))
            || files.iter().any(|file| self.read(dir, file).contains("pytest"))
            || has_functions
            || tests_say("import pytest")
            || !has_cases;
        let lacks_pytest = self.virtualenv.is_some_and(|path| !self.root.join(path).join("bin/pytest").exists())
            && has_cases
            && !has_functions
            && !tests_say("pytest");
        // Below the top, the virtualenv is found by the PATH.
        let python = python(self.virtualenv.filter(|_| home.is_empty()));
        Some(match (wants_pytest && !lacks_pytest, below(home, dir).filter(|_| home != dir).map(quote)) {
            (true, None) => format!("{python} -m pytest -q"),
            (true, Some(part)) => format!("{python} -m pytest -q {part}"),
            (false, Some(part)) => format!("{python} -m unittest discover -s {part} -t ."),
            _ if folder == "." || self.has(dir, &format!("{folder}/__init__.py")) => format!("{python} -m unittest"),
            _ => format!("{python} -m unittest discover -s {folder}"),
        })
    }

    fn folders_with(&self, names: &[&str]) -> BTreeSet<&'a str> {
        let is_the_projects = |folder: &&str| {
            let mut parts = below(self.package, folder).unwrap_or_default().split('/');
            !parts.any(|part| NOT_THE_PROJECTS.contains(&part) || part.starts_with('.'))
        };
        let manifests = self.paths.iter().map(|path| split(path)).filter(|(_, name)| names.contains(name));
        manifests.map(|(folder, _)| folder).filter(is_the_projects).collect()
    }

    /// Whether a folder above the package has this manifest.
    fn is_part_of(&self, manifest: &str) -> bool {
        upwards(self.package).skip(1).any(|dir| self.has(dir, manifest))
    }

    /// The package's own folder, if it holds code in this language.
    fn itself_if(&self, language: Language) -> BTreeSet<&'a str> {
        self.paths.iter().find(|path| Language::of(path) == Some(language)).map(|_| self.package).into_iter().collect()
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
    names.filter(|name| name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py")))
}

fn has_python_tests(folder: &Path, depth: u32) -> bool {
    let entries = files::entries(folder);
    let mut folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    python_test_files(folder).next().is_some()
        || (depth > 0 && folders.any(|entry| !is_foreign(&entry.path()) && has_python_tests(&entry.path(), depth - 1)))
}

fn is_foreign(folder: &Path) -> bool {
    folder.ends_with("node_modules") || folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
