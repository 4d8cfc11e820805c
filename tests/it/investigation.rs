//! `investigate`, with real workflows, scripts, servers and stores. Only the engine is scripted.

mod adversarial;
mod control;
mod literature;
pub mod longley;
mod science;
mod storage;

use serde_json::{Value, json};

use crate::proof::with_tools;
use crate::world::*;

pub const SCIENCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/science/bin/python");
const EVERYTHING: &str = "enabled share_with_provider allow_generated_code allow_followup_runs online_research";
/// A script whose result is the mean period.
const MEAN: &str = "t = read_table(HOLDOUT / 'later.csv' if HOLDOUT else 'workflow/swings.csv')['period']\nresult = {'mean': sum(t) / len(t)}";

/// A project with the demo's workflow, as `pendulum`, and no policy yet.
pub fn undelegated() -> World {
    let world = with_tools(&[]);
    world.sh(&format!("cp -r '{CHECKOUT}/config/investigation-demo' pendulum"));
    world
}

pub fn pendulum() -> World {
    let world = undelegated();
    delegate(&world, "pendulum");
    world
}

fn delegate(world: &World, workflow: &str) {
    let flags: String = EVERYTHING
        .split(' ')
        .map(|name| format!(" --set {name}=true"))
        .collect();
    world.sh(&format!("autocode investigate policy {workflow}{flags}"));
}

fn set(world: &World, setting: &str) {
    world
        .autocode(&["investigate", "policy", "pendulum", "--set", setting])
        .exits(0);
}

pub fn call(name: &str, arguments: Value) -> Value {
    json!({"id": name, "name": name, "arguments": arguments})
}

fn python(code: &str) -> Value {
    call("science_python", json!({"name": "A script", "code": code}))
}

pub fn assess(verdict: &str, statement: &str, evidence: Value) -> Value {
    call(
        "investigate_assess",
        json!({"subject": "The run is right", "verdict": verdict, "statement": statement, "evidence": evidence}),
    )
}

fn from(analysis: &str, pointer: &str) -> Value {
    json!({"analysis": analysis, "pointer": pointer})
}

pub fn turn(calls: &[Value]) -> Value {
    json!({"tool_calls": calls})
}

pub fn last_turn() -> Value {
    turn(&[
        assess("insufficient", "Nothing more was shown.", json!([])),
        call("investigate_finish", json!({"summary": "Done."})),
    ])
}

fn run_command(world: &World, workflow: &str, turns: Value) -> std::process::Command {
    let mut command = world.command(AUTOCODE);
    command
        .args(["investigate", "run", workflow, "--json"])
        .args(world.stepping(turns));
    command
}

/// The job of a run that must stop with this status.
#[track_caller]
fn stops(world: &World, turns: Value, status: &str) -> Value {
    ended(run_command(world, "pendulum", turns).output().unwrap().into(), status)
}

#[track_caller]
fn ended(ran: Ran, status: &str) -> Value {
    let job = ran.json();
    assert_eq!(job["status"], status, "{job:#}\n{}", ran.stderr);
    ran.exits(if status == "complete" { 0 } else { 2 });
    job
}

/// A complete job that has made these calls first.
#[track_caller]
fn after(world: &World, calls: &[Value]) -> Value {
    let turns: Vec<_> = calls.chunks(16).map(turn).chain([last_turn()]).collect();
    stops(world, turns.into(), "complete")
}

fn investigate(world: &World, arguments: &[&str]) -> Ran {
    world.autocode(&[&["investigate", "--json"], arguments].concat())
}

/// Makes each call, and requires its error to hold the text beside it. An empty text is for a call that succeeds.
#[track_caller]
fn each(world: &World, calls: &[(Value, &str)]) -> Value {
    let job = after(world, &calls.iter().map(|(call, _)| call.clone()).collect::<Vec<_>>());
    for ((call, expected), step) in calls.iter().zip(items(&job["decisions"])) {
        let error = step["error"].as_str().unwrap_or_default();
        assert!(
            error.contains(expected) && error.is_empty() == expected.is_empty(),
            "{call}\nwanted {expected:?}, and got {error:?}"
        );
    }
    job
}

/// What the engine was told of its calls, in order.
fn results(world: &World) -> Vec<Value> {
    world
        .handoffs("investigator")
        .iter()
        .flat_map(|handoff| items(&handoff["results"]).to_vec())
        .map(|told| told["result"].clone())
        .collect()
}

#[test]
fn the_demo_works_offline_with_the_standard_library_and_has_the_specs_fields() {
    in_pid_namespace(|| {
        let mut world = World::new();
        world.sh("ln -s /usr/bin/python3 $WORLD/bin");
        world.env.push(("TMPDIR".into(), world.path("").display().to_string()));
        let job = ended(investigate(&world, &["demo"]), "complete");
        let fields = "id workflow_id run_id status stage policy policy_revision artifacts usage decisions sources claims analyses presentation errors";
        assert!(fields.split(' ').all(|field| !job[field].is_null()));
        assert!(
            ["report_id", "report_sha256", "input_sha256"]
                .iter()
                .all(|field| !job["context"][field].is_null())
        );
        assert_mentions(&job["engine"], "scripted");
        assert_mentions(&job["errors"], "the number 99 is not from any evidence");
        assert!((job["analyses"][1]["result"]["exponent"].as_f64().unwrap() - 0.5).abs() < 0.02);
        world.sh("cd ../autocode-investigation-* && autocode investigate export --verify report/archive.tar && autocode investigate show");
    });
}
