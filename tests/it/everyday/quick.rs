//! `run --quick`

use super::*;

#[test]
fn a_small_change_is_proven_with_two_calls_and_no_approval() {
    let world = calculator_with(&[&honest_change()]);
    world.run(&["--quick"]).exits(0);
    let status = world.is("COMPLETE");
    assert_eq!(world.roles(), "builder tester");
    assert_eq!(status["unproven"], false);
    assert_eq!(status["evidence"]["mutation_check"]["caught"], 1);
    let criterion = &status["contract"]["acceptance_criteria"][0];
    assert_eq!([&criterion["id"], &criterion["criterion"]], ["C1", "Make add.sh add"]);
    assert_eq!(status["milestones"][0]["id"], "M1");
    assert_mentions(&world.evidence()["not_verified"], "This was a quick run");
    world.autocode(&["replay"]).exits(0);
    world.autocode(&["merge"]).exits(0);
    assert!(world.read("calc.py").contains("a + b"));
}

#[test]
fn a_testers_failure_goes_back_to_the_builder() {
    let world = calculator();
    let mut script = script_of(&[&honest_change(), "echo '# Sums.' >> calc.py"]);
    let fails = json!({"verdict": "FAIL", "criteria": [{"id": "C1", "result": "FAIL", "evidence": "No comment"}]});
    script["tester"] = json!([{"run": [SUITE], "report": fails}, {"run": [SUITE]}]);
    world.script(script).completes(&["--quick"]);
    assert_eq!(world.roles(), "builder tester builder tester");
    assert_mentions(&world.handoffs("builder")[1]["task"]["requirements"], "No comment");
}

#[test]
fn a_change_that_is_large_or_touches_a_protected_file_stops_and_is_kept_for_a_full_plan() {
    for (more, cause) in [
        ("yes '# A line' | head -n 200 >> calc.py", "202 lines besides tests"),
        (
            "touch 0.md 1.md 2.md 3.md 4.md 5.md 6.md 7.md 8.md 9.md",
            "11 files besides tests",
        ),
        ("echo 'FROM scratch' > Dockerfile", "protected files: Dockerfile"),
    ] {
        let world = calculator_with(&[&format!("{}\n{more}", honest_change())]);
        let status = world.stops(&["--quick", "--no-mutation"], "PAUSED_NEEDS_PLAN");
        assert_mentions(&status["stop_reason"], cause);
        world.autocode(&["resume"]).exits(2).says(cause);
        assert_eq!(world.roles(), "builder");
        if cause.contains("Dockerfile") {
            world.follow_advice().exits(0);
            assert_eq!(
                world.roles(),
                "builder planner plan_reviewer tester completion_reviewer"
            );
        }
    }
}

#[test]
fn with_no_suite_nothing_is_paid_for_and_an_approver_is_never_passed_by() {
    let world = World::new();
    let status = world.stops(&["--quick"], "PAUSED_NEEDS_PLAN");
    assert_mentions(&status["stop_reason"], "none was found or named");
    world.write(".autocode/config.toml", "require-approver = ['lead@example.com']");
    world.run(&["--quick"]).exits(2).says("Leave out --quick");
    world
        .run(&["--quick", "--workflow", "bugfix"])
        .exits(2)
        .says("--quick goes with no other --workflow");
    assert_eq!(world.roles(), "");
}

const REFACTORING: &str = "sed -i 's/a - b/-b + a/' calc.py";

#[test]
fn a_change_that_no_test_can_prove_takes_two_calls_if_a_person_says_so() {
    let world = calculator_with(&[REFACTORING]);
    world.run(&["--preserve"]).exits(2).says("--preserve goes with --quick");
    assert_eq!(world.completes(&["--quick", "--preserve"])["unproven"], true);
    assert_eq!(world.roles(), "builder tester");
    world.autocode(&["follow-up", "--quick", "Mend it"]).exits(2);

    let world = calculator_with(&[BREAK_THE_OLD_TEST]);
    world.run(&["--quick", "--preserve"]).exits(2).says(OLD_TEST);
}

#[test]
fn a_change_with_no_test_is_put_to_a_person_and_neither_answer_calls_a_builder() {
    for (command, roles) in [
        ("autocode resume --preserve", "tester"),
        (
            "autocode revise --feedback 'Plan it'",
            "planner plan_reviewer tester completion_reviewer",
        ),
    ] {
        let world = calculator();
        world.script(with(script_of(&[REFACTORING]), json!({"/contract/proof": "preserve"})));
        world
            .run(&["--quick", "--yes"])
            .exits(2)
            .says("Or else autocode resume --preserve");
        world.is("PAUSED_NEEDS_PLAN");
        world.typed(command).exits(0);
        assert_eq!(world.roles(), format!("builder builder {roles}"));
        world.autocode(&["replay"]).exits(0);
    }
}

#[test]
fn a_stop_says_what_kept_the_tester_from_a_verdict() {
    let world = calculator();
    let mut script = script_of(&[&honest_change()]);
    script["tester"][0]["report"] =
        json!({"criteria": [{"id": "C1", "result": "NOT_VERIFIED", "evidence": "It needs a database"}]});
    world.script(script).run(&["--quick"]).exits(2);
    assert_mentions(&world.status()["stop_reason"], "It needs a database");
}
