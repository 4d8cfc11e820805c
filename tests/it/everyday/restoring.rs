//! `restore`

use super::*;

fn names_of_the_checkpoints(status: &Value) -> String {
    let names: Vec<_> = items(&status["checkpoints"])
        .iter()
        .map(|point| text(&point["name"]))
        .collect();
    names.join(" ")
}

#[test]
fn a_run_goes_back_to_an_accepted_milestone_and_keeps_what_it_has_spent() {
    let world = World::new();
    let mut script = parts(2);
    script["builder"][0]["events"] = json!([{"type": "usage", "cost_usd": 1.0}]);
    let before = world.script(script).completes(&["--max-parallel-builders", "1"]);
    assert_eq!(
        names_of_the_checkpoints(&before),
        "start 001/builder-01 M1 002/builder-01 M2"
    );
    world.autocode(&["restore"]).exits(0).says("M1 as it was accepted");
    world
        .autocode(&["restore", "M7"])
        .exits(2)
        .says("There is no checkpoint M7");
    world.autocode(&["restore", "M2"]).exits(2).says("that of M2 already");

    world
        .autocode(&["restore", "M1"])
        .exits(0)
        .says("What was undone is kept");
    let after = world.is("PAUSED_REQUESTED");
    assert_eq!(after["cost"], before["cost"]);
    assert_eq!(after["milestones"][0]["status"], "accepted");
    assert_eq!(after["milestones"][1]["status"], "pending");
    let files = world.sh(&format!("cd '{}' && ls -d M*", text(&after["workspace"])));
    assert_eq!(files, "M1\n");

    world.follow_advice().exits(0);
    assert_eq!(world.tasks("builder"), "M1 M2 M2");
    assert_eq!(world.status()["cost"]["usd"], 3.0);
    assert_eq!(world.result("M2/done"), "M2\n");
    world.autocode(&["replay"]).exits(0);
}

#[test]
fn an_earlier_attempts_work_is_checked_before_any_builder_and_a_persons_edit_is_never_lost() {
    let world = World::new();
    let rework = json!({"report": {"decision": "REWORK", "reason": "Make it neater."}});
    let status = world
        .script(json!({"builder": [{}, wrong(1)], "completion_reviewer": [rework, {}]}))
        .stops(&[], "PAUSED_NO_PROGRESS");
    let note = format!("{}/src/note", text(&status["workspace"]));
    std::fs::write(&note, "Mine").unwrap();
    world
        .autocode(&["restore", "start"])
        .exits(2)
        .says("going back could lose them");
    std::fs::remove_file(&note).unwrap();

    world.autocode(&["restore", "001/builder-01"]).exits(0);
    world.follow_advice().exits(0);
    assert_eq!(world.handoffs("builder").len(), 3);
    assert_eq!(world.result("src/add.sh"), FIXED);
}

#[test]
fn the_tests_that_an_undone_attempt_named_are_forgotten_with_it() {
    let world = calculator();
    let adds_a_test = "sed 's/2, 3), 5/1, 1), 2/' tests/test_add.py > tests/test_more.py";
    let mut script = script_of(&[&honest_change(), adds_a_test]);
    script["builder"][1]["report"] = json!({"tests": [{"criterion": "C1", "names": ["tests.test_more.T.test_it"]}]});
    script["completion_reviewer"] = json!([{"report": {"decision": "REWORK", "reason": "Test more."}}, {}]);
    world.script(script).completes(&["--no-mutation"]);
    world.autocode(&["restore", "001/builder-01"]).exits(0);
    world.follow_advice().exits(0);
    assert_eq!(world.handoffs("builder").len(), 2);
}

#[test]
fn the_start_of_an_adopted_change_holds_that_change_and_needs_no_builder() {
    let world = calculator();
    world.make_a_branch(&honest_change());
    let mut script = script_of(&["echo '# Tidy' >> calc.py"]);
    script["completion_reviewer"] = json!([{"report": {"decision": "REWORK", "reason": "Tidy it."}}, {}]);
    world.script(script).completes(&["--from", "theirs", "--no-mutation"]);
    world.autocode(&["restore", "start"]).exits(0);
    world.follow_advice().exits(0);
    assert_eq!(world.handoffs("builder").len(), 1);
    assert_eq!(world.result("calc.py"), world.sh("git show theirs:calc.py"));
}

#[test]
fn a_failure_that_a_restore_brings_back_is_no_repeat() {
    let world = calculator_with(&[FIX_ADD]);
    world.make_a_branch(&shows_the_bug());
    world.completes(&["--quick", "--from", "theirs"]);
    world
        .autocode(&["restore", "start"])
        .exits(0)
        .says("The run is back at the checkpoint start");
    world.follow_advice().exits(0);
    assert_eq!(world.roles(), "builder tester builder tester");
}
