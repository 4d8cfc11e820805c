//! What each class needs, by the finding and by the paths that a candidate really changes.

use super::*;

const MANIFEST: &str = "[project]\nname = 'shop'\ndependencies = []\n";

#[test]
fn r3_needs_an_opt_in_a_fresh_set_up_and_a_suite() {
    let world = project(&[], &[("requirements.txt", "six")]);
    let reason = |flags: &[&str], stop| fix(&world, flags, stop)["unresolved"][0]["reason"].take();
    assert_mentions(&reason(&[], "manual_work_only"), "needs --allow-r3");
    assert_mentions(&reason(&["--allow-r3"], "manual_work_only"), "give a --setup-command");
    let flags = ["--allow-r3", "--setup-command", "cp requirements.txt installed"];
    assert_mentions(&reason(&flags, "no_improvement"), "needs the whole suite");
    let suite = r#"test "$(cat installed; echo .)" = "$(cat requirements.txt; echo .)""#;
    let report = fix(&world, &[&flags[..], &["--test-command", suite]].concat(), "satisfied");
    assert_eq!(verdicts(&report), "policy accepted");
}

#[test]
fn a_build_file_gets_a_set_up_of_its_own_which_does_not_outlast_a_rejection() {
    let world = project(&[], &[("Makefile", "all:"), ("shop.py", "import os\n")]);
    let suite = r#"test "$(cat built; echo .)" = all:."#;
    let flags = [
        RUFF[0],
        RUFF[1],
        "--allow-r3",
        "--setup-command",
        "cp Makefile built",
        "--test-command",
        suite,
    ];
    assert_eq!(verdicts(&fix(&world, &flags, "no_improvement")), "regression accepted");
}

#[test]
fn r4_needs_a_persons_token_for_that_file_and_r6_is_never_attempted() {
    let world = project(
        &[],
        &[
            (".github/workflows/ci.yml", "on: push"),
            ("Dockerfile", "FROM scratch"),
            ("open", "x\n"),
        ],
    );
    world.sh("chmod 666 open");
    let r6 = ["--class", "restrictive-*=R6"];
    let report = fix(&world, &r6, "manual_work_only");
    assert_eq!(
        titles(&report["unresolved"]),
        [
            "final-newline .github/workflows/ci.yml R4",
            "final-newline Dockerfile R4",
            "restrictive-mode open R6"
        ]
    );
    let token = text(&report["unresolved"][0]["reason"]).rsplit(' ').next().unwrap();
    let authorized = [&r6[..], &["--authorize", token]].concat();
    let report = fix(&world, &authorized, "manual_work_only");
    assert_eq!(
        titles(&report["unresolved"]),
        ["final-newline Dockerfile R4", "restrictive-mode open R6"]
    );
    assert_eq!(report["started_by"]["email"], "ada@example.com");

    world.write("Dockerfile", "FROM other").sh("rm -r ../out");
    assert_eq!(verdicts(&fix(&world, &authorized, "manual_work_only")), "");
    world.write(".autocode/config.toml", format!("authorize = ['{token}']\n"));
    world.autocode(&["scan"]).exits(2).says("unknown setting `authorize`");
}

#[test]
#[ignore = "slow"]
fn a_candidate_has_the_class_of_the_paths_that_it_changes() {
    let world = shop();
    world.write("pyproject.toml", MANIFEST);
    let finding = &scan(&world, &RUFF)[0];
    let attempt =
        |edit, flags: &[&str]| propose(&world, finding, json!([honest_edit(), edit]), &[&RUFF, flags].concat());
    let depends = || replacement_edit("pyproject.toml", "[]", "['six']");
    let opted_in = ["--allow-r3", "--setup-command", "true"];
    assert_rejected(&attempt(depends(), &[]), "policy", "needs --allow-r3");
    assert_rejected(
        &attempt(whole_file_edit(".github/workflows/x.yml", "on: push\n"), &opted_in),
        "policy",
        "--authorize r4-",
    );
    let silenced = whole_file_edit(
        "pyproject.toml",
        &format!("{MANIFEST}[tool.ruff]\nexclude = ['shop.py']\n"),
    );
    assert_rejected(&attempt(silenced, &opted_in), "gaming", "a scanner's setting");
    let accepted = attempt(depends(), &opted_in);
    assert_eq!(accepted["outcome"], "accepted");
    assert_eq!(accepted["candidate"]["class"], "R3");
}
