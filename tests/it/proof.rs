//! `verify`, and the same proof in a run, with each real test runner.

mod bad_input;
mod baseline;
mod changes;
mod farm;
mod layouts;
mod lifecycle;
mod mutation;
mod packages;
mod pairs;
mod runs;
pub mod surroundings;
mod verdicts;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::world::*;

/// A file of `tests/fixtures/changes`: a small project with a fault in `add`, and changes to it as shell commands.
#[derive(Deserialize)]
struct Project {
    /// What it needs beyond Python and Node.
    programs: Vec<String>,
    /// Shell functions that the changes share.
    prelude: String,
    /// The test that the honest change proves.
    proves: String,
    base: BTreeMap<String, String>,
    /// By the reason's code that each must get, or `PASS`.
    #[serde(flatten)]
    changes: BTreeMap<String, BTreeMap<String, String>>,
}

impl Project {
    fn named(runner: &str) -> Project {
        toml::from_str(&fs::read_to_string(format!("{CHECKOUT}/tests/fixtures/changes/{runner}.toml")).unwrap())
            .unwrap()
    }

    fn world(&self) -> World {
        let mut world = with_tools(&self.programs);
        world.sh("git rm -rq .");
        self.base
            .iter()
            .fold(
                world.write(".gitignore", "node_modules\ntarget\nCargo.lock\n"),
                |world, (path, text)| world.write(path, text),
            )
            .commit();
        world.env.push(("CGO_ENABLED".into(), "0".into()));
        world
    }

    fn script(&self, change: &str) -> String {
        format!("{}\n{change}", self.prelude)
    }

    /// With the change made and not committed.
    fn changed(&self, change: &str) -> World {
        let world = self.world();
        world.sh(&self.script(change));
        world
    }
}

/// A world with the pinned Python on its PATH, and these programs or npm packages.
pub fn with_tools(programs: &[String]) -> World {
    let mut world = World::sealed();
    let tools = format!("{CHECKOUT}/target/tools");
    world.env.push((
        "PATH".into(),
        format!("{}:{tools}/venv/bin", world.path("bin").display()),
    ));
    for name in programs.iter().map(String::as_str).chain(["mktemp"]) {
        let package = format!("{tools}/node_modules/{name}");
        if fs::exists(&package).unwrap() {
            world.sh(&format!("mkdir -p node_modules/.bin; ln -s '{package}' node_modules; ln -sf '{tools}/node_modules/.bin/{name}' node_modules/.bin"));
            // A program on the PATH shows the sandbox the packages that it is installed among.
            world.sh(&format!("ln -sf '{tools}/node_modules/.bin/c8' $WORLD/bin"));
        } else {
            let rustups = std::process::Command::new("rustup")
                .args(["which", name])
                .output()
                .ok()
                .filter(|found| found.status.success());
            let rustups = rustups.map(|found| String::from_utf8(found.stdout).unwrap().trim().into());
            symlink(
                rustups.unwrap_or_else(|| which::which(name).unwrap()),
                world.path("bin").join(name),
            )
            .unwrap();
        }
    }
    world
}

fn pytest(change: &str) -> World {
    Project::named("pytest").changed(change)
}

/// The report of a `verify` whose exit code agrees with its verdict.
#[track_caller]
fn verify(world: &World, flags: &[&str]) -> Value {
    let ran = world.autocode(&[&["verify", "--json"], flags].concat());
    let report = ran.json();
    ran.exits(
        ["PASS", "FAIL"]
            .iter()
            .position(|verdict| report["verdict"] == *verdict)
            .unwrap_or(2)
            .try_into()
            .unwrap(),
    );
    report
}

fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| text(&item[key]))
        .collect()
}

fn with_result<'a>(report: &'a Value, result: &str) -> Vec<&'a str> {
    let tests = report["tests"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|test| test["result"] == result);
    tests.map(|test| text(&test["name"])).collect()
}

/// A Builder makes the change, and both reviewers wave it through with a check that shows nothing.
fn waved_through(builder: &str) -> Value {
    json!({"contract": contract_for(&["."], "ls"), "builder": [{"sh": builder}], "tester": [{"run": ["ls"]}]})
}
