//! `autocode replay`: the same run again with no engine, and what shows as a difference.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::review::for_a_person;
use crate::world::*;

/// Replays the run, and expects this exit code. The script is removed first, so an engine that was started would fail.
#[track_caller]
fn replay(world: &World, code: i32) -> Value {
    fs::remove_file(world.path("script.json")).ok();
    let calls = world.requests().len();
    let outcome = world.autocode(&["replay", "--json"]).exits(code).json();
    assert_eq!(outcome["same"], code == 0);
    assert_eq!(world.requests().len(), calls);
    outcome
}

/// Asserts that every step of the run was played, and none was only taken from the record.
#[track_caller]
fn replays_the_same(world: &World) -> Value {
    let outcome = replay(world, 0);
    assert_eq!(outcome["not_replayed"], json!([]));
    assert_eq!(outcome["attempts"], items(&world.status()["attempts"]).len());
    outcome
}

/// All that a person could see change: the checkout, the refs, the runs and their trees.
fn visible_state(world: &World) -> String {
    let files = "grep -ra '' . --exclude-dir=.git --exclude='*-shm' | git hash-object --stdin";
    world.sh(&format!(
        "git for-each-ref; git status --porcelain; ls $HOME/.local/state/autocode/*/runs; autocode runs --json; {files}"
    ))
}

#[test]
fn questions_an_approval_rework_a_repair_and_a_resume_replay_the_same_and_leave_no_trace() {
    let world = World::new();
    let asks = json!({"report": {"contract": null, "questions": [{"id": "Q1", "question": "Floats?"}]}});
    world.script(json!({
        "contract": contract_for(&["src"], &format!("echo >> $WORLD/executed; head -c 9 /proc/uptime; {CHECK}")),
        "planner": [asks, {}],
        "builder": [failing("quota"), {"sh": "touch stray"}, wrong(1), {}],
        "tester": [{"answer": "Sorry."}, {}],
    }));
    world.run(&["--notify-command", "echo >> $WORLD/notified"]).exits(2);
    world.autocode(&["answer", "Q1=No"]).exits(2);
    world.follow_advice().exits(2);
    world.autocode(&["resume", "--max-seconds", "900"]).exits(0);
    world.write("src/add.sh", "unsaved work");
    let before = visible_state(&world);
    let notified = world.read("../notified");
    let executed = world.read("../executed");

    let outcome = replays_the_same(&world);
    assert_eq!(outcome["decisions"], 3);
    assert_eq!(outcome["status"], "COMPLETE");
    assert_eq!(world.read("../executed"), executed.repeat(2));
    assert_eq!(visible_state(&world), before);
    assert_eq!(world.read("../notified"), notified);
    assert_eq!(world.status()["completion_current"], true);
}

#[test]
fn a_check_that_now_fails_is_the_one_difference_and_is_shown_with_its_output() {
    let world = World::new();
    world
        .script(json!({"contract": contract_for(&["src"], "cat $WORLD/service")}))
        .write("../service", "up");
    world.completes(&[]);
    fs::remove_file(world.path("service")).unwrap();

    let outcome = replay(&world, 1);
    let [difference] = items(&outcome["differences"]) else {
        panic!("{outcome:#}")
    };
    assert_eq!(difference["step"], "the check `cat $WORLD/service`");
    assert_eq!(
        difference["fields"],
        json!([{"path": "checked.exit_code", "recorded": 0, "replayed": 1}])
    );
    let log = format!(
        "{}/{}",
        text(&outcome["log_dir"]),
        text(&difference["replayed"]["event"]["checked"]["log"])
    );
    assert!(fs::read_to_string(log).unwrap().contains("No such file"));
    world
        .autocode(&["replay"])
        .exits(1)
        .says("DIFFERENT at 1 step")
        .says("0 then, 1 now")
        .says("No such file");
}

