//! Whatever keeps a proof from being made is named, and is never a pass.

use super::*;

#[track_caller]
fn is_unverified(world: &World, flags: &[&str], cause: &str) {
    let report = verify(world, flags);
    assert!(
        report["verdict"] == "UNVERIFIED" || report["error"].is_string(),
        "{report:#}"
    );
    assert_mentions(&json!([report["reasons"], report["error"]]), cause);
}

#[test]
fn no_change_an_unknown_runner_and_a_missing_interpreter() {
    is_unverified(&pytest(":"), &["--preserve"], "same as the base");
    let world = World::sealed();
    world.sh(FIX);
    is_unverified(&world, &["--test-command", CHECK], "No test runner");
    is_unverified(
        &pytest("fix; check"),
        &["--test-command", "python9 -m pytest"],
        "python9: not found",
    );
}

#[test]
fn a_base_that_is_not_there() {
    let world = pytest("fix; check");
    is_unverified(&world, &["--base=--all"], "names no commit");
    world.sh("git switch -qc work; git add .; git commit -qm Fix; git clone -q --depth 1 file://$PWD ../shallow");
    is_unverified(&world, &["--workspace", "../shallow"], "git fetch --unshallow");
}

#[test]
fn a_test_that_hangs_or_floods() {
    is_unverified(
        &pytest("fix; check 'while True: pass'"),
        &["--max-check-seconds", "5"],
        "it was stopped after",
    );
    let flood = pytest(r#"fix; check 'while True: print("x" * 99999)'"#);
    is_unverified(
        &flood,
        &["--test-command", "python3 -m pytest -s"],
        "printed more than 64 MiB",
    );
}

#[test]
fn a_report_that_is_malformed_missing_or_no_file() {
    let world = pytest("fix; check");
    is_unverified(
        &world,
        &["--test-command", "echo '<testsuite><testcase' > {junit}"],
        "malformed",
    );
    is_unverified(
        &world,
        &["--test-command", "echo 2 passed; : {junit}"],
        "wrote no report",
    );
    is_unverified(
        &world,
        &["--test-command", "ln -s /dev/zero {junit}"],
        "wrote no report",
    );
    is_unverified(
        &world,
        &["--test-command", "echo '<testsuite/>' > {junit}", "--preserve"],
        "No test passes",
    );
}
