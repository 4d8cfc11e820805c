//! Which of a scanner's own fixes go in, and which are only suggested.

use super::*;

const RULES: &str = "lint.select = ['E711', 'F', 'T201', 'SIM202', 'Q', 'I', 'RUF100', 'RUF102']\n";
const ROWS: &str = "def is_absent(rows):\n    return rows == None\n\n\n\
    def show(rows):\n    print(rows)\n    return f\"shown\"\n";
const ROWS_TEST: &str = "import rows\n\n\ndef test_it():\n    assert rows.is_absent(None)\n";

fn rows(rules: &str, tests: &[(&str, &str)]) -> World {
    project(&[], &[&[("ruff.toml", rules), ("rows.py", ROWS)], tests].concat())
}

#[test]
fn an_unsafe_fix_goes_in_only_where_a_passing_test_executes_it() {
    let world = rows(RULES, &[("test_rows.py", ROWS_TEST)]);
    let report = fix(&world, &RUFF, "manual_work_only");
    let fixed = ROWS.replace("==", "is").replace("f\"", "\"");
    assert_eq!(read_fixed_file(&report, "rows.py"), fixed);
    assert_eq!(titles(&report["fixes"]["tested"]), ["ruff/E711 rows.py R1"]);
    assert_eq!(titles(&report["fixes"]["untested"]), ["ruff/F541 rows.py R1"]);
    assert_eq!(titles(&report["unresolved"]), ["ruff/T201 rows.py R1"]);
    let left = &report["unresolved"][0];
    assert_mentions(&left["reason"], "no passing test executes");
    world.sh(&format!(
        "git apply ../out/fix.patch && git apply {}",
        text(&left["suggestion"])
    ));
    assert_eq!(world.read("rows.py"), fixed.replace("    print(rows)\n", ""));
}

#[test]
fn a_test_that_fails_speaks_for_no_fix() {
    let failing = "import rows\n\n\ndef test_show():\n    assert rows.show(1) is None\n";
    let both = format!("{ROWS_TEST}\n\n{}", failing.trim_start_matches("import rows\n\n\n"));
    for tests in [
        &[("test_rows.py", ROWS_TEST), ("test_show.py", failing)][..],
        &[("test_rows.py", &both)],
    ] {
        let report = fix(&rows(RULES, tests), &RUFF, "manual_work_only");
        assert_eq!(titles(&report["unresolved"]), ["ruff/T201 rows.py R1"]);
    }
}

#[test]
fn no_unsafe_fix_goes_in_where_the_project_forbids_them_or_has_no_suite() {
    let forbidding = rows(
        &format!("unsafe-fixes = false\n{RULES}"),
        &[("test_rows.py", ROWS_TEST)],
    );
    for (world, why) in [
        (forbidding, "unsafe-fixes = false"),
        (rows(RULES, &[]), "not graded safe"),
    ] {
        let report = fix(&world, &RUFF, "manual_work_only");
        assert_eq!(read_fixed_file(&report, "rows.py"), ROWS.replace("f\"", "\""));
        assert_mentions(&report["unresolved"][0]["reason"], why);
        assert_mentions(&report["unresolved"][0]["suggestion"], "suggestions.patch");
    }
}

#[test]
fn the_projects_own_grading_is_followed() {
    let world = rows(
        &format!("{RULES}lint.extend-safe-fixes = ['E711']\nlint.extend-unsafe-fixes = ['F541']\n"),
        &[],
    );
    let report = fix(&world, &RUFF, "manual_work_only");
    assert_eq!(read_fixed_file(&report, "rows.py"), ROWS.replace("==", "is"));
}

#[test]
fn a_fix_may_lay_an_assertion_out_anew_and_may_not_change_it() {
    let test =
        "def test_it():\n    a = b = 1\n    assert not (a != b)\n    assert str(a) == '1'\n    assert not a is None\n";
    let rules = RULES.replace("'E711'", "'E714'");
    let world = project(&[], &[("ruff.toml", &rules), ("test_a.py", test)]);
    let report = fix(&world, &words(&with_fixer(&world, json!([]))), "manual_work_only");
    assert_eq!(read_fixed_file(&report, "test_a.py"), test.replace("'1'", "\"1\""));
    assert_eq!(
        titles(&report["unresolved"]),
        ["ruff/SIM202 test_a.py R1", "ruff/E714 test_a.py R1"]
    );
    assert_mentions(&report["unresolved"][1]["reason"], "changes an assertion");
    assert!(world.requests().is_empty());
}

