//! `run` and `review` on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};

use serde_json::json;

use crate::queue::{self, tasks};
use crate::world::*;

/// Starts a run with the scripted engine through [`autocode_on_terminal`].
fn run_on_terminal(world: &World, dialogue: &[(&str, &str)]) -> i32 {
    autocode_on_terminal(
        world,
        &["run", "Add", "--engine-command", &world.engine(), &world.allowances[0]],
        dialogue,
    )
}

/// Types each reply once its cue has appeared, and returns the exit code.
fn autocode_on_terminal(world: &World, arguments: &[&str], dialogue: &[(&str, &str)]) -> i32 {
    let pty = nix::pty::openpty(None, None).unwrap();
    let stdin = pty.slave.try_clone().unwrap();
    let stdout = pty.slave.try_clone().unwrap();
    let stderr = pty.slave.try_clone().unwrap();
    // With --ctty the terminal is the run's controlling one, which an agent could otherwise open.
    let mut command = world.command(world.path("bin/setsid"));
    command
        .args(["--ctty", "--wait", AUTOCODE])
        .args(arguments)
        .env("TERM", "xterm");
    let mut run = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn().unwrap();
    // Reading the terminal ends only once the test holds no copy of its other end.
    drop(command);
    drop(pty.slave);
    let mut terminal = File::from(pty.master);
    for (cue, reply) in dialogue {
        let mut screen = Vec::new();
        let mut byte = [0];
        while !screen.ends_with(cue.as_bytes()) {
            assert!(
                terminal.read(&mut byte).is_ok(),
                "no {cue:?} in:\n{}",
                String::from_utf8_lossy(&screen)
            );
            screen.push(byte[0]);
        }
        terminal.write_all(reply.as_bytes()).unwrap();
    }
    terminal.read_to_end(&mut Vec::new()).ok();
    run.wait().unwrap().code().unwrap_or(-1)
}

#[test]
fn a_person_answers_asks_for_a_change_and_approves() {
    let world = World::new();
    let ask = json!({"report": {"contract": null, "questions": [{"id": "Q1", "question": "Negatives?"}]}});
    world.script(json!({"planner": [ask, {}]}));
    let dialogue = [
        ("Negatives?", "Those too\n"),
        ("Approve this plan?", "n\n"),
        ("What should change?", "Be brief\n"),
        ("Plan r2-", ""),
        ("Approve this plan?", "y\n"),
        ("autocode merge", ""),
    ];
    assert_eq!(run_on_terminal(&world, &dialogue), 0);
    let handoff = world.handoffs("planner").pop().unwrap();
    assert_eq!(handoff["answers"][0]["answer"], "Those too");
    assert_eq!(handoff["feedback"][0], "Be brief");
    assert_eq!(world.status()["approvals"][0]["by"]["email"], "ada@example.com");
}

#[test]
fn a_person_reviews_each_criterion_rejects_one_and_accepts_its_rework() {
    let world = World::new();
    world.script(crate::review::for_a_person());
    let dialogue = [
        ("Approve this plan?", "y\n"),
        ("+M1", ""),
        ("C1: [a]pprove", "what\n"),
        ("C1: [a]pprove", "a\n"),
        ("C2: [a]pprove", "r\n"),
        ("What is wrong?", "\n"),
        ("What is wrong?", "Too plain\n"),
        ("No change from the approved plan", ""),
        ("Approve this plan?", "y\n"),
        ("C1: [a]pprove", "a\n"),
        ("C1: [a]pprove", "a\n"),
        ("C2: [a]pprove", "s\n"),
    ];
    assert_eq!(run_on_terminal(&world, &dialogue), 2);
    assert_eq!(
        autocode_on_terminal(&world, &["review"], &[("C2: [a]pprove", "approve\n")]),
        0
    );
    world.follow_advice().exits(0);
}

#[test]
fn ctrl_c_at_a_prompt_leaves_the_plan_waiting() {
    let world = World::new();
    assert_ne!(run_on_terminal(&world, &[("Approve this plan?", "\u{3}")]), 0);
    world.follow_advice().exits(0);
}

#[test]
fn an_agent_finds_no_terminal_to_wait_on() {
    for world in [World::new(), World::new().without_bubblewrap()] {
        let asks = "if [ -t 0 ] || [ -t 1 ] || [ -t 2 ] || read trust || (: < /dev/tty); then touch $WORLD/asked; fi";
        world.script(json!({"planner": [{"sh": asks}]}));
        assert_eq!(run_on_terminal(&world, &[("Approve this plan?", "later\n")]), 2);
        assert!(!world.path("asked").exists());
    }
}

#[test]
fn a_person_is_asked_before_anything_is_paid_for_work_that_could_not_be_proven() {
    let world = World::new();
    world.write(".autocode/config.toml", "test-command = 'true'");
    assert_eq!(
        run_on_terminal(&world, &[("names no tests", ""), ("Go on all the same?", "n\n")]),
        2
    );
    world.is("PAUSED_PREFLIGHT");
    assert_eq!(world.roles(), "");

    let dialogue = [
        ("Go on all the same?", "y\n"),
        ("Approve this plan?", "y\n"),
        ("autocode merge", ""),
    ];
    assert_eq!(run_on_terminal(&world, &dialogue), 0);
}

#[test]
fn a_queues_questions_and_plans_come_in_one_sitting_before_anything_is_built() {
    let world = tasks::project();
    let ask = json!({"report": {"contract": null, "questions": [{"id": "Q1", "question": "Negatives?"}]}});
    let asking = tasks::beginning_with(tasks::module("one", &[]), "planner", &[ask]);
    queue::fill(
        &world,
        &[("one", &[], asking), ("two", &["T1"], tasks::module("two", &["one"]))],
    );
    let dialogue = [
        ("Negatives?", "Those too\n"),
        ("Approve this plan?", "y\n"),
        ("T2 (1 of 1)", ""),
        ("Approve this plan?", "y\n"),
        ("Landed (2)", ""),
    ];
    let arguments = [
        "queue",
        "run",
        "--merge",
        "--engine-command",
        &world.engine(),
        &world.allowances[0],
    ];
    assert_eq!(autocode_on_terminal(&world, &arguments, &dialogue), 0);
    assert!(
        world
            .roles()
            .starts_with("planner planner plan_reviewer planner plan_reviewer builder")
    );
}
