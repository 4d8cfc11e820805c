//! Finds the commands that install a project's dependencies, and whether its checkout still needs them.

use std::path::Path;

use serde_json::Value;

use super::suite;
use crate::host::fs::files;
use crate::model::package::in_folder;
use crate::model::scope::upwards;

/// Its command, and the paths of which any shows that the checkout has what that would install.
type Step = (String, &'static [&'static str]);

/// Each is one command, or empty.
pub struct Installs {
    /// What the checkout shows no sign of.
    pub due: String,
    pub done: String,
}

pub fn installs(root: &Path, test_command: &str) -> Installs {
    let has = |path: &&str| root.join(path).exists();
    let fetches: [(_, Step); 2] = [
        ("Cargo.toml", ("cargo fetch".to_owned(), &["target", "vendor"])),
        ("go.sum", ("go mod download".to_owned(), &["vendor"])),
    ];
    let fetches = fetches.into_iter().filter(|(manifest, _)| has(manifest)).map(|(_, step)| step);
    let (done, due): (Vec<_>, Vec<_>) =
        fetches.chain(node(root)).chain(python(root, test_command)).partition(|(_, signs)| signs.iter().any(has));
    let joined = |steps: Vec<Step>| steps.into_iter().map(|(command, _)| command).collect::<Vec<_>>().join(" && ");
    Installs { due: joined(due), done: joined(done) }
}

/// The install that would mend a failure in `dir`, if that failure is for want of a package which the project declares.
pub fn that_would_provide(root: &Path, dir: &str, said: &str) -> Option<String> {
    const OFFLINE: [&str; 4] = ["offline mode", "GOPROXY=off", "--offline was specified", "missing go.sum entry"];
    const BEFORE_A_NAME: [&str; 4] =
        ["No module named ", "Cannot find module ", "Cannot find package ", "Failed to spawn: "];
    const MANIFESTS: [&str; 7] = [
        "package.json",
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "requirements.txt",
        "requirements-dev.txt",
        "requirements-test.txt",
    ];
    let modules = BEFORE_A_NAME
        .iter()
        .flat_map(|phrase| said.split(phrase).skip(1))
        .flat_map(|rest| rest.split_whitespace().next());
    let programs = said.lines().filter_map(|line| {
        line.strip_suffix(": command not found").or(line.strip_suffix(": not found"))?.rsplit(' ').next()
    });
    let missing: Vec<_> = modules
        .chain(programs)
        .map(|name| name.trim_matches(['\'', '"', '`', ';']))
        .filter(|name| !name.is_empty())
        .collect();
    upwards(dir).find_map(|folder| {
        let Installs { due, done } = installs(&root.join(folder), said);
        let declared: String =
            MANIFESTS.iter().map(|name| files::text_or_empty(&root.join(folder).join(name))).collect();
        let words: Vec<_> = declared.split(|c: char| !c.is_alphanumeric() && !"@/_-".contains(c)).collect();
        let is_declared =
            |name: &&str| words.iter().any(|word| word.replace('-', "_").eq_ignore_ascii_case(&name.replace('-', "_")));
        let command = if OFFLINE.iter().any(|sign| said.contains(sign)) && due.is_empty() {
            done
        } else if OFFLINE.iter().any(|sign| said.contains(sign)) || missing.iter().any(is_declared) {
            due
        } else {
            String::new()
        };
        (!command.is_empty()).then(|| in_folder(folder, &command))
    })
}

/// The project's own script for its build, or else a word to replace.
pub fn build_command(root: &Path) -> String {
    match suite::package_script(root, "build") {
        Some(_) => format!("{} run build", suite::package_manager(root, "")),
        None => "BUILD".to_owned(),
    }
}

/// Not `npm ci` or a frozen lock file, which would refuse the dependency that a task adds.
fn node(root: &Path) -> Option<Step> {
    let manifest: Value = serde_json::from_str(&files::text_or_empty(&root.join("package.json"))).ok()?;
    ["dependencies", "devDependencies", "workspaces"].iter().find_map(|key| manifest.get(key))?;
    Some((format!("{} install", suite::package_manager(root, "")), &["node_modules", ".pnp.cjs"]))
}

fn python(root: &Path, test_command: &str) -> Option<Step> {
    let has = |path: &&str| root.join(path).exists();
    let manifest: Value = toml::from_str(&files::text_or_empty(&root.join("pyproject.toml"))).unwrap_or_default();
    let extras = &manifest["project"]["optional-dependencies"];
    let extra = ["test", "tests", "testing", "dev"].into_iter().find(|name| extras.get(name).is_some());
    let command = if has(&"uv.lock") {
        extra.map_or("uv sync".to_owned(), |extra| format!("uv sync --extra {extra}"))
    } else if has(&"poetry.lock") {
        "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install".to_owned()
    } else {
        let lists = ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"];
        let mut wanted: Vec<_> = lists.into_iter().filter(has).map(|list| format!("-r {list}")).collect();
        let is_a_package =
            has(&"setup.py") || ["project", "build-system"].iter().any(|key| manifest.get(key).is_some());
        wanted.extend(is_a_package.then(|| extra.map_or("-e .".to_owned(), |extra| format!("-e '.[{extra}]'"))));
        wanted.first()?;
        wanted.extend(test_command.contains("pytest").then(|| "pytest".to_owned()));
        format!("python3 -m venv .venv && .venv/bin/python -m pip install {}", wanted.join(" "))
    };
    Some((command, &[".venv/pyvenv.cfg", "venv/pyvenv.cfg"]))
}
