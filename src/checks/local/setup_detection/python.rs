//! Chooses what is installed for a Python project's tests: its extras, dependency groups and requirements files.

use super::install::{Requirement, WantedPackages};
use super::manifests::{ProjectManifests, is_a_python_test, path_in};
use super::package_managers::PackageManager;
use super::python_in_ci;
use super::python_requirements::{PythonManifests, included_list, package_name};
use crate::model::scope::split;
use crate::model::settings::Settings;
use crate::model::tox::ToxEnvironment;

const FOR_TESTS: [&str; 3] = ["test", "tests", "testing"];
/// What has one of these names is installed only if nothing is named for the tests.
const FOR_DEVELOPMENT: [&str; 4] = ["dev", "develop", "development", "local"];
const RUNTIME_LISTS: [&str; 3] = ["requirements.txt", "requirements/base.txt", "requirements/common.txt"];
/// The usual paths of a requirements file that is named for something.
const NAMED_LISTS: [&str; 6] = [
    "requirements-NAME.txt",
    "requirements_NAME.txt",
    "NAME-requirements.txt",
    "NAME_requirements.txt",
    "requirements/NAME.txt",
    "NAME/requirements.txt",
];
/// The parts of `pyproject.toml`, besides its lists of requirements, that change what an install makes.
const FIELDS: [&str; 12] = [
    "/build-system",
    "/project/name",
    "/project/scripts",
    "/project/entry-points",
    "/tool/uv",
    "/tool/setuptools",
    "/tool/hatch/build",
    "/tool/poetry/dependencies",
    "/tool/poetry/dev-dependencies",
    "/tool/poetry/group",
    "/tool/poetry/plugins",
    "/tool/poetry/scripts",
];

/// What is installed besides the project's own dependencies.
#[derive(Default, PartialEq)]
struct Selection {
    extras: Vec<String>,
    groups: Vec<String>,
    lists: Vec<String>,
    packages: Vec<String>,
}

pub fn is_a_project(files: &ProjectManifests, dir: &str) -> bool {
    let manifests = PythonManifests::of(files, dir);
    let names = [&FOR_TESTS[..], &FOR_DEVELOPMENT].concat();
    is_a_package(&manifests)
        || ["/project", "/tool/poetry", "/tool/uv"]
            .iter()
            .any(|pointer| manifests.pyproject.pointer(pointer).is_some())
        || RUNTIME_LISTS.iter().any(|list| files.get(dir, list).is_some())
        || Selection::named(&manifests, &names) != Selection::default()
}

pub fn is_a_workspace(files: &ProjectManifests, dir: &str) -> bool {
    files.text(dir, "pyproject.toml").contains("tool.uv.workspace")
}

/// Whether pip can install the project itself. An application often has a `[project]` table and no way to be built.
fn is_a_package(manifests: &PythonManifests) -> bool {
    let has = |pointer| manifests.pyproject.pointer(pointer).is_some();
    manifests.text("setup.py").contains("setup(")
        || has("/build-system") && (has("/project") || manifests.text("setup.cfg").contains("[metadata]"))
        || has("/project") && (has("/tool/setuptools") || has_a_src_layout(manifests))
}

fn has_a_src_layout(manifests: &PythonManifests) -> bool {
    let src = path_in(manifests.dir, "src");
    let mut paths = manifests.files.within(&src);
    paths.any(|path| path.ends_with(".py"))
}

