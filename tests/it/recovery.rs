//! What a run recovers from by itself, where that ends, and the flags that take it further.

use std::fs;
use std::time::Instant;

use serde_json::json;

use crate::world::*;

#[test]
#[ignore = "slow"]
fn timeouts_keep_their_edits_and_stop_at_a_ceiling_that_only_a_grant_lifts() {
    let world = World::new();
    world.script(json!({"builder": [{"sh": "echo >> src/tries; sleep 300"}]}));
    let status = world.stops(&["--max-idle-seconds", "1"], "PAUSED_TIMEOUT_RECOVERY");
    assert_eq!(status["recoveries"]["used"], 3);
    assert_eq!(status["recoveries"]["ceiling"], 3);
    assert_eq!(world.result("src/tries"), "\n".repeat(4));
    world
        .autocode(&["resume"])
        .exits(2)
        .says("--max-idle-seconds N")
        .says("--grant-recovery 1");
    world
        .autocode(&["resume", "--max-idle-seconds", "1.1", "--no-progress-limit", "0"])
        .exits(2);
    world
        .autocode(&["revise", "--feedback", "Go round the ceiling"])
        .exits(2);
    assert_eq!(world.requests().len(), 6);
    world.script(json!({})).follow_advice().exits(0);
    assert_eq!(
        world.status()["recoveries"],
        json!({"used": 4, "ceiling": 4, "timeouts_in_a_row": 0})
    );
}

#[test]
fn a_plain_resume_clears_only_the_timeouts_in_a_row() {
    let world = World::new();
    let hang = json!({"sh": "sleep 300"});
    world.script(json!({"planner": [hang, hang, {}]}));
    let status = world.stops(
        &["--max-idle-seconds", "1", "--no-progress-limit", "1"],
        "PAUSED_TIMEOUT_RECOVERY",
    );
    assert_eq!(status["needs"]["command"], "autocode resume");
    world.follow_advice().exits(0);
    assert_eq!(world.status()["recoveries"]["used"], 2);
}

#[test]
fn capacity_errors_share_that_ceiling_across_stages_and_successes() {
    let world = World::new();
    let busy = overloaded();
    world.script(
        json!({"planner": [busy, {}], "plan_reviewer": [busy, {}], "builder": [busy, {}], "tester": [busy, {}]}),
    );
    world.stops(&[], "PAUSED_PROVIDER_CAPACITY");
    assert_mentions(&world.handoffs("builder")[1]["recovery"]["cause"], "overloaded");
    world.follow_advice().exits(0);
}

#[test]
fn a_rate_limit_is_waited_out_and_spends_nothing() {
    let world = World::new();
    let started = Instant::now();
    let status = world
        .script(json!({"builder": [limited("rate_limit", 2.), {}]}))
        .completes(&["--max-iterations", "1"]);
    assert!(started.elapsed().as_secs() >= 2);
    assert_eq!(status["recoveries"]["used"], 0);
    assert_eq!(status["iteration"], 1);
}

#[test]
fn a_reset_that_is_unstated_too_far_off_or_never_true_pauses() {
    for (step, calls) in [
        (failing("rate_limit"), 1),
        (limited("rate_limit", 21_601.), 1),
        (limited("rate_limit", 0.), 6),
    ] {
        let world = World::new();
        world.script(json!({"planner": [step]})).stops(&[], "PAUSED_RATE_LIMIT");
        assert_eq!(world.requests().len(), calls);
        world.script(json!({})).follow_advice().exits(0);
    }
}

#[test]
fn a_wait_is_shown_can_be_paused_and_ends_with_a_change_of_model() {
    let world = World::new();
    let mut run = world
        .script(json!({"planner": [limited("rate_limit", 3000.), {}]}))
        .spawn(&["--yes"]);
    world.wait_for("requests.jsonl");
    wait_until("the wait", || world.status()["waiting"]["reason"] == "rate_limit");
    world.autocode(&["status"]).says("s more (rate limit)");
    world.autocode(&["pause"]).exits(0);
    assert_eq!(run.wait().unwrap().code(), Some(2));
    world.autocode(&["resume", "--planner-model", "other"]).exits(0);
}

#[test]
fn the_words_of_an_error_in_text_or_a_tool_stop_nothing() {
    let world = World::new();
    let words = "429 rate limit exceeded: quota, overloaded, not logged in";
    let step = json!({"run": [format!("echo {words}")], "events": [words, {"type": "text", "text": words}]});
    assert_eq!(
        world.script(json!({"builder": [step]})).completes(&[])["recoveries"]["used"],
        0
    );
    assert_eq!(world.roles(), EACH_ROLE_ONCE);
}

