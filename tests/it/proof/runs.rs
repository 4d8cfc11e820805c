//! The proof within a run: its findings, its receipts and its label.

mod preflight;

use super::*;

/// Returns the unittest project with a Builder that makes one of `changes` in each attempt. `edit` adjusts the script.
fn scripted(changes: &[&str], edit: impl FnOnce(&mut Value)) -> World {
    let project = Project::named("unittest");
    let mut script = script_with_lenient_reviewers("");
    script["builder"] = changes
        .iter()
        .map(|change| json!({"sh": project.script(change)}))
        .collect();
    edit(&mut script);
    let world = project.world();
    world.script(script);
    world
}

#[test]
#[ignore = "slow"]
fn a_failed_proof_goes_back_to_the_builder_and_only_a_proof_closes_its_finding() {
    let world = scripted(&["fix", "check"], |_| {});
    let status = world.completes(&[]);
    assert_eq!(
        world.roles(),
        "planner plan_reviewer builder builder tester completion_reviewer"
    );
    assert_mentions(
        &world.handoffs("builder")[1]["open_findings"],
        "No test fails before the change",
    );
    assert_eq!(texts_under(&status["findings"], "source"), ["runner"]);
    assert_eq!(texts_under(&status["findings"], "status"), ["resolved"]);
    assert_eq!(status["unproven"], false);
    assert_eq!(status["evidence"]["mutation_check"]["caught"], 1);
    assert_mentions(
        &world.handoffs("completion_reviewer")[0]["validation"]["runner_proof"],
        "surviving_mutants",
    );
    let evidence = fs::read_to_string(world.run_file("evidence.md")).unwrap();
    assert!(evidence.contains("| proven | fails ×3 | passes ×3 |"));

    let log = text(&status["evidence"]["named_proof"]["logs"][0]["log"]);
    fs::write(world.run_file(log), "").unwrap();
    assert_eq!(world.status()["completion_current"], false);
}

#[test]
fn the_plans_names_and_a_builders_are_both_held_to() {
    let planned = scripted(&["fix; check"], |script| {
        script["contract"]["acceptance_criteria"][0]["tests"] = json!(["test_zero"])
    });
    let bound = scripted(&["fix; check"], |script| {
        script["builder"][0]["report"] = json!({"tests": [{"criterion": "C1", "names": ["test_zero"]}]})
    });
    for world in [planned, bound] {
        assert_mentions(
            &world.stops(&["--max-iterations", "1"], "PAUSED_ITERATION_LIMIT")["findings"],
            "test_zero passes without the change",
        );
    }
}

#[test]
#[ignore = "slow"]
fn a_suite_that_failed_before_blocks_only_on_a_new_failure_even_when_nothing_is_to_be_proven() {
    let world = scripted(
        &["sed -i 's/a - b/a - b + 1/' calc.py", "sed -i 's/ + 1/ + 0/' calc.py"],
        |script| script["contract"]["proof"] = json!("none"),
    );
    world
        .write(
            "tests/test_bad.py",
            "import unittest\nclass Bad(unittest.TestCase):\n    def test_bad(self): self.fail()\n",
        )
        .commit();
    let status = world.completes(&[]);
    assert_mentions(
        &status["findings"],
        "test_zero passes on the base, and fails on the candidate",
    );
    assert_eq!(
        status["evidence"]["named_proof"]["preexisting_failures"],
        json!(["tests.test_bad.Bad.test_bad"])
    );
    assert_eq!(status["unproven"], true);
}

#[test]
fn with_no_runner_a_run_is_unproven_unless_that_is_forbidden_and_its_old_tests_still_count() {
    let world = World::new();
    assert_eq!(world.completes(&[])["unproven"], true);
    assert_mentions(
        &world.stops(&["--require-proof"], "PAUSED_NO_PROGRESS")["stop_reason"],
        "No test runner",
    );
    let world = World::new();
    world.sh(FIX);
    world.commit();
    world.script(script_with_lenient_reviewers(
        "echo 'echo 0' > src/add.sh; echo true > tests/add_test.sh",
    ));
    assert_mentions(
        &world.stops(&["--test-command", CHECK], "PAUSED_TEST_CHANGE")["stop_reason"],
        "only because its tests were changed",
    );
}

#[test]
#[ignore = "slow"]
fn a_replay_proves_the_change_again_and_a_bundle_quotes_no_surviving_mutant() {
    let unused = concat!(
        r"printf '\n\ndef spare(trade_secret):\n    return trade_secret < 3\n'",
        r" >> $(git diff --name-only | grep -v test)",
    );
    let world = scripted(&["fix; check"], |script| {
        script["builder"][0]["sh"] = format!("{}\n{unused}", text(&script["builder"][0]["sh"])).into();
    });
    assert_mentions(
        &world.completes(&[])["evidence"]["mutation_check"]["survived"],
        "trade_secret",
    );
    assert_eq!(world.autocode(&["replay", "--json"]).exits(0).json()["proofs"], 2);
    let files = crate::bundle::bundle(&world, &[]).1;
    for name in ["status.json", "journal.jsonl"] {
        assert!(!files[name].contains("trade_secret"), "{name}");
    }
}
