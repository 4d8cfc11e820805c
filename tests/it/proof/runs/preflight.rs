//! `doctor` and a run's preflight run the suite as the proof will, and say what it shows before anything is paid for.

use super::*;

/// Runs `doctor`, asserts its exit code, and returns its check of the tests and its report of the suite.
#[track_caller]
fn doctor(world: &World, flags: &[&str], exit_code: i32) -> (Value, Value) {
    world.write(".autocode/config.toml", "engine-command = 'sh mine'");
    let report = world.autocode(&[&["doctor", "--json"], flags].concat());
    let report = report.exits(exit_code).json();
    let mut checks = items(&report["checks"]).iter();
    let check = checks.find(|check| check["name"] == "tests").unwrap();
    (check.clone(), report["suite"].clone())
}

/// Returns the shell project, whose suite passes and names no test.
fn with_a_nameless_suite() -> World {
    let world = World::new();
    world.write("package.json", r#"{"scripts": {"test": "sh -n src/add.sh"}}"#);
    world.commit();
    world
}

#[test]
fn doctor_counts_the_tests_and_says_which_fail_and_why() {
    let project = Project::named("pytest");
    let world = project.world();
    world.sh("rm pyproject.toml; touch pytest.ini");
    let (check, suite) = doctor(&world, &[], 0);
    assert_eq!(check["status"], "ok", "{check}");
    assert_mentions(&check["detail"], "1 test by name in ");
    assert!(suite["duration_ms"].as_u64().unwrap() > 0 && suite["gap"].is_null());

    world.sh(&project.script("check; echo 'import calc.absent' > tests/test_broken.py"));
    let (check, suite) = doctor(&world, &[], 0);
    assert_eq!(check["status"], "warning");
    assert_eq!(suite["counts"], json!({"passed": 1, "failed": 1, "skipped": 0}));
    assert_mentions(&check["detail"], "tests/test_add.py::test_add: assert -1 == 5");
    assert_mentions(&suite["errors"][0], "tests/test_broken.py does not run");
    assert_mentions(&suite["errors"][0], "No module named 'calc.absent'");

    // The detected suite names its tests beside this command, and a proof would still stop at the command.
    let (check, _) = doctor(&world, &["--test-command", "false"], 0);
    assert_mentions(&check["detail"], "`false` fails in a step that names no tests");

    let (check, suite) = doctor(&world, &["--skip-tests"], 0);
    assert_mentions(&check["detail"], "was not run");
    assert!(suite.is_null());
    assert_eq!(world.sh("git for-each-ref | grep -cv refs/heads/main; true"), "0\n");
}

#[test]
fn doctor_tells_each_kind_of_suite_that_could_prove_nothing() {
    let world = with_tools(&[]);
    for (command, kind, cause, fix) in [
        ("", "no_tests", "No test suite was found", "--test-command CMD"),
        ("python3 -m pytest", "no_tests", "finds no test", "--test-command CMD"),
        ("true", "no_names", "names no tests", "{junit}"),
        (
            "python3 -m pytest; false",
            "no_results",
            "a step that names no tests",
            "Mend that step",
        ),
        ("sleep 600", "no_results", "timed out", "--max-check-seconds"),
    ] {
        let seconds = if command.starts_with("sleep") { "1" } else { "0" };
        let (check, suite) = doctor(&world, &["--test-command", command, "--max-check-seconds", seconds], 0);
        assert_eq!(check["status"], "warning", "{command}");
        assert_eq!(suite["gap"]["kind"], kind, "{command}: {suite:#}");
        assert_mentions(&check["detail"], cause);
        assert_mentions(&check["fix"], fix);
    }
}

#[test]
fn doctor_fails_where_a_run_could_not_start() {
    let world = World::new();
    let (check, _) = doctor(&world, &["--test-command", "absent-runner --all"], 2);
    assert_mentions(&check["detail"], "absent-runner: not found");
    assert_mentions(&check["fix"], "--setup-command");
    let (check, _) = doctor(&world, &["--setup-command", "node -e 'require(`absent`)'"], 2);
    assert_mentions(&check["detail"], "Cannot find module 'absent'");
}

#[test]
fn an_unattended_run_hears_that_nothing_can_be_proven_before_its_first_agent_and_goes_on() {
    for (world, cause) in [
        (with_a_nameless_suite(), "`npm test` names no tests"),
        (World::new(), "No test suite was found"),
    ] {
        let ran = world.run(&["--yes"]).exits(0);
        let (before, _) = ran.stderr.split_once("Planner working").unwrap();
        assert!(before.contains(cause) && before.contains("--test-command"), "{before}");
        assert_eq!(world.status()["unproven"], true);
        world.autocode(&["status", "--plan"]).says(cause);
    }
}

#[test]
#[ignore = "slow"]
fn a_run_that_requires_a_proof_stops_once_for_a_suite_that_names_no_tests() {
    let world = with_a_nameless_suite();
    let status = world.stops(&["--require-proof", "--max-iterations", "1"], "PAUSED_PREFLIGHT");
    assert_mentions(&status["needs"]["advice"], "{junit}");
    assert_eq!(world.roles(), "");
    world.follow_advice().exits(2);
    assert!(world.roles().starts_with("planner"));
    world.autocode(&["replay"]).exits(0);
}

#[test]
fn a_run_stops_before_it_pays_for_what_its_proof_would_stop_at() {
    let project = Project::named("unittest");
    let world = project.world();
    let test =
        "import unittest\nclass Old(unittest.TestCase):\n    def test_key(self):\n        open('local.ini').close()\n";
    world.write("tests/test_local.py", test).write("local.ini", "");
    world.sh("echo local.ini >> .gitignore");
    world.commit();
    world.script(script_with_lenient_reviewers(&project.script("fix; check")));
    let status = world.stops(&["--no-mutation"], "PAUSED_PERMISSION_DENIED");
    assert_mentions(&status["stop_reason"], "test_key cannot run here without local.ini");
    assert_eq!(world.roles(), "");
    world.follow_advice().exits(0);
    assert_eq!(world.status()["unproven"], false);
}

#[test]
#[ignore = "slow"]
fn a_proof_takes_the_preflights_result_only_if_nothing_failed_in_it() {
    let project = Project::named("unittest");
    let old_failure =
        "import unittest\nclass Old(unittest.TestCase):\n    def test_sum(self):\n        self.assertEqual(1, 2)\n";
    for has_an_old_failure in [false, true] {
        let world = project.world();
        if has_an_old_failure {
            world.write("tests/test_wrong.py", old_failure).commit();
        }
        world.script(script_with_lenient_reviewers(&project.script("fix; check")));
        let ran = world.run(&["--yes", "--no-mutation"]).exits(0).says("by name in");
        let evidence = &world.status()["evidence"];
        let logs = items(&evidence["named_proof"]["logs"]).iter();
        let of_the_base = logs.filter(|log| text(&log["purpose"]).starts_with("the suite on the base"));
        let is_the_preflights = of_the_base.map(|log| text(&log["log"]).starts_with("preflight/"));
        assert_eq!(
            Vec::from_iter(is_the_preflights),
            vec![true; usize::from(!has_an_old_failure)]
        );
        assert_eq!(
            evidence["named_proof"]["counts"]["base"]["failed"],
            usize::from(has_an_old_failure)
        );
        assert_eq!(
            evidence["preflight"]["counts"]["failed"],
            usize::from(has_an_old_failure)
        );
        if has_an_old_failure {
            ran.says("Old.test_sum: AssertionError: 1 != 2");
            assert_mentions(&world.handoffs("planner")[0]["suite"]["failures_before"], "1 != 2");
        }
    }
}

#[test]
fn the_suite_has_the_projects_programs_and_empty_folders_in_the_preflight_and_in_the_check() {
    let world = World::new();
    world.write(".gitignore", "node_modules\n");
    world.commit();
    world.write("node_modules/.bin/own-runner", "#!/bin/sh\ntouch uploads/one\n");
    world.sh("chmod +x node_modules/.bin/own-runner; mkdir uploads");
    let status = world.completes(&["--test-command", "own-runner"]);
    let mut checks = items(&status["evidence"]["check_replay"]["checks"]).iter();
    let suite = checks.find(|check| check["command"] == "own-runner").unwrap();
    assert_eq!((&suite["origin"], &suite["exit_code"]), (&json!("suite"), &json!(0)));
}