/// `None` if there is nothing to install.
pub fn wanted(
    files: &ProjectManifests,
    manager: &PackageManager,
    dir: &str,
    settings: &Settings,
) -> Option<WantedPackages> {
    let manifests = PythonManifests::of(files, dir);
    let test_command = settings.test_command.as_deref().unwrap_or_default();
    let is_pip = manager.locks.is_empty();
    let mut selection = Selection::for_tests(&manifests, is_pip);
    let mut lines = selection.requirements(&manifests);
    if !is_pip {
        lines.extend(requirements_of_a_lock(&manifests));
    }
    let has_pytest = lines
        .iter()
        .filter_map(|line| package_name(line))
        .any(|name| name == "pytest");
    if !has_pytest && (test_command.contains("pytest") || uses_pytest(&manifests)) {
        selection.packages.push("pytest".to_owned());
        lines.push("pytest".to_owned());
    }
    let mut wants = WantedPackages {
        python: python_of(test_command),
        project: manifests.name(),
        needs_installing: needs_installing(&manifests) && !test_command.contains("PYTHONPATH"),
        ..WantedPackages::default()
    };
    if lines.is_empty() && !wants.needs_installing {
        return None;
    }
    for line in lines {
        wants.requirements.insert(match package_name(&line) {
            Some(name) if name != wants.project => Requirement::Package {
                dir: dir.to_owned(),
                name,
                spec: line,
            },
            _ => Requirement::text(dir, &line),
        });
    }
    wants.requirements.extend(unread_parts(&manifests, manager));
    if is_pip {
        wants.arguments = selection.pip_arguments(&manifests);
        // One hash makes pip ask a hash of all that it installs with it, and the project itself can have none.
        if selection
            .lists
            .iter()
            .any(|list| manifests.text(list).contains("--hash"))
        {
            wants.additions = wants.arguments.split_off(2 * selection.lists.len());
        }
    } else {
        wants.arguments = selection.sync_arguments(&manifests, &manager.program);
        wants.additions = selection.packages;
    }
    Some(wants)
}

/// The Python that a test command names, or that lies beside a program which it names by its whole path.
fn python_of(test_command: &str) -> String {
    for word in shlex::split(test_command).unwrap_or_default() {
        match split(&word) {
            (_, name) if name.starts_with("python") && !word.contains('=') => return word,
            (folder, "pytest") if word.starts_with('/') => return path_in(folder, "python"),
            _ => {}
        }
    }
    "python3".to_owned()
}

/// What uv and Poetry install without being asked: the `dev` group, Poetry's tables, and a workspace's members.
fn requirements_of_a_lock(manifests: &PythonManifests) -> Vec<String> {
    let mut lines = manifests.poetry_names();
    for member in members(manifests) {
        lines.extend(member.dependencies());
        lines.extend(member.group("dev").unwrap_or_default());
        let old_style = member.pyproject["tool"]["uv"]["dev-dependencies"].as_array();
        lines.extend(
            old_style
                .into_iter()
                .flatten()
                .filter_map(|line| line.as_str().map(str::to_owned)),
        );
    }
    lines
}

/// The project, and each one below it if it is a workspace.
fn members<'a>(manifests: &PythonManifests<'a>) -> Vec<PythonManifests<'a>> {
    let PythonManifests { files, dir, .. } = *manifests;
    let mut members = vec![PythonManifests::of(files, dir)];
    if is_a_workspace(files, dir) {
        let paths = files.texts_within(dir).map(|(path, _)| split(path));
        let below = paths.filter(|(folder, name)| *folder != dir && *name == "pyproject.toml");
        members.extend(below.map(|(folder, _)| PythonManifests::of(files, folder)));
    }
    members
}

fn unread_parts(manifests: &PythonManifests, manager: &PackageManager) -> Vec<Requirement> {
    let mut parts = Vec::new();
    for member in members(manifests) {
        let fields = FIELDS.map(|pointer| member.pyproject.pointer(pointer));
        parts.push(Requirement::text(member.dir, &fields));
    }
    let others = ["setup.py", "setup.cfg", "uv.toml", "poetry.toml", "constraints.txt"];
    for name in manager.locks.iter().map(String::as_str).chain(others) {
        if let Some(text) = manifests.files.get(manifests.dir, name) {
            parts.push(Requirement::text(&path_in(manifests.dir, name), &text));
        }
    }
    parts
}

