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

/// The pinned Python that has the scientific packages.
pub const SCIENCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/science/bin/python");
/// Every permission that a policy can give, separated by spaces.
const ALL_PERMISSIONS: &str = "enabled share_with_provider allow_generated_code allow_followup_runs online_research";
/// A script whose result is the mean period.
const MEAN_SCRIPT: &str = "t = read_table(HOLDOUT / 'later.csv' if HOLDOUT else 'workflow/swings.csv')['period']\n\
     result = {'mean': sum(t) / len(t)}";

/// Returns a project with the demo's workflow, as `pendulum`, and no policy yet.
pub fn pendulum_without_policy() -> World {
    let world = with_tools(&[]);
    world.sh(&format!("cp -r '{CHECKOUT}/config/investigation-demo' pendulum"));
    world
}

/// Returns a project with the demo's workflow, as `pendulum`, and a policy that permits everything.
pub fn pendulum() -> World {
    let world = pendulum_without_policy();
    permit_everything(&world, "pendulum");
    world
}

fn permit_everything(world: &World, workflow: &str) {
    let flags: String = ALL_PERMISSIONS
        .split(' ')
        .map(|name| format!(" --set {name}=true"))
        .collect();
    world.sh(&format!("autocode investigate policy {workflow}{flags}"));
}

/// Changes one setting, given as `name=value`, in the policy of `pendulum`.
fn set_policy(world: &World, setting: &str) {
    world
        .autocode(&["investigate", "policy", "pendulum", "--set", setting])
        .exits(0);
}

/// Returns the engine's call of a tool.
pub fn call(name: &str, arguments: Value) -> Value {
    json!({"id": name, "name": name, "arguments": arguments})
}

/// Returns a call that runs this Python code.
fn python(code: &str) -> Value {
    call("science_python", json!({"name": "A script", "code": code}))
}

/// Returns a call that makes a claim about whether the run is right.
pub fn assess(verdict: &str, statement: &str, evidence: Value) -> Value {
    call(
        "investigate_assess",
        json!({"subject": "The run is right", "verdict": verdict, "statement": statement, "evidence": evidence}),
    )
}

/// Returns an item of evidence that points into the result of an analysis.
fn analysis_evidence(analysis: &str, pointer: &str) -> Value {
    json!({"analysis": analysis, "pointer": pointer})
}

/// Returns a turn in which the engine makes these calls.
pub fn turn(calls: &[Value]) -> Value {
    json!({"tool_calls": calls})
}

/// Returns a turn that makes one claim and finishes the job.
pub fn last_turn() -> Value {
    turn(&[
        assess("insufficient", "Nothing more was shown.", json!([])),
        call("investigate_finish", json!({"summary": "Done."})),
    ])
}

/// Returns the command that runs a workflow, with an engine that takes these turns.
fn run_command(world: &World, workflow: &str, turns: Value) -> std::process::Command {
    let mut command = world.command(AUTOCODE);
    command
        .args(["investigate", "run", workflow, "--json"])
        .args(world.stepping(turns));
    command
}

/// Runs `pendulum`, asserts that its job stops with this status, and returns the job.
#[track_caller]
fn run_until(world: &World, turns: Value, status: &str) -> Value {
    assert_job_status(run_command(world, "pendulum", turns).output().unwrap().into(), status)
}

/// Asserts that a command printed a job with this status and exited accordingly. Returns the job.
#[track_caller]
fn assert_job_status(ran: Ran, status: &str) -> Value {
    let job = ran.json();
    assert_eq!(job["status"], status, "{job:#}\n{}", ran.stderr);
    ran.exits(if status == "complete" { 0 } else { 2 });
    job
}

/// Runs a job that makes these calls and then completes. Returns the job.
#[track_caller]
fn complete_after(world: &World, calls: &[Value]) -> Value {
    let turns: Vec<_> = calls.chunks(16).map(turn).chain([last_turn()]).collect();
    run_until(world, turns.into(), "complete")
}

fn investigate(world: &World, arguments: &[&str]) -> Ran {
    world.autocode(&[&["investigate", "--json"], arguments].concat())
}

/// Makes each call, and requires its error to hold the text beside it. An empty text is for a call that succeeds.
#[track_caller]
fn assert_call_outcomes(world: &World, calls: &[(Value, &str)]) -> Value {
    let job = complete_after(world, &calls.iter().map(|(call, _)| call.clone()).collect::<Vec<_>>());
    assert!(items(&job["decisions"]).len() >= calls.len());
    for ((call, expected), step) in calls.iter().zip(items(&job["decisions"])) {
        let error = step["error"].as_str().unwrap_or_default();
        assert!(
            error.contains(expected),
            "{call}\nwanted {expected:?}, and got {error:?}"
        );
        assert_eq!(
            error.is_empty(),
            expected.is_empty(),
            "{call}\nwanted {expected:?}, and got {error:?}"
        );
    }
    job
}

/// Returns the results that the engine was given for its calls, in order.
fn tool_results(world: &World) -> Vec<Value> {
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
        let job = assert_job_status(investigate(&world, &["demo"]), "complete");
        let fields = concat!(
            "id workflow_id run_id status stage policy policy_revision ",
            "artifacts usage decisions sources claims analyses presentation errors",
        );
        for field in fields.split(' ') {
            assert!(!job[field].is_null(), "{field}");
        }
        for field in ["report_id", "report_sha256", "input_sha256"] {
            assert!(!job["context"][field].is_null(), "{field}");
        }
        assert_mentions(&job["engine"], "scripted");
        assert_mentions(&job["errors"], "the number 99 is not from any evidence");
        let exponent = job["analyses"][1]["result"]["exponent"].as_f64().unwrap();
        assert!((exponent - 0.5).abs() < 0.02);
        world.sh(
            "cd ../autocode-investigation-* && autocode investigate export --verify report/archive.tar \
             && autocode investigate show",
        );
    });
}