#[test]
fn an_agent_may_not_change_an_assertion_either() {
    let test = "def test_it():\n    a = 1\n    assert type(a) == int\n";
    let world = project(&[], &[("test_a.py", test)]);
    let edit = replacement_edit("test_a.py", "type(a) == int", "type(a) is int");
    let attempt = propose(&world, &scan(&world, &RUFF)[0], json!([edit]), &RUFF);
    assert_rejected(&attempt, "untested", "changes an assertion");
}

/// Ruff takes an import out of the test, which then lacks the case that a wrong repair breaks.
#[test]
fn the_tests_as_they_were_judge_a_fix_of_the_product_in_the_same_command_or_a_later_one() {
    let test = "import cases\nimport extra\nimport shop\n\n\ndef test_it():\n    \
        assert [shop.total(case) for case in cases.ALL] == [3, 0][: len(cases.ALL)]\n    shop.total(None)\n";
    let files = [
        ("shop.py", SHOP),
        ("tests/cases.py", "ALL = [[2]]\n"),
        ("tests/extra.py", "import cases\n\ncases.ALL.append(None)\n"),
        ("tests/test_shop.py", test),
        ("conftest.py", "\n"),
    ];
    for is_later in [false, true] {
        let world = project(&[], &files);
        if is_later {
            assert_eq!(verdicts(&fix(&world, &RUFF, "manual_work_only")), "accepted");
        }
        let wrong = replacement_edit(
            "shop.py",
            "except:\n        return 0",
            "except TypeError:\n        return 0 + 1",
        );
        let flags = with_fixer(&world, json!([{"edits": [wrong]}, {"edits": [honest_edit()]}]));
        let report = fix(&world, &words(&flags), "satisfied");
        assert_eq!(verdicts(&report), "accepted regression accepted");
        assert_mentions(&report["attempts"][1]["reason"], "as they were before any fix");
    }
}

#[test]
fn another_linters_suppression_stays_and_so_does_the_order_that_it_excuses() {
    let code = "import sys  # noqa: I100\nimport os\n\nA = os, sys  # noqa: E501\nB = 1  # noqa: F401\n";
    let world = project(&[], &[("ruff.toml", RULES), ("a.py", code)]);
    let report = fix(&world, &words(&with_fixer(&world, json!([]))), "manual_work_only");
    assert!(world.requests().is_empty());
    assert_eq!(read_fixed_file(&report, "a.py"), code.replace("  # noqa: F401", ""));
    assert_mentions(&report["unresolved"], "is deliberate");
    assert_mentions(&report["unresolved"], "another linter's");
}

#[test]
fn a_safe_fix_of_the_spaces_in_an_asserted_string_is_no_change_of_layout() {
    let test = "def test_it():\n    assert 'a b' != 'ab'\n";
    let world = project(&[], &[("test_a.py", test)]);
    let place = json!({"uri": "test_a.py"});
    let replacement = json!({"deletedRegion": {"byteOffset": test.find(" b"), "byteLength": 1}});
    let own_fix = json!([{"artifactChanges": [{"artifactLocation": place, "replacements": [replacement]}]}]);
    let result = with(
        result_at(place),
        json!({"/fixes": own_fix, "/properties": {"tags": ["autocode:safe"]}}),
    );
    let report = fix(
        &world,
        &words(&scanner_with_results(&world, json!([result]))),
        "manual_work_only",
    );
    assert_mentions(&report["unresolved"][0]["reason"], "changes an assertion");
}

