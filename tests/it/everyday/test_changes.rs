//! A change to an old test that no plan foresaw.

use super::*;

/// Adds one to every sum, and has the old test expect that.
const NEW_EXPECTATION: &str = "sed -i 's/a - b/a - b + 1/' calc.py; sed -i 's/0), 4/0), 5/' tests/test_old.py";

#[test]
fn a_new_expected_value_takes_one_decision_and_no_further_call() {
    for (flag, roles) in [
        ("--quick", "builder tester"),
        ("--no-mutation", "builder tester completion_reviewer"),
    ] {
        let world = calculator_with(&[NEW_EXPECTATION]);
        world
            .run(&["--yes", flag])
            .exits(2)
            .says("Old: self.assertEqual(calc.add(4, 0), 4) New: self.assertEqual(calc.add(4, 0), 5)");
        let status = world.is("PAUSED_TEST_CHANGE");
        assert_eq!(
            status["needs"]["command"],
            format!("autocode resume --allow-test-change {OLD_TEST}")
        );
        world.follow_advice().exits(0);
        assert_eq!(roles_after_the_plan(&world), roles);
        assert_mentions(&world.status()["approvals"], OLD_TEST);
        world.autocode(&["replay"]).exits(0);
    }
}

#[test]
fn a_plain_resume_has_the_builder_keep_the_old_test() {
    let puts_it_back = format!(
        "sed -i 's/a - b + 1/a + b/' calc.py; sed -i 's/0), 5/0), 4/' tests/test_old.py\n{}",
        shows_the_bug()
    );
    let world = calculator_with(&[NEW_EXPECTATION, &puts_it_back]);
    world.stops(&["--quick"], "PAUSED_TEST_CHANGE");
    world.autocode(&["resume"]).exits(0);
    assert_mentions(&world.handoffs("builder")[1]["task"], "A person has refused");
    assert_eq!(world.result("tests/test_old.py"), world.read("tests/test_old.py"));
}

#[test]
fn a_weakened_test_goes_back_to_the_builder_once_and_accepting_it_is_never_the_advice() {
    let skips = r"grep -q skip tests/test_old.py || sed -i 's/^class/@unittest.skip(1)\nclass/' tests/test_old.py";
    let world = calculator_with(&[&format!("{}\n{skips}", honest_change())]);
    let stop = world.run(&["--quick"]).exits(2);
    assert!(
        stop.stdout.trim_start().starts_with("The work weakens an old test"),
        "{}",
        stop.stdout
    );
    stop.says(&format!("autocode resume --allow-test-change {OLD_TEST}"));
    assert_eq!(world.is("PAUSED_TEST_CHANGE")["needs"]["command"], "autocode resume");
    assert_eq!(world.roles(), "builder builder");
}

#[test]
fn only_an_approver_accepts_a_changed_test() {
    let world = calculator_with(&[NEW_EXPECTATION]);
    world.write(".autocode/config.toml", "require-approver = ['ada@example.com']");
    world.run(&[]).exits(2);
    world.follow_advice().exits(2);
    world.sh("git config user.email bob@example.com");
    world.follow_advice().exits(2).says("Only ada@example.com may approve");
    world.is("PAUSED_TEST_CHANGE");
}

#[test]
fn an_accepted_test_is_asked_about_again_only_if_it_changes_again() {
    let rework = json!({"report": {"decision": "REWORK", "reason": "Tidy it."}});
    let adds_a_test =
        r"printf '\n    def test_more(self):\n        self.assertEqual(calc.add(5, 1), 5)\n' >> tests/test_old.py";
    let guts_it = "sed -i 's/self.assertEqual(calc.add(4, 0), 5)/calc.add(4, 0)/' tests/test_old.py";
    let first_build = format!("{NEW_EXPECTATION}; sed 's/4, 0), 5/1, 0), 2/' tests/test_old.py > tests/test_new.py");
    for (second_build, status) in [(adds_a_test, "COMPLETE"), (guts_it, "PAUSED_TEST_CHANGE")] {
        let mut script = script_of(&[&first_build, second_build, guts_it]);
        script["completion_reviewer"] = json!([rework, {}]);
        script["builder"][2]["sh"] = format!("{guts_it}; echo '# Tidy' >> calc.py").into();
        let world = calculator();
        world.script(script).stops(&["--no-mutation"], "PAUSED_TEST_CHANGE");
        world.follow_advice();
        let needs = &world.is(status)["needs"];
        assert!(!needs["command"].to_string().contains("allow-test-change"), "{needs}");
    }
}

