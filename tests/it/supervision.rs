//! An actor that panics in mid-work is restarted and charged, until the recovery ceiling. Its siblings work on.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::investigation::{assess, last_turn, pendulum, turn};
use crate::proof::with_tools;
use crate::world::*;

/// An engine that prints this has begun its work, so its actor reaches its fault point.
const SPEAK: &str = r#"echo '{"type": "text", "text": "Working"}'"#;

/// A run in which one kind of actor has work.
struct Scenario {
    /// The name of the actor's row in `status`, and of its fault point.
    actor: &'static str,
    world: World,
    request: &'static str,
    script: Value,
    /// The role whose attempts the actor runs, if it runs any.
    role: Option<&'static str>,
}

impl Scenario {
    fn of(actor: &'static str) -> Scenario {
        let world = World::new();
        Scenario {
            actor,
            world,
            request: "Make add.sh add",
            script: json!({}),
            role: None,
        }
    }

    /// A Python project whose Builder runs `change`, and whose reviewers wave that through.
    fn in_python(actor: &'static str, change: &str) -> Scenario {
        let script =
            json!({"contract": contract_for(&["."], "ls"), "builder": [{"sh": change}], "tester": [{"run": ["ls"]}]});
        Scenario {
            actor,
            world: with_tools(&[]),
            request: "Make add add",
            script,
            role: None,
        }
    }

    /// A fix with a test that proves it, so that the tests and then the mutants are run.
    fn proving(actor: &'static str) -> Scenario {
        let test = r"import unittest, calc\nclass Add(unittest.TestCase):\n    def test_%s(self):\n        self.assertEqual(calc.add(3, %s), %s)\n";
        let change = format!("sed -i 's/a - b/a + b/' calc.py; printf '{test}' sum 2 5 > tests/test_add.py");
        let scenario = Scenario::in_python(actor, &change);
        scenario.world.sh("git rm -rq .");
        scenario
            .world
            .write("calc.py", "def add(a, b):\n    return a - b\n")
            .write("tests/__init__.py", "");
        scenario
            .world
            .sh(&format!("printf '{test}' zero 0 3 > tests/test_old.py"));
        scenario.world.commit();
        scenario
    }

    /// Runs with the actor's first `panics` pieces of work cut short.
    fn run(&mut self, panics: usize) -> Ran {
        let mut script = self.script.clone();
        if let Some(role) = self.role {
            let mut steps = vec![speaks_and_hangs(); panics];
            steps.push(json!({}));
            script[role] = steps.into();
        }
        self.world.script(script);
        let mut command = self.world.command(AUTOCODE);
        command.args(["run", self.request, "--yes", "--engine-command", &self.world.engine()]);
        command
            .args(&self.world.allowances)
            .env("AUTOCODE_FAULT", format!("{} panic 1 {panics}", self.actor));
        command.output().unwrap().into()
    }

    /// The actor is restarted three times, and its fourth panic pauses the run. One more recovery completes it.
    fn pauses_at_the_ceiling(mut self, roles_paid_for: &str) {
        self.run(4).exits(2);
        let world = &self.world;
        let status = world.is("PAUSED_ACTOR_FAILED");
        assert_eq!(row(&status, self.actor)["state"], "failed");
        assert_eq!(restarts(&status), format!("{}=3", self.actor));
        assert_eq!(status["recoveries"]["used"], 3);
        assert_mentions(&status["stop_reason"], "a fault was injected");
        world.autocode(&["status"]).says("Supervision").says("restarts: 3");

        world.autocode(&["resume"]).exits(2).says("--grant-recovery 1");
        world.follow_advice().exits(0);
        assert_eq!(restarts(&world.is("COMPLETE")), format!("{}=4", self.actor));
        assert_eq!(world.roles(), roles_paid_for);
    }
}

/// A step in which the engine is at work until something stops it.
fn speaks_and_hangs() -> Value {
    json!({"sh": format!("{SPEAK}; sleep 300")})
}

