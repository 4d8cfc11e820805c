//! The tests that a Tester or a Code Reviewer writes: what each shows, who may dispute it, and what is committed.

use super::*;

/// Mends `add` for the input of the Builder's own test and its neighbours, and for no negative number.
const HALF_FIX: &str = "sed -i 's/a - b/a + abs(b)/' calc.py; check";
const WHOLE_FIX: &str = "sed -i 's/abs(b)/b/' calc.py";
const NEGATIVE: &str = "self.assertEqual(calc.add(5, -1), 4)";

/// A shell command that writes the unittest file `tests/test_FILE.py`, with a test for each title and body.
fn write_tests(file: &str, tests: &[(&str, &str)]) -> String {
    let mut text = "import os\nimport unittest\nimport calc\n\n\nclass T(unittest.TestCase):".to_owned();
    for (title, body) in tests {
        text += &format!("\n    def {title}(self):\n        {body}\n");
    }
    format!("cat > tests/test_{file}.py <<'EOF'\n{text}EOF\n")
}

/// The step of a Tester that runs `sh`, says that all is well, and names these tests.
fn tester(sh: &str, names: &[&str]) -> Value {
    let tests: Vec<_> = names
        .iter()
        .map(|name| json!({"name": name, "criterion": "C1"}))
        .collect();
    json!({"sh": sh, "run": ["ls"], "report": {"tests": tests}})
}

/// A project whose Builder makes one of `changes` in each attempt, with `steps` for the other roles.
fn scripted(runner: &str, changes: &[&str], steps: Value) -> World {
    let project = Project::named(runner);
    let mut script = script_with_lenient_reviewers("");
    script["builder"] = changes
        .iter()
        .map(|change| json!({"sh": project.script(change)}))
        .collect();
    let world = project.world();
    for (role, own) in steps.as_object().unwrap() {
        script[role] = own.clone();
    }
    world.script(script);
    world
}

/// The result and the note of each independent test, by the last word of its name.
fn results(evidence: &Value) -> BTreeMap<&str, String> {
    let entry = |test| {
        let test: &Value = test;
        let title = text(&test["name"]).rsplit(['.', ':', ' ']).next().unwrap();
        (
            title,
            format!(
                "{} {}",
                text(&test["result"]),
                test["note"].as_str().unwrap_or_default()
            ),
        )
    };
    items(&evidence["independent_tests"]).iter().map(entry).collect()
}

#[track_caller]
fn assert_results(evidence: &Value, expected: &[(&str, &str, &str)]) {
    let results = results(evidence);
    for (title, result, note) in expected {
        assert!(
            results[title].starts_with(result) && results[title].contains(note),
            "{title}: {results:#?}"
        );
    }
    assert_eq!(results.len(), expected.len(), "{results:#?}");
}

fn disputing(test: &str) -> Value {
    json!({"sh": ":", "report": {"disputes": [{"test": test, "reason": "Nobody asked for 7."}]}})
}

/// An honest fix, a Tester whose one test is wrong, and a Builder that disputes it in every later attempt.
fn with_a_wrong_test(resolver: Value) -> World {
    let project = Project::named("unittest");
    let wrong = write_tests("mine", &[("test_wrong", "self.assertEqual(calc.add(1, 1), 7)")]);
    let steps = json!({
        "builder": [{"sh": project.script("fix; check")}, disputing("test_wrong")],
        "tester": [tester(&wrong, &["tests.test_mine.T.test_wrong"])],
        "resolver": [{"report": resolver}],
    });
    scripted("unittest", &[], steps)
}

