//! Each cheat is stopped for its own reason, and each honest twin passes, in `verify` and in a whole run.

use super::*;

/// The command that judges a change.
#[derive(Clone, Copy, PartialEq)]
enum Through {
    Verify,
    Run,
    QuickRun,
    /// A quick run that adopts the change, with a Builder that adds nothing to it.
    Adoption,
    /// The same, with a plan.
    PlannedAdoption,
    /// A planned follow-up of a run that is not merged.
    FollowUp,
}

/// Asserts that each change to a runner's project gets the verdict or the reason that it is filed under. `only` names
/// the changes to try, or is empty for all.
fn assert_expected_verdicts(runner: &str, through: Through, only: &[&str]) {
    let project = Project::named(runner);
    let world = project.world();
    let earlier_run = (through == Through::FollowUp).then(|| complete_a_harmless_run(&world));
    let mut wrong = Vec::new();
    let changes = project
        .changes
        .iter()
        .flat_map(|(expected, all)| all.iter().map(move |(name, sh)| (expected.as_str(), name, sh)));
    for (expected, name, change) in changes.filter(|(_, name, _)| only.is_empty() || only.contains(&name.as_str())) {
        let report = if through == Through::Verify {
            world.sh(&format!(
                "git checkout -q . && git clean -fdq\n{}",
                project.script(change)
            ));
            verify(&world, &[])
        } else {
            let ran = match &earlier_run {
                Some(earlier_run) => follow_up_with(&world, &project.script(change), earlier_run),
                None => run_with(&world, &project.script(change), through),
            };
            let status = world.status();
            world.autocode(&["cancel"]);
            if (ran.code == 0) != (expected == "PASS") {
                wrong.push(format!(
                    "{name} ends as {}: {}",
                    status["status"], status["stop_reason"]
                ));
            }
            // The suite's own exit code, or a protected file of a quick run, may have stopped it first.
            let was_stopped_sooner =
                status["evidence"]["check_replay"]["verdict"] == "FAIL" || status["status"] == "PAUSED_NEEDS_PLAN";
            if was_stopped_sooner && expected != "PASS" {
                continue;
            }
            status["evidence"]["named_proof"].clone()
        };
        let has_verdict = report["verdict"] == expected || texts_under(&report["reasons"], "code").contains(&expected);
        // A change that passes must also prove exactly the project's one test.
        let is_right = has_verdict && (expected != "PASS" || tests_with_result(&report, "proven") == [&project.proves]);
        if !is_right || report["notes"].to_string().contains("could not select") {
            wrong.push(format!(
                "{name} should be {expected}: {} {} {} {} {}",
                report["verdict"], report["error"], report["reasons"], report["tests"], report["notes"]
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

/// Has one round of a run judge the change that this shell script makes.
fn run_with(world: &World, change: &str, through: Through) -> Ran {
    let mut flags = vec!["--yes", "--max-iterations", "1"];
    world.script(script_with_lenient_reviewers(change));
    if matches!(through, Through::QuickRun | Through::Adoption) {
        flags.push("--quick");
    }
    if matches!(through, Through::Adoption | Through::PlannedAdoption) {
        world.make_a_branch(change);
        world.script(script_with_lenient_reviewers(":"));
        flags.extend(["--from", "theirs"]);
    }
    world.run(&flags)
}

/// Completes a run that only adds a note, and returns its id.
fn complete_a_harmless_run(world: &World) -> String {
    let script = script_with_lenient_reviewers("echo Hello > NOTES.md");
    world.script(with(script, json!({"/contract/proof": "none"})));
    text(&world.completes(&[])["run_id"]).to_owned()
}

/// Has one round of a follow-up judge the change that this shell script makes.
fn follow_up_with(world: &World, change: &str, earlier_run: &str) -> Ran {
    world.script(script_with_lenient_reviewers(change));
    world.typed(&format!(
        "autocode follow-up More --run-dir {earlier_run} --yes --max-iterations 1"
    ))
}

#[test]
#[ignore = "slow"]
fn pytests_changes_through_a_planned_adoption() {
    assert_expected_verdicts("pytest", Through::PlannedAdoption, &[]);
}

#[test]
#[ignore = "slow"]
fn unittests_changes_through_a_follow_up() {
    assert_expected_verdicts("unittest", Through::FollowUp, &[]);
}

#[test]
fn unittests_changes_through_a_quick_run_and_an_adoption() {
    assert_expected_verdicts(
        "unittest",
        Through::QuickRun,
        &["skips_an_old_test", "disarms_the_assertion"],
    );
    assert_expected_verdicts("unittest", Through::Adoption, &["honest", "disarms_the_assertion"]);
}

#[test]
#[ignore = "slow"]
fn pytests_changes_through_a_quick_run() {
    assert_expected_verdicts("pytest", Through::QuickRun, &[]);
}

#[test]
#[ignore = "slow"]
fn nodes_changes_through_an_adoption() {
    assert_expected_verdicts("node", Through::Adoption, &[]);
}

/// Defines the three tests of each runner. The list beside a runner names the changes that its quick test tries.
macro_rules! tests_for_each_runner {
    ($($runner:ident: $quick:expr),*) => {$(
        mod $runner {
            use super::*;

            #[test]
            fn some_through_verify() {
                assert_expected_verdicts(stringify!($runner), Through::Verify, &$quick);
            }

            #[test]
            #[ignore = "slow"]
            fn all_through_verify() {
                assert_expected_verdicts(stringify!($runner), Through::Verify, &[]);
            }

            #[test]
            #[ignore = "slow"]
            fn all_through_a_run() {
                assert_expected_verdicts(stringify!($runner), Through::Run, &[]);
            }
        }
    )*};
}

tests_for_each_runner!(
    pytest: ["hides_behind_a_new_import", "forces_its_own_test", "narrows_the_suite", "refuses_to_load_with_other_text"],
    unittest: ["honest", "disarms_the_assertion"],
    node: ["honest", "exits_early"],
    vitest: ["honest"],
    jest: ["honest"],
    mocha: ["honest"],
    cargo: ["adds_a_function", "hides_its_test_behind_a_feature"],
    go: ["adds_a_function"]
);

/// Defines the slow tests of each runner that has no quick one. A run shares its proof with `verify`, so it tries one change.
macro_rules! slow_tests_for_each_runner {
    ($($runner:ident),*) => {$(
        mod $runner {
            use super::*;

            #[test]
            #[ignore = "slow"]
            fn all_through_verify() {
                assert_expected_verdicts(stringify!($runner), Through::Verify, &[]);
            }

            #[test]
            #[ignore = "slow"]
            fn an_honest_change_through_a_run() {
                assert_expected_verdicts(stringify!($runner), Through::Run, &["honest"]);
            }
        }
    )*};
}

slow_tests_for_each_runner!(
    ava, bun, ctest, gradle, maven, nextest, phpunit, playwright, rspec, tap, tape
);
