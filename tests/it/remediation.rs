//! `scan`, `fix` and `remediate-proposal`, with real scanners and test runners.

mod agents;
mod bad_input;
mod built_in;
mod classes;
mod gaming;
mod image;
mod new_tests;
mod packages;
mod scanners;
mod stopping;
mod whole_suite;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::proof::with_tools;
use crate::world::*;

const RUFF: [&str; 2] = ["--sarif-command", "ruff"];
/// With a finding for which ruff has no fix.
const SHOP: &str = "def total(prices):\n    try:\n        return sum(prices) + 1\n    except:\n        return 0\n";
const SHOP_TEST: &str =
    "from shop import total\n\n\ndef test_total():\n    assert total([2]) == 3\n    assert total(None) == 0\n";

/// A committed project of just these files, with Python, ruff and `programs` at hand.
fn project(programs: &[&str], files: &[(&str, &str)]) -> World {
    let world = with_tools(&programs.iter().map(ToString::to_string).collect::<Vec<_>>());
    world.sh("git rm -rq .");
    world
        .write(".gitignore", "node_modules\ntarget\nCargo.lock\n")
        .write("ruff.toml", "lint.select = ['E4', 'E7', 'F']\n");
    files
        .iter()
        .fold(&world, |world, (path, text)| world.write(path, text))
        .commit();
    world
}

fn shop() -> World {
    project(&[], &[("shop.py", SHOP), ("test_shop.py", SHOP_TEST)])
}

/// Each finding as `assertion target class`.
fn titles(findings: &Value) -> Vec<String> {
    let title = |one: &Value| {
        ["assertion", "target", "class"]
            .map(|key| one[key].as_str().unwrap_or("-"))
            .join(" ")
    };
    items(findings).iter().map(title).collect()
}

/// The findings of a scan whose exit code agrees with them.
#[track_caller]
fn scan(world: &World, flags: &[&str]) -> Value {
    let ran = world.autocode(&[&["scan", "--json"], flags].concat());
    let findings = ran.json()["findings"].take();
    ran.exits(i32::from(
        findings.as_array().is_some_and(|findings| !findings.is_empty()),
    ));
    findings
}

fn fix_command(world: &World, flags: &[&str]) -> std::process::Command {
    let mut command = world.command(AUTOCODE);
    command.args(["fix", "--json", "--out", "../out"]).args(flags);
    command
}

/// The report of a loop in `../out` that must stop for this reason.
#[track_caller]
fn fix(world: &World, flags: &[&str], reason: &str) -> Value {
    let ran = Ran::from(fix_command(world, flags).output().unwrap());
    let report = ran.json();
    assert_eq!(report["stop_reason"], reason, "{report:#}\n{}", ran.stderr);
    let verdicts = "manual_work_only no_go no_improvement repeated_cause budget_exhausted";
    ran.exits(if reason == "satisfied" {
        0
    } else {
        2 - i32::from(verdicts.contains(reason))
    });
    world
        .autocode(&["fix", "--out", "../out", "--validate"])
        .exits(if report["result"].is_null() { 2 } else { 0 });
    report
}

/// Each attempt's cause of rejection, or `accepted`.
fn verdicts(report: &Value) -> String {
    let verdict = |attempt: &Value| {
        text(if attempt["cause"].is_null() {
            &attempt["outcome"]
        } else {
            &attempt["cause"]
        })
        .to_owned()
    };
    items(&report["attempts"])
        .iter()
        .map(verdict)
        .collect::<Vec<_>>()
        .join(" ")
}

fn fixed(report: &Value, path: &str) -> String {
    fs::read_to_string(Path::new(text(&report["result"])).join(path)).unwrap()
}

/// The one attempt of a saved proposal for `finding`.
#[track_caller]
fn propose(world: &World, finding: &Value, edits: Value, flags: &[&str]) -> Value {
    let proposal = json!({"finding_id": finding["id"], "fingerprint": finding["fingerprint"], "edits": edits});
    fs::write(world.path("proposal.json"), proposal.to_string()).unwrap();
    world.sh("rm -rf ../out");
    let ran = world.autocode(
        &[
            &["remediate-proposal", "../proposal.json", "--json", "--out", "../out"],
            flags,
        ]
        .concat(),
    );
    let attempt = ran.json()["attempts"][0].take();
    ran.exits(i32::from(attempt["outcome"] == "rejected"));
    attempt
}

#[track_caller]
fn assert_rejected(attempt: &Value, cause: &str, reason: &str) {
    assert_eq!(attempt["cause"], cause, "{attempt:#}");
    assert_mentions(&attempt["reason"], reason);
}

fn whole(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

fn replace(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "replace": old, "content": new})
}

/// The flags for a scanner that prints these results, whatever the project holds.
fn canned(world: &World, results: Value) -> [String; 2] {
    printing(
        world,
        &json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "toy"}}, "results": results}]}).to_string(),
    )
}

fn printing(world: &World, output: &str) -> [String; 2] {
    fs::write(world.path("canned.sarif"), output).unwrap();
    [
        "--sarif-command".into(),
        format!("cat {}", world.path("canned.sarif").display()),
    ]
}

fn result_at(location: Value) -> Value {
    json!({"ruleId": "T1", "message": {"text": "Bad"}, "locations": [{"physicalLocation": {"artifactLocation": location}}]})
}

/// The flags for ruff, and for an engine that takes these steps in turn.
fn with_fixer(world: &World, steps: Value) -> Vec<String> {
    [RUFF.map(String::from).into(), world.stepping(steps)].concat()
}

fn honest() -> Value {
    replace("shop.py", "except:", "except TypeError:")
}
