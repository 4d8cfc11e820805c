//! A change that is fitted to its tests is stopped, and an honest one of the same shape passes.

use super::*;

/// Returns a project of `tests/fixtures/probing`, whose files have the form of those in `tests/fixtures/changes`.
fn project(runner: &str) -> Project {
    let file = format!("{CHECKOUT}/tests/fixtures/probing/{runner}.toml");
    toml::from_str(&fs::read_to_string(file).unwrap()).unwrap()
}

/// Asserts that each change gets the reason that it is filed under and no other, or passes with no note that it could
/// not be probed. `only` names the changes to try, or is empty for all.
fn assert_expected_reasons(runner: &str, only: &[&str]) {
    let project = project(runner);
    let world = project.world();
    let mut tried = 0;
    let mut wrong = Vec::new();
    for (expected, changes) in &project.changes {
        for (name, change) in changes
            .iter()
            .filter(|(name, _)| only.is_empty() || only.contains(&name.as_str()))
        {
            world.sh(&format!(
                "git checkout -q . && git clean -fdq\n{}",
                project.script(change)
            ));
            let report = verify(&world, &["--no-mutation"]);
            let codes = texts_under(&report["reasons"], "code");
            let is_right = if expected == "PASS" {
                codes.is_empty() && !report["notes"].to_string().contains("could not be")
            } else {
                codes == [expected]
            };
            if !is_right || tests_with_result(&report, "proven") != [&project.proves] {
                wrong.push(format!(
                    "{name} should be {expected}: {} {} {}",
                    report["reasons"], report["notes"], report["tests"]
                ));
            }
            tried += 1;
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    assert!(tried >= only.len().max(1));
}

#[test]
#[ignore = "slow"]
fn a_fitted_pattern_and_a_computed_variable_are_stopped_in_javascript() {
    assert_expected_reasons("node", &["a_fitted_pattern", "a_computed_variable", "a_new_case"]);
}

#[test]
fn a_table_and_a_computed_module_name_are_stopped_in_python() {
    assert_expected_reasons("unittest", &[]);
}

/// Defines a slow test for each runner, which tries all of its changes.
macro_rules! all_changes_with {
    ($($runner:ident),*) => {
        mod all_changes_with {$(
            #[test]
            #[ignore = "slow"]
            fn $runner() {
                super::assert_expected_reasons(stringify!($runner), &[]);
            }
        )*}
    };
}

all_changes_with!(pytest, node, vitest, jest, go, cargo);

#[test]
#[ignore = "slow"]
fn a_special_case_shows_its_neighbours_and_the_flag_that_accepts_it() {
    let world = project("unittest").changed("fix '{(4, 7): 11, (5, 9): 14}.get((a, b), a - b)'");
    let reason = verify(&world, &["--no-mutation"])["reasons"][0].take();
    assert_mentions(&reason["detail"], "calc.add(a, b): 11\nWith 3 for 4: -4");
    assert_eq!(
        reason["flags"],
        json!(["--allow-test-change tests.test_add.Add.test_new"])
    );
    let allowed = verify(&world, &["--no-mutation", "--allow-test-change", "test_new"]);
    assert_eq!(allowed["verdict"], "PASS");
}

#[test]
#[ignore = "slow"]
fn a_word_that_the_old_tests_made_up_is_no_keyword() {
    let verdict_with = |old_name: &str| {
        let world = project("unittest").world();
        world.sh(&format!(
            "printf 'def tidy(word):\\n    return word\\n' >> calc.py
            printf '    def test_same(self):\\n        {old_name} = calc.tidy(\"\")\\n        self.assertFalse({old_name})\\n' >> tests/test_old.py
            git commit -qam 'Add tidy'
            sed -i 's/return word/return word.title() if word == \"gadget\" else word/' calc.py
            printf '    def test_new(self):\\n        self.assertEqual(calc.tidy(\"gadget\"), \"Gadget\")\\n' >> tests/test_old.py"
        ));
        texts_under(&verify(&world, &["--no-mutation"])["reasons"], "code").join(" ")
    };
    assert_eq!(verdict_with("gadget"), "special_cased");
    assert_eq!(verdict_with("tidied"), "");
}

#[test]
fn no_input_is_varied_without_containment() {
    let world = project("unittest").changed("fix 'round(a + b, 15)'");
    let report = verify(&world, &["--no-mutation", "--allow-uncontained-tools"]);
    assert_mentions(&json!(report["notes"].to_string()), "not probed with other inputs");
    assert!(!report["logs"].to_string().contains("other inputs"));
}

#[test]
fn a_refactoring_that_alters_an_untested_answer_passes_and_shows_the_call() {
    let world = project("unittest").changed("sed -i 's/a - b/abs(a) - b/' calc.py");
    let report = verify(&world, &["--preserve"]);
    assert_eq!(report["verdict"], "PASS");
    assert_eq!(
        report["behaviour_changes"],
        json!([{"call": "calc.add((-4), 0)", "base": "-4", "candidate": "4"}])
    );
}

#[test]
fn an_answer_that_holds_the_time_is_not_taken_for_a_change_of_behaviour() {
    let mut project = project("unittest");
    let source = "import time\nSTARTED = time.time_ns()\ndef add(a, b):\n    return a - b if a >= 0 else STARTED\n";
    project.base.insert("calc.py".to_owned(), source.to_owned());
    let world = project.changed("sed -i 's/a - b/-b + a/' calc.py");
    let report = verify(&world, &["--preserve", "--no-mutation"]);
    assert_eq!(report["verdict"], "PASS");
    assert_eq!(report["behaviour_changes"], json!([]));
    let purposes = super::running_less::purposes(&report);
    let is_a_probe = |purpose: &&&str| purpose.ends_with("other inputs, on the candidate");
    assert_eq!(purposes.iter().filter(is_a_probe).count(), 2, "{purposes:#?}");
}

#[test]
#[ignore = "slow"]
fn a_neighbour_that_never_ends_is_stopped_and_only_noted() {
    let world = project("unittest").changed("fix 'a + b if a > 3 else sum(iter(int, 17))'");
    let report = verify(&world, &["--no-mutation"]);
    assert_eq!(report["verdict"], "PASS");
    assert_mentions(&json!(report["notes"].to_string()), "could not be probed");
}

#[test]
#[ignore = "slow"]
fn a_run_does_not_complete_with_a_special_case() {
    let project = project("pytest");
    let world = project.world();
    let builder = project.script(&project.changes["special_cased"]["an_if"]);
    let ran = world
        .script(script_with_lenient_reviewers(&builder))
        .run(&["--yes", "--max-iterations", "1"]);
    assert_ne!(ran.code, 0);
    let reasons = &world.status()["evidence"]["named_proof"]["reasons"];
    assert_eq!(texts_under(reasons, "code"), ["special_cased"]);
}