fn settings_say(manifests: &PythonManifests, words: &str) -> bool {
    let mut names = ["pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini"].into_iter();
    names.any(|name| manifests.text(name).contains(words))
}

fn test_texts<'a>(manifests: &PythonManifests<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let texts = manifests.files.texts_within(manifests.dir);
    texts.filter(|(path, _)| is_a_python_test(path) || split(path).1 == "conftest.py")
}

fn uses_pytest(manifests: &PythonManifests) -> bool {
    let is_for_pytest = |(path, text): (&str, &str)| {
        split(path).1 == "conftest.py" || text.contains("import pytest") || format!("\n{text}").contains("\ndef test")
    };
    settings_say(manifests, "pytest") || test_texts(manifests).any(is_for_pytest)
}

/// Whether the package lies in a `src` that is not on the tests' path, or needs something that only an install makes.
fn needs_installing(manifests: &PythonManifests) -> bool {
    let is_on_the_path = settings_say(manifests, "pythonpath")
        || test_texts(manifests).any(|(_, text)| text.contains("sys.path") || text.contains("from src"));
    let module = manifests.name().replace('-', "_");
    let needs_a_product = ["version_file", "version-file", "write_to", "pytest11"]
        .iter()
        .any(|word| manifests.text("pyproject.toml").contains(word))
        || manifests
            .text(&format!("{module}/__init__.py"))
            .contains("importlib.metadata");
    is_a_package(manifests) && (needs_a_product || has_a_src_layout(manifests) && !is_on_the_path)
}

impl Selection {
    /// The extras, groups and requirements files that have one of these names.
    fn named(manifests: &PythonManifests, names: &[&str]) -> Selection {
        let mut selection = Selection::default();
        for name in names {
            selection.extras.extend(manifests.extra(name).map(|_| name.to_string()));
            selection.groups.extend(manifests.group(name).map(|_| name.to_string()));
            let lists = NAMED_LISTS.map(|pattern| pattern.replace("NAME", name));
            let is_there = |list: &String| manifests.files.get(manifests.dir, list).is_some();
            selection.lists.extend(lists.into_iter().filter(is_there));
        }
        selection
    }

    fn of_ci(manifests: &PythonManifests) -> Selection {
        let mut selection = Selection::default();
        for argument in python_in_ci::pip_arguments(manifests.files, manifests.dir) {
            if let Some(list) = included_list(&argument) {
                let text = manifests.files.get(manifests.dir, list);
                // That list is installed anyway, and does not say what the tests need.
                let is_for_tests = text.is_some() && !RUNTIME_LISTS.contains(&list);
                selection.lists.extend(is_for_tests.then(|| list.to_owned()));
            } else if let Some(extras) = argument.strip_prefix(".[") {
                let names = extras.trim_end_matches(']').split(',').map(str::trim);
                let known = names.filter(|name| manifests.extra(name).is_some());
                selection.extras.extend(known.map(str::to_owned));
            } else if package_name(&argument).is_some() {
                selection.packages.push(argument);
            }
        }
        selection
    }

    /// A project with a lock file gets only what that can hold, which is extras and groups.
    fn for_tests(manifests: &PythonManifests, is_pip: bool) -> Selection {
        let mut selection = Selection::named(manifests, &FOR_TESTS);
        if let Some((_, tox)) = ToxEnvironment::find(|name| manifests.text(name).to_owned()) {
            let extras = tox.extras.into_iter().filter(|name| manifests.extra(name).is_some());
            selection.extras.extend(extras);
            let groups = tox.groups.into_iter().filter(|name| manifests.group(name).is_some());
            selection.groups.extend(groups);
            for line in tox.requirements.iter().filter(|_| is_pip) {
                let line = line.replace("$TOP/", "");
                match included_list(&line) {
                    _ if line.contains(['{', '$']) => {}
                    Some(list) => selection.lists.push(list.to_owned()),
                    None => selection.packages.extend(package_name(&line).map(|_| line.clone())),
                }
            }
        }
        if is_pip {
            selection.packages.extend(manifests.in_setup_py("tests_require"));
        }
        if is_pip && selection == Selection::default() {
            selection = Selection::of_ci(manifests);
        }
        if selection == Selection::default() {
            selection = Selection::named(manifests, &FOR_DEVELOPMENT);
        }
        if is_pip {
            let is_there = |list: &&str| manifests.files.get(manifests.dir, list).is_some();
            selection
                .lists
                .extend(RUNTIME_LISTS.into_iter().find(is_there).map(str::to_owned));
        } else {
            selection.lists.clear();
        }
        for names in [&mut selection.extras, &mut selection.groups, &mut selection.lists] {
            names.sort();
            names.dedup();
        }
        selection
    }

