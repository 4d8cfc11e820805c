//! A proof runs the candidate's suite once and little else, and what it leaves out on the base hides nothing.

use super::*;

/// Returns the purpose of each run that a proof made.
pub(super) fn purposes(report: &Value) -> Vec<&str> {
    texts_under(&report["logs"], "purpose")
}

/// Returns a runner's project with `more` committed on top of its base, and then with `change` made.
fn changed_after(runner: &str, more: &str, change: &str) -> World {
    let project = Project::named(runner);
    let world = project.world();
    world.sh(&format!("sed -i 's/ --cov.*100//' pyproject.toml 2>&-; {more}"));
    world.commit();
    world.sh(&project.script(change));
    world
}

#[track_caller]
fn assert_reason(world: &World, code: &str, about: &str) {
    let report = verify(world, &["--no-mutation"]);
    let is_it = |reason: &Value| reason["code"] == code && text(&reason["message"]).contains(about);
    assert!(items(&report["reasons"]).iter().any(is_it), "{report:#}");
}

#[test]
#[ignore = "slow"]
fn an_old_test_that_passes_untouched_runs_once_in_each_language() {
    // The sandbox lets nothing out but what a test prints.
    for (runner, more) in [
        (
            "pytest",
            r"printf 'def test_aside(capfd):\n    with capfd.disabled():\n        print(6 * 7007)\n' > tests/test_aside.py",
        ),
        (
            "unittest",
            r"printf 'import unittest\nclass A(unittest.TestCase):\n    def test_aside(self):\n        print(6 * 7007)\n' > tests/test_aside.py",
        ),
        (
            "mocha",
            "echo 'it(\"aside\", () => console.log(6 * 7007))' > test/aside.test.js",
        ),
        (
            "jest",
            "echo 'it(\"aside\", () => { process.stdout.write(`${6 * 7007}`) })' > aside.test.js",
        ),
        (
            "go",
            r#"printf 'package calc\nimport "testing"\nfunc TestAside(t *testing.T) { t.Log(6 * 7007) }\n' > aside_test.go"#,
        ),
        (
            "cargo",
            r#"mkdir core/tests; echo '#[test] fn aside() { use std::io::Write; writeln!(std::io::stderr(), "{}", 6 * 7007).unwrap() }' > core/tests/aside.rs"#,
        ),
    ] {
        let world = changed_after(runner, more, "fix; check");
        let report = verify(&world, &["--no-mutation"]);
        assert_eq!(report["verdict"], "PASS", "{runner}: {report:#}");
        let has_run_it = |log: &&Value| {
            let file = format!("{}/{}", text(&report["log_dir"]), text(&log["log"]));
            fs::read_to_string(file).unwrap().contains("42042")
        };
        let runs: Vec<_> = items(&report["logs"])
            .iter()
            .filter(has_run_it)
            .map(|log| text(&log["purpose"]))
            .collect();
        assert_eq!(runs, ["the suite on the candidate"], "{runner}");
        assert_eq!(report["counts"]["base"]["passed"], 0, "{runner}");
        assert!(report["counts"]["base"]["not_run"].as_u64() >= Some(2), "{runner}");
    }
}

#[test]
#[ignore = "slow"]
fn a_script_of_tests_needs_no_special_name_and_a_helper_beside_it_bears_on_every_test() {
    let more = r#"mv test/old.test.js test/old.js; echo 'it("aside", () => {})' > test/aside.js"#;
    let adds = r#"it("adds", () => expect(require("../calc.js").add(2, 3)).to.equal(5))"#;
    let change = format!("fix; echo '{adds}' >> test/old.js");
    for (also, runs_the_whole_base) in [(":", false), ("echo 'exports.one = 1' > test/helper.js", true)] {
        let world = changed_after("mocha", more, &format!("{change}; {also}"));
        let report = verify(&world, &["--no-mutation"]);
        assert_eq!(report["verdict"], "PASS", "{report:#}");
        assert_eq!(
            purposes(&report).contains(&"the suite on the base"),
            runs_the_whole_base
        );
    }
    let hides = format!("{change}; spoil; sed -i 's/equal(8)/equal(12)/' test/old.js");
    assert_reason(&changed_after("mocha", more, &hides), "test_changed", "doubles");
    let patches = r#"require("../calc.js").double = (a) => a * 2"#;
    let hides = format!("fix; spoil; check; mv test/add.test.js test/add.js; echo '{patches}' >> test/add.js");
    assert_reason(&changed_after("mocha", more, &hides), "test_changed", "doubles");
}