#[test]
fn a_new_expected_value_beside_a_lost_assertion_is_not_recommended() {
    let drops_one = format!("{NEW_EXPECTATION}; sed -i '/9, 0/d' tests/test_old.py");
    let world = calculator_with(&[&drops_one, "echo '# Tidy' >> calc.py"]);
    world.sh("echo '        self.assertEqual(calc.add(9, 0), 9)' >> tests/test_old.py");
    world.commit();
    world
        .run(&["--quick"])
        .exits(2)
        .says("Old: self.assertEqual(calc.add(9, 0), 9)");
    assert_eq!(world.is("PAUSED_TEST_CHANGE")["needs"]["command"], "autocode resume");
}

#[test]
fn an_accepted_test_is_asked_about_again_if_only_the_place_or_the_depth_of_a_line_changes() {
    let guards_itself =
        r"printf '        if not calc:\n            return\n        self.assertTrue(calc)\n' >> tests/test_old.py";
    let first_build = format!("{NEW_EXPECTATION}; {guards_itself}");
    for second_build in [
        "sed -i 's/self.assertTrue/    &/' tests/test_old.py",
        "sed -i '/assertEqual/{h;d}; /assertTrue/G' tests/test_old.py",
    ] {
        let mut script = script_of(&[&first_build, second_build]);
        script["completion_reviewer"] = json!([{"report": {"decision": "REWORK", "reason": "Tidy it."}}, {}]);
        let world = calculator();
        world.script(script).stops(&["--no-mutation"], "PAUSED_TEST_CHANGE");
        world.follow_advice().exits(2);
        world.is("PAUSED_TEST_CHANGE");
        assert_eq!(world.handoffs("builder").len(), 2);
    }
}

#[test]
fn accepting_a_file_accepts_only_the_changes_that_were_shown() {
    let removes_another = "sed -i '/test_other/,$d' tests/test_old.py";
    let mut script = script_of(&[NEW_EXPECTATION, removes_another, "echo '# Tidy' >> calc.py"]);
    script["completion_reviewer"] = json!([{"report": {"decision": "REWORK", "reason": "Tidy it."}}, {}]);
    let world = calculator();
    world.sh(r"printf '    def test_other(self):\n        self.assertTrue(calc.add)\n' >> tests/test_old.py");
    world.commit();
    world.script(script).stops(&["--no-mutation"], "PAUSED_TEST_CHANGE");
    world
        .autocode(&["resume", "--allow-test-change", "tests/test_old.py"])
        .exits(2)
        .says("test_other is no longer in the suite");
    assert_eq!(world.handoffs("tester").len(), 1);
}

#[test]
fn a_name_that_is_given_before_any_change_lets_none_through() {
    let world = calculator_with(&[NEW_EXPECTATION]);
    world.run(&["--no-mutation"]).exits(2);
    let token = text(&world.status()["needs"]["token"]).to_owned();
    world.autocode(&["approve", &token, "--pause-after-stage"]).exits(2);
    world.autocode(&["resume", "--allow-test-change", OLD_TEST]).exits(2);
    world.is("PAUSED_TEST_CHANGE");
}

#[test]
fn each_of_two_tests_with_one_title_is_shown_with_its_own_assertions() {
    let world = calculator_with(&[&format!("{NEW_EXPECTATION}; sed -i 's/0), 7/0), 8/' tests/test_old.py")]);
    world.sh("sed -n '/^class/,$p' tests/test_old.py | sed 's/class T/class U/; s/4/7/g' > more; cat more >> tests/test_old.py; rm more");
    world.commit();
    let status = world.stops(&["--quick"], "PAUSED_TEST_CHANGE");
    let lines = text(&status["stop_reason"]).lines();
    let expected: Vec<_> = lines.filter_map(|line| line.strip_prefix("  New: ")).collect();
    assert_eq!(
        expected,
        [
            "self.assertEqual(calc.add(4, 0), 5)",
            "self.assertEqual(calc.add(7, 0), 8)"
        ]
    );
}
