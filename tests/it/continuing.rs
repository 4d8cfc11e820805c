//! `answer`, `approve` and `revise` take the options of `resume`.

use serde_json::json;

use crate::world::*;

#[test]
fn an_approval_takes_a_setting_and_a_refused_one_changes_nothing() {
    let world = World::new();
    world.run(&[]).exits(2);
    let waiting = world.status();
    let token = text(&waiting["needs"]["token"]);
    world
        .autocode(&["approve", "r1-000000", "--checks", "test -s absent"])
        .exits(2)
        .says("stale or mistyped");
    world
        .autocode(&["approve", token, "--test-command", "true"])
        .exits(2)
        .says("Nothing was changed");
    assert_eq!(world.status()["needs"], waiting["needs"]);
    assert_eq!(world.status()["settings"], waiting["settings"]);

    world
        .autocode(&["approve", token, "--allow-host", "example.com", "--checks", "ls src"])
        .exits(0)
        .says("passed: ls src");
    assert_eq!(world.handoffs("builder")[0]["required_checks"], json!(["ls src"]));
    world.autocode(&["replay"]).exits(0);
}

#[test]
fn an_answer_takes_a_setting() {
    let world = World::new();
    let ask = json!({"report": {"contract": null, "questions": [{"id": "Q1", "question": "Negatives?"}]}});
    world.script(json!({"planner": [ask, {}]}));
    world.run(&[]).exits(2);
    world.autocode(&["answer", "Q1=Those too", "--yes"]).exits(0);
    world.is("COMPLETE");
}

#[test]
fn a_revision_takes_the_flag_that_its_stop_offers() {
    let world = World::new();
    world.script(json!({"builder": [wrong(1), {"sh": FIX}]}));
    let stopped = world.stops(&["--max-iterations", "1"], "PAUSED_ITERATION_LIMIT");
    assert_eq!(stopped["needs"]["flags"][0]["name"], "max-iterations");
    world
        .autocode(&["revise", "--feedback", "Add the two", "--max-iterations", "5"])
        .exits(0);
    assert_eq!(world.handoffs("planner")[1]["feedback"][0], "Add the two");
    assert_eq!(world.result("src/add.sh"), FIXED);
}
