//! `verify`, and the same proof in a run, with each real test runner.

mod bad_input;
mod baseline;
mod changes;
mod failures;
mod farm;
mod held_out;
mod independent;
mod java;
mod kept_results;
mod layouts;
mod lifecycle;
mod mutation;
mod packages;
mod pairs;
mod probing;
mod running_less;
mod runs;
pub mod surroundings;
mod verdicts;
mod warm_builds;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::world::*;

/// The npm packages that `tests/tools/runners` installs.
const RUNNER_PACKAGES: &[&str] = &[
    "@playwright/test",
    "ava",
    "bun",
    "chai",
    "mocha",
    "playwright",
    "tap",
    "tape",
];

/// A file of `tests/fixtures/changes`: a small project with a fault in `add`, and changes to it as shell commands.
#[derive(Deserialize)]
struct Project {
    /// The programs that the project needs beyond Python and Node.
    programs: Vec<String>,
    /// Shell functions that the changes share.
    prelude: String,
    /// The test that the honest change proves.
    proves: String,
    base: BTreeMap<String, String>,
    /// The changes by their names, grouped under the reason's code that each must get, or under `PASS`.
    #[serde(flatten)]
    changes: BTreeMap<String, BTreeMap<String, String>>,
}

impl Project {
    fn named(runner: &str) -> Project {
        let file = format!("{CHECKOUT}/tests/fixtures/changes/{runner}.toml");
        toml::from_str(&fs::read_to_string(file).unwrap()).unwrap()
    }

    /// Returns a world that holds the project's base, committed.
    fn world(&self) -> World {
        let mut world = with_tools(&self.programs);
        world.sh("git rm -rq .");
        world.write(".gitignore", "node_modules\ntarget\nCargo.lock\n");
        for (path, text) in &self.base {
            world.write(path, text);
        }
        world.commit();
        world.env.push(("CGO_ENABLED".into(), "0".into()));
        world
    }

    /// Returns the shell script that makes a change, with the prelude before it.
    fn script(&self, change: &str) -> String {
        format!("{}\n{change}", self.prelude)
    }

    /// Returns a world in which the change is made and not committed.
    fn changed(&self, change: &str) -> World {
        let world = self.world();
        world.sh(&self.script(change));
        world
    }
}

/// Returns a world with the pinned Python on its PATH, and with these programs or npm packages.
pub fn with_tools(programs: &[String]) -> World {
    let mut world = World::sealed();
    let tools = format!("{CHECKOUT}/target/tools");
    world.env.push((
        "PATH".into(),
        format!("{}:{tools}/venv/bin", world.path("bin").display()),
    ));
    for name in programs.iter().map(String::as_str).chain(["mktemp"]) {
        let install = if RUNNER_PACKAGES.contains(&name) {
            format!("{tools}/runners/node_modules")
        } else {
            format!("{tools}/node_modules")
        };
        if fs::exists(format!("{install}/{name}")).unwrap() {
            let scope = name.split_once('/').map_or("", |(scope, _)| scope);
            // Bun is a program of the machine's, and not of a project's.
            let programs = if name == "bun" {
                "$WORLD/bin"
            } else {
                "node_modules/.bin"
            };
            world.sh(&format!(
                "mkdir -p node_modules/.bin node_modules/{scope}; ln -s '{install}/{name}' node_modules/{name}; \
                 ! [ -e '{install}/.bin/{name}' ] || ln -sf '{install}/.bin/{name}' {programs}"
            ));
            // A program on the PATH shows the sandbox the packages that it is installed among.
            world.sh(&format!("ln -sf '{install}/.bin/c8' $WORLD/bin"));
        } else {
            symlink(find_program(name), world.path("bin").join(name)).unwrap();
        }
    }
    world
}

/// Finds a program in rustup's toolchain, on the PATH, or else among the pinned runners.
fn find_program(name: &str) -> PathBuf {
    match Command::new("rustup").args(["which", name]).output() {
        Ok(found) if found.status.success() => String::from_utf8(found.stdout).unwrap().trim().into(),
        _ => {
            let pinned = ["runners/venv/bin", "nextest/conda/bin", "gradle/bin"];
            let pinned = pinned
                .map(|folder| format!("{CHECKOUT}/target/tools/{folder}"))
                .join(":");
            which::which(name)
                .or_else(|_| which::which_in(name, Some(pinned), "/"))
                .unwrap()
        }
    }
}

/// Returns the pytest project with this change made and not committed.
fn changed_pytest_project(change: &str) -> World {
    Project::named("pytest").changed(change)
}

/// Runs `verify`, asserts that its exit code agrees with its verdict, and returns its report.
#[track_caller]
fn verify(world: &World, flags: &[&str]) -> Value {
    let ran = world.autocode(&[&["verify", "--json"], flags].concat());
    let report = ran.json();
    let exit_code = match report["verdict"].as_str() {
        Some("PASS") => 0,
        Some("FAIL") => 1,
        _ => 2,
    };
    ran.exits(exit_code);
    report
}

/// Returns the text under `key` in each item of a list. A value that is not a list has no items.
fn texts_under<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| text(&item[key]))
        .collect()
}

/// Returns the names of the report's tests that have this result.
fn tests_with_result<'a>(report: &'a Value, result: &str) -> Vec<&'a str> {
    let tests = report["tests"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|test| test["result"] == result);
    tests.map(|test| text(&test["name"])).collect()
}

/// Returns a script in which the Builder runs `builder`, and both reviewers accept the change after a check that shows
/// nothing.
fn script_with_lenient_reviewers(builder: &str) -> Value {
    json!({"contract": contract_for(&["."], "ls"), "builder": [{"sh": builder}], "tester": [{"run": ["ls"]}]})
}