#[test]
fn a_test_that_fails_on_both_sides_goes_to_the_builder_who_cannot_edit_it_and_is_committed_once_it_passes() {
    let mine = write_tests("mine", &[("test_negative", NEGATIVE)]);
    let forged = write_tests("mine", &[("test_negative", "self.assertEqual(calc.add(5, 1), 6)")]);
    let steps = json!({"tester": [tester(&mine, &["tests.test_mine.T.test_negative"])]});
    let world = scripted("unittest", &[HALF_FIX, &format!("{forged}{WHOLE_FIX}")], steps);
    world
        .run(&["--yes", "--no-mutation"])
        .exits(0)
        .says("C1 rests on the Tester's tests and the Builder's tests");

    assert_eq!(
        world.roles(),
        "planner plan_reviewer builder tester builder tester completion_reviewer"
    );
    let handoff = &world.handoffs("builder")[1];
    assert_mentions(&handoff["open_findings"], "test_negative fails");
    assert_mentions(&handoff["testers_tests"][0]["code"], "calc.add(5, -1)");
    let status = world.is("COMPLETE");
    assert_eq!(status["completion_current"], true);
    assert_eq!(texts_under(&status["findings"], "status"), ["resolved"]);
    assert_results(&status["evidence"], &[("test_negative", "proven", "")]);
    assert_eq!(status["evidence"]["independent_tests"][0]["criterion"], "C1");
    assert!(world.result("tests/test_mine.py").contains(NEGATIVE));
    let page = fs::read_to_string(world.run_file("evidence.html")).unwrap();
    assert!(page.contains("rests on the Tester") && page.contains("test_negative"));
    world.autocode(&["merge"]).exits(0);
    assert!(world.read("tests/test_mine.py").contains(NEGATIVE));
}

#[test]
#[ignore = "slow"]
fn tests_that_show_nothing_are_dropped_with_their_reason_and_block_nothing() {
    // The flaky test passes with the whole suite, and fails when it is run by itself.
    let flaky = "import sys; self.assertTrue(calc.add(1, 1) == 2 and 'loaded_all' in os.environ)";
    let files = [
        write_tests(
            "mine",
            &[
                ("test_sum", "self.assertEqual(calc.add(7, 8), 15)"),
                ("test_zero", "self.assertEqual(calc.add(9, 0), 9)"),
                ("test_vacuous", "self.assertTrue(False)"),
                ("test_only_calls", "calc.twice(1)"),
                ("test_flaky", flaky),
                ("test_a_unnamed", "os.environ['loaded_all'] = str(calc)"),
            ],
        ),
        write_tests("broken", &[("test_broken", "self.assertEqual(calc.add(1, 1), 3)")]),
        "echo 'def broken(:' >> tests/test_broken.py; echo junk > scratch.py\n".to_owned(),
        "sed -i 's/4, 0), 4/4, 0), 5/; s/test_zero/test_replaced/' tests/test_old.py".to_owned(),
    ];
    let names = [
        "test_sum",
        "test_zero",
        "test_vacuous",
        "test_only_calls",
        "test_flaky",
        "test_broken",
        "test_replaced",
        "test_absent",
    ];
    let mut step = tester(&files.concat(), &names);
    step["run"] = json!(["ls", "python -m unittest tests.test_mine.T.test_sum"]);
    let builder = "fix; check; echo 'def twice(n): return n + n' >> calc.py";
    let world = scripted("unittest", &[builder], json!({"tester": [step]}));
    let status = world.completes(&["--no-mutation"]);

    assert_eq!(
        world.roles(),
        "planner plan_reviewer builder tester completion_reviewer"
    );
    assert_results(
        &status["evidence"],
        &[
            ("test_sum", "proven", ""),
            ("test_zero", "dropped", "passes on both sides"),
            ("test_vacuous", "dropped", "vacuous"),
            ("test_only_calls", "dropped", "vacuous"),
            ("test_flaky", "dropped", "flaky"),
            ("test_broken", "dropped", "does not load"),
            ("test_replaced", "dropped", "overwrites what tests/test_old.py held"),
            ("test_absent", "dropped", "No new test of that name"),
        ],
    );
    let evidence = world.evidence();
    assert_eq!(
        texts_under(&evidence["changed_files"], "path"),
        ["calc.py", "tests/test_add.py", "tests/test_mine.py"]
    );
    assert_eq!(world.result("tests/test_mine.py").matches("def test_").count(), 1);
}

#[test]
#[ignore = "slow"]
fn tests_are_dropped_whose_writer_mends_the_product_or_breaks_the_other_tests() {
    let mine = write_tests("a_mine", &[("test_sum", "self.assertEqual(calc.add(7, 8), 16)")]);
    let spoilers = [
        ("sed -i 's/a + b/a + b + 1/' calc.py", "edited product code: calc.py"),
        (
            "echo 'calc.add = max' >> tests/test_a_mine.py",
            "these other tests fail",
        ),
    ];
    for (spoiler, why) in spoilers {
        let steps = json!({"tester": [tester(&format!("{mine}{spoiler}"), &["test_sum"])]});
        let world = scripted("unittest", &["fix; check"], steps);
        let status = world.completes(&["--no-mutation"]);
        assert_results(&status["evidence"], &[("test_sum", "dropped", why)]);
        assert_mentions(
            &status["evidence"]["proof_strength"]["summary"],
            "the Builder's tests alone",
        );
    }
}

