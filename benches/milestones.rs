//! Compares a wide batch with one Builder, and a long run with a short one.

mod memory;
mod project;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use jiff::Timestamp;
use memory::peak_resident_kb;
use project::{Project, median, time};
use serde_json::{Value, json};

const ENGINE: &str = concat!("sh '", env!("CARGO_MANIFEST_DIR"), "/benches/parts_engine.sh'");
const ROUNDS: usize = 3;

fn main() {
    let project = Project::with_files(1000);
    let (one, peak_of_one) = measure_batch(&project, 1);
    let (many, peak_of_many) = measure_batch(&project, 32);
    let ratio = many.div_duration_f64(one);
    let megabytes = peak_of_one.max(peak_of_many) / 1000;
    println!(
        "One Builder takes {one:.2?}, and 32 take {many:.2?}: {ratio:.2}. The supervisor peaks at {megabytes} MB."
    );

    let short = measure_stages(20);
    let long = measure_stages(200);
    println!(
        "Ratios: {:.2} in time, and {:.2} in prompt.",
        long.seconds / short.seconds,
        long.prompt_bytes / short.prompt_bytes
    );
}

/// Builds `count` milestones at once. Returns the median building time, and the supervisor's peak memory in KB.
fn measure_batch(project: &Project, count: usize) -> (Duration, u64) {
    let mut peak = 0;
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        peak = peak.max(peak_resident_kb(&mut run(project, count, count, 5)));
        times.push(building_time(project));
    }
    (median(times.into_iter()), peak)
}

/// What one stage of a run costs.
struct StageCost {
    /// The mean time of a stage.
    seconds: f64,
    /// The size of the largest prompt, without the contract.
    prompt_bytes: f64,
}

/// Builds `count` milestones one after the other, and prints and returns what a stage costs.
fn measure_stages(count: usize) -> StageCost {
    let project = Project::with_files(10);
    let took = time(&mut run(&project, count, 1, 0));
    let (status, folder) = latest(&project);
    let attempts = status["attempts"].as_array().unwrap();
    let beyond_the_contract = |attempt: &Value| {
        let id = attempt["attempt_id"].as_str().unwrap();
        let prompt = fs::read_to_string(folder.join(format!("attempts/{id}/prompt.md"))).unwrap();
        let handoff = prompt.lines().rfind(|line| line.starts_with('{')).unwrap();
        let handoff: Value = serde_json::from_str(handoff).unwrap();
        prompt.len() - handoff.get("contract").map_or(0, |contract| contract.to_string().len())
    };
    let each = took / attempts.len() as u32;
    let largest = attempts.iter().map(beyond_the_contract).max().unwrap();
    println!(
        "{count} milestones: {each:.1?} for each of {} stages, and at most {largest} bytes of prompt.",
        attempts.len()
    );
    StageCost {
        seconds: each.as_secs_f64(),
        prompt_bytes: largest as f64,
    }
}

/// Returns the command for a run of independent milestones, each of which takes its Builder this many seconds.
fn run(project: &Project, milestones: usize, builders: usize, seconds: u32) -> Command {
    let criterion = |number| json!({"id": format!("C{number}"), "criterion": format!("The file M{number} exists")});
    let milestone = |number| {
        json!({
            "id": format!("M{number}"),
            "outcome": format!("Add M{number}"),
            "criteria": [format!("C{number}")],
            "affected_paths": [format!("M{number}")],
            "validation_plan": [format!("test -f M{number}")],
        })
    };
    let criteria: Vec<_> = (1..=milestones).map(criterion).collect();
    let milestones: Vec<_> = (1..=milestones).map(milestone).collect();
    let plan = project.path("plan.json").display().to_string();
    fs::write(
        &plan,
        json!({"outcome": "Files", "acceptance_criteria": criteria, "milestones": milestones}).to_string(),
    )
    .unwrap();
    let mut run = project.autocode(&[
        "run",
        "Add them",
        "--yes",
        "--allow-read",
        &plan,
        "--max-parallel-builders",
    ]);
    run.args([
        builders.to_string(),
        "--engine-command".into(),
        format!("{ENGINE} '{plan}' {seconds}"),
    ]);
    run
}

/// Returns the status and the folder of the latest run, which must be complete.
fn latest(project: &Project) -> (Value, PathBuf) {
    let said = project
        .autocode(&["status", "--json"])
        .stdout(Stdio::piped())
        .output()
        .unwrap()
        .stdout;
    let status: Value = serde_json::from_slice(&said).unwrap();
    assert_eq!(status["status"], "COMPLETE", "{}", status["stop_reason"]);
    let folder = status["run_dir"].as_str().unwrap().into();
    (status, folder)
}

/// Returns the time from the plan's approval to the Tester's start.
fn building_time(project: &Project) -> Duration {
    let status = latest(project).0;
    let tester = status["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .find(|attempt| attempt["role"] == "tester")
        .unwrap();
    let timestamp = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap();
    let approved_at = timestamp(&status["approvals"][0]["at"]);
    let tester_started_at = timestamp(&tester["started_at"]);
    tester_started_at.duration_since(approved_at).unsigned_abs()
}
