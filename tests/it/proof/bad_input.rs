//! Whatever keeps a proof from being made is named, and is never a pass.

use super::*;

/// Asserts that `verify` ends as unverified or with an error, and that it names `cause`.
#[track_caller]
fn assert_unverified(world: &World, flags: &[&str], cause: &str) {
    let report = verify(world, flags);
    assert!(
        report["verdict"] == "UNVERIFIED" || report["error"].is_string(),
        "{report:#}"
    );
    assert_mentions(&json!([report["reasons"], report["error"]]), cause);
}

#[test]
#[ignore = "slow"]
fn no_change_an_unknown_runner_and_a_missing_interpreter() {
    assert_unverified(&changed_pytest_project(":"), &["--preserve"], "same as the base");
    let world = World::sealed();
    world.sh(FIX);
    assert_unverified(&world, &["--test-command", CHECK], "No test runner");
    assert_unverified(
        &changed_pytest_project("fix; check"),
        &["--test-command", "python9 -m pytest"],
        "python9: not found",
    );
}

#[test]
fn a_base_that_is_not_there() {
    let world = changed_pytest_project("fix; check");
    assert_unverified(&world, &["--base=--all"], "names no commit");
    world.sh("git switch -qc work; git add .; git commit -qm Fix; git clone -q --depth 1 file://$PWD ../shallow");
    assert_unverified(&world, &["--workspace", "../shallow"], "git fetch --unshallow");
}

#[test]
#[ignore = "slow"]
fn a_test_that_hangs_or_floods() {
    assert_unverified(
        &changed_pytest_project("fix; check 'while True: pass'"),
        &["--max-check-seconds", "5"],
        "it was stopped after",
    );
    let flood = changed_pytest_project(r#"fix; check 'while True: print("x" * 99999)'"#);
    assert_unverified(
        &flood,
        &["--test-command", "python3 -m pytest -s"],
        "printed more than 64 MiB",
    );
}

#[test]
fn a_report_that_is_malformed_missing_or_no_file() {
    let world = changed_pytest_project("fix; check");
    assert_unverified(
        &world,
        &["--test-command", "echo '<testsuite><testcase' > {junit}"],
        "malformed",
    );
    assert_unverified(
        &world,
        &["--test-command", "echo 2 passed; : {junit}"],
        "wrote no report",
    );
    assert_unverified(
        &world,
        &["--test-command", "ln -s /dev/zero {junit}"],
        "wrote no report",
    );
    assert_unverified(
        &world,
        &["--test-command", "echo '<testsuite/>' > {junit}", "--preserve"],
        "No test passes",
    );
}
