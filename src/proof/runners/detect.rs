//! Finds each suite of a repository, from its `test-command` or else from its files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{Runner, Suite, cargo, go, jest, junit, node, python, words};
use crate::proof::layout::{self, Part};
use crate::proof::suite;
use crate::proof::syntax::Language;
use crate::run::scope::{is_within, split};

type Recogniser = fn(&[String]) -> Option<Box<dyn Runner>>;

const RECOGNISERS: [Recogniser; 5] =
    [python::recognise, cargo::recognise, go::recognise, jest::recognise, node::recognise];
const NOT_THE_PROJECTS: [&str; 8] =
    ["node_modules", "vendor", "third_party", "fixtures", "examples", "templates", "tests", "testdata"];

/// The suites that a command runs, if it says which.
pub fn in_command(root: &Path, command: &str) -> Vec<Suite> {
    match junit::recognise(command) {
        Some(runner) => vec![Suite { dir: String::new(), runner }],
        None => in_script(root, "", command, 4),
    }
}

/// Follows `cd`, and `npm test` and its like as far as `depth`.
fn in_script(root: &Path, dir: &str, script: &str, depth: u32) -> Vec<Suite> {
    let (mut dir, mut found) = (dir.to_owned(), Vec::<Suite>::new());
    for words in words::commands(script.trim().trim_start_matches('(').trim_end_matches(')')) {
        let plain: Vec<_> =
            words.iter().map(|word| word.trim_matches(['"', '\''])).filter(|word| !word.starts_with('-')).collect();
        let runner = RECOGNISERS.iter().find_map(|recognise| recognise(&words));
        match plain[..] {
            ["cd", folder] => {
                dir = Path::new(&dir)
                    .join(folder.trim_start_matches("./"))
                    .components()
                    .as_path()
                    .to_string_lossy()
                    .into_owned()
            }
            ["pip" | "pip3" | "echo", ..] => {}
            _ if runner.is_some() => found.extend(runner.map(|runner| Suite { dir: dir.clone(), runner })),
            ["npm" | "pnpm" | "yarn", "run", name, ..] | ["npm" | "pnpm" | "yarn", name, ..] if depth > 0 => {
                let more = words
                    .iter()
                    .skip_while(|word| *word != "--")
                    .skip(1)
                    .fold(String::new(), |all, word| all + " " + word);
                let script = package_script(&root.join(&dir), name).map(|script| script + &more);
                found.extend(script.into_iter().flat_map(|script| in_script(root, &dir, &script, depth - 1)));
            }
            _ => {}
        }
    }
    let mut labels = BTreeSet::new();
    found.retain(|suite| labels.insert(suite.label()));
    found
}

fn package_script(dir: &Path, name: &str) -> Option<String> {
    let text = fs::read_to_string(dir.join("package.json")).ok()?;
    let manifest: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    manifest["scripts"][name].as_str().map(str::to_owned)
}

/// `paths` are the files of the tree in `root`.
pub fn in_files(root: &Path, paths: &[&str], virtualenv: Option<&Path>) -> Vec<Suite> {
    let is_the_projects = |path: &&&str| {
        !split(path).0.split('/').any(|folder| NOT_THE_PROJECTS.contains(&folder) || folder.starts_with('.'))
    };
    let folders_with = |names: &[&str]| -> BTreeSet<&str> {
        paths
            .iter()
            .filter(is_the_projects)
            .map(|path| split(path))
            .filter(|(_, name)| names.contains(name))
            .map(|(folder, _)| folder)
            .collect()
    };
    let is_below = |path: &str, folder: &str| folder.is_empty() || is_within(path, folder);
    let mut found = Vec::new();
    let mut add = |dir: &str, command: &str| {
        let suites = in_script(root, dir, command, 4);
        let has_one = !suites.is_empty();
        found.extend(suites);
        has_one
    };

    let crates = folders_with(&["Cargo.toml"]);
    for dir in crates.iter().filter(|dir| !crates.iter().any(|outer| outer != *dir && is_below(dir, outer))) {
        add(dir, "cargo test --workspace");
    }
    for dir in folders_with(&["go.mod"]) {
        add(dir, "go test ./...");
    }
    let mut taken = Vec::new();
    for dir in folders_with(&["package.json"]).into_iter().chain([""]) {
        let is_a_script =
            |path: &&&str| Language::of(path) == Some(Language::JavaScript) && layout::part(path) != Part::Product;
        let mut tests = paths.iter().filter(is_a_script).filter(|path| is_below(path, dir)).take(20);
        let is_nodes = |path: &&str| fs::read_to_string(root.join(path)).is_ok_and(|text| text.contains("node:test"));
        let holds_one = taken.iter().any(|other: &&str| is_below(dir, other) || dir.is_empty());
        if !holds_one && (add(dir, "npm test") || tests.any(is_nodes) && add(dir, "node --test")) {
            taken.push(dir);
        }
    }
    let mut projects = folders_with(&["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini"]);
    if projects.is_empty() || projects.contains("") {
        projects = [""].into();
    }
    for dir in projects {
        if let Some(command) = suite::of_python(&root.join(dir), virtualenv.filter(|_| dir.is_empty())) {
            add(dir, &command);
        }
    }
    found
}
