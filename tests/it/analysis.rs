//! `autocode runs --analyze` sums up the costs, stops and decisions of a project's runs.

use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::world::*;

#[test]
fn costs_stops_and_decisions_are_summed_over_runs_and_a_damaged_one_hides_none() {
    let world = World::new();
    world.autocode(&["runs", "--analyze"]).exits(0).says("No runs yet");
    let paid =
        |usd: f64| json!({"events": [{"type": "usage", "cost_usd": usd, "input_tokens": 100, "output_tokens": 7}]});
    world.script(json!({"planner": [paid(0.25)], "builder": [failing("quota"), paid(1.5)]}));
    world.run(&[]).exits(2);
    world.follow_advice().exits(2);
    let first = world.autocode(&["resume", "--json"]).exits(0).json();
    world.run(&[]).exits(2);
    world.autocode(&["cancel"]).exits(0);
    world.write(".autocode/runs/30000101-000000-000/journal.sqlite", [7; 9000]);

    let all = world.autocode(&["runs", "--analyze", "--json"]).exits(0).json();
    assert_eq!(all["statuses"], json!({"CANCELLED": 1, "COMPLETE": 1}));
    assert_eq!(all["unreadable"][0]["run_id"], "30000101-000000-000");
    for (role, attempts, cost_usd, unpriced_attempts) in [
        ("planner", 2, json!(0.5), 0),
        ("builder", 2, json!(1.5), 1),
        ("tester", 1, json!(null), 1),
    ] {
        let figures = &all["roles"][role];
        assert_eq!(figures["attempts"], attempts, "{role}");
        assert_eq!(figures["cost_usd"], cost_usd, "{role}");
        assert_eq!(figures["unpriced_attempts"], unpriced_attempts, "{role}");
    }
    assert_eq!(all["total"]["cost_usd"], json!(2.));
    assert_eq!(all["total"]["input_tokens"], 300);
    assert_eq!(
        all["stops"]["WAITING_FOR_USER"]["causes"],
        json!([{"cause": "The plan needs approval.", "count": 2}])
    );
    assert_mentions(&all["stops"]["PAUSED_BUDGET"]["causes"][0]["cause"], "It said no.");
    assert_eq!(all["stops"]["PAUSED_BUDGET"]["runs"], json!([first["run_id"]]));
    assert_eq!(all["decisions"], json!({"cancel": 1, "plan": 1, "resume": 1}));
    assert_eq!(
        all["calls"],
        json!({"autocode approve": 1, "autocode cancel": 1, "autocode resume": 1, "autocode run": 2})
    );
    for seconds in [&all["runner_seconds"], &all["stops"]["PAUSED_BUDGET"]["waited_seconds"]] {
        assert!(seconds.as_f64().unwrap() > 0., "{all:#}");
    }
    world
        .autocode(&["runs", "--analyze"])
        .exits(0)
        .says("$1.50+")
        .says("unknown")
        .says("is not counted");

    let one = world
        .autocode(&["runs", "--analyze", "--json", "--run-dir", text(&first["run_id"])])
        .exits(0)
        .json();
    let seconds: f64 = items(&first["attempts"])
        .iter()
        .map(|attempt| attempt["seconds"].as_f64().unwrap())
        .sum();
    assert_eq!(one["runs"], 1);
    assert_eq!(one["total"]["cost_usd"], json!(1.75));
    assert_eq!(one["total"]["seconds"], json!(seconds));
}

#[test]
fn the_time_after_a_supervisor_died_is_a_wait_and_not_work() {
    let mut world = World::new().with_fault("commit kill 4 4");
    world.run(&["--yes"]).exits(-1);
    world.env.clear();
    let unattended = Duration::from_millis(500);
    thread::sleep(unattended);
    world.autocode(&["resume"]).exits(0);

    let stop = &world.autocode(&["runs", "--analyze", "--json"]).exits(0).json()["stops"]["INTERRUPTED"];
    assert_eq!(stop["count"], 1);
    assert!(
        stop["waited_seconds"].as_f64().unwrap() >= unattended.as_secs_f64(),
        "{stop:#}"
    );
}
