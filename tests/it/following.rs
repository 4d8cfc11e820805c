//! A run in the background: `--detach`, `watch`, `logs` and the `notify-command`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::world::*;

/// A script whose Builder prints an escape sequence, and then waits in a tool until [`release_builder`] is called.
fn held_builder() -> Value {
    json!({"builder": [{"first": [{"type": "text", "text": "Looking\u{1b}[2J"}], "run": [hold("building"), "exit 3"]}]})
}

fn release_builder(world: &World) {
    fs::write(world.path("go"), "").unwrap();
}

/// Starts `autocode watch`, and reads its output until it shows the Builder's tool. Returns the lines that follow too.
fn watch_until_the_builders_tool(world: &World) -> (Child, impl Iterator<Item = String>) {
    let mut watch = world
        .command(AUTOCODE)
        .arg("watch")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("Builder $ /bin/sh -c")));
    (watch, lines)
}

#[test]
fn a_detached_run_goes_on_without_its_command_and_a_watch_ends_as_it_would_have() {
    in_pid_namespace(|| {
        let world = World::new();
        world
            .script(held_builder())
            .run(&["--detach", "--in-place"])
            .exits(0)
            .says("autocode watch");
        world.autocode(&["watch"]).exits(2).says("autocode approve");
        let token = world.status()["needs"]["token"].clone();
        world.autocode(&["approve", "r1-0", "--detach"]).exits(2).says("stale");
        let approved = world
            .autocode(&["approve", text(&token), "--detach", "--json"])
            .exits(0)
            .json();
        assert_eq!(approved["status"], "RUNNING");
        world.wait_for("building");

        let (mut interrupted, _lines) = watch_until_the_builders_tool(&world);
        signal(&interrupted, Signal::SIGINT);
        interrupted.wait().unwrap();
        let (mut kept, lines) = watch_until_the_builders_tool(&world);
        release_builder(&world);
        let rest = lines.collect::<Vec<_>>().join("\n");
        assert!(rest.contains("accepted M1"), "{rest}");
        assert!(rest.contains("COMPLETE"), "{rest}");
        assert!(!rest.contains('\u{1b}'), "{rest}");
        assert!(kept.wait().unwrap().success());
        assert_eq!(
            world.autocode(&["watch", "--json"]).exits(0).json()["status"],
            "COMPLETE"
        );
        wait_until("every process to end", || other_processes().is_empty());
        let log = fs::read_to_string(world.run_file("supervisor.log")).unwrap();
        assert!(log.contains("accepted M1"));
        world
            .autocode(&["verify", "--detach"])
            .exits(2)
            .says("--detach goes with");
    });
}

#[test]
fn a_detached_run_that_cannot_start_says_why() {
    in_pid_namespace(|| {
        let world = World::new();
        world.script(held_builder()).run(&["--in-place"]).exits(2);
        let first = world.status();
        world.run(&["--in-place", "--yes", "--detach"]).exits(0);
        let approve = [
            "approve",
            text(&first["needs"]["token"]),
            "--run-dir",
            text(&first["run_id"]),
            "--detach",
        ];
        world
            .autocode(&approve)
            .exits(2)
            .says("did not start: Another in-place run")
            .says("autocode resume");
        world.autocode(&["cancel"]).exits(0);
    });
}

/// What `autocode watch` draws on a terminal until both cues have appeared, with this value for `NO_COLOR`.
fn watch_on_terminal(world: &World, no_color: &str, cues: [&str; 2]) -> String {
    let pty = nix::pty::openpty(None, None).unwrap();
    let mut command = world.command(AUTOCODE);
    let mut watch = command
        .arg("watch")
        .env("TERM", "xterm")
        .env("NO_COLOR", no_color)
        .stdout(pty.slave)
        .spawn()
        .unwrap();
    drop(command);
    let mut terminal = File::from(pty.master);
    let mut screen = String::new();
    let mut chunk = [0; 4096];
    while !cues.iter().all(|cue| screen.contains(cue)) {
        let count = terminal.read(&mut chunk).unwrap();
        screen += &String::from_utf8_lossy(&chunk[..count]);
    }
    watch.kill().unwrap();
    watch.wait().unwrap();
    screen
}

#[test]
fn on_a_terminal_a_watch_draws_a_line_for_each_builder_unless_colour_is_off() {
    in_pid_namespace(|| {
        let world = World::new();
        world.script(with(parts(2), json!({"/builder/0/run": [hold("building-$M")]})));
        world.run(&["--yes", "--detach"]).exits(0);
        world.wait_for("building-M1");
        world.wait_for("building-M2");
        let live = watch_on_terminal(&world, "", ["0 of 2 milestones", "a tool for"]);
        assert!(live.contains("Builder M1\u{1b}[0m"), "{live}");
        assert!(live.contains("Builder M2\u{1b}[0m"), "{live}");
        let plain = watch_on_terminal(&world, "1", ["Builder M1 $", "Builder M2 $"]);
        assert!(!plain.contains('\u{1b}'));
        world.autocode(&["cancel"]).exits(0);
    });
}