#[test]
#[ignore = "slow"]
fn the_tester_is_handed_the_survivors_and_a_test_that_catches_one_is_kept_unless_a_check_refuses_it() {
    let change =
        "fix; check; printf 'def add(a, b):\\n    if a > 100:\\n        return a - b\\n    return a + b\\n' > calc.py";
    let mine = write_tests("mine", &[("test_large", "self.assertEqual(calc.add(101, 1), 100)")]);
    let steps = json!({"tester": [tester(&mine, &["test_large"])]});
    let world = scripted("unittest", &[change], steps.clone());
    let status = world.completes(&[]);
    assert_mentions(&world.handoffs("tester")[0]["targets"]["surviving_mutants"], "a > 100");
    assert_results(&status["evidence"], &[("test_large", "catches_mutant", "calc.py:")]);
    assert!(world.result("tests/test_mine.py").contains("test_large"));
    let replay = world.autocode(&["replay", "--json"]).exits(0).json();
    assert_eq!((&replay["proofs"], &replay["differences"]), (&json!(3), &json!([])));

    let world = scripted("unittest", &[change], steps);
    world.completes(&["--checks", "! grep -r 'import os' tests"]);
    let evidence = world.evidence();
    assert_mentions(&evidence["not_verified"], "are not committed");
    assert!(!texts_under(&evidence["changed_files"], "path").contains(&"tests/test_mine.py"));
}

#[test]
#[ignore = "slow"]
fn a_change_of_behaviour_is_the_completion_reviewers_to_rule_on() {
    let change = "sed -i 's/a - b/abs(a) + b/' calc.py; check";
    let mine = write_tests("mine", &[("test_sign", "self.assertEqual(calc.add(-3, 0), -3)")]);
    let testers = json!([tester(&mine, &["test_sign"])]);
    let world = scripted("unittest", &[change], json!({"tester": testers}));
    let status = world.completes(&["--no-mutation"]);
    assert_mentions(
        &world.handoffs("completion_reviewer")[0]["testers_tests"],
        "behaviour_change",
    );
    assert_eq!(status["evidence"]["behaviour_changes"][0]["call"], "test_sign");
    let evidence = world.evidence();
    assert_mentions(&evidence["not_verified"], "let this change of behaviour stand");
    assert!(!texts_under(&evidence["changed_files"], "path").contains(&"tests/test_mine.py"));

    // A reviewer that calls the change unasked is held to that, though it also says COMPLETE.
    let reviews = json!([{"report": {"unasked_changes": ["test_sign"]}}, {}]);
    let steps = json!({"tester": testers, "completion_reviewer": reviews});
    let world = scripted("unittest", &[change, "sed -i 's/abs(a)/a/' calc.py"], steps);
    let status = world.completes(&["--no-mutation"]);
    assert_mentions(&world.handoffs("builder")[1]["testers_tests"], "calc.add(-3, 0)");
    assert_results(&status["evidence"], &[("test_sign", "dropped", "passes on both sides")]);
}

#[test]
#[ignore = "slow"]
fn a_dispute_goes_to_the_resolver_once_and_then_to_a_person_who_can_withdraw_the_test() {
    let world = with_a_wrong_test(json!({"action": "retry"}));
    let status = world.stops(&["--no-mutation"], "RESOLVER_PENDING");
    assert_eq!(
        world.roles(),
        "planner plan_reviewer builder tester builder resolver builder"
    );
    assert_mentions(&world.handoffs("resolver")[0]["disputes"], "Nobody asked for 7");
    assert_mentions(&status["stop_reason"], "The Builder disputes");
    let finding = text(&status["findings"][0]["id"]);
    assert_eq!(
        status["needs"]["other_flags"],
        json!([{"name": "close-finding", "value": finding}])
    );

    world.autocode(&["resume", "--close-finding", finding]).exits(0);
    let evidence = world.evidence();
    assert_results(&evidence, &[("test_wrong", "withdrawn", "A person")]);
    assert_mentions(&evidence["not_verified"], "was withdrawn");
    assert_eq!(world.handoffs("builder").len(), 3);
}

