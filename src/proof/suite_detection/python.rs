//! Finds the commands that run a project's Python tests.

use std::path::Path;

use super::declared_commands::PythonTests;
use super::project_files::ProjectFiles;
use crate::checks::local::setup_detection::manifests::is_a_python_test;
use crate::host::fs::files;
use crate::model::package::in_folder;
use crate::model::scope::{below, is_within, split, upwards};
use crate::proof::layout::PYTHON_MANIFESTS;
use crate::proof::runners::arguments::quote;
use crate::proof::suite::SuiteCommand;
use crate::proof::syntax::Language;

/// The Python that runs a project's tests, as a word for the shell.
pub fn program(virtualenv: Option<&Path>) -> String {
    virtualenv
        .and_then(|virtualenv| virtualenv.join("bin/python").to_str().map(quote))
        .unwrap_or("python3".to_owned())
}

impl<'a> ProjectFiles<'a> {
    pub(super) fn python_commands(&self) -> Vec<SuiteCommand> {
        let projects = self.folders_with(&PYTHON_MANIFESTS);
        let command_for = |home: &str, dir| {
            Some(SuiteCommand::detected(
                home,
                self.python_line(home, dir)?,
                Language::Python,
            ))
        };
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
    pub(super) fn python_in(&self, dir: &str) -> String {
        let is_activated = dir.is_empty() || self.virtualenv == Some(&Path::new(dir).join(".venv"));
        if self.virtualenv_is_new && is_activated {
            program(None)
        } else if dir.is_empty() {
            program(self.virtualenv)
        } else {
            program(self.has(dir, ".venv/pyvenv.cfg").then_some(Path::new(".venv")))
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
