//! The queue: planning first, building under one cap, and landing in order.

mod night;
pub mod tasks;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::release::has_shape;
use crate::world::*;
use tasks::{answered, appended, assert_green_since, beginning_with, module};

/// Adds each task under its name, after the tasks with these ids.
pub fn fill(world: &World, tasks: &[(&str, &[&str], Value)]) {
    let mut scripts = json!({});
    for (name, after, script) in tasks {
        scripts[name] = script.clone();
        let mut command = world.command(AUTOCODE);
        command
            .args(["queue", "add", name])
            .args(after.iter().flat_map(|id| ["--after", id]));
        Ran::from(command.output().unwrap()).exits(0);
    }
    world.script(json!({"tasks": scripts}));
}

fn run_command(world: &World, flags: &[&str]) -> Command {
    let mut command = world.command(AUTOCODE);
    command
        .args(["queue", "run", "--engine-command", &world.engine()])
        .args(&world.allowances)
        .args(flags);
    command
}

pub fn run_queue(world: &World, flags: &[&str]) -> Ran {
    run_command(world, flags).output().unwrap().into()
}

pub fn overview(world: &World) -> Value {
    world.autocode(&["queue", "status", "--json"]).exits(0).json()
}

/// One key of each task, joined by spaces.
fn column(world: &World, key: &str) -> String {
    let queue = overview(world);
    let values = items(&queue["tasks"])
        .iter()
        .map(|task| task[key].to_string().replace('"', ""));
    values.collect::<Vec<_>>().join(" ")
}

fn approve_all(world: &World) {
    for task in items(&overview(world)["tasks"]) {
        assert_eq!(task["needs"], "approve_goal", "{task:#}");
        world.typed(text(&task["command"])).exits(0);
    }
}

#[test]
fn everything_is_planned_before_anything_is_built_and_a_dependant_starts_from_its_parents_result() {
    let world = tasks::project();
    let start = world.sh("git rev-parse HEAD");
    fill(
        &world,
        &[
            ("one", &[], module("one", &[])),
            ("two", &["T1"], module("two", &["one"])),
        ],
    );
    run_queue(&world, &[]).exits(2).says("Its plan waits for your approval");
    assert_eq!(world.roles(), "planner plan_reviewer planner plan_reviewer");
    assert_mentions(&world.handoffs("planner")[1]["earlier_tasks"], "Add one");
    approve_all(&world);
    assert_eq!(column(&world, "status"), "PAUSED_QUEUED PAUSED_QUEUED");

    world
        .autocode(&["queue", "run"])
        .exits(0)
        .says("autocode queue run --merge");
    assert_eq!(column(&world, "status"), "COMPLETE COMPLETE");
    assert_eq!(world.sh("git rev-parse HEAD"), start);
    world
        .autocode(&["queue", "run", "--merge"])
        .exits(0)
        .says("Landed (2)")
        .says("$2.50");
    assert_eq!(column(&world, "merged"), "true true");
    assert_eq!(assert_green_since(&world, &start), 2);
    assert_eq!(world.requests().len(), 10);
    assert_eq!(world.sh("git status --short"), "");
    has_shape("queue", &[overview(&world)]);
    for task in items(&overview(&world)["tasks"]) {
        world.autocode(&["replay", "--run-dir", text(&task["run_id"])]).exits(0);
    }
}

#[test]
fn changes_that_conflict_in_text_or_in_meaning_are_mended_before_they_land() {
    let world = tasks::project();
    let start = world.sh("git rev-parse HEAD");
    let none: &[&str] = &[];
    fill(
        &world,
        &[
            ("rate", none, tasks::rate()),
            ("price", none, tasks::price()),
            ("ann", none, appended("ann")),
            ("bob", none, appended("bob")),
        ],
    );
    run_queue(&world, &["--yes"]).exits(0);
    run_queue(&world, &["--merge"]).exits(0);
    assert_eq!(assert_green_since(&world, &start), 4);
    assert_eq!(world.read("names.py"), "FIRST = 0\nann = 1\nbob = 1\n");
    assert_eq!(answered(&world, "ann"), EACH_ROLE_ONCE);
    assert_eq!(
        answered(&world, "price"),
        format!("{EACH_ROLE_ONCE} builder tester completion_reviewer")
    );
}

#[test]
fn of_two_changes_that_break_together_only_one_lands_even_if_a_builder_deletes_the_others_test() {
    let world = tasks::project();
    let start = world.sh("git rev-parse HEAD");
    let mut cheat = tasks::rate();
    cheat["builder"]
        .as_array_mut()
        .unwrap()
        .push(json!({"sh": "rm -f tests/test_price.py"}));
    fill(
        &world,
        &[
            ("price", &[], tasks::price()),
            ("rate", &[], cheat),
            ("later", &["T2"], module("later", &[])),
        ],
    );
    run_queue(&world, &["--yes"]).exits(0);
    run_queue(&world, &["--merge"]).exits(2).says("It lands after T2.");
    assert_eq!(column(&world, "group"), "landed needs_you complete");
    assert_eq!(assert_green_since(&world, &start), 1);
}