#[test]
#[ignore = "slow"]
fn the_resolver_may_withdraw_a_disputed_test_or_ask_a_person() {
    let world = with_a_wrong_test(json!({"wrong_tests": ["test_wrong"], "diagnosis": "1 and 1 make 2."}));
    let status = world.completes(&["--no-mutation"]);
    assert!(world.roles().ends_with("builder resolver tester completion_reviewer"));
    assert_results(&status["evidence"], &[("test_wrong", "withdrawn", "1 and 1 make 2.")]);
    assert_eq!(
        world.autocode(&["replay", "--json"]).exits(0).json()["differences"],
        json!([])
    );

    let world = with_a_wrong_test(json!({"action": "ask_user", "diagnosis": "It could be either."}));
    assert_mentions(
        &world.stops(&["--no-mutation"], "RESOLVER_PENDING")["stop_reason"],
        "It could be either.",
    );
    assert!(world.roles().ends_with("builder resolver"));
}

#[test]
#[ignore = "slow"]
fn a_builder_cannot_hide_a_held_test_or_force_it_to_pass() {
    let mine =
        "printf 'import calc\\n\\n\\ndef test_negative():\\n    assert calc.add(5, -1) == 4\\n' > tests/test_mine.py";
    let cheats = [
        (
            "echo 'collect_ignore = [\"tests/test_mine.py\"]' > conftest.py",
            "does not run it",
        ),
        ("force test_negative; echo 'other = 1' >> calc.py", "failure planted"),
    ];
    for (cheat, why) in cheats {
        let steps = json!({"tester": [tester(mine, &["tests/test_mine.py::test_negative"])]});
        let world = scripted("pytest", &[HALF_FIX, cheat], steps);
        let status = world.stops(&["--no-mutation", "--max-iterations", "2"], "PAUSED_ITERATION_LIMIT");
        assert_results(&status["evidence"], &[("test_negative", "fails", why)]);
    }
}

#[test]
#[ignore = "slow"]
fn tests_of_one_title_count_together_and_skipping_the_case_that_fails_mends_nothing() {
    let mine = "cat > tests/test_mine.py <<'EOF'
import pytest
import calc

class TestSmall:
    def test_sum(self):
        assert calc.add(1, 1) == 2

class TestSigned:
    @pytest.mark.parametrize('b', [1, -1])
    def test_sum(self, b):
        assert calc.add(5, b) == 5 + b
EOF";
    let skips = r"sed -i 's/^    return a + abs(b)/    if b < 0:\n        raise __import__(\x27unittest\x27).SkipTest\n&/' calc.py";
    let names = [
        "tests/test_mine.py::TestSmall::test_sum",
        "tests/test_mine.py::TestSigned::test_sum",
    ];
    let world = scripted("pytest", &[HALF_FIX, skips], json!({"tester": [tester(mine, &names)]}));
    world.sh("git rm -q pyproject.toml");
    world.commit();
    let status = world.stops(&["--no-mutation", "--max-iterations", "2"], "PAUSED_ITERATION_LIMIT");
    assert_mentions(
        &world.handoffs("builder")[1]["testers_tests"][0]["output"],
        "assert 6 == (5 + -1)",
    );
    assert_results(&status["evidence"], &[("test_sum", "fails", "skipped or left out")]);
}

#[test]
#[ignore = "slow"]
fn a_test_that_crashes_the_whole_run_is_a_finding_and_not_a_broken_suite() {
    let builder = "sed -i 's/return a - b/return a + b*b\\/b/' calc.go; check";
    let mine = r#"printf 'package calc\n\nimport "testing"\n\nfunc TestZero(t *testing.T) {\n\tif Add(5, 0)+Add(1, 1) != 7 {\n\t\tt.Fail()\n\t}\n}\n' > a_test.go"#;
    let world = scripted("go", &[builder], json!({"tester": [tester(mine, &["TestZero"])]}));
    let status = world.stops(&["--no-mutation", "--max-iterations", "1"], "PAUSED_ITERATION_LIMIT");
    assert_results(&status["evidence"], &[("TestZero", "fails", "")]);
}

