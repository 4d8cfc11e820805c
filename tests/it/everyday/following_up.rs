//! `follow-up`

use super::*;
use crate::workflows::at;

const ADDS_A_FUNCTION: &str = r"printf 'def twice(a):\n    return 2 * a\n' >> calc.py
sed 's/calc.add(2, 3), 5/calc.twice(4), 8/' tests/test_add.py > tests/test_twice.py";

#[test]
fn a_follow_up_starts_from_an_unmerged_result_and_is_held_to_its_proven_tests() {
    let world = calculator_with(&[&honest_change(), ADDS_A_FUNCTION]);
    let first = world.completes(&["--quick"]);
    world.autocode(&["follow-up", " "]).exits(2).says("The text is empty");
    world
        .autocode(&["follow-up", "--quick", "Now add twice"])
        .exits(0)
        .says(&format!("It follows up run {}", text(&first["run_id"])));
    let status = world.is("COMPLETE");
    assert_ne!(status["run_id"], first["run_id"]);
    assert_eq!(
        world.handoffs("builder")[1]["earlier_run"]["request"],
        "Make add.sh add"
    );
    let tests = items(&status["evidence"]["named_proof"]["tests"]);
    let guard = tests.iter().find(|test| test["guard"] == true).unwrap();
    assert_eq!(guard["name"], "tests.test_add.T.test_it");
    world.autocode(&["merge"]).exits(0);
    let merged = world.read("calc.py");
    assert!(merged.contains("a + b") && merged.contains("twice"), "{merged}");
}

#[test]
fn a_follow_up_of_a_review_has_its_findings_and_the_reviewed_branch() {
    let world = calculator();
    world.make_a_branch("echo '# Adds.' >> calc.py");
    let finding = json!({"/severity": "high", "/finding": "It subtracts", "/blocking": true});
    let mut script = script_of(&[&honest_change()]);
    script["code_reviewer"] =
        json!([{"report": {"summary": "Wrong.", "findings": [with(at("calc.py", 2, "return a - b"), finding)]}}]);
    world.script(script);
    world.run(&["--workflow", "review", "--candidate", "theirs"]).exits(0);
    world
        .autocode(&["follow-up", "--quick", "Now fix those findings"])
        .exits(0);
    assert_mentions(&world.handoffs("builder")[0]["earlier_run"]["findings"], "It subtracts");
    assert!(world.result("calc.py").contains("# Adds."));
}

#[test]
fn a_test_that_the_reviewed_branch_skipped_does_not_get_past_its_follow_up() {
    let world = calculator();
    world.make_a_branch(r"sed -i 's/^class/@unittest.skip(1)\nclass/' tests/test_old.py");
    let mut script = script_of(&[&honest_change(), "echo '# Tidy' >> calc.py"]);
    script["code_reviewer"] = json!([{"report": {"summary": "It skips a test.", "findings": []}}]);
    world.script(script);
    world.run(&["--workflow", "review", "--candidate", "theirs"]);
    world
        .autocode(&["follow-up", "--quick", "Now make it add"])
        .exits(2)
        .says(OLD_TEST);
    world.is("PAUSED_TEST_CHANGE");
}

#[test]
fn only_a_complete_run_is_followed_up() {
    let world = World::new();
    world.run(&[]).exits(2);
    world
        .autocode(&["follow-up", "More"])
        .exits(2)
        .says("Only a complete run can be followed up");
}

#[test]
fn a_test_that_a_person_has_renamed_since_is_no_guard() {
    let world = calculator_with(&[&honest_change(), &ADDS_A_FUNCTION.replace("test_add", "test_sum")]);
    world.completes(&["--quick"]);
    world.autocode(&["merge"]).exits(0);
    world.sh("git mv tests/test_add.py tests/test_sum.py");
    world.commit();
    world.autocode(&["follow-up", "--quick", "Now add twice"]).exits(0);
    assert_eq!(world.roles(), "builder tester builder tester");
}

#[test]
fn a_follow_up_may_change_what_an_earlier_runs_test_expects_with_one_decision() {
    let adds_one = "sed -i 's/a + b/a + b + (b == 3)/' calc.py; sed -i 's/3), 5/3), 6/' tests/test_add.py";
    let world = calculator_with(&[&honest_change(), adds_one]);
    world.completes(&["--quick"]);
    world.autocode(&["follow-up", "--quick", "Now add one more"]).exits(2);
    world.is("PAUSED_TEST_CHANGE");
    world.follow_advice().exits(0);
    assert_eq!(world.roles(), "builder tester builder tester");
}

fn guards_of(world: &World) -> Vec<String> {
    let status = world.is("COMPLETE");
    let tests = items(&status["evidence"]["named_proof"]["tests"]);
    let guards = tests.iter().filter(|test| test["guard"] == true);
    guards.map(|test| text(&test["name"]).to_owned()).collect()
}

#[test]
fn leave_to_change_a_file_of_tests_drops_only_the_guards_in_that_file() {
    let two_tests = format!("{}\n{ADDS_A_FUNCTION}", honest_change());
    let adds_one = "sed -i 's/a + b/a + b + (b == 3)/' calc.py; sed -i 's/3), 5/3), 6/' tests/test_add.py";
    for name in ["tests/test_add.py", "tests.test_add.T.test_it"] {
        let world = calculator_with(&[&two_tests, adds_one]);
        world.completes(&["--quick"]);
        world.autocode(&["follow-up", "--quick", "Now add one more"]).exits(2);
        world.autocode(&["resume", "--allow-test-change", name]).exits(0);
        assert_eq!(guards_of(&world), ["tests.test_twice.T.test_it"], "{name}");
        assert_eq!(world.roles(), "builder tester builder tester");
    }
}

#[test]
fn a_follow_up_of_a_result_that_was_squashed_starts_from_the_checkout() {
    let world = calculator_with(&[&honest_change(), ADDS_A_FUNCTION]);
    world.completes(&["--quick"]);
    world.sh("autocode diff | git apply");
    world.write("later.md", "The checkout has moved on.\n").commit();
    world.autocode(&["follow-up", "--quick", "Now add twice"]).exits(0);
    assert_eq!(world.result("later.md"), world.read("later.md"));
    world.autocode(&["merge"]).exits(0);
}