#[test]
fn a_report_is_judged_again_and_what_is_gone_is_named() {
    let world = World::new();
    let id = text(&world.completes(&[])["run_id"]).to_owned();
    let report = world.run_file("attempts/001/tester-01/response.txt");
    fs::write(&report, fs::read_to_string(&report).unwrap().replace("I ran it.", "")).unwrap();
    let difference = &replay(&world, 1)["differences"][0];
    assert_eq!(difference["step"], "the attempt 001/tester-01");
    assert_mentions(&difference["replayed"]["messages"], "passes with no evidence");

    fs::remove_file(&report).unwrap();
    replays_the_same(&world);
    world.sh("autocode clean --logs");
    world
        .autocode(&["replay"])
        .exits(2)
        .says("the report of 001/tester-01 is gone");
    world.sh(&format!(
        "git branch -D autocode/{id}; \
         git for-each-ref --format='delete %(refname)' refs/autocode | git update-ref --stdin
         git reflog expire --expire=now --all; git prune --expire=now"
    ));
    world.autocode(&["replay"]).exits(2).says("lacks its commit");
}

#[test]
#[ignore = "slow"]
fn a_batch_with_a_retried_member_a_rejection_and_reviews_replays_after_a_merge_and_a_clean() {
    let world = World::new();
    world
        .script(with(
            for_a_person(),
            json!({"/builder M2": [failing("quota"), {"sh": PART}]}),
        ))
        .stops(&[], "PAUSED_BUDGET");
    world.autocode(&["resume", "--retry-builder", "M2"]).exits(2);
    world.sh(r"printf 'r\nToo plain\nr\nToo loud\n' | autocode review");
    world.follow_advice().exits(2);
    world.sh(r"printf 'a\na\n' | autocode review; autocode resume; autocode merge; autocode clean --logs");
    let before = visible_state(&world);
    replays_the_same(&world);
    assert_eq!(visible_state(&world), before);
}

#[test]
#[ignore = "slow"]
fn an_in_place_run_with_a_dirty_start_and_a_persons_edit_replays_outside_the_checkout() {
    let world = World::new();
    world
        .write("notes", "mine")
        .script(json!({"tester": [failing("quota"), {}]}))
        .stops(&["--in-place"], "PAUSED_BUDGET");
    assert_mentions(&replays_the_same(&world)["notes"], "not finished");
    world
        .write("src/more.sh", ": by hand")
        .script(json!({}))
        .autocode(&["resume"])
        .exits(0);
    world.write("src/add.sh", "later work");
    let before = visible_state(&world);
    replays_the_same(&world);
    assert_eq!(visible_state(&world), before);
}

#[test]
#[ignore = "slow"]
fn an_edit_that_the_journal_does_not_hold_is_said_to_be_skipped() {
    let world = World::new();
    let status = world
        .script(json!({"builder": [wrong(1), failing("quota"), {}]}))
        .stops(&[], "PAUSED_BUDGET");
    fs::write(format!("{}/src/mine", text(&status["workspace"])), "").unwrap();
    world.autocode(&["resume"]).exits(2).says("--accept-source-edit");
    world.follow_advice().exits(0);
    let outcome = replay(&world, 0);
    let [skipped] = items(&outcome["not_replayed"]) else {
        panic!("{outcome:#}")
    };
    assert_mentions(&skipped["why"], "an edit by a person");
    world.autocode(&["replay"]).exits(0).says("is taken as it was");
}

#[test]
#[ignore = "slow"]
fn a_live_run_is_refused_and_one_that_was_killed_and_resumed_replays() {
    in_pid_namespace(|| {
        let world = World::new();
        world.autocode(&["replay"]).exits(2).says("no runs yet");
        world.script(json!({"builder": [{"sh": format!("echo > src/half; {}", hold("held"))}, {}]}));
        let mut supervisor = world.spawn(&["--yes"]);
        world.wait_for("held");
        world.autocode(&["replay"]).exits(2).says("still at work");
        signal(&supervisor, Signal::SIGKILL);
        supervisor.wait().unwrap();
        world.autocode(&["resume"]).exits(0);
        replays_the_same(&world);
        assert_eq!(
            world.autocode(&["runs", "--analyze", "--json"]).json()["stops"]["INTERRUPTED"]["count"],
            1
        );
    });
}

#[test]
#[ignore = "slow"]
fn with_no_sandbox_to_be_had_a_contained_run_needs_the_flag() {
    let world = World::new();
    world.completes(&[]);
    let world = world.without_any_sandbox();
    world
        .autocode(&["replay"])
        .exits(2)
        .says("add --allow-uncontained-tools");
    world
        .autocode(&["replay", "--allow-uncontained-tools"])
        .exits(0)
        .says("SAME");
}