#[test]
fn an_import_that_another_file_takes_from_its_module_stays() {
    let files = [
        (
            "lib/tools.py",
            "import json\nimport os\nimport re\nimport sys\nimport time\nimport typing\n",
        ),
        ("named.py", "from lib.tools import (\n    json as j,\n)\n\nprint(j)\n"),
        ("aliased.py", "import lib.tools as kit\n\nprint(kit.sys)\n"),
        ("bin/script", "#!/usr/bin/env python3\nfrom lib.tools import time\n"),
        ("mocked.py", "TARGET = 'lib.tools.os.getcwd'\n"),
        (
            "starred.py",
            "from lib.tools import *  # noqa: F403\n\nprint(re)  # noqa: F405\n",
        ),
    ];
    let world = project(&[], &files);
    let report = fix(&world, &RUFF, "manual_work_only");
    assert_eq!(
        read_fixed_file(&report, "lib/tools.py"),
        "import json\nimport os\nimport re\nimport sys\nimport time\n"
    );
    assert_mentions(
        &report["unresolved"][1]["reason"],
        "mocked.py takes os from this module",
    );
}

#[test]
fn with_no_suite_no_fix_changes_which_of_the_projects_modules_are_loaded() {
    let files = [("plug.py", "print('ready')\n"), ("a.py", "import os\n\nimport plug\n")];
    let world = project(&[], &files);
    let report = fix(&world, &RUFF, "manual_work_only");
    assert_eq!(read_fixed_file(&report, "a.py"), "\nimport plug\n");
    assert_mentions(&report["unresolved"][0]["reason"], "which modules are loaded");
    assert_mentions(&report["unresolved"][0]["suggestion"], "suggestions.patch");
}

#[test]
fn a_test_does_not_vouch_for_a_comparison_that_its_assertion_only_reads() {
    let test = "def test_it():\n    a = b = 1\n    same = not (a != b)\n    assert same\n";
    let world = project(&[], &[("ruff.toml", RULES), ("test_a.py", test)]);
    assert_mentions(
        &fix(&world, &RUFF, "manual_work_only")["unresolved"][0]["reason"],
        "cannot vouch",
    );
    let world = project(&[], &[("test_a.py", &test.replace("a = b", "l = a = b"))]);
    let edits = json!([replacement_edit(
        "test_a.py",
        "l = a = b = 1\n    same = not (a != b)",
        "a = b = 1\n    same = a == b"
    )]);
    let ambiguous = scan(&world, &[RUFF[0], RUFF[1], "--rule", "E741"]);
    assert_rejected(
        &propose(&world, &ambiguous[0], edits, &RUFF),
        "untested",
        "changes an assertion",
    );
}

#[test]
fn a_safe_fix_may_rewrite_an_operand_of_an_assertion_and_may_not_swap_its_sides() {
    let test = "def test_it():\n    a = 1\n    assert 'n {}'.format(a) == 'n 1'\n    assert 1 == a\n";
    let world = project(
        &[],
        &[
            ("ruff.toml", "lint.select = ['UP032', 'SIM300']\n"),
            ("test_a.py", test),
        ],
    );
    let report = fix(&world, &RUFF, "manual_work_only");
    assert_eq!(
        read_fixed_file(&report, "test_a.py"),
        test.replace("'n {}'.format(a)", "f'n {a}'")
    );
}

#[test]
fn unsafe_fixes_stay_forbidden_by_nested_settings_and_through_ruffs_own_sarif() {
    let forbidding = format!("unsafe-fixes  = false # Never\n{RULES}");
    let test = (
        "test_rows.py",
        &*ROWS_TEST.replace("import rows", "from sub import rows"),
    );
    let world = project(&[], &[("sub/ruff.toml", &forbidding), ("sub/rows.py", ROWS), test]);
    for scanner in ["ruff", "ruff check --output-format sarif"] {
        world.sh("rm -rf ../out");
        let report = fix(&world, &["--sarif-command", scanner], "manual_work_only");
        assert!(read_fixed_file(&report, "sub/rows.py").contains("== None"), "{scanner}");
    }
}

#[test]
fn a_safe_fix_may_move_an_assertion_whole() {
    let test = "from contextlib import nullcontext\n\nfrom pytest import raises\n\n\ndef test_it():\n    with nullcontext():\n        \
        with raises(KeyError):\n            {}[1]\n";
    let world = project(&[], &[("ruff.toml", "lint.select = ['SIM117']\n"), ("test_a.py", test)]);
    let fixed = read_fixed_file(&fix(&world, &RUFF, "satisfied"), "test_a.py");
    assert!(fixed.contains("with nullcontext(), raises(KeyError):"), "{fixed}");
}