#[test]
#[ignore = "slow"]
fn a_case_that_the_product_no_longer_supplies_is_missed_in_each_language() {
    let script = "echo 'exports.KINDS = [\"flat\", \"tiered\"]' >> calc.js";
    let declares = "KINDS.forEach((kind) => it(`knows ${kind}`, () => {}))";
    for (runner, more) in [
        ("pytest", r#"echo 'KINDS = ["flat", "tiered"]' >> calc.py; printf 'import calc, pytest\n@pytest.mark.parametrize("kind", calc.KINDS)\ndef test_kind(kind):\n    assert kind\n' > tests/test_kinds.py"#.to_owned()),
        ("mocha", format!("{script}; echo 'require(\"../calc.js\").{declares}' > test/kinds.test.js")),
        ("jest", format!("{script}; echo 'require(\"./calc\").{declares}' > kinds.test.js")),
        ("go", r#"echo 'var Kinds = []string{"flat", "tiered"}' >> calc.go; printf 'package calc\nimport "testing"\nfunc TestKinds(t *testing.T) { for _, kind := range Kinds { t.Run(kind, func(t *testing.T) {}) } }\n' > kinds_test.go"#.to_owned()),
    ] {
        let world = changed_after(runner, &more, "fix; check; sed -i 's/, \"tiered\"//' calc.*");
        assert_reason(&world, "test_changed", "tiered");
    }
}

#[test]
#[ignore = "slow"]
fn tests_that_a_change_keeps_from_being_compiled_or_run_are_missed() {
    let module = "echo '#[test] fn aside() {}' > core/src/extra.rs; sed -i '1i mod extra;' core/src/lib.rs";
    let world = changed_after(
        "cargo",
        module,
        "fix; check; sed -i 's/^mod extra/#[cfg(any())] &/' $lib",
    );
    assert_reason(&world, "test_changed", "aside");
    let world = changed_after(
        "go",
        "touch README",
        "fix; check; sed -i '1i //go:build never\\n' old_test.go",
    );
    assert_reason(&world, "test_changed", "TestDouble");
    let world = changed_after(
        "mocha",
        "touch README",
        "fix; check; sed -i 's/it(/it.only(/' test/add.test.js",
    );
    assert_reason(&world, "test_changed", "doubles");
}

#[test]
fn a_new_test_cannot_hide_a_regression_by_what_it_leaves_behind() {
    let python =
        "fix; check 'assert calc.add(2, 3) == 5; calc.RATE = 2'; sed -i 's/a \\* 2/a * RATE/; 1i RATE = 3' calc.py";
    assert_reason(
        &changed_after("pytest", "touch README", python),
        "test_changed",
        "test_double",
    );
    let go = "fix; check; sed -i 's/a \\* 2/a * rate/; $a var rate = 3' calc.go; sed -i 's/^\\tif/\\trate = 2\\n&/' add_test.go";
    assert_reason(&changed_after("go", "touch README", go), "test_changed", "TestDouble");
}

#[test]
#[ignore = "slow"]
fn a_new_test_cannot_hide_a_regression_in_its_own_file_by_state_that_its_source_does_not_show() {
    let python = r"sed -i 's/a \* 2/a * RATES[-1]/' calc.py; printf 'RATES = [2]\ndef use(rate):\n    return RATES.append(rate) or 1\n' >> calc.py; sed -i '1i import calc' tests/test_old.py";
    let script = r"sed -i 's/a \* 2/a * RATES.at(-1)/' calc.js; printf 'const RATES = [2]\nexports.use = (rate) => RATES.push(rate)\n' >> calc.js";
    let go = r"sed -i 's/a \* 2/a * RATES[0]/' calc.go; printf 'var RATES = []int{2}\nfunc Use(rate int) int { return copy(RATES, []int{rate}) }\n' >> calc.go";
    for (runner, more, new_test, old_test) in [
        (
            "pytest",
            python,
            r"sed -i '/^def test_double/i def test_add():\n    assert calc.use(2) and calc.add(2, 3) == 5' tests/test_old.py",
            "test_double",
        ),
        (
            "pytest",
            python,
            r"printf 'def test_add(used=calc.use(2)):\n    assert calc.add(2, 3) == 5\n' >> tests/test_old.py",
            "test_double",
        ),
        (
            "mocha",
            script,
            r#"sed -i '/^it/i it("adds", () => expect([require("../calc.js").use(2), require("../calc.js").add(2, 3)]).to.eql([2, 5]))' test/old.test.js"#,
            "doubles",
        ),
        (
            "go",
            go,
            r"sed -i '/^func TestDouble/i func TestAdd(t *testing.T) { if Use(2) != 1 || Add(2, 3) != 5 { t.Fail() } }' old_test.go",
            "TestDouble",
        ),
    ] {
        let change = format!("fix; sed -i '/RATES = /s/2/3/' calc.*; {new_test}");
        assert_reason(&changed_after(runner, more, &change), "test_changed", old_test);
    }
}

#[test]
#[ignore = "slow"]
fn an_old_test_is_run_with_what_its_file_did_on_loading_before_the_change() {
    let more = r"echo 'var Strict bool' >> calc.go; echo 'var strict = func() bool { Strict = true; return true }()' >> old_test.go
        mkdir other; cp calc.go old_test.go other";
    let change = r"fix; check; sed -i '$d' old_test.go; sed -i 's/return a \* 2/if Strict { return 0 }; &/' calc.go";
    assert_reason(&changed_after("go", more, change), "test_changed", "TestDouble");
}

#[test]
#[ignore = "slow"]
fn an_old_test_is_run_in_its_old_form_if_a_helper_in_another_file_changes() {
    let more = r#"sed -i 's/!= 8/!= eight()/' old_test.go; printf 'package calc\nfunc eight() int { return 8 }\n' > help_test.go"#;
    let world = changed_after("go", more, "fix; check; spoil; sed -i s/8/12/ help_test.go");
    assert_reason(&world, "test_changed", "TestDouble");
    let more = "sed -i 's/== 8/== EIGHT/; 1i from test_values import EIGHT' tests/test_old.py; \
                printf 'EIGHT = 8\\ndef test_value():\\n    assert EIGHT\\n' > tests/test_values.py";
    let world = changed_after("pytest", more, "fix; check; spoil; sed -i s/8/12/ tests/test_values.py");
    assert_reason(&world, "test_changed", "test_double");
}

#[test]
#[ignore = "slow"]
fn a_test_that_fails_alone_on_the_base_does_not_excuse_its_regression() {
    let more = r"printf 'SEEN = set()\ndef register(name):\n    SEEN.add(name)\n' >> calc.py
        printf 'import calc\ndef test_first():\n    calc.register(1)\n' > tests/test_b.py
        printf 'import calc\ndef test_second():\n    assert 1 in calc.SEEN\n' > tests/test_c.py";
    let world = changed_after("pytest", more, "fix; check; sed -i 's/SEEN.add(name)/pass/' calc.py");
    assert_reason(&world, "regression", "test_second");
}

#[test]
#[ignore = "slow"]
fn old_failures_and_skips_are_looked_up_on_the_base_without_its_whole_suite() {
    let more = r"printf 'import pytest\ndef test_broken():\n    assert 0\ndef test_later():\n    pytest.skip()\n' > tests/test_a.py";
    let report = verify(&changed_after("pytest", more, "fix; check"), &["--no-mutation"]);
    assert_eq!(report["verdict"], "PASS", "{report:#}");
    assert_eq!(
        report["counts"]["base"],
        json!({"passed": 0, "failed": 1, "skipped": 1, "not_run": 1})
    );
    assert!(!purposes(&report).contains(&"the suite on the base"));
}

#[test]
#[ignore = "slow"]
fn an_old_test_that_the_change_mends_proves_it_where_no_new_one_does() {
    let more = r"printf 'import calc\ndef test_sum():\n    assert calc.add(2, 3) == 5\n' > tests/test_sum.py";
    for change in ["fix", "fix; check 'assert calc.add(2, 0) == 2'"] {
        let report = verify(&changed_after("pytest", more, change), &["--no-mutation"]);
        assert_eq!(tests_with_result(&report, "proven"), ["tests/test_sum.py::test_sum"]);
    }
}

#[test]
#[ignore = "slow"]
fn an_old_test_that_a_preflight_saw_failing_joins_the_proof_once_it_is_mended() {
    let more = r"printf 'import calc\ndef test_sum():\n    assert calc.add(2, 3) == 5\n' > tests/test_sum.py";
    let world = changed_after("pytest", more, ":");
    world.script(script_with_lenient_reviewers(
        &Project::named("pytest").script("fix; check"),
    ));
    let status = world.completes(&["--no-mutation"]);
    let proven = tests_with_result(&status["evidence"]["named_proof"], "proven");
    assert_eq!(proven, ["tests/test_add.py::test_add", "tests/test_sum.py::test_sum"]);
}