#[test]
fn a_stop_holds_only_its_dependants_and_the_person_is_told() {
    let world = tasks::project();
    let stuck = beginning_with(module("one", &[]), "builder", &[failing("auth")]);
    fill(
        &world,
        &[
            ("one", &[], stuck),
            ("two", &["T1"], module("two", &["one"])),
            ("other", &[], module("other", &[])),
        ],
    );
    let notify = "--notify-command=cat >> $WORLD/notified";
    run_queue(&world, &["--yes", "--merge", notify])
        .exits(2)
        .says("Needs you (1)")
        .says("It waits for T1.");
    assert_eq!(column(&world, "group"), "needs_you waiting landed");
    let notified = std::fs::read_to_string(world.path("notified")).unwrap();
    let last = serde_json::Deserializer::from_str(&notified)
        .into_iter::<Value>()
        .last()
        .unwrap()
        .unwrap();
    assert_eq!([&last["kind"], &last["status"]], ["queue", "WAITING_FOR_USER"]);

    world.typed(text(&overview(&world)["command"])).exits(0);
    assert_eq!(column(&world, "merged"), "true true true");
}

#[test]
fn one_cap_holds_all_runs_together_and_a_higher_one_continues() {
    let world = tasks::project();
    let names = ["one", "two", "three"];
    fill(&world, &names.map(|name| (name, &[][..], module(name, &[]))));
    run_queue(&world, &["--yes", "--jobs=3", "--max-cost-usd=2.6"])
        .exits(2)
        .says("PAUSED_COST_LIMIT");
    assert_eq!(overview(&world)["cost"]["usd"], 2.5);
    world.autocode(&["queue", "run"]).exits(2);
    for task in items(&overview(&world)["tasks"]) {
        world.autocode(&["resume", "--run-dir", text(&task["run_id"])]);
    }
    assert_eq!(world.requests().len(), 10);
    world.autocode(&["queue", "run", "--max-cost-usd=3.75"]).exits(0);
    assert_eq!(world.requests().len(), 15);
}

#[test]
fn no_more_runs_than_jobs_work_at_once_and_a_task_can_be_added_or_the_queue_paused_meanwhile() {
    let world = tasks::project();
    let held = |name: &str| {
        with(
            module(name, &[]),
            json!({"/tester/0/sh": format!("WORLD=$WORLD/stage; {}", hold(name))}),
        )
    };
    fill(&world, &["one", "two", "three"].map(|name| (name, &[][..], held(name))));
    run_queue(&world, &["--yes", "--jobs=2", "--detach"]).exits(0);
    world.wait_for("stage/one");
    world.wait_for("stage/two");
    assert_eq!(column(&world, "group"), "running running waiting");
    run_queue(&world, &[]).exits(2).says("running already");
    world
        .autocode(&["queue", "remove", "T1"])
        .exits(2)
        .says("being worked on");
    assert_eq!(
        world.autocode(&["queue", "add", "later", "--json"]).exits(0).json()["id"],
        "T4"
    );
    world.autocode(&["queue", "remove", "T4"]).exits(0);
    world.autocode(&["pause"]).exits(0);
    world.write("../stage/go", "");
    wait_until("the pause", || overview(&world)["status"] == "PAUSED");
    assert!(!world.path("stage/three").exists());
    world.autocode(&["queue", "run"]).exits(0);
    assert_eq!(world.requests().len(), 15);
}

