//! Finds the projects of a repository whose dependencies its tests and checks need, and the install of each.

use std::collections::BTreeSet;

use super::install::{Install, Requirement, WantedPackages};
use super::manifests::{ProjectManifests, is_a_python_test, path_in};
use super::package_managers::{Ecosystem, ManifestReader, ecosystems, is_named};
use super::{node, python};
use crate::model::scope::{below, fits, is_within, split};
use crate::model::settings::Settings;

/// A manifest below one of these folders belongs to a dependency or to test data.
const NOT_THE_PROJECTS: [&str; 8] = [
    "node_modules",
    "vendor",
    "third_party",
    "fixtures",
    "examples",
    "templates",
    "tests",
    "testdata",
];

/// One ecosystem's part of a repository.
struct EcosystemProjects<'a> {
    ecosystem: &'static Ecosystem,
    files: &'a ProjectManifests,
    settings: &'a Settings,
    /// The folder that the work is held to, which is empty for the whole repository.
    package: &'a str,
}

/// Whether a manifest in `folder` is one of the project's own, as seen from `package`.
pub fn is_the_projects(package: &str, folder: &str) -> bool {
    let mut parts = below(package, folder).unwrap_or_default().split('/');
    !parts.any(|part| NOT_THE_PROJECTS.contains(&part) || part.starts_with('.'))
}

/// The installs that the tests and the checks need. A documentation site or a formatter beside them gets none.
pub fn installs(files: &ProjectManifests, settings: &Settings) -> Vec<Install> {
    let package = settings.package.as_deref().unwrap_or_default();
    let all: Vec<_> = ecosystems()
        .iter()
        .map(|ecosystem| EcosystemProjects {
            ecosystem,
            files,
            settings,
            package,
        })
        .map(|projects| (projects.roots(), projects))
        .collect();
    let test_command = settings.test_command.as_deref().unwrap_or_default();
    let has_no_suite = settings.test_command.is_some() && test_command.trim().is_empty();
    let takes_only_the_named = has_no_suite || all.iter().any(|(_, projects)| projects.is_named_in(test_command));
    let some_have_tests = all
        .iter()
        .any(|(roots, projects)| roots.iter().any(|dir| projects.has_tests(dir)));
    let mut installs = Vec::new();
    for (roots, projects) in &all {
        let is_named = projects.is_named_in(test_command) || projects.is_named_in(&settings.checks.join("\n"));
        if takes_only_the_named && !is_named {
            continue;
        }
        for dir in roots {
            let is_at_the_top = is_within(package, dir);
            let serves_without_tests = is_at_the_top && (is_named || !some_have_tests) && projects.has_sources(dir);
            let is_in_the_command = is_named && !is_at_the_top && test_command.contains(dir);
            if projects.has_tests(dir) || serves_without_tests || is_in_the_command {
                installs.extend(projects.install_in(dir));
            }
        }
    }
    installs
}

impl<'a> EcosystemProjects<'a> {
    fn is_named_in(&self, command: &str) -> bool {
        let mut words = command.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
        words.any(|word| self.ecosystem.programs.iter().any(|program| fits(program, word)))
    }

