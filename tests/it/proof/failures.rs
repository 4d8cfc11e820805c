//! A failed check is told in the project's own terms: its failing tests with their messages, or its first error.

use super::*;

/// Prints enough after a command to push all that it said out of the log's tail.
const THEN_CHATTER: &str = "; code=$?; yes cleaning up | head -40; exit $code";

/// Returns the runner's project, in which the Builder makes `change` each time and the plan's one check is `check`.
fn with_a_failing_check(runner: &str, change: &str, check: &str) -> World {
    let project = Project::named(runner);
    let mut script = script_with_lenient_reviewers(&project.script(change));
    script["contract"] = contract_for(&["."], check);
    let world = project.world();
    world.script(script);
    world
}

#[test]
#[ignore = "slow"]
fn the_builder_the_terminal_and_the_status_are_given_the_failing_test_and_its_message() {
    let check = format!("python3 -m pytest --no-cov{THEN_CHATTER}");
    let world = with_a_failing_check("pytest", "check", &check);
    let told = "tests/test_add.py::test_add: assert -1 == 5";
    world.run(&["--yes", "--max-iterations", "2"]).exits(2).says(told);
    world.autocode(&["status"]).says(told);

    let handoff = &world.handoffs("builder")[1];
    let checked = &handoff["last_round"]["runner_checks"][0];
    assert_eq!(checked["failed_tests"]["count"], 1, "{checked:#}");
    assert_eq!(
        checked["failed_tests"]["first"][0]["name"],
        "tests/test_add.py::test_add"
    );
    assert!(!text(&checked["output"]).contains("test_add"));
    assert_mentions(&handoff["open_findings"], told);
    let replayed = &world.status()["evidence"]["check_replay"]["checks"][0];
    assert_mentions(&replayed["failed_tests"]["first"][0]["message"], "assert -1 == 5");
}

#[test]
fn a_check_that_names_no_test_gives_its_first_error() {
    let check = format!("python3 -c 'import calc'{THEN_CHATTER}");
    let world = with_a_failing_check("unittest", "echo 'import absent' >> calc.py", &check);
    world.run(&["--yes", "--max-iterations", "2"]).exits(2);
    world.autocode(&["status"]).says("No module named 'absent'");
    let checked = &world.handoffs("builder")[1]["last_round"]["runner_checks"][0];
    assert_mentions(&checked["first_error"], "calc.py\", line");
    assert_mentions(&checked["first_error"], "No module named 'absent'");
}

#[test]
#[ignore = "slow"]
fn verify_gives_the_first_error_of_a_check_and_of_a_set_up() {
    let world = Project::named("node").changed("fix; check");
    let fails = format!("node -e \"require('absent')\"{THEN_CHATTER}");
    world
        .autocode(&["verify", "--setup-command", &fails])
        .exits(2)
        .says("Error: Cannot find module 'absent'");
    world.write(".autocode/config.toml", format!("checks = [{fails:?}]"));
    world.sh("git add -f .autocode && git commit -qm 'Add a check'");
    world
        .autocode(&["verify", "--no-mutation"])
        .exits(1)
        .says("Error: Cannot find module 'absent'");
}

/// Asserts what `verify` says of a check that runs the project's new test without the fix.
fn a_check_names_its_failing_test(runner: &str, command: &str, message: &str) {
    let project = Project::named(runner);
    let world = project.world();
    let check = format!("{command}{THEN_CHATTER}");
    world.write(".autocode/config.toml", format!("checks = [{check:?}]"));
    world.sh("git add -f .autocode && git commit -qm 'Add a check'");
    world.sh(&project.script("check"));
    let report = verify(&world, &[]);
    let mut reasons = items(&report["reasons"]).iter();
    let reason = reasons.find(|reason| reason["code"] == "check_fails").unwrap();
    let (causes, _) = text(&reason["detail"]).split_once("\n\nThe output ends").unwrap();
    assert!(causes.starts_with(&format!("{}: ", project.proves)), "{causes}");
    assert!(causes.contains(message), "{causes}");
}

#[test]
#[ignore = "slow"]
fn each_runner_names_the_failing_test_of_a_check_with_its_message() {
    for (runner, command, message) in [
        ("unittest", "python3 -m unittest", "!= 5"),
        ("node", "node --test", "5"),
        ("jest", "npm test", "5"),
        ("vitest", "npm test", "5"),
        ("go", "go test ./...", "wrong"),
        ("cargo", "cargo test", "assertion"),
    ] {
        a_check_names_its_failing_test(runner, command, message);
    }
}