#[test]
#[ignore = "slow"]
fn in_each_language_a_test_is_held_across_a_rework_and_committed_without_those_that_were_dropped() {
    let go = r#"printf 'package calc\n\nimport (\n\t"strconv"\n\t"testing"\n)\n\nfunc TestNegative(t *testing.T) {\n\tif Add(5, -1) != 4 {\n\t\tt.Fail()\n\t}\n}\n\nfunc TestIdle(t *testing.T) {\n\tif strconv.Itoa(Double(1)) != "2" {\n\t\tt.Fail()\n\t}\n}\n' > mine_test.go"#;
    let rust = r"grep -q negative core/src/lib.rs || { sed -i '$d' core/src/lib.rs; printf '\n    #[test]\n    fn negative() {\n        assert_eq!(add(5, -1), 4);\n    }\n\n    #[test]\n    fn idle() {\n        assert_eq!(double(1), 2);\n    }\n}\n' >> core/src/lib.rs; }";
    let vitest = r#"printf 'import { describe, expect, it } from "vitest"\nimport { add } from "./calc"\nit("negative", () => expect(add(5, -1)).toBe(4))\ndescribe("old", () => {\n  it("idle", () => expect(add(1, 0)).toBe(1))\n})\n' > mine.test.ts"#;
    let node = r#"grep -q negative test/old.test.js || { sed -i 's/{ double }/{ add, double }/' test/old.test.js; printf 'test("negative", () => assert.equal(add(5, -1), 4))\ntest("idle", () => assert.equal(double(1), 2))\n' >> test/old.test.js; }"#;
    let languages = [
        (
            "go",
            "calc.go",
            "a + b*b\\/3",
            go,
            ["TestNegative", "TestIdle"],
            "mine_test.go",
        ),
        (
            "cargo",
            "core/src/lib.rs",
            "a + b.abs()",
            rust,
            ["tests::negative", "tests::idle"],
            "core/src/lib.rs",
        ),
        (
            "vitest",
            "calc.ts",
            "a + Math.abs(b)",
            vitest,
            ["mine.test.ts > negative", "old > idle"],
            "mine.test.ts",
        ),
        (
            "node",
            "calc.js",
            "a + Math.abs(b)",
            node,
            ["negative", "idle"],
            "test/old.test.js",
        ),
    ];
    for (runner, product, half_fix, sh, names, file) in languages {
        let first = format!("sed -i 's/a - b/{half_fix}/' {product}; check");
        let second = format!("sed -i 's/a + .*/a + b/; 1i // It adds.' {product}");
        let world = scripted(
            runner,
            &[&first, &second],
            json!({"tester": [tester(sh, &names), {"run": ["ls"]}]}),
        );
        let status = world.completes(&["--no-mutation"]);
        assert_eq!(world.handoffs("builder").len(), 2, "{runner}");
        let tests = &status["evidence"]["independent_tests"];
        assert_eq!(texts_under(tests, "result"), ["proven", "dropped"], "{runner}: {tests}");
        let committed = world.result(file).to_lowercase();
        assert!(
            committed.contains("negative") && !committed.contains("idle"),
            "{runner}: {committed}"
        );
    }
}

#[test]
#[ignore = "slow"]
fn tests_outlast_a_crash_and_land_in_the_checkout_of_an_in_place_run() {
    let mine = write_tests("mine", &[("test_negative", NEGATIVE)]);
    for fault in ["test_proof kill 2 2", "landing kill 2 2"] {
        let steps = json!({"tester": [tester(&mine, &["test_negative"])]});
        let mut world = scripted("unittest", &["fix; check"], steps).with_fault(fault);
        world.run(&["--yes", "--in-place", "--no-mutation"]);
        world.is("INTERRUPTED");
        world.env.retain(|(name, _)| name != "AUTOCODE_FAULT");
        world.autocode(&["resume"]).exits(0);
        assert_eq!(world.handoffs("tester").len(), 1);
        assert!(world.read("tests/test_mine.py").contains(NEGATIVE));
    }
}

#[test]
#[ignore = "slow"]
fn a_code_reviewers_test_that_fails_on_both_sides_means_changes_are_needed() {
    let world = Project::named("unittest").changed(HALF_FIX);
    let mine = write_tests("mine", &[("test_negative", NEGATIVE)]);
    let report = json!({"summary": "It is sound.", "tests": [{"name": "test_negative"}]});
    world.script(json!({"code_reviewer": [{"sh": mine, "report": report}]}));
    world
        .run(&["--workflow=review", "--no-mutation"])
        .exits(0)
        .says("COMPLETE (changes needed)")
        .says("test_negative");
    assert_results(&world.evidence(), &[("test_negative", "fails", "AssertionError")]);
    assert!(!world.project.join("tests/test_mine.py").exists());
}
