//! An engine's usage limit: waiting for its reset, sharing it among runs, and falling back to another engine.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::queue::tasks::{self, USD, beginning_with, module};
use crate::world::*;

const HOUR: u64 = 3600;

fn wait_for_the_wait(world: &World, calls: usize) {
    wait_until("the refusal", || world.requests().len() >= calls);
    wait_until("the wait", || world.status()["waiting"]["reason"] == "quota");
}

/// The scripted engine under another name, so that it is another route.
fn other_engine(world: &World) -> String {
    format!("{} other", world.engine())
}

#[test]
fn a_reset_hours_away_is_waited_for_across_a_kill_and_a_suspension_and_spends_nothing() {
    in_pid_namespace(|| {
        let world = World::new().with_a_clock();
        world.script(json!({"builder": [limited("quota", 5. * 3600.), {}]}));
        let mut run = world.spawn(&["--yes", "--max-seconds=600"]);
        wait_for_the_wait(&world, 3);
        let until = world.status()["waiting"]["until"].clone();
        let left = text(&until)
            .parse::<jiff::Timestamp>()
            .unwrap()
            .duration_since(jiff::Timestamp::now());
        assert_eq!(left.as_mins(), 299);
        world.autocode(&["status"]).says("until");
        signal(&run, Signal::SIGKILL);
        run.wait().unwrap();

        world.set_clock(2 * HOUR);
        world.autocode(&["resume", "--detach"]).exits(0);
        assert_eq!(world.is("RUNNING")["waiting"]["until"], until);
        assert_eq!(world.requests().len(), 3);
        world.set_clock(5 * HOUR);
        wait_until("the end", || world.status()["status"] == "COMPLETE");
        let status = world.status();
        assert_eq!(
            world.roles(),
            "planner plan_reviewer builder builder tester completion_reviewer"
        );
        assert_eq!(status["recoveries"]["used"], 0);
        assert!(status["budgets"]["max-seconds"]["spent"].as_f64().unwrap() < 600.);
    });
}

#[test]
fn a_second_run_on_that_engine_waits_too_and_makes_no_call() {
    let world = World::new().with_a_clock();
    world.script(json!({"planner": [limited("quota", 3000.), {}]}));
    let first = world.spawn(&["--yes"]);
    wait_for_the_wait(&world, 1);
    let first_id = world.status()["run_id"].clone();
    let second = world.spawn(&["--yes"]);
    wait_until("the second run's wait", || {
        let status = world.status();
        status["run_id"] != first_id && status["waiting"]["reason"] == "quota"
    });
    assert_eq!(world.roles(), "planner");
    world.set_clock(HOUR);
    for run in [first, second] {
        Ran::from(run.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(world.requests().len(), 11);
}

#[test]
fn a_reset_in_the_past_or_years_away_stops_with_its_cause_and_holds_no_other_run() {
    for seconds in [-60., 1e8, 1e300] {
        let world = World::new();
        world.script(json!({"builder": [limited("quota", seconds)]}));
        assert_mentions(&world.stops(&[], "PAUSED_BUDGET")["stop_reason"], "reset");
        world.script(json!({})).run(&["--yes"]).exits(0);
    }
}

#[test]
fn an_attempt_that_a_limit_cuts_short_before_its_usage_counts_against_the_cap_and_stops_nothing() {
    let world = tasks::project();
    let cut_short = with(limited("quota", 0.1), json!({"/run": ["ls"]}));
    world.script(beginning_with(module("one", &[]), "builder", &[cut_short]));
    let status = world.completes(&["--max-cost-usd=5"]);
    assert_eq!(status["budgets"]["max-cost-usd"]["spent"], 6. * USD);
}

#[test]
fn the_fallback_keeps_the_work_so_far_and_the_evidence_names_the_switch() {
    let world = World::new();
    let half_done = with(limited("quota", 9000.), json!({"/sh": "echo begun > src/notes"}));
    world.script(json!({"builder": [half_done, {}]}));
    let status = world.completes(&["--fallback-engine-command", &other_engine(&world)]);
    assert_eq!(world.result("src/notes"), "begun\n");
    assert_eq!(status["recoveries"]["used"], 0);
    let evidence = world.evidence();
    let roles: Vec<_> = items(&evidence["fallbacks"])
        .iter()
        .map(|switch| text(&switch["role"]))
        .collect();
    assert_eq!(roles, ["builder", "tester", "completion_reviewer"]);
    let page = std::fs::read_to_string(world.run_file("evidence.md")).unwrap();
    assert!(page.contains("On the way"), "{page}");
}

#[test]
fn a_reviewer_keeps_its_own_engine_while_the_builder_is_on_the_fallback() {
    let world = World::new();
    world.script(json!({"builder": [failing("quota"), {}]}));
    let flags = [
        "--fallback-engine-command",
        &other_engine(&world),
        "--fallback-model=spare",
        "--builder-model=scarce",
        "--tester-model=judge",
    ];
    let status = world.completes(&flags);
    assert_eq!(attempts(&status, "model"), "- - scarce spare judge -");
}

#[test]
fn when_both_engines_are_at_their_limits_the_earlier_reset_is_waited_for() {
    let world = World::new().with_a_clock();
    world.script(json!({"planner": [limited("quota", 5. * 3600.), limited("quota", 1800.), {}]}));
    let run = world.spawn(&["--yes", "--fallback-engine-command", &other_engine(&world)]);
    wait_for_the_wait(&world, 2);
    assert!(world.status()["waiting"]["seconds"].as_f64().unwrap() <= 1800.);
    world.set_clock(HOUR);
    Ran::from(run.wait_with_output().unwrap()).exits(0);
    assert_eq!(items(&world.evidence()["fallbacks"]).len(), 6);
}