#[test]
fn each_stop_that_waiting_cannot_mend_has_its_advice_and_takes_another_model() {
    for (kind, status, advice) in [
        ("quota", "PAUSED_BUDGET", "Add credit"),
        ("auth", "PAUSED_AUTH", "Sign the engine in"),
        ("content_filter", "PAUSED_CONTENT_FILTER", "refuse again"),
        ("output_limit", "PAUSED_OUTPUT_LIMIT", "--tester-effort"),
    ] {
        let world = World::new();
        let stop = world.script(json!({"tester": [failing(kind), {}]})).stops(&[], status);
        assert_mentions(&stop["needs"]["advice"], advice);
        assert_mentions(&stop["needs"]["advice"], "--tester-model");
        world.autocode(&["resume", "--tester-model", "other"]).exits(0);
        assert_eq!(attempts(&world.status(), "model"), "- - - - other -");
    }
}

#[test]
fn a_report_that_fails_the_same_way_again_needs_a_retry_by_name() {
    let world = World::new();
    world
        .script(json!({"tester": [{"answer": "Sorry."}]}))
        .stops(&[], "PAUSED_INVALID_OUTPUT");
    world.follow_advice().exits(2).says("--retry-report 001/tester-04");
    world.autocode(&["resume"]).exits(2);
    world
        .autocode(&["resume", "--retry-report", "001/tester-01"])
        .exits(2)
        .says("that of 001/tester-04");
    world.follow_advice().exits(2).says("--retry-report 001/tester-05");
    world.script(json!({})).follow_advice().exits(0);
    assert_eq!(world.handoffs("tester").len(), 6);
    assert_eq!(world.handoffs("builder").len(), 1);
}

#[test]
fn a_person_can_ask_for_completion_but_not_in_place_of_evidence() {
    let world = World::new();
    world.script(json!({"tester": [failing("quota"), {}], "completion_reviewer": [failing("quota")]}));
    let status = world.stops(&[], "PAUSED_BUDGET");
    world
        .autocode(&["resume", "--accept-completion"])
        .exits(2)
        .says("no Tester has judged");
    world.follow_advice().exits(2);
    let edited = format!("{}/src/extra", text(&status["workspace"]));
    fs::write(&edited, "").unwrap();
    world
        .autocode(&["resume", "--accept-completion"])
        .exits(2)
        .says("has changed since it was validated");
    fs::remove_file(edited).unwrap();
    world
        .autocode(&["resume", "--accept-completion"])
        .exits(0)
        .says("No Completion Reviewer did");
}

#[test]
fn an_interrupted_replay_executes_its_checks_again_if_they_reach_outside_their_sandbox() {
    let counted = |name| format!("echo {name} >> $WORLD/ran");
    let last = "test ! -e $WORLD/armed || { rm $WORLD/armed; autocode pause --workspace $WORLD/outer; }";
    let world = World::new().without_bubblewrap();
    world.sh("ln -s project $WORLD/outer");
    let tester = json!([{"run": [counted("cited"), last, "ls"], "after": "rm $WORLD/ran; touch $WORLD/armed"}]);
    world.script(json!({"contract": contract_for(&["src"], &counted("plan")), "tester": tester}));
    world.stops(&[], "PAUSED_REQUESTED");
    world.sh("rm $WORLD/ran; autocode resume");
    // The plan's check was a replay of its own, which had ended before the Tester.
    assert_eq!(world.read("../ran"), "cited\n");
}

#[test]
fn an_error_that_the_engine_got_past_does_not_hide_a_later_hang() {
    let world = World::new();
    let said = json!([{"type": "error", "kind": "rate_limit"}, {"type": "text", "text": "On we go"}]);
    let status = world
        .script(json!({"planner": [{"first": said, "sh": "sleep 300"}, {}]}))
        .completes(&["--max-idle-seconds", "1.5"]);
    assert_eq!(status["attempts"][0]["outcome"], "timed_out");
}

#[test]
fn a_person_can_end_a_reviewers_endless_validations() {
    let world = World::new();
    let again = json!({"decision": "CONTINUE", "next_task": {"kind": "validate", "milestone_id": "M1"}});
    world
        .script(json!({"completion_reviewer": [{"report": again}]}))
        .stops(&["--max-iterations", "2"], "PAUSED_ITERATION_LIMIT");
    world.autocode(&["resume", "--accept-completion"]).exits(0);
}
