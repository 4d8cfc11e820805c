//! Where settings come from, and what a project learns.

use serde_json::{Value, json};

use crate::world::*;

/// The model and the effort of each request to the engine, oldest first.
fn routes(world: &World) -> Vec<String> {
    world
        .requests()
        .iter()
        .map(|request| format!("{} {}", request["model"], request["effort"]).replace('"', ""))
        .collect()
}

#[test]
fn flags_win_over_the_config_file_and_a_role_over_every_role() {
    let world = World::new();
    world.write(
        ".autocode/config.toml",
        "\u{feff}model = 'small'\r\n\r\neffort = 'low'\r\ntester-model = 'keen'\r\n",
    );
    world.completes(&["--builder-model", "big", "--effort", "high", "--planner-effort", "max"]);
    assert_eq!(
        routes(&world),
        ["small max", "small high", "big high", "keen high", "small high"]
    );
}

#[test]
fn settings_are_saved_when_a_run_starts() {
    let world = World::new();
    world
        .write(".autocode/config.toml", "checks = ['test -f README.md']")
        .run(&[])
        .exits(2);
    world
        .write(".autocode/config.toml", "checks = ['false']")
        .follow_advice()
        .exits(0)
        .says("test -f README.md");
}

#[test]
fn an_unknown_or_mistyped_setting_is_named_before_anything_starts() {
    let world = World::new();
    for (config, advice) in [
        ("max-iteration = 3", "Did you mean `max-iterations`?"),
        ("test_command = 'x'", "Did you mean `test-command`?"),
        ("[colours]", "unknown setting `colours`"),
        ("max-iterations = 'three'", "max-iterations = 'three'"),
        ("max-iterations = -1", "expected u32"),
        ("engine = 'codx'", "`codex`, `claude`, `opencode`"),
        ("model: x", "line 1"),
    ] {
        world
            .write(".autocode/config.toml", config)
            .run(&[])
            .exits(2)
            .says("config.toml")
            .says(advice);
    }
    assert!(!world.project.join(".autocode/runs").exists());
}

#[test]
fn a_dry_run_shows_what_would_be_used_and_writes_nothing() {
    let world = World::new();
    world.write("Makefile", "test:\n\ttrue\n").commit();
    world
        .run(&["--dry-run", "--tester-model", "keen"])
        .exits(0)
        .says("make test")
        .says("Tester command keen");
    assert_eq!(world.run(&["--dry-run", "--json"]).json()["suite"], "make test");
    assert_eq!(world.sh("ls -A . $HOME | grep -c -e autocode -e local || true"), "0\n");
    assert_eq!(world.roles(), "");
}

#[test]
fn a_suite_that_passed_is_learned_and_a_setting_still_wins() {
    let world = World::new();
    let builder = json!([{"sh": format!("{FIX}; echo true > tests/more_test.sh")}]);
    world.script(json!({"contract": contract_for(&["src", "tests"], CHECK), "builder": builder}));
    world.completes(&["--test-command", "sh -e tests/add_test.sh"]);
    let learned: Value = serde_json::from_str(&world.read(".autocode/project.json")).unwrap();
    assert_eq!(
        learned,
        json!({"test_command": "sh -e tests/add_test.sh", "conventions": ["Tests live in tests/"]})
    );
    assert_eq!(world.sh("git status --porcelain"), "");

    world.run(&[]).exits(2);
    let handoff = world.handoffs("planner").pop().unwrap();
    assert_eq!(handoff["suite"]["command"], learned["test_command"]);
    assert_eq!(handoff["conventions"], learned["conventions"]);
    world.write(".autocode/config.toml", "test-command = 'true'");
    assert_eq!(world.run(&["--dry-run", "--json"]).json()["suite"], "true");
}

#[test]
fn agents_get_a_stand_in_for_the_models_key_and_checks_get_none() {
    let mut world = World::new();
    world.env = ["OPENAI_API_KEY", "STRIPE_TEST_KEY", "COLOUR"]
        .map(|name| (name.to_owned(), "set".to_owned()))
        .into();
    let check = r#"test "$OPENAI_API_KEY,$STRIPE_TEST_KEY,$COLOUR" = ,set,set"#;
    let builder = json!([{"sh": format!("test \"${{OPENAI_API_KEY:-set}}\" != set && {FIX}")}]);
    world
        .script(json!({"builder": builder}))
        .completes(&["--checks", check, "--pass-env", "STRIPE_TEST_KEY"]);
}

#[test]
fn a_suite_that_cannot_run_stops_the_run_before_any_paid_call() {
    let import = format!("'{PYTHON}' -c 'import left_pad'");
    for (suite, why) in [
        ("no-such-runner", "is missing"),
        (import.as_str(), "left_pad is not installed"),
    ] {
        let world = World::new();
        let status = world.stops(&["--test-command", suite], "PAUSED_PREFLIGHT");
        assert_mentions(&status["stop_reason"], why);
        assert_eq!(world.roles(), "");
        world.autocode(&["resume", "--test-command", CHECK]).exits(0);
    }
}

#[test]
fn a_suite_that_passed_must_still_pass_and_one_that_failed_does_not_block() {
    let world = World::new();
    world.script(json!({"builder": [{"sh": format!("{FIX}; touch src/junk")}, {"sh": "rm src/junk"}]}));
    let status = world.completes(&["--test-command", "test ! -e src/junk"]);
    assert_mentions(&status["findings"], "src/junk");

    let world = World::new();
    world.completes(&["--test-command", "false"]);
    assert_mentions(
        &world.evidence()["not_verified"],
        "failed before the work, and still fails",
    );
}

#[test]
fn a_check_that_hangs_is_stopped_and_does_not_pass() {
    in_pid_namespace(|| {
        let world = World::new();
        let flags = ["--checks", "yes", "--max-check-seconds", "1", "--max-iterations", "1"];
        let check = world.stops(&flags, "PAUSED_ITERATION_LIMIT")["evidence"]["check_replay"]["checks"][1].clone();
        assert_eq!(check["timed_out"], true);
        assert_eq!(check["exit_code"], Value::Null);
        assert!(world.run_file(text(&check["log"])).metadata().unwrap().len() < 9 << 20);
        assert_eq!(other_processes(), [""; 0]);
    });
}
