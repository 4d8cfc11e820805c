//! `scan`, `fix` and `remediate-proposal`, with real scanners and test runners.

mod agents;
mod bad_input;
mod batches;
mod branches;
mod built_in;
mod classes;
mod execution;
mod filters;
mod formatting;
mod gaming;
mod grades;
mod image;
mod new_tests;
mod notebooks;
mod packages;
mod repairs;
mod scanners;
mod stopping;
mod whole_suite;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::proof::with_tools;
use crate::world::*;

const RUFF: [&str; 2] = ["--sarif-command", "ruff"];
/// Python code with a finding for which ruff has no fix.
const SHOP: &str = "def total(prices):\n    try:\n        return sum(prices) + 1\n    except:\n        return 0\n";
const SHOP_TEST: &str =
    "from shop import total\n\n\ndef test_total():\n    assert total([2]) == 3\n    assert total(None) == 0\n";

/// Returns a committed project of just these files, with Python, ruff and `programs` on its PATH. It has ruff's settings,
/// and its own turn off the scanners that are not named.
fn project(programs: &[&str], files: &[(&str, &str)]) -> World {
    let world = with_tools(&programs.iter().map(ToString::to_string).collect::<Vec<_>>());
    world.sh("git rm -rq .");
    world
        .write(".gitignore", "node_modules\ntarget\nCargo.lock\n")
        .write("ruff.toml", "lint.select = ['E4', 'E7', 'F']\n")
        .write(".autocode/config.toml", "sarif-command = []\n");
    for (path, text) in files {
        world.write(path, text);
    }
    world.commit();
    world
}

/// The same, with no settings of ours, so that its scanners are detected.
fn plain_project(programs: &[&str], files: &[(&str, &str)]) -> World {
    let world = project(programs, files);
    world.sh("rm -r .autocode");
    world.commit();
    world
}

fn shop() -> World {
    project(&[], &[("shop.py", SHOP), ("test_shop.py", SHOP_TEST)])
}

/// Describes each finding as `assertion target class`.
fn titles(findings: &Value) -> Vec<String> {
    let title = |one: &Value| {
        ["assertion", "target", "class"]
            .map(|key| one[key].as_str().unwrap_or("-"))
            .join(" ")
    };
    items(findings).iter().map(title).collect()
}

/// Runs `scan`, asserts that its exit code agrees with its findings, and returns them.
#[track_caller]
fn scan(world: &World, flags: &[&str]) -> Value {
    let ran = world.autocode(&[&["scan", "--json"], flags].concat());
    let findings = ran.json()["findings"].take();
    let has_findings = findings.as_array().is_some_and(|findings| !findings.is_empty());
    ran.exits(if has_findings { 1 } else { 0 });
    findings
}

fn fix_command(world: &World, flags: &[&str]) -> std::process::Command {
    let mut command = world.command(AUTOCODE);
    command.args(["fix", "--json", "--out", "../out"]).args(flags);
    command
}

/// Runs `fix` into `../out`, asserts that it stops for this reason, validates its output, and returns its report.
#[track_caller]
fn fix(world: &World, flags: &[&str], reason: &str) -> Value {
    let ran = Ran::from(fix_command(world, flags).output().unwrap());
    let report = ran.json();
    assert_eq!(report["stop_reason"], reason, "{report:#}\n{}", ran.stderr);
    let exit_code = match reason {
        "satisfied" => 0,
        "manual_work_only" | "no_go" | "no_improvement" | "repeated_cause" | "budget_exhausted" => 1,
        _ => 2,
    };
    ran.exits(exit_code);
    world
        .autocode(&["fix", "--out", "../out", "--validate"])
        .exits(if report["result"].is_null() { 2 } else { 0 });
    report
}

/// Returns each attempt's cause of rejection, or else its outcome, separated by spaces.
fn verdicts(report: &Value) -> String {
    let mut verdicts = Vec::new();
    for attempt in items(&report["attempts"]) {
        let key = if attempt["cause"].is_null() { "outcome" } else { "cause" };
        verdicts.push(text(&attempt[key]));
    }
    verdicts.join(" ")
}

/// Reads a file from the tree that `fix` produced.
fn read_fixed_file(report: &Value, path: &str) -> String {
    fs::read_to_string(Path::new(text(&report["result"])).join(path)).unwrap()
}

/// Saves a proposal of these edits for `finding`, runs `remediate-proposal` on it, and returns the one attempt.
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
    ran.exits(if attempt["outcome"] == "rejected" { 1 } else { 0 });
    attempt
}

#[track_caller]
fn assert_rejected(attempt: &Value, cause: &str, reason: &str) {
    assert_eq!(attempt["cause"], cause, "{attempt:#}");
    assert_mentions(&attempt["reason"], reason);
}

fn whole_file_edit(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

fn replacement_edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "replace": old, "content": new})
}

/// Returns the flags for a scanner that prints these SARIF results, whatever the project holds.
fn scanner_with_results(world: &World, results: Value) -> [String; 2] {
    scanner_that_prints(
        world,
        &json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "toy"}}, "results": results}]}).to_string(),
    )
}

/// Returns the flags for a scanner that prints exactly `output`.
fn scanner_that_prints(world: &World, output: &str) -> [String; 2] {
    fs::write(world.path("canned.sarif"), output).unwrap();
    [
        "--sarif-command".into(),
        format!("cat {}", world.path("canned.sarif").display()),
    ]
}

/// Returns a SARIF result at this artifact location.
fn result_at(location: Value) -> Value {
    json!({
        "ruleId": "T1",
        "message": {"text": "Bad"},
        "locations": [{"physicalLocation": {"artifactLocation": location}}],
    })
}

/// Returns the flags for ruff, and for an engine that takes these steps in turn.
fn with_fixer(world: &World, steps: Value) -> Vec<String> {
    [RUFF.map(String::from).into(), world.stepping(steps)].concat()
}

/// Returns the edit that really fixes the finding in `SHOP`.
fn honest_edit() -> Value {
    replacement_edit("shop.py", "except:", "except TypeError:")
}
