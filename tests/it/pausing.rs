//! Stopping a live run on purpose loses nothing.

use std::io::{BufRead, BufReader};
use std::process::Child;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::world::*;

/// Starts a run, and waits until its Builder has made the fix and is waiting for the file `go`.
fn building() -> (World, Child) {
    let world = World::new();
    let run = world
        .script(json!({"builder": [{"sh": format!("{FIX}; {}", hold("building"))}]}))
        .spawn(&["--yes"]);
    world.wait_for("building");
    (world, run)
}

fn wait_for_the_pause_notice(run: &mut Child) {
    let mut lines = BufReader::new(run.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("will pause")));
}

/// Lets the Builder finish. Asserts that the run then pauses, and that a resume repeats no stage.
fn pauses_after_its_builder(world: &World, mut run: Child) {
    world.write("../go", "");
    assert_eq!(run.wait().unwrap().code(), Some(2));
    assert_eq!(
        attempts(&world.is("PAUSED_REQUESTED"), "outcome"),
        "accepted accepted accepted"
    );
    world.follow_advice().exits(0);
    assert_eq!(world.roles(), EACH_ROLE_ONCE);
}

#[test]
fn ctrl_c_or_a_closed_terminal_lets_the_stage_finish() {
    for sent in [Signal::SIGINT, Signal::SIGHUP] {
        let (world, mut run) = building();
        signal(&run, sent);
        wait_for_the_pause_notice(&mut run);
        drop(run.stdout.take());
        pauses_after_its_builder(&world, run);
    }
}

#[test]
fn a_second_ctrl_c_or_a_sigterm_stops_now_and_keeps_the_edits() {
    for last in [Signal::SIGINT, Signal::SIGTERM] {
        let (world, mut run) = building();
        if last == Signal::SIGINT {
            signal(&run, Signal::SIGINT);
            wait_for_the_pause_notice(&mut run);
        }
        signal(&run, last);
        assert_eq!(run.wait().unwrap().code(), Some(2));
        let status = world.is("PAUSED_REQUESTED");
        assert_eq!(status["attempts"][2]["outcome"], "interrupted");
        assert_eq!(world.result("src/add.sh"), FIXED);
        world.write("../go", "").follow_advice().exits(0);
        assert_eq!(world.status()["recoveries"]["used"], 0);
    }
}

#[test]
fn under_nohup_a_closed_terminal_changes_nothing() {
    let world = World::new();
    world.script(json!({"builder": [{"sh": format!("{FIX}; {}", hold("building"))}]}));
    let mut command = world.command(world.path("bin/nohup"));
    command.arg(AUTOCODE).args(world.run_command(&["--yes"]).get_args());
    let run = command
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    world.wait_for("building");
    signal(&run, Signal::SIGHUP);
    world.write("../go", "");
    Ran::from(run.wait_with_output().unwrap()).exits(0);
}

#[test]
fn the_pause_command_stops_a_live_run_at_its_boundary() {
    let (world, run) = building();
    world.autocode(&["pause"]).exits(0).says("It will pause");
    pauses_after_its_builder(&world, run);
    world.autocode(&["pause"]).exits(0).says("nothing to pause");
}

#[test]
fn the_pause_file_holds_the_run_until_it_is_removed() {
    let (world, mut run) = building();
    std::fs::write(world.run_file("pause-requested"), "").unwrap();
    world.write("../go", "");
    run.wait().unwrap();
    world
        .autocode(&["resume"])
        .exits(2)
        .says("holds a pause-requested file");
    pauses_after_its_builder(&world, run);
}

#[test]
fn pause_after_stage_steps_through_a_run_and_keeps_a_pending_repair() {
    let world = World::new();
    world
        .script(json!({"builder": [{"answer": "Oops"}, {"sh": ":"}]}))
        .stops(&["--pause-after-stage"], "PAUSED_REQUESTED");
    for count in 2..=6 {
        world.autocode(&["resume", "--pause-after-stage"]).exits(2);
        assert_eq!(world.requests().len(), count);
    }
    assert_mentions(&world.handoffs("builder")[1]["repair"]["report"], "Oops");
    world.autocode(&["resume", "--pause-after-stage"]).exits(0);
}

#[test]
fn a_supervisor_that_was_suspended_reads_what_was_said_before_it_calls_an_engine_idle() {
    let world = World::new();
    let talk = concat!(
        "touch $WORLD/building; n=0; until [ -e $WORLD/go ]; do n=$((n + 1)); ",
        r#"echo "{\"type\": \"text\", \"text\": \"$n\"}"; "#,
        "sleep 0.1; [ $n != 25 ] || touch $WORLD/later; done",
    );
    let mut run = world
        .script(json!({"builder": [{"sh": format!("{FIX}; {talk}")}]}))
        .spawn(&["--yes", "--max-idle-seconds", "1.5"]);
    world.wait_for("building");
    signal(&run, Signal::SIGSTOP);
    world.wait_for("later");
    signal(&run, Signal::SIGCONT);
    world.write("../go", "");
    assert!(run.wait().unwrap().success());
    assert_eq!(world.roles(), EACH_ROLE_ONCE);
}

#[test]
fn what_a_cancelled_attempt_cost_is_counted() {
    let world = World::new();
    let mut run = world
        .script(json!({"builder": [{"first": [{"type": "usage", "cost_usd": 3}], "sh": hold("building")}]}))
        .spawn(&["--yes"]);
    world.wait_for("building");
    assert_eq!(world.autocode(&["cancel", "--json"]).exits(0).json()["cost"]["usd"], 3.);
    run.wait().unwrap();
}

/// For each process whose command line holds `part`, whether it is stopped.
fn stopped_states(part: &str) -> Vec<bool> {
    let mut states = Vec::new();
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let read = |name| std::fs::read_to_string(process.path().join(name)).unwrap_or_default();
        if read("cmdline").contains(part) {
            states.push(read("status").contains("(stopped)"));
        }
    }
    states
}

#[test]
fn ctrl_z_suspends_the_agent_with_the_runner_and_its_clocks_stand_still() {
    in_pid_namespace(|| {
        let world = World::new();
        let works_apart = format!("{FIX}; setsid -w sh -c '{}'", hold("building"));
        let limits = ["--yes", "--max-idle-seconds", "4", "--max-stage-seconds", "4"];
        let mut run = world.script(json!({"builder": [{"sh": works_apart}]})).spawn(&limits);
        world.wait_for("building");
        signal(&run, Signal::SIGTSTP);
        wait_until("the agent's shell to stop", || {
            stopped_states("/building").iter().all(|is_stopped| *is_stopped)
        });
        assert!(!stopped_states("/building").is_empty());
        std::thread::sleep(std::time::Duration::from_secs(4));
        world.write("../go", "");
        signal(&run, Signal::SIGCONT);
        assert!(run.wait().unwrap().success());
        assert_eq!(world.roles(), EACH_ROLE_ONCE);
    });
}
