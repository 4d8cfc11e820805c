//! Finds the command that installs a project's dependencies, and whether a run needs it.

use std::path::Path;

use serde_json::Value;

use super::Entry;
use crate::host::files;
use crate::proof::suite;

/// Its command, and the paths of which any shows that the checkout has what that would install.
type Step = (String, &'static [&'static str]);

pub fn entry(root: &Path, named: Option<String>, test_command: &str) -> Entry {
    let entry = |command: String, is_on, comment: &str| Entry::new("setup-command", command, is_on, comment);
    let usual = "Installs the dependencies in a clean copy. It has the network, which checks do not.";
    if let Some(command) = named {
        return entry(command, true, usual);
    }
    let has = |path: &&str| root.join(path).exists();
    let fetches: [(_, Step); 2] = [
        ("Cargo.toml", ("cargo fetch".to_owned(), &["target", "vendor"])),
        ("go.sum", ("go mod download".to_owned(), &["vendor"])),
    ];
    let fetches = fetches.into_iter().filter(|(manifest, _)| has(manifest)).map(|(_, step)| step);
    let (done, due): (Vec<_>, Vec<_>) =
        fetches.chain(node(root)).chain(python(root, test_command)).partition(|(_, signs)| signs.iter().any(has));
    let joined = |steps: Vec<Step>| steps.into_iter().map(|(command, _)| command).collect::<Vec<_>>().join(" && ");
    match (due.is_empty(), done.is_empty()) {
        (false, _) => entry(joined(due), true, usual),
        (_, false) => entry(joined(done), false, "A run uses what you have installed. With this, it installs its own."),
        _ => entry("make deps".to_owned(), false, "No dependencies were found to install."),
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