    /// The folders in which a package manager is run: each workspace, and each project that is in none.
    fn roots(&self) -> Vec<&'a str> {
        let manifests = self.files.texts_within("").map(|(path, _)| path);
        let mut folders: BTreeSet<_> = manifests
            .filter(|path| is_named(&self.ecosystem.manifests, path))
            .map(|path| split(path).0)
            .collect();
        if self.ecosystem.reader == ManifestReader::Python {
            // Its lists of requirements may all lie in folders below it.
            folders.insert(self.package);
            folders.retain(|dir| python::is_a_project(self.files, dir));
        }
        folders.retain(|dir| {
            is_within(self.package, dir) || is_within(dir, self.package) && is_the_projects(self.package, dir)
        });
        let is_taken_in = |dir: &str| {
            let mut outer = folders.iter().filter(|outer| **outer != dir && is_within(dir, outer));
            outer.any(|outer| self.takes_in(outer, dir))
        };
        let mut roots: Vec<_> = folders.iter().copied().filter(|dir| !is_taken_in(dir)).collect();
        let nearest_above = roots.iter().copied().rfind(|dir| is_within(self.package, dir));
        roots.retain(|dir| is_within(dir, self.package) || Some(*dir) == nearest_above);
        roots
    }

    /// Whether the project in `dir` needs no install besides that of `outer`, which lies above it.
    fn takes_in(&self, outer: &str, dir: &str) -> bool {
        let mut locks = self.ecosystem.managers.iter().flat_map(|manager| &manager.locks);
        let has_own_lock = locks.any(|lock| self.files.get(dir, lock).is_some());
        // The tests of the outermost project in the package are those that run.
        let is_outermost = is_within(outer, self.package);
        match (self.ecosystem.reader, &self.ecosystem.workspace) {
            (ManifestReader::Node, _) if node::is_a_workspace(self.files, outer) && !has_own_lock => true,
            (ManifestReader::Node, _) => is_outermost && node::tests_without(self.files, outer, dir),
            (ManifestReader::Python, _) => !has_own_lock && (is_outermost || python::is_a_workspace(self.files, outer)),
            (ManifestReader::Files, Some(sign)) => is_outermost || self.manifests_say(outer, sign),
            (ManifestReader::Files, None) => false,
        }
    }

    fn manifests_say(&self, dir: &str, words: &str) -> bool {
        let mut names = self.ecosystem.manifests.iter();
        names.any(|name| self.files.text(dir, name).contains(words))
    }

    fn has_sources(&self, dir: &str) -> bool {
        self.files
            .within(dir)
            .any(|path| is_named(&self.ecosystem.sources, path))
    }

    fn has_tests(&self, dir: &str) -> bool {
        match self.ecosystem.reader {
            ManifestReader::Node => node::has_tests(self.files, dir),
            ManifestReader::Python => self.files.within(dir).any(is_a_python_test),
            ManifestReader::Files => self
                .files
                .within(dir)
                .any(|path| is_named(&self.ecosystem.sources, path) && path.contains(&self.ecosystem.test_folder)),
        }
    }

    /// `None` if the project in `dir` has nothing to install.
    fn install_in(&self, dir: &str) -> Option<Install> {
        let ecosystem = self.ecosystem;
        let (manager, shown_by) = match ecosystem.manager_shown_by(|name| self.files.get(dir, name)) {
            Some((manager, name)) => (manager, Some(path_in(dir, name))),
            None => (ecosystem.default_manager()?, None),
        };
        let wants = match ecosystem.reader {
            ManifestReader::Node => node::wanted(self.files, ecosystem, dir)?,
            ManifestReader::Python => python::wanted(self.files, manager, dir, self.settings)?,
            ManifestReader::Files => self.wanted_by_files(dir)?,
        };
        let mut manifests = self.files.texts_within(dir).map(|(path, _)| path);
        let manifest = manifests.find(|path| split(path).0 == dir && is_named(&ecosystem.manifests, path));
        Some(Install {
            dir: dir.to_owned(),
            ecosystem,
            manager,
            shown_by: shown_by.unwrap_or_else(|| manifest.unwrap_or("requirements").to_owned()),
            wants,
        })
    }

    fn wanted_by_files(&self, dir: &str) -> Option<WantedPackages> {
        let Ecosystem {
            manifests,
            inputs,
            declares,
            ..
        } = self.ecosystem;
        let mut wants = WantedPackages::default();
        let mut declares_some = false;
        for (path, text) in self.files.texts_within(dir) {
            let is_a_manifest = is_named(manifests, path);
            declares_some |= is_a_manifest && text.contains(declares);
            if is_a_manifest || is_named(inputs, path) {
                wants.requirements.insert(Requirement::text(path, &text));
            }
        }
        declares_some.then_some(wants)
    }
}

#[cfg(test)]
mod tests {
    use super::super::install::NEW_VIRTUALENV;
    use super::*;

    const PACKAGE: &str = r#"{"scripts": {"test": "mocha"}, "devDependencies": {"mocha": "11"}}"#;
    const TEST: (&str, &str) = ("tests/test_a.py", "def test_a(): pass");
    const PIP: &str = "python3 -m venv .venv && .venv/bin/python -m pip install";

    fn commands_with(files: &[(&str, &str)], settings: &Settings) -> String {
        let found = installs(&ProjectManifests::of_texts(files), settings);
        let commands: Vec<_> = found.iter().map(|install| install.command(NEW_VIRTUALENV)).collect();
        commands.join("; ").replace(PIP, "PIP")
    }

    fn commands(files: &[(&str, &str)]) -> String {
        commands_with(files, &Settings::default())
    }

    #[test]
    fn the_package_manager_is_the_one_that_is_named_and_else_that_of_the_lock_file() {
        let named = PACKAGE.replacen('{', "\u{feff}{\r\n\"packageManager\" : \"pnpm@10.0.0\",", 1);
        for (manifest, lock, program) in [
            (PACKAGE, ("README.md", ""), "npm install"),
            (PACKAGE, ("bun.lockb", ""), "bun install"),
            (PACKAGE, ("yarn.lock", "# v1"), "yarn install --ignore-engines"),
            (PACKAGE, ("yarn.lock", "__metadata:\n"), "yarn install --no-immutable"),
            (&named, ("yarn.lock", ""), "pnpm install --no-frozen-lockfile"),
        ] {
            assert_eq!(commands(&[("package.json", manifest), lock]), program);
        }
    }