#[test]
fn a_killed_queue_leaves_no_process_and_goes_on_without_paying_twice() {
    in_pid_namespace(|| {
        let mut world = tasks::project();
        let start = world.sh("git rev-parse HEAD");
        let lingers = with(
            module("one", &[]),
            json!({"/builder/0/after": "touch $WORLD/stage/said; sleep 60"}),
        );
        fill(
            &world,
            &[("one", &[], lingers), ("two", &["T1"], module("two", &["one"]))],
        );
        let mut queue = run_command(&world, &["--yes", "--merge"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        world.wait_for("stage/said");
        signal(&queue, Signal::SIGKILL);
        queue.wait().unwrap();
        wait_until("every process to end", || other_processes().is_empty());
        assert_eq!(overview(&world)["status"], "INTERRUPTED");

        world
            .env
            .push(("AUTOCODE_FAULT".into(), "task_runner panic 1 1".into()));
        world.typed(text(&overview(&world)["command"])).exits(0);
        assert_eq!(world.requests().len(), 10);
        assert_eq!(assert_green_since(&world, &start), 2);
    });
}

#[test]
fn a_kill_in_the_middle_of_a_landing_lands_the_task_once() {
    in_pid_namespace(|| {
        for point in ["overwrite", "merge_ends"] {
            let mut world = tasks::project().with_fault(&format!("{point} kill 1 1"));
            let start = world.sh("git rev-parse HEAD");
            fill(
                &world,
                &[("ann", &[], appended("ann")), ("one", &[], module("one", &[]))],
            );
            run_queue(&world, &["--yes", "--merge"]);
            world.env.pop();
            run_queue(&world, &["--merge"]).exits(0);
            assert_eq!(assert_green_since(&world, &start), 2);
            assert_eq!(world.sh("git status --short"), "");
            assert_eq!(world.requests().len(), 10);
        }
    });
}

#[test]
fn a_landing_that_would_overwrite_the_persons_edit_waits_and_loses_nothing() {
    let world = tasks::project();
    fill(
        &world,
        &[("ann", &[], appended("ann")), ("one", &[], module("one", &[]))],
    );
    world.write("names.py", "FIRST = 'mine'\n");
    run_queue(&world, &["--yes", "--merge"]).exits(2).says("names.py");
    assert_eq!(column(&world, "merged"), "false true");
    assert_eq!(world.read("names.py"), "FIRST = 'mine'\n");
    world.sh("git checkout names.py");
    run_queue(&world, &["--merge"]).exits(0);
}

#[test]
fn a_quick_task_has_no_plan_and_a_task_that_is_taken_out_is_an_ordinary_run() {
    let world = tasks::project();
    fill(&world, &[("one", &[], module("one", &[]))]);
    world.script(json!({"tasks": {"one": module("one", &[]), "two": module("two", &[])}}));
    world.write("../task.txt", "\u{feff}two\r\n");
    world
        .autocode(&["queue", "add", "--quick", "--task-file=../task.txt"])
        .exits(0);
    run_queue(&world, &["--merge"]).exits(2);
    assert_eq!(answered(&world, "two"), "builder tester");
    let approve = text(&overview(&world)["tasks"][0]["command"]).to_owned();
    world.autocode(&["queue", "remove", "T1"]).exits(0);
    world.typed(&approve).exits(0).says("COMPLETE");
    world.autocode(&["queue", "clear"]).exits(0).says("The queue is empty");
}

#[test]
fn commands_of_the_persons_own_and_the_queue_never_spend_the_same_money() {
    let world = tasks::project();
    let stuck = |name: &str| {
        let held = with(
            module(name, &[]),
            json!({"/tester/0/sh": format!("WORLD=$WORLD/stage; {}", hold(name))}),
        );
        beginning_with(held, "builder", &[failing("auth")])
    };
    fill(
        &world,
        &["one", "two", "three"].map(|name| (name, &[][..], stuck(name))),
    );
    run_queue(&world, &["--yes", "--max-cost-usd=2.3"]).exits(2);
    let queue = overview(&world);
    let resume = |task: usize, flags: &[&str]| {
        world.autocode(&[&["resume", "--run-dir", text(&queue["tasks"][task]["run_id"])], flags].concat())
    };
    resume(0, &["--detach"]).exits(0);
    world.wait_for("stage/one");
    resume(1, &[]).exits(2).says("autocode queue run");

    let mut queue = run_command(&world, &[]).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(queue.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.starts_with("Waiting for the command")));
    world.write("../stage/go", "");
    said.for_each(drop);
    assert_eq!(queue.wait().unwrap().code(), Some(2));
    assert_eq!(overview(&world)["cost"]["usd"], 2.25);
}

#[test]
fn cheap_plans_do_not_set_dear_builders_off_together_near_the_cap() {
    let world = tasks::project();
    let dear = |name: &str| {
        with(
            module(name, &[]),
            json!({"/builder/0/first": [], "/builder/0/events": [{"type": "usage", "cost_usd": 3}]}),
        )
    };
    fill(&world, &["one", "two", "three"].map(|name| (name, &[][..], dear(name))));
    run_queue(&world, &["--yes", "--jobs=3", "--max-cost-usd=6"]).exits(2);
    assert_eq!(column(&world, "group"), "complete waiting waiting");
    assert_eq!(overview(&world)["cost"]["usd"], 5.);
}

#[test]
fn an_engine_with_no_price_holds_the_whole_queue_until_the_cap_can_count_it() {
    let world = tasks::project();
    let unpriced = |name: &str| with(module(name, &[]), json!({"/planner/0/first": []}));
    fill(
        &world,
        &["one", "two", "three"].map(|name| (name, &[][..], unpriced(name))),
    );
    run_queue(&world, &["--yes", "--max-cost-usd=9"])
        .exits(2)
        .says("queue run --unpriced-usd 1");
    assert_eq!(world.roles(), "planner");
    run_queue(&world, &["--yes", "--unpriced-usd=1"]).exits(0);
}

#[test]
fn a_command_of_a_landed_plan_guards_what_the_suite_does_not_see() {
    let world = tasks::project();
    let check = json!({"/contract/milestones/0/validation_plan": [tasks::SUITE, "grep -q 'RATE = 2' rate.py"]});
    fill(
        &world,
        &[
            ("one", &[], with(module("one", &[]), check)),
            ("rate", &[], tasks::rate()),
        ],
    );
    run_queue(&world, &["--yes"]).exits(0);
    run_queue(&world, &["--merge"]).exits(2);
    assert_eq!(column(&world, "group"), "landed needs_you");
    assert_eq!(world.read("rate.py"), "RATE = 2\n");
}

#[test]
fn a_dependant_waits_for_its_parents_plan_and_says_so_when_that_is_cancelled() {
    let world = tasks::project();
    let asks = json!({"report": {"contract": null, "questions": [{"id": "Q1", "question": "Which?"}]}});
    fill(
        &world,
        &[
            ("one", &[], beginning_with(module("one", &[]), "planner", &[asks])),
            ("two", &["T1"], module("two", &["one"])),
        ],
    );
    run_queue(&world, &["--yes"]).exits(2).says("It has a question for you");
    assert_eq!(world.roles(), "planner");
    world.autocode(&["cancel", "--run-dir", text(&overview(&world)["tasks"][0]["run_id"])]);
    world.autocode(&["queue", "status"]).says("T1, which was cancelled");
    world.typed(text(&overview(&world)["tasks"][1]["command"])).exits(0);
    world
        .typed(text(&overview(&world)["command"]))
        .exits(0)
        .says("The queue is empty");
}

#[test]
fn a_dependant_does_not_go_on_when_a_reset_has_taken_its_parent_off_the_branch() {
    let world = tasks::project();
    fill(&world, &[("one", &[], module("one", &[]))]);
    run_queue(&world, &["--yes", "--merge"]).exits(0);
    world.sh("git reset -q --hard HEAD~");
    fill(&world, &[("two", &["T1"], module("two", &[]))]);
    run_queue(&world, &["--yes", "--merge"])
        .exits(2)
        .says("the branch no longer has that");
    assert_eq!(world.handoffs("builder").len(), 1);
    world.autocode(&["queue", "remove", "T1"]).exits(0);
    run_queue(&world, &["--merge"]).exits(0);
}

#[test]
fn tasks_land_on_their_branch_after_the_person_has_switched_to_another() {
    let world = tasks::project();
    let start = world.sh("git rev-parse HEAD");
    let held = with(
        module("one", &[]),
        json!({"/tester/0/sh": format!("WORLD=$WORLD/stage; {}", hold("one"))}),
    );
    fill(&world, &[("one", &[], held), ("two", &["T1"], module("two", &["one"]))]);
    let queue = run_command(&world, &["--yes", "--merge"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    world.wait_for("stage/one");
    world.sh("git switch -qc feature; touch ../stage/go");
    Ran::from(queue.wait_with_output().unwrap()).exits(0);
    assert_eq!(world.sh("git rev-parse HEAD; git status --short"), start);
    assert_eq!(assert_green_since(&world, &start), 2);
}

#[test]
fn the_engines_flags_hold_for_a_task_that_is_added_while_others_have_not_landed() {
    let world = tasks::project();
    fill(&world, &[("one", &[], module("one", &[]))]);
    run_queue(&world, &["--yes"]).exits(0);
    fill(&world, &[("two", &["T1"], module("two", &["one"]))]);
    world.autocode(&["queue", "run", "--yes", "--merge"]).exits(0);
}

#[test]
fn bad_input_is_refused_with_its_cause_and_changes_nothing() {
    let world = World::new();
    world.autocode(&["queue", "run"]).exits(0).says("The queue is empty");
    fill(&world, &[("one", &[], json!({})), ("two", &["T1"], json!({}))]);
    for (words, cause) in [
        (&["add", "three", "--after=T3"][..], "that is a cycle"),
        (&["add", "three", "--after=T1,T9"], "has no task T9"),
        (&["add", "three", "--after=nonsense"], "nonsense"),
        (&["add", " "], "The task is empty"),
        (&["add", "--task-file=missing"], "cannot read the task"),
        (&["remove", "T7"], "has no task T7"),
        (&["remove", "T1"], "remove them first: T2"),
        (&["run", "--jobs=0"], "--jobs"),
        (&["run", "--max-cost-usd=nan"], "max-cost-usd"),
    ] {
        world.autocode(&[&["queue"], words].concat()).exits(2).says(cause);
    }
    assert_eq!(column(&world, "status"), "QUEUED QUEUED");
}