    /// The requirements that the manifests have for this selection, in pip's words.
    fn declared(&self, manifests: &PythonManifests) -> Vec<String> {
        let mut lines = manifests.dependencies();
        lines.extend(self.extras.iter().filter_map(|name| manifests.extra(name)).flatten());
        lines
    }

    fn of_groups(&self, manifests: &PythonManifests) -> Vec<String> {
        self.groups
            .iter()
            .filter_map(|name| manifests.group(name))
            .flatten()
            .collect()
    }

    /// Every requirement that it installs, as far as the manifests show.
    fn requirements(&self, manifests: &PythonManifests) -> Vec<String> {
        let mut lines = [
            self.declared(manifests),
            self.of_groups(manifests),
            self.packages.clone(),
        ]
        .concat();
        lines.extend(self.lists.iter().flat_map(|list| manifests.list(list)));
        // An extra may be made of others, as in `test = ["project[yaml]"]`.
        let own = format!("{}[", manifests.name());
        let named = lines
            .iter()
            .filter_map(|line| line.strip_prefix(&own)?.split(']').next());
        let others = named
            .flat_map(|names| names.split(','))
            .filter_map(|name| manifests.extra(name.trim()));
        let others: Vec<_> = others.flatten().collect();
        [lines, others].concat()
    }

    fn pip_arguments(&self, manifests: &PythonManifests) -> Vec<String> {
        let mut arguments = Vec::new();
        for list in &self.lists {
            arguments.extend(["-r".to_owned(), list.clone()]);
        }
        let mut packages = [self.of_groups(manifests), self.packages.clone()].concat();
        if !is_a_package(manifests) {
            packages.splice(0..0, self.declared(manifests));
        } else if self.extras.is_empty() {
            arguments.extend(["-e", "."].map(str::to_owned));
        } else {
            arguments.extend(["-e".to_owned(), format!(".[{}]", self.extras.join(","))]);
        }
        // What begins with a dash would be taken for an option.
        arguments.extend(packages.into_iter().filter(|package| !package.starts_with('-')));
        arguments
    }

    /// The arguments for uv or Poetry, which both install the group `dev` by themselves.
    fn sync_arguments(&self, manifests: &PythonManifests, program: &str) -> Vec<String> {
        let [extra_flag, group_flag] = if program == "uv" {
            ["--extra", "--group"]
        } else {
            ["--extras", "--with"]
        };
        let mut arguments = Vec::new();
        if is_a_workspace(manifests.files, manifests.dir) {
            arguments.push("--all-packages");
        }
        for extra in &self.extras {
            arguments.extend([extra_flag, extra]);
        }
        let poetry_groups = &manifests.pyproject["tool"]["poetry"]["group"];
        let optional = FOR_TESTS
            .into_iter()
            .filter(|name| poetry_groups[name]["optional"] == true);
        for group in self.groups.iter().map(String::as_str).chain(optional) {
            if group != "dev" {
                arguments.extend([group_flag, group]);
            }
        }
        arguments.into_iter().map(str::to_owned).collect()
    }
}