    #[test]
    fn a_workspace_is_installed_once_and_what_has_no_tests_is_left_alone() {
        let files = [
            ("package.json", r#"{"devDependencies": {"prettier": "3"}}"#),
            ("a.js", ""),
            ("docs/requirements.txt", "sphinx"),
            ("server/requirements.txt", "django"),
            ("server/shop/tests.py", "from django.test import TestCase"),
            ("web app/package.json", r#"{"workspaces": ["*"]}"#),
            ("web app/ui/package.json", PACKAGE),
            ("web app/ui/fixtures/package.json", PACKAGE),
        ];
        let web = "cd './web app' && npm install";
        let server = "cd ./server && PIP -r requirements.txt";
        assert_eq!(commands(&files), format!("{web}; {server}"));
        let with = |test_command: Option<&str>, package: Option<&str>| {
            let settings = Settings {
                test_command: test_command.map(str::to_owned),
                package: package.map(str::to_owned),
                ..Settings::default()
            };
            commands_with(&files, &settings)
        };
        assert_eq!(with(Some("cd server && python3 manage.py test"), None), server);
        assert_eq!(with(Some(""), None), "");
        assert_eq!(with(None, Some("web app/ui")), web);
    }

    #[test]
    fn a_project_with_nothing_to_install_has_no_install() {
        let cargo = [("Cargo.toml", "[package]"), ("src/lib.rs", "")];
        let node = [
            ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
            ("a.js", ""),
        ];
        let python = [("pyproject.toml", "[tool.ruff]"), ("test_a.py", "import unittest")];
        assert_eq!(commands(&[cargo, node, python].concat()), "");
    }

    #[test]
    fn python_gets_what_is_named_for_tests_and_else_what_is_named_for_development() {
        let project = "[build-system]\n[project]\nname = 'a'\n";
        let extras = format!("{project}[project.optional-dependencies]\ntests = ['pytest']\ndev = ['ruff']");
        let groups = format!("{project}[dependency-groups]\ndev = ['a>1', {{include-group = 'b'}}]\nb = ['pytest']");
        let tox = (
            "tox.ini",
            "[testenv]\ndeps =\n  -r{toxinidir}/ci/requirements.txt\n  old: six\n  mock",
        );
        let ci = "jobs:\n lint: {steps: [run: pip install a]}\n test:\n  steps:\n  - run: pip install -U pip flake8 'mock<6' .[dev]\n  - run: pytest";
        for (files, command) in [
            (
                vec![
                    ("pyproject.toml", project),
                    ("requirements.txt", "pytest==9 \\\n  --hash=sha256:0"),
                ],
                "PIP -r requirements.txt && .venv/bin/python -m pip install -e .",
            ),
            (
                vec![
                    (
                        "pyproject.toml",
                        "[build-system]\n[project.optional-dependencies]\ndev = []",
                    ),
                    (".github/workflows/a.yml", ci),
                ],
                "PIP -e '.[dev]' 'mock<6' pytest",
            ),
            (vec![("pyproject.toml", extras.as_str())], "PIP -e '.[tests]'"),
            (vec![("pyproject.toml", &groups)], "PIP -e . 'a>1' pytest"),
            (
                vec![("pyproject.toml", &extras), ("uv.lock", "")],
                "uv sync --inexact --extra tests",
            ),
            (
                vec![("pyproject.toml", project), ("uv.lock", "")],
                "uv sync --inexact && uv pip install --python .venv pytest",
            ),
            (
                vec![("pyproject.toml", "[project]\ndependencies = ['django']")],
                "PIP django pytest",
            ),
            (
                vec![
                    ("requirements/base.txt", "a"),
                    ("requirements/test.txt", "-r base.txt\npytest"),
                    ("requirements/dev.txt", "b"),
                ],
                "PIP -r requirements/base.txt -r requirements/test.txt",
            ),
            (
                vec![
                    ("setup.py", "setup(extras_require={'dev': ['ruff']})"),
                    tox,
                    ("ci/requirements.txt", "pytest"),
                ],
                "PIP -r ci/requirements.txt -e . mock",
            ),
            (
                vec![(
                    "setup.py",
                    "setup(tests_require=['pytest'], extras_require={\"test\": []})",
                )],
                "PIP -e '.[test]' pytest",
            ),
        ] {
            assert_eq!(commands(&[&files[..], &[TEST]].concat()), command);
        }
    }
}
