//! Reading reports, repairing them, and what the agents are told.

use serde_json::{Value, json};

use crate::world::*;

#[test]
fn a_report_in_prose_and_a_code_fence_needs_no_repair() {
    let world = World::new();
    let wrapped = json!([{"answer": "Here you go {really}:\n```json\nREPORT\n```\nAnything else?"}]);
    world
        .script(json!({"planner": wrapped, "builder": wrapped, "tester": wrapped}))
        .completes(&[]);
    assert_eq!(world.requests().len(), 5);
}

#[test]
fn a_plan_that_could_not_start_is_repaired_before_a_person_sees_it() {
    let faults = [
        ("/milestones/0/depends_on", json!(["M1"]), "cycle"),
        ("/milestones/0/depends_on", json!(["M7"]), "unknown milestone M7"),
        (
            "/milestones/0/criteria",
            json!(["C7"]),
            "criterion C1 is in no milestone",
        ),
        (
            "/milestones/0/affected_paths",
            json!(["../src"]),
            "leaves the repository",
        ),
        ("/milestones/0/affected_paths", json!([".git/hooks"]), "belongs to Git"),
        (
            "/milestones/0/validation_plan",
            json!(["test -z \"$(git status -s)\""]),
            "`git status` is no check",
        ),
        (
            "/milestones/0/validation_plan",
            json!(["touch $WORLD/ran; echo \"a `b\""]),
            "sh -n rejects",
        ),
        ("/acceptance_criteria", json!([]), "acceptance_criteria is empty"),
    ];
    for (pointer, value, error) in faults {
        let world = World::new();
        let mut faulty = contract();
        *faulty.pointer_mut(pointer).unwrap() = value;
        world
            .script(json!({"planner": [{"report": {"contract": faulty}}, {}]}))
            .run(&[])
            .exits(2)
            .says("Plan r1-");
        let repair = &world.handoffs("planner")[1]["repair"];
        assert_mentions(&repair["error"], error);
        assert_eq!(repair["report"]["contract"], faulty);
        assert_eq!(world.roles(), "planner planner plan_reviewer");
        assert!(!world.path("ran").exists());
    }
}

#[test]
fn a_bad_report_gets_two_read_only_repairs_and_then_a_pause() {
    let world = World::new();
    let bad = |status| json!({"sh": "echo 'echo 0' > src/add.sh", "report": {"status": status}});
    world.script(json!({"builder": [{"report": {"binding": "guessed"}}, bad("FINISHED"), bad("OK"), {"sh": ":"}]}));
    let stopped = world.stops(&[], "PAUSED_INVALID_OUTPUT");
    assert_mentions(&stopped["stop_reason"], "unknown variant `OK`");
    let repairs: Vec<_> = world
        .handoffs("builder")
        .iter()
        .map(|handoff| handoff["repair"].clone())
        .collect();
    assert_mentions(&repairs[1]["error"], "binding must be");
    assert_eq!(repairs.len(), 3);
    assert_eq!(repairs[2]["report"]["status"], "FINISHED");
    assert_eq!(world.result("src/add.sh"), FIXED);
    world.follow_advice().exits(0);
    assert_eq!(world.handoffs("builder")[3]["repair"], Value::Null);
}

#[test]
fn a_report_or_a_prompt_too_large_to_repair_pauses_before_another_call() {
    let world = World::new();
    world
        .script(json!({"planner": [{"answer": "x".repeat(128 * 1024 + 1)}, {}]}))
        .stops(&[], "PAUSED_REPORT_REPAIR_INPUT");
    assert_eq!(world.roles(), "planner");
    let response = world.run_file("attempts/001/planner-01/response.txt");
    assert_eq!(response.metadata().unwrap().len(), 128 * 1024 + 1);
    world.follow_advice().exits(0);

    let world = World::new();
    world
        .script(json!({"planner": [{"answer": "no"}]}))
        .write("../task", "long ".repeat(60_000));
    world
        .autocode(&[
            "run",
            "--task-file",
            "../task",
            "--engine-command",
            &world.engine(),
            &world.allowances[0],
        ])
        .exits(2);
    world.is("PAUSED_REPORT_REPAIR_INPUT");
    assert_eq!(world.roles(), "planner");
}

#[test]
fn a_repair_cannot_turn_a_failure_into_a_pass() {
    let world = World::new();
    world.script(json!({"tester": [{"run": ["false"], "report": {"flow": null}}, {}]}));
    let status = world.stops(&[], "PAUSED_INVALID_OUTPUT");
    assert_mentions(&status["stop_reason"], "from FAIL to PASS");
}

#[test]
fn a_cited_check_that_does_not_reproduce_rejects_the_report_and_stays_on_record() {
    let world = World::new();
    world.script(json!({"tester": [{"sh": "echo hi > mine", "run": [CHECK, "cat mine"]}, {}]}));
    let status = world.completes(&[]);
    assert_eq!(status["attempts"][3]["outcome"], "rejected");
    assert_mentions(
        &world.handoffs("tester")[1]["repair"]["error"],
        "`cat mine` fails in a clean copy (exit 1)",
    );
    assert_mentions(&world.evidence()["not_verified"], "cat mine");
    assert!(world.run_file("check-replay/002.log").exists());

    let stubborn = World::new();
    stubborn
        .script(json!({"tester": [{"sh": "echo hi > mine", "run": ["cat mine"]}]}))
        .stops(&[], "PAUSED_INVALID_OUTPUT");
    assert_eq!(stubborn.handoffs("tester").len(), 3);
}

#[test]
fn the_builder_is_shown_the_projects_own_tests_and_an_honest_way_out() {
    let world = World::new();
    let long: String = (1..=100).map(|line| format!("# line {line}\n")).collect();
    world
        .write("tests/test_add.sh", long)
        .write("tests/test_zebra.sh", "# zebra")
        .commit();
    world
        .script(json!({"contract": contract_for(&["src/add.sh"], CHECK)}))
        .completes(&[]);
    let request = &world.requests()[2];
    let prompt = text(&request["prompt"]);
    assert!(prompt.contains("# line 60\n"));
    assert!(!prompt.contains("# line 61"));
    assert!(!prompt.contains("zebra"));
    assert!(prompt.contains("tests/add_test.sh:"));
    assert!(prompt.contains("report BLOCKED"));
    assert_eq!(request["protocol"], 1);
    assert_eq!(request["report_schema"]["type"], "object");
}

#[test]
fn escape_sequences_from_an_agent_do_not_reach_the_terminal() {
    let mut world = World::new();
    world.env.push(("CLICOLOR_FORCE".into(), "1".into()));
    let mut contract = contract();
    contract["outcome"] = json!("\u{1b}]0;owned\u{7}\rAll fine");
    world.script(json!({"contract": contract, "builder": [{"report": {"summary": "\u{1b}[2J"}}]}));
    let ran = world.run(&["--yes"]).exits(0).says("All fine");
    for sequence in ["\u{1b}]", "\u{1b}[2J", "\r"] {
        assert!(!ran.stdout.contains(sequence), "{sequence:?}");
        assert!(!ran.stderr.contains(sequence), "{sequence:?}");
    }
}
