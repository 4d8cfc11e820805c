//! Many of a scanner's fixes in one attempt, and how a bad one is taken out of it.

use super::*;

/// Adds a test that counts the runs of the whole suite, and runs `fix`. Returns the report and that count.
fn fix_and_count(world: &World, reason: &str) -> (Value, usize) {
    let counter = world.path("stage/runs");
    world.write(
        "test_count.py",
        format!("P = {counter:?}  # noqa\n\n\ndef test_it():\n    open(P, 'a').write('x')\n"),
    );
    world.commit();
    let report = fix(
        world,
        &[&RUFF[..], &["--format-command=", &world.allowances[0]]].concat(),
        reason,
    );
    (report, fs::read(counter).unwrap().len())
}

#[test]
fn fixes_that_add_a_finding_are_left_out_by_scans_alone_and_their_neighbours_go_in() {
    let code = "import os, sys\n\n\ndef f(a, long_name):\n    b = f'short'\n    c = f'x' if a else long_name == None\n    \
        d = 1 if a else a == None and a, b, c\n    e = f'a', d, long_name != None or 1\n    return e, sys, a != None\n";
    let rules = "line-length = 41\nlint.select = ['E401', 'E501', 'E711', 'F']\nlint.extend-safe-fixes = ['E711']\n";
    let world = project(&[], &[("ruff.toml", rules), ("a.py", code)]);
    let (report, runs) = fix_and_count(&world, "no_improvement");
    let fixed = code
        .replace("os, ", "")
        .replace("f'", "'")
        .replace("==", "is")
        .replace("a !=", "a is not");
    assert_eq!(read_fixed_file(&report, "a.py"), fixed);
    assert_eq!(titles(&report["unresolved"]), ["ruff/E711 a.py R1"]);
    assert_mentions(
        &report["unresolved"][0]["reason"],
        "it adds a finding, ruff/E501 in a.py:8",
    );
    assert_eq!(verdicts(&report), "accepted new_findings");
    assert_eq!(runs, 2, "the baseline, which shows what is executed, and the candidate");
}

#[test]
#[ignore = "slow"]
fn one_bad_fix_among_two_hundred_is_found_in_at_most_ten_runs_of_the_suite() {
    let world = project(
        &[],
        &[
            ("kinds.py", "KINDS = []\n"),
            ("plug.py", "import kinds\n\nkinds.KINDS.append('csv')\n"),
        ],
    );
    let mut test = "import kinds\n\n\ndef test_it():\n".to_owned();
    for number in 0..20 {
        let unused = if number == 13 { "plug" } else { "os" };
        let strings: String = (0..9).map(|line| format!("A{line} = f'a'\n")).collect();
        world.write(&format!("m{number}.py"), format!("import {unused}\n\n{strings}"));
        test += &format!("    __import__('m{number}')\n");
    }
    world.write("test_kinds.py", test + "    assert kinds.KINDS == ['csv']\n");
    let (report, runs) = fix_and_count(&world, "no_improvement");
    assert_eq!(titles(&report["unresolved"]), ["ruff/F401 m13.py R1"]);
    assert_mentions(&report["unresolved"][0]["reason"], "test_kinds.py::test_it fails");
    assert_eq!(items(&report["fixes"]["tested"]).len(), 199);
    assert_eq!(verdicts(&report), "regression accepted");
    println!("{runs} runs of the suite");
    assert!(runs <= 10, "{runs}");
}

#[test]
#[ignore = "slow"]
fn a_fix_that_only_the_tests_as_they_were_speak_against_is_found_in_its_batch() {
    let test = "import cases\nimport extra\nimport shop\n\n\ndef test_it():\n    assert all(shop.has(kind) for kind in cases.ALL)\n";
    let files = [
        ("kinds.py", "KINDS = ['txt']\n"),
        ("plug.py", "import kinds\n\nkinds.KINDS.append('csv')\n"),
        (
            "shop.py",
            "import os\nimport plug\nimport kinds\n\n\ndef has(kind):\n    return kind in kinds.KINDS\n",
        ),
        ("tests/cases.py", "ALL = ['txt']\n"),
        ("tests/extra.py", "import cases\n\ncases.ALL.append('csv')\n"),
        ("tests/test_shop.py", test),
        ("conftest.py", "\n"),
    ];
    let world = project(&[], &files);
    let report = fix(&world, &RUFF, "no_improvement");
    assert_eq!(verdicts(&report), "regression accepted");
    assert!(read_fixed_file(&report, "shop.py").starts_with("import plug\n"));
}

#[test]
fn a_fix_that_leaves_an_import_unused_for_good_is_left_out_by_scans_alone() {
    let code = "from typing import List, Set\n\nA: List[int] = [f'a']\nB: List[int] = []\nC: Set[int] = set()\n";
    let rules = "target-version = 'py310'\nlint.select = ['F', 'UP006']\n";
    let world = project(&[], &[("ruff.toml", rules), ("lib/__init__.py", code)]);
    let (report, runs) = fix_and_count(&world, "no_improvement");
    assert_eq!(
        read_fixed_file(&report, "lib/__init__.py"),
        code.replace("List[int] = [f", "list[int] = [")
    );
    assert_mentions(&report["unresolved"][0]["reason"], "`typing.List` imported but unused");
    assert_eq!(runs, 2);
}

#[test]
fn a_fix_that_adds_a_finding_to_another_file_is_found_by_scans_alone() {
    let world = project(&[], &[("a.py", "A = f'a'\nB = f'b'\nC = f'c'\nD = f'd'\n")]);
    let [_, clean] = scanner_with_results(&world, json!([]));
    world.sh("mv ../canned.sarif ../clean.sarif");
    let [_, dirty] = scanner_with_results(&world, json!([result_at(json!({"uri": "ruff.toml"}))]));
    let toy = format!(
        "if grep -q \"C = f\" a.py; then {} ; else {dirty} ; fi",
        clean.replace("canned", "clean")
    );
    let report = fix(&world, &[RUFF[0], RUFF[1], RUFF[0], &toy], "no_improvement");
    assert_eq!(
        read_fixed_file(&report, "a.py"),
        "A = 'a'\nB = 'b'\nC = f'c'\nD = 'd'\n"
    );
    assert_eq!(verdicts(&report), "accepted");
}

#[test]
fn a_fix_that_waits_for_a_permission_has_no_mark_put_into_its_build_file() {
    let files = [
        ("setup.py", "import os\n"),
        ("a.py", "A = f'a'\n"),
        ("test_a.py", "def test_it():\n    assert __import__('a').A\n"),
    ];
    let world = project(&[], &files);
    let setup = ["--setup-command", "! grep -q autocode setup.py"];
    let report = fix(&world, &[&RUFF[..], &setup].concat(), "manual_work_only");
    assert_eq!(titles(&report["fixes"]["tested"]), ["ruff/F541 a.py R1"]);
}
