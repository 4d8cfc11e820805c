//! A wide batch beside one Builder, and a long run beside a short one.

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
    let mut peak = 0;
    let [one, many] = [1, 32].map(|count| {
        median((0..ROUNDS).map(|_| {
            peak = peak.max(peak_resident_kb(&mut run(&project, count, count, 5)));
            building_time(&project)
        }))
    });
    let (ratio, megabytes) = (many.div_duration_f64(one), peak / 1000);
    println!(
        "One Builder takes {one:.2?}, and 32 take {many:.2?}: {ratio:.2}. The supervisor peaks at {megabytes} MB."
    );

    let [short, long] = [20, 200].map(|count| {
        let project = Project::with_files(10);
        let took = time(&mut run(&project, count, 1, 0));
        let (status, folder) = latest(&project);
        let attempts = status["attempts"].as_array().unwrap();
        let beyond_the_contract = |attempt: &Value| {
            let prompt = folder.join(format!(
                "attempts/{}/prompt.md",
                attempt["attempt_id"].as_str().unwrap()
            ));
            fs::read_to_string(prompt)
                .unwrap()
                .replace(&status["contract"].to_string(), "")
                .len()
        };
        let (each, largest) = (
            took / attempts.len() as u32,
            attempts.iter().map(beyond_the_contract).max().unwrap(),
        );
        println!(
            "{count} milestones: {each:.1?} for each of {} stages, and at most {largest} bytes of prompt.",
            attempts.len()
        );
        (each.as_secs_f64(), largest as f64)
    });
    println!(
        "Ratios: {:.2} in time, and {:.2} in prompt.",
        long.0 / short.0,
        long.1 / short.1
    );
}

fn run(project: &Project, milestones: usize, builders: usize, seconds: u32) -> Command {
    let criterion = |n| json!({"id": format!("C{n}"), "criterion": format!("The file M{n} exists")});
    let milestone = |n| {
        json!({"id": format!("M{n}"), "outcome": format!("Add M{n}"), "criteria": [format!("C{n}")],
               "affected_paths": [format!("M{n}")], "validation_plan": [format!("test -f M{n}")]})
    };
    let (criteria, milestones): (Vec<_>, Vec<_>) = (1..=milestones).map(|n| (criterion(n), milestone(n))).unzip();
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

/// From the plan's approval to the Tester's start.
fn building_time(project: &Project) -> Duration {
    let status = latest(project).0;
    let tester = status["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .find(|attempt| attempt["role"] == "tester")
        .unwrap();
    let [from, to] = [&status["approvals"][0]["at"], &tester["started_at"]]
        .map(|at| at.as_str().unwrap().parse::<Timestamp>().unwrap());
    to.duration_since(from).unsigned_abs()
}
