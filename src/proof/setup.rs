//! Finds the commands that install a project's dependencies, and whether its checkout still needs them.

use std::path::Path;

use serde_json::Value;

use super::{output, suite_detection};
use crate::host::fs::files;
use crate::model::package::in_folder;
use crate::model::scope::upwards;

/// How package managers say that they would have to download something.
const OFFLINE: [&str; 4] = [
    "offline mode",
    "GOPROXY=off",
    "--offline was specified",
    "missing go.sum entry",
];
/// The files in which a project declares its packages.
const MANIFESTS: [&str; 7] = [
    "package.json",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
];

/// One command that installs dependencies.
struct InstallStep {
    command: String,
    /// Any of these paths shows that the checkout has what the command would install.
    signs: &'static [&'static str],
}

/// The commands that install a project's dependencies. Each field is one command line, or empty.
pub struct InstallCommands {
    /// The installs that the checkout shows no sign of.
    pub due: String,
    /// The installs that seem to have been made.
    pub done: String,
}

pub fn installs(root: &Path, test_command: &str) -> InstallCommands {
    let has = |path: &str| root.join(path).exists();
    let mut steps = Vec::new();
    if has("Cargo.toml") {
        steps.push(InstallStep {
            command: "cargo fetch".to_owned(),
            signs: &["target", "vendor"],
        });
    }
    if has("go.sum") {
        steps.push(InstallStep {
            command: "go mod download".to_owned(),
            signs: &["vendor"],
        });
    }
    steps.extend(node(root));
    steps.extend(python(root, test_command));
    let mut due = Vec::new();
    let mut done = Vec::new();
    for InstallStep { command, signs } in steps {
        if signs.iter().any(|sign| has(sign)) {
            done.push(command);
        } else {
            due.push(command);
        }
    }
    InstallCommands {
        due: due.join(" && "),
        done: done.join(" && "),
    }
}

/// The install that would mend a failure in `dir`, if that failure is for want of a package which the project declares.
pub fn that_would_provide(root: &Path, dir: &str, failure: &str) -> Option<String> {
    let missing: Vec<_> = output::modules_not_found(failure)
        .chain(output::names_after(failure, "Failed to spawn: "))
        .chain(output::programs_not_found(failure))
        .map(|name| name.trim_matches(['\'', '"', '`', ';']))
        .filter(|name| !name.is_empty())
        .collect();
    let is_offline = OFFLINE.iter().any(|sign| failure.contains(sign));
    for folder in upwards(dir) {
        let project = root.join(folder);
        let InstallCommands { due, done } = installs(&project, failure);
        let command = if is_offline && due.is_empty() {
            done
        } else if is_offline || declares_any(&project, &missing) {
            due
        } else {
            continue;
        };
        if !command.is_empty() {
            return Some(in_folder(folder, &command));
        }
    }
    None
}

/// Whether a manifest in `project` has any of these names among its words.
fn declares_any(project: &Path, packages: &[&str]) -> bool {
    let declared: String = MANIFESTS
        .iter()
        .map(|name| files::text_or_empty(&project.join(name)))
        .collect();
    let words: Vec<_> = declared
        .split(|c: char| !c.is_alphanumeric() && !"@/_-".contains(c))
        .collect();
    let is_declared = |name: &&str| {
        words
            .iter()
            .any(|word| word.replace('-', "_").eq_ignore_ascii_case(&name.replace('-', "_")))
    };
    packages.iter().any(is_declared)
}

/// The project's own script for its build, or else a word to replace.
pub fn build_command(root: &Path) -> String {
    match suite_detection::package_script(root, "build") {
        Some(_) => format!("{} run build", suite_detection::package_manager(root, "")),
        None => "BUILD".to_owned(),
    }
}

/// The install is not `npm ci` or one with a frozen lock file, which would refuse the dependency that a task adds.
fn node(root: &Path) -> Option<InstallStep> {
    let manifest: Value = serde_json::from_str(&files::text_or_empty(&root.join("package.json"))).ok()?;
    let has_dependencies = ["dependencies", "devDependencies", "workspaces"]
        .iter()
        .any(|key| manifest.get(key).is_some());
    if !has_dependencies {
        return None;
    }
    let command = format!("{} install", suite_detection::package_manager(root, ""));
    Some(InstallStep {
        command,
        signs: &["node_modules", ".pnp.cjs"],
    })
}

fn python(root: &Path, test_command: &str) -> Option<InstallStep> {
    let has = |path: &&str| root.join(path).exists();
    let manifest: Value = toml::from_str(&files::text_or_empty(&root.join("pyproject.toml"))).unwrap_or_default();
    let extras = &manifest["project"]["optional-dependencies"];
    let extra = ["test", "tests", "testing", "dev"]
        .into_iter()
        .find(|name| extras.get(name).is_some());
    let command = if has(&"uv.lock") {
        extra.map_or("uv sync".to_owned(), |extra| format!("uv sync --extra {extra}"))
    } else if has(&"poetry.lock") {
        "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install".to_owned()
    } else {
        let lists = ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"];
        let mut wanted: Vec<_> = lists.into_iter().filter(has).map(|list| format!("-r {list}")).collect();
        let is_a_package = has(&"setup.py")
            || ["project", "build-system"]
                .iter()
                .any(|key| manifest.get(key).is_some());
        if is_a_package {
            wanted.push(extra.map_or("-e .".to_owned(), |extra| format!("-e '.[{extra}]'")));
        }
        if wanted.is_empty() {
            return None;
        }
        if test_command.contains("pytest") {
            wanted.push("pytest".to_owned());
        }
        format!(
            "python3 -m venv .venv && .venv/bin/python -m pip install {}",
            wanted.join(" ")
        )
    };
    Some(InstallStep {
        command,
        signs: &[".venv/pyvenv.cfg", "venv/pyvenv.cfg"],
    })
}