fn name_of(row: &Value) -> String {
    match row["milestone_id"].as_str() {
        Some(milestone) => format!("{}-{milestone}", text(&row["actor"])),
        None => text(&row["actor"]).to_owned(),
    }
}

/// The row of an actor such as `watchdog`, or of a parallel Builder such as `builder-M2`.
#[track_caller]
fn row<'a>(status: &'a Value, actor: &str) -> &'a Value {
    let found = items(&status["supervision"]).iter().find(|row| name_of(row) == actor);
    found.unwrap_or_else(|| panic!("{actor} is not in {:#}", status["supervision"]))
}

/// Every actor that has been restarted, with its count.
fn restarts(status: &Value) -> String {
    let restarted = items(&status["supervision"]).iter().filter(|row| row["restarts"] != 0);
    restarted
        .map(|row| format!("{}={}", name_of(row), row["restarts"]))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_builder_that_panics_has_its_engine_ended_and_is_restarted_until_the_ceiling() {
    in_pid_namespace(|| {
        let roles = "planner plan_reviewer builder builder builder builder builder tester completion_reviewer";
        Scenario {
            role: Some("builder"),
            ..Scenario::of("builder")
        }
        .pauses_at_the_ceiling(roles);
        assert!(!other_processes().concat().contains("sleep 300"));
    });
}

#[test]
fn an_agent_that_panics_is_restarted_until_the_ceiling() {
    let roles = format!("planner planner planner planner {EACH_ROLE_ONCE}");
    Scenario {
        role: Some("planner"),
        ..Scenario::of("agent")
    }
    .pauses_at_the_ceiling(&roles);
}

#[test]
fn a_check_replay_that_panics_executes_its_check_again_until_the_ceiling() {
    Scenario::of("check_replay").pauses_at_the_ceiling(EACH_ROLE_ONCE);

    let mut scenario = Scenario::of("check_replay");
    scenario.script = json!({"contract": contract_for(&["src"], &format!("echo ran >> $WORLD/replays; {CHECK}"))});
    scenario.run(1).exits(0);
    assert_eq!(
        fs::read_to_string(scenario.world.path("replays")).unwrap(),
        "ran\nran\n"
    );
}

#[test]
#[ignore = "slow"]
fn a_test_proof_that_panics_is_restarted_until_the_ceiling() {
    Scenario::proving("test_proof").pauses_at_the_ceiling(EACH_ROLE_ONCE);
}

#[test]
#[ignore = "slow"]
fn a_mutation_runner_that_panics_is_restarted_until_the_ceiling() {
    Scenario::proving("mutation_runner").pauses_at_the_ceiling(EACH_ROLE_ONCE);
}

#[test]
fn a_lifecycle_runner_that_panics_is_restarted_until_the_ceiling() {
    let mut scenario = Scenario::in_python("lifecycle_runner", "cat $WORLD/stage/queue.py > jobs.py");
    scenario.request = "Add LeaseQueue(path), which survives a restart. enqueue(job_id, payload) returns True, or \
        False for a repeat. claim(now, lease_seconds) returns None, or the id, a new token and the deadline. \
        ack(job_id, token, now) and nack(job_id, token, now) refuse an old token. pending() counts the jobs.";
    scenario.world.write(
        "../stage/queue.py",
        fs::read(format!("{CHECKOUT}/tests/fixtures/lease_queue.py")).unwrap(),
    );
    scenario.pauses_at_the_ceiling(EACH_ROLE_ONCE);
}

#[test]
fn a_resolver_that_panics_in_a_wait_is_restarted_until_the_ceiling() {
    let limited = with(failing("rate_limit"), json!({"/events/0/retry_after_seconds": 0.5}));
    let scenario = Scenario {
        script: json!({"planner": [limited, {}]}),
        ..Scenario::of("resolver")
    };
    scenario.pauses_at_the_ceiling(&format!("planner {EACH_ROLE_ONCE}"));
}

#[test]
fn a_resolver_that_panics_in_a_diagnosis_is_asked_again() {
    let blocked = json!({"report": {"decision": "BLOCKED", "reason": "No key."}});
    let mut scenario = Scenario {
        script: json!({"completion_reviewer": [blocked]}),
        role: Some("resolver"),
        ..Scenario::of("resolver")
    };
    scenario.run(1).exits(2);
    assert_eq!(restarts(&scenario.world.status()), "resolver=1");
    assert_eq!(scenario.world.roles(), format!("{EACH_ROLE_ONCE} resolver resolver"));
}

#[test]
fn an_orchestrator_that_panics_is_restarted_until_the_ceiling() {
    Scenario::of("orchestrator").pauses_at_the_ceiling(EACH_ROLE_ONCE);
}

#[test]
fn a_watchdog_that_panics_is_restarted_until_the_ceiling() {
    let mut world = World::new().with_fault("watchdog panic 1 999");
    let status = world
        .script(json!({"planner": [speaks_and_hangs()]}))
        .stops(&[], "PAUSED_ACTOR_FAILED");
    assert_eq!(row(&status, "watchdog")["state"], "failed");
    assert_eq!(restarts(&status), "watchdog=3");
    world.env.clear();
    world.script(json!({})).follow_advice().exits(0);
}

/// M1 is in the middle of a paid attempt from before M2's first panic until the test makes the file `go`.
fn two_builders(panics: usize) -> World {
    let after_m1 = json!({"sh": format!("until [ -e $WORLD/m1 ]; do sleep 0.01; done; {SPEAK}; sleep 300")});
    let mut steps = vec![after_m1; panics];
    steps.push(json!({"sh": format!("{PART}; touch $WORLD/m2")}));
    let world = World::new().with_fault(&format!("builder-M2 panic 1 {panics}"));
    let m1 = json!([{"sh": format!("{SPEAK}; {}; {PART}", hold("m1"))}]);
    world.script(with(parts(2), json!({"/builder M1": m1, "/builder M2": steps})));
    world
}

#[test]
fn a_parallel_builders_panic_is_charged_to_its_milestone_and_its_sibling_works_on() {
    let world = two_builders(2);
    let mut run = world.spawn(&["--yes"]);
    world.wait_for("m2");
    assert_eq!(row(&world.status(), "builder-M1")["state"], "running");
    world.write("../go", "");
    assert!(run.wait().unwrap().success());

    let status = world.is("COMPLETE");
    assert_eq!(restarts(&status), "builder-M2=2");
    assert_eq!(status["recoveries"]["used"], 2);
    assert_eq!(world.tasks("builder"), "M1 M2 M2 M2");
    assert_eq!(world.result("M1/done"), "M1\n");
}

#[test]
fn a_parallel_builder_at_the_ceiling_pauses_the_run_only_once_its_sibling_has_finished() {
    let mut world = two_builders(4);
    let mut run = world.spawn(&["--yes"]);
    world.wait_for("m1");
    wait_until("M2 to fail", || row(&world.status(), "builder-M2")["state"] == "failed");
    assert_eq!(row(&world.is("RUNNING"), "builder-M1")["state"], "running");
    world.write("../go", "");
    assert_eq!(run.wait().unwrap().code(), Some(2));

    let status = world.is("PAUSED_ACTOR_FAILED");
    assert_eq!(restarts(&status), "builder-M2=3");
    assert_mentions(&status["stop_reason"], "M2: The runner's Builder actor failed");
    world.env.clear();
    world.follow_advice().exits(0);
    assert_eq!(world.tasks("builder"), "M1 M2 M2 M2 M2 M2");
    assert_eq!(world.result("M1/done"), "M1\n");
}

#[test]
#[ignore = "slow"]
fn an_orchestrators_restart_stops_no_paid_work() {
    let before_a_commit = (2..=10).map(|nth| format!("orchestrator panic {nth} {nth}"));
    // These fall on both sides of the moment at which a commit reaches the disk.
    let within_a_commit = (7..=10).map(|nth| format!("commit panic {nth} {nth}"));
    for fault in before_a_commit.chain(within_a_commit) {
        let world = World::new().with_fault(&fault);
        assert_eq!(restarts(&world.completes(&[])), "orchestrator=1", "{fault}");
        assert_eq!(world.roles(), EACH_ROLE_ONCE, "{fault}");
    }
}

#[test]
fn an_attempt_goes_on_through_an_orchestrators_restart() {
    // It commits to begin, for the inspection, for the preflight, and then for the request to pause.
    let world = World::new().with_fault("orchestrator panic 4 4");
    world.script(json!({"planner": [{"sh": hold("planning")}]}));
    let mut run = world.spawn(&["--yes"]);
    world.wait_for("planning");
    world.autocode(&["pause"]).exits(0);
    wait_until("the restart", || restarts(&world.status()) == "orchestrator=1");
    world.write("../go", "");
    run.wait().unwrap();
    assert_eq!(attempts(&world.is("PAUSED_REQUESTED"), "outcome"), "accepted");
}

#[test]
fn a_result_that_was_not_acknowledged_is_sent_again() {
    // One of these commits is for the check's result. If that were lost, the check would be executed again.
    for nth in 7..=10 {
        let world = World::new().with_fault(&format!("orchestrator panic {nth} {nth}"));
        world.script(json!({"contract": contract_for(&["src"], &format!("echo ran >> $WORLD/replays; {CHECK}"))}));
        assert_eq!(restarts(&world.completes(&[])), "orchestrator=1");
        assert_eq!(fs::read_to_string(world.path("replays")).unwrap(), "ran\n");
    }
}

#[test]
fn a_deadline_fires_while_the_orchestrator_is_blocked() {
    in_pid_namespace(|| {
        // It commits to begin, for the inspection, for the preflight, and then for the request to pause.
        let world = World::new().with_fault("orchestrator hang 4 4");
        world.script(json!({"planner": [{"sh": "touch $WORLD/planning; sleep 300"}]}));
        let mut run = world.spawn(&["--max-idle-seconds", "3"]);
        world.wait_for("planning");
        world.autocode(&["pause"]).exits(0);
        wait_until("the Planner to be stopped", || {
            !other_processes().concat().contains("sleep 300")
        });
        assert_eq!(attempts(&world.is("RUNNING"), "outcome"), "running");
        run.kill().unwrap();
        run.wait().unwrap();
    });
}

#[test]
fn the_debug_log_names_each_actor_and_attempt_and_a_builder_lasts_across_its_retries() {
    let world = World::new();
    world.script(with(parts(2), json!({"/builder M2": [overloaded(), {"sh": PART}]})));
    let ran = Ran::from(
        world
            .run_command(&["--yes"])
            .env("AUTOCODE_LOG", "debug")
            .output()
            .unwrap(),
    )
    .exits(0);
    for (actor, attempt) in [("Builder(M1)", "M1-01 number=1"), ("Builder(M2)", "M2-02 number=2")] {
        let spans = format!("actor{{name={actor}}}:attempt{{id=001/builder-{attempt}}}: launch");
        assert!(ran.stderr.contains(&spans), "{spans} is missing from:\n{}", ran.stderr);
    }
}

fn with_panics(mut command: Command, fault_point: &str, panics: usize) -> Ran {
    command
        .env("AUTOCODE_FAULT", format!("{fault_point} panic 1 {panics}"))
        .output()
        .unwrap()
        .into()
}

/// Steps for `World::stepping`, in which the engine speaks before it answers.
fn speaking(mut step: Value) -> Value {
    step["events"] = json!([{"type": "text", "text": "Working"}]);
    json!([step])
}

#[test]
fn a_fixer_that_panics_is_restarted_until_the_ceiling() {
    let world = with_tools(&[]);
    world.sh("git rm -rq .");
    world.write("ruff.toml", "lint.select = ['E7']\n");
    world.write(
        "shop.py",
        "def total(prices):\n    try:\n        return sum(prices)\n    except:\n        return 0\n",
    );
    world.write(
        "test_shop.py",
        "import shop\n\n\ndef test_it():\n    assert shop.total(None) == 0\n",
    );
    world.commit();
    let edit = json!({"path": "shop.py", "replace": "except:", "content": "except TypeError:"});
    let fix = |out: &str| {
        let mut command = world.command(AUTOCODE);
        command.args(["fix", "--json", "--out", out, "--sarif-command", "ruff"]);
        command.args(world.stepping(speaking(json!({"edits": [edit]}))));
        command
    };
    let ran = with_panics(fix("../out"), "fixer", 1).says("a fault was injected at fixer");
    assert_eq!(ran.json()["stop_reason"], "satisfied");
    assert!(!world.path("out/live.json").exists());
    let restarts_in = |out: &str| world.autocode(&["status", "--run-dir", out, "--json"]).json()["restarts"].clone();
    assert_eq!(restarts_in("../out"), json!({"Fixer": 1}));

    let report = with_panics(fix("../other"), "fix", 99).exits(2).json();
    assert_mentions(&report["stop_detail"], "in its Fixer actor, it panicked");
    assert_eq!(restarts_in("../other"), json!({"Fixer": 3}));
}

#[test]
fn an_investigator_that_panics_is_restarted_until_the_ceiling() {
    let world = pendulum();
    let investigate = || {
        let mut command = world.command(AUTOCODE);
        command.args(["investigate", "run", "pendulum", "--json"]);
        command.args(world.stepping(speaking(last_turn())));
        command
    };
    let status_of = |job: &Value| {
        world
            .autocode(&["status", "--run-dir", text(&job["id"]), "--json"])
            .json()
    };

    let job = with_panics(investigate(), "investigator", 1).exits(0).json();
    assert_mentions(&job["errors"], "in its Investigator actor, it panicked");
    assert_eq!(status_of(&job)["restarts"], json!({"Investigator": 1}));

    let job = with_panics(investigate(), "step", 99).exits(2).json();
    assert_mentions(&job["stop_reason"], "4 times at the same step");
    assert_eq!(status_of(&job)["restarts"], json!({"Investigator": 3}));
}

#[test]
fn an_investigation_has_no_more_restarts_for_panics_that_fall_on_different_steps() {
    let world = pendulum();
    let mut command = world.command(AUTOCODE);
    command.args(["investigate", "run", "pendulum", "--json"]);
    // Each turn has a panic, and is then recovered from what its engine has written.
    let claim = assess("insufficient", "Nothing more was shown.", json!([]));
    command.args(world.stepping(speaking(turn(&[claim]))));
    let job = with_panics(command, "investigator", 99).exits(2).json();
    assert_mentions(&job["stop_reason"], "The runner failed 4 times");
}

#[test]
fn a_farm_job_whose_actor_panics_runs_again_alone_until_the_ceiling() {
    let world = World::sealed();
    let farm_run = |ids: &[&str]| {
        let job = |id: &&str| {
            format!(
                "{}\n",
                json!({"id": id, "command": format!("echo {id} >> $WORLD/stage/starts")})
            )
        };
        fs::write(world.path("jobs.jsonl"), ids.iter().map(job).collect::<String>()).unwrap();
        let mut command = world.command(AUTOCODE);
        command
            .args(["farm", "run", "../jobs.jsonl", "--json"])
            .args(&world.allowances);
        command
    };
    with_panics(farm_run(&["a", "b", "c"]), "farm_check", 1).exits(0);
    assert_eq!(
        fs::read_to_string(world.path("stage/starts")).unwrap().lines().count(),
        4
    );
    with_panics(farm_run(&["d"]), "farm_check", 99)
        .exits(2)
        .says("failed 4 times")
        .says("in its FarmCheck(1) actor");
    let status = world.autocode(&["status", "--json"]).json();
    assert_eq!(status["restarts"], json!({"FarmCheck(1)": 3}));
}
