//! What went wrong for users of similar tools.

use std::fs;

use serde_json::json;

use crate::world::*;

#[test]
fn done_with_nothing_checked_cannot_complete() {
    let world = World::new();
    let mut contract = contract();
    contract["milestones"][0]["validation_plan"] = json!([]);
    world.script(json!({"contract": contract, "tester": [{"run": []}]}));
    let status = world.stops(&[], "PAUSED_INVALID_OUTPUT");
    assert_mentions(&status["stop_reason"], "at least one check");
}

#[test]
#[ignore = "slow"]
fn an_agent_that_reports_and_never_exits_is_heard_and_ended() {
    in_pid_namespace(|| {
        for world in [World::new(), World::new().without_bubblewrap()] {
            world
                .script(json!({"builder": [{"after": "trap '' TERM; sleep 300"}]}))
                .completes(&[]);
            assert_eq!(other_processes(), [""; 0]);
        }
    });
}

#[test]
fn a_long_prompt_does_not_overflow_the_argument_list() {
    let world = World::new();
    let task = "Make add.sh add. ".repeat(150_000);
    fs::write(world.path("task"), &task).unwrap();
    world
        .autocode(&[
            "run",
            "--yes",
            "--task-file",
            "../task",
            "--engine-command",
            &world.engine(),
            &world.allowances[0],
        ])
        .exits(0);
    assert_eq!(world.handoffs("builder")[0]["request"], task.trim());
}

#[test]
fn success_on_the_last_allowed_attempt_is_success() {
    let limits = ["--max-iterations", "2", "--planning-review-call-limit", "2"];
    let revise = json!({"report": {"verdict": "REVISE", "concerns": ["No"]}});
    let bad = json!({"answer": "Sorry."});
    let world = World::new();
    world.script(json!({"plan_reviewer": [revise, {}], "builder": [{"sh": ":"}, {}], "tester": [{}, bad, bad, {}]}));
    world.completes(&limits);

    let one_short = World::new();
    one_short
        .script(json!({"builder": [{"sh": ":"}, {"sh": ":"}, {}]}))
        .stops(&limits, "PAUSED_ITERATION_LIMIT");
    one_short.follow_advice().exits(0);
}

#[test]
fn work_that_passes_its_tests_and_fails_the_linter_goes_back() {
    let world = World::new();
    world.write(".autocode/config.toml", "checks = ['! grep -rn TODO src']\n");
    world
        .script(json!({"builder": [{"sh": format!("{FIX}; echo '# TODO' >> src/add.sh")}, {}]}))
        .completes(&[]);
    assert_mentions(&world.handoffs("builder")[1]["open_findings"], "src/add.sh:2:# TODO");
    assert_eq!(world.result("src/add.sh"), FIXED);
}