#[test]
fn logs_show_an_attempt_as_it_goes_and_afterwards_without_the_supervisors_secrets() {
    let mut world = World::new();
    world.autocode(&["logs"]).exits(2).says("no runs yet");
    world.env.push(("SERVICE_TOKEN".into(), "plain-env-value-1".into()));
    world.script(with(
        held_builder(),
        json!({"/builder/0/report": {"summary": "It is plain-env-value-1."}}),
    ));
    let run = world.spawn(&["--yes"]);
    world.env.clear();
    world.wait_for("building");
    let mut logs = world
        .command(AUTOCODE)
        .args(["logs", "--follow"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("$ /bin/sh -c")));
    release_builder(&world);
    assert!(lines.any(|line| line.ends_with("exit 3")));
    assert!(lines.any(|line| line == "Outcome: accepted"));
    assert!(logs.wait().unwrap().success());
    Ran::from(run.wait_with_output().unwrap()).exits(0);

    let shown = world
        .autocode(&["logs", "builder"])
        .exits(0)
        .says("001/builder-01: Builder")
        .says("It is [REDACTED].");
    assert!(shown.stdout.contains("Looking\u{fffd}[2J"));
    let entries = &world.autocode(&["logs", "001/builder-01", "--json"]).exits(0).json()["entries"];
    let kinds: Vec<_> = entries
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| text(&entry["kind"]))
        .collect();
    assert_eq!(
        kinds,
        ["text", "tool_start", "tool_end", "tool_start", "tool_end", "report"]
    );
    world.autocode(&["logs"]).exits(0).says("Completion Reviewer");
    world.autocode(&["logs", "build"]).exits(2).says("001/tester-01");
    world.autocode(&["clean", "--logs"]).exits(0);
    world.autocode(&["logs"]).exits(0).says("It has no transcript");
}

/// A `notify-command` that keeps each status that it is given.
const RECORD: &str = "cat >> $WORLD/told.json";

/// The statuses that [`RECORD`] has kept, oldest first.
fn notifications(world: &World) -> Vec<Value> {
    let all = fs::read_to_string(world.path("told.json")).unwrap_or_default();
    serde_json::Deserializer::from_str(&all)
        .into_iter()
        .map_while(Result::ok)
        .collect()
}

fn notified_statuses(world: &World) -> String {
    notifications(world)
        .iter()
        .map(|status| text(&status["status"]))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_notify_command_hears_once_of_each_stop_and_of_the_end() {
    let world = World::new();
    world.write(".autocode/config.toml", format!("notify-command = '{RECORD}'"));
    world
        .script(json!({"builder": [failing("quota"), {}]}))
        .run(&[])
        .exits(2)
        .says("outside the sandbox");
    world.write(".autocode/config.toml", "notify-command = 'touch $WORLD/changed'");
    world.autocode(&["resume"]).exits(2);
    world
        .typed(&format!(
            "cd /; {}",
            text(&notifications(&world)[0]["needs"]["command"])
        ))
        .exits(2);
    world.follow_advice().exits(0);
    assert_eq!(notified_statuses(&world), "WAITING_FOR_USER PAUSED_BUDGET COMPLETE");
    assert!(!world.path("changed").exists());
}

#[test]
fn a_cancelled_run_is_told_of_once_whether_it_was_live_or_not() {
    let world = World::new();
    let run = world
        .script(held_builder())
        .spawn(&["--yes", "--notify-command", RECORD]);
    world.wait_for("building");
    world.autocode(&["cancel"]).exits(0);
    Ran::from(run.wait_with_output().unwrap()).exits(2);
    world.run(&["--notify-command", RECORD]).exits(2);
    world.autocode(&["cancel"]).exits(0);
    world.autocode(&["cancel"]).exits(0);
    assert_eq!(notified_statuses(&world), "CANCELLED WAITING_FOR_USER CANCELLED");
}

#[test]
fn a_notify_command_that_fails_only_warns_leaves_no_process_and_runs_nothing_of_a_builders() {
    in_pid_namespace(|| {
        let world = World::new();
        let failing = world.run(&["--yes", "--notify-command", "setsid sleep 600 & echo no route; exit 7"]);
        failing.exits(0).says("The notify-command failed: exit 7 no route");
        assert_eq!(other_processes(), [""; 0]);

        world.script(json!({"builder": [{"sh": format!("{FIX}; echo 'touch $WORLD/escaped' > src/tell.sh")}]}));
        world
            .run(&["--yes", "--in-place", "--notify-command", "sh src/tell.sh"])
            .exits(0)
            .says("notify-command failed");
        assert!(world.project.join("src/tell.sh").exists());
        assert!(!world.path("escaped").exists());
    });
}

#[test]
fn a_notify_command_is_refused_a_run_that_would_end_with_it() {
    let world = World::new();
    let hook = "autocode resume --yes --detach; autocode --resume-paused --yes";
    world
        .run(&["--notify-command", hook])
        .exits(2)
        .says("cannot start or continue a run");
    assert_eq!(world.is("WAITING_FOR_USER")["approvals"], json!([]));
}
