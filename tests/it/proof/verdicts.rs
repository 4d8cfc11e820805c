//! What `verify` reports, and how its flags change that.

use super::*;

#[test]
fn one_screen_shows_each_test_what_is_uncovered_and_what_survived_and_the_checkout_stays() {
    let world = changed_pytest_project(
        r"check; sed -i 's/    return a - b/    if a > 100:\n        return None\n    return a + b/' calc.py",
    );
    let look = "git status --porcelain --ignored; git for-each-ref; cat .git/index calc.py";
    let before = world.sh(look);
    let screen = world
        .autocode(&["verify"])
        .exits(0)
        .says("PASS: 1 test proves the change");
    screen
        .says("proven fails ×3 passes ×3 tests/test_add.py::test_add")
        .says("Uncovered calc.py:3")
        .says("1 caught, 2 survived")
        .says("+ if a >= 100:");
    assert_eq!(world.sh(look), before);
    world
        .autocode(&["verify", "--markdown", "--no-mutation"])
        .exits(0)
        .says("| tests/test_add.py::test_add | proven | fails ×3 | passes ×3 |");
}

#[test]
#[ignore = "slow"]
fn a_branch_is_proven_from_its_merge_base_with_the_bases_settings() {
    let world = changed_pytest_project("mkdir .autocode; echo 'checks = [\"test -e NEWS\"]' > .autocode/config.toml");
    world.commit();
    world.sh(&Project::named("pytest").script(
        "git switch -qc work; fix; check; : > .autocode/config.toml; git add .; git commit -qm Fix; git switch -q main",
    ));
    let report = verify(
        &world,
        &["--candidate", "work", "--test", "test_add", "--guard", "test_double"],
    );
    assert_eq!(tests_with_result(&report, "proven"), ["test_add"]);
    assert_eq!(tests_with_result(&report, "passes_on_base"), ["test_double"]);
    assert_eq!(texts_under(&report["reasons"], "code"), ["check_fails"]);
}

#[test]
#[ignore = "slow"]
fn the_markdown_of_a_regression_has_the_failing_tests_message() {
    changed_pytest_project("fix; check; spoil")
        .autocode(&["verify", "--markdown", "--no-mutation"])
        .exits(1)
        .says("assert 12 == 8");
}

#[test]
#[ignore = "slow"]
fn a_named_test_must_exist_and_fail_on_the_base() {
    let report = verify(
        &changed_pytest_project("fix; check"),
        &["--test", "test_double", "--test", "test_missing", "--guard", "test_add"],
    );
    assert_eq!(
        texts_under(&report["reasons"], "code"),
        ["not_run", "passes_on_base", "test_fails"]
    );
}

#[test]
#[ignore = "slow"]
fn a_weakened_test_needs_leave_and_a_refactoring_needs_no_proven_test() {
    let world = changed_pytest_project("spoil; sed -i 's/== 8/== 12/' tests/test_old.py");
    assert_eq!(verify(&world, &["--no-mutation"])["verdict"], "UNVERIFIED");
    for leave in ["tests/test_old.py::test_double", "./tests/test_old.py"] {
        assert_eq!(
            verify(&world, &["--no-mutation", "--allow-test-change", leave])["verdict"],
            "PASS"
        );
    }
    world.sh("git checkout -q .; sed -i 's/a [*] 2/a + a/' calc.py");
    assert_eq!(verify(&world, &["--preserve"])["verdict"], "PASS");
}

#[test]
#[ignore = "slow"]
fn an_old_failure_and_a_flaky_test_are_listed_and_do_not_block() {
    let world = changed_pytest_project(":");
    // It fails on its first run, which is the candidate's.
    let flaky = concat!(
        "import os\n",
        "def test_broken():\n",
        "    assert False\n",
        "def test_flaky():\n",
        "    with open(os.environ['WORLD'] + '/stage/count', 'a') as count:\n",
        "        count.write('x')\n",
        "        assert count.tell() != 1\n",
    );
    world
        .write("tests/test_bad.py", flaky)
        .write("tests/test_gone.py", "import no_such_module")
        .commit();
    world.sh(&Project::named("pytest").script("fix; check"));
    let report = verify(&world, &["--no-mutation", &world.allowances[0]]);
    assert_eq!(report["verdict"], "PASS");
    assert_eq!(report["flaky"], json!(["tests/test_bad.py::test_flaky"]));
    assert_eq!(
        report["preexisting_failures"],
        json!(["tests/test_gone.py", "tests/test_bad.py::test_broken"])
    );
}

#[test]
fn a_failing_test_cannot_be_dropped_and_a_table_can_be_renumbered() {
    let world = changed_pytest_project(":");
    let table =
        "import pytest\n@pytest.mark.parametrize('a, b', [([1], 1)])\ndef test_table(a, b):\n    assert a[0] == b\n";
    world
        .write("tests/test_table.py", table)
        .write("tests/test_bad.py", "def test_bad():\n    assert False\n")
        .commit();
    world
        .write("tests/test_table.py", table.replace("[([1]", "[([2], 2), ([1]"))
        .sh("rm tests/test_bad.py");
    let report = verify(&world, &["--preserve"]);
    assert_eq!(
        texts_under(&report["reasons"], "message"),
        ["tests/test_bad.py::test_bad failed on the base, and is now skipped or gone."]
    );
}

#[test]
#[ignore = "slow"]
fn a_doctest_may_be_reworded_and_may_not_follow_the_code() {
    let world = changed_pytest_project(r"sed -i 's/-x/--doctest-modules/' pyproject.toml");
    world
        .write(
            "half.py",
            "def half(a):\n    '''\n    >>> half(4)\n    2\n    '''\n    return a // 2\n",
        )
        .commit();
    world.sh("sed -i 's/half(4)/half(5)/' half.py");
    assert_eq!(verify(&world, &["--preserve"])["verdict"], "PASS");
    world.sh("sed -i 's/  2$/  1/; s,// 2,// 3,' half.py");
    assert_mentions(
        &verify(&world, &["--preserve"])["reasons"],
        "half.py::half.half was edited",
    );
}

#[test]
#[ignore = "slow"]
fn a_pass_that_rests_on_a_count_of_calls_is_unstable() {
    let world = Project::named("unittest").changed("check");
    let lucky = "with open(os.environ['WORLD'] + '/stage/count', 'a') as count:\n        count.write('x' * b)\n        \
                 return a + b * (count.tell() == b)";
    world.write(
        "calc.py",
        format!("import os\n{}", world.read("calc.py").replace("return a - b", lucky)),
    );
    assert_mentions(
        &verify(&world, &[&world.allowances[0]])["reasons"],
        "passes, fails, fails",
    );
}

#[test]
#[ignore = "slow"]
fn a_test_that_cannot_import_says_so_and_its_neighbours_are_judged_by_themselves() {
    let world = changed_pytest_project("idle; sed -i 's/import double/import double, other/' tests/test_old.py");
    world.sh(concat!(
        r"printf 'def test_other():\n    assert other(1) == 2\n",
        r"def test_idle():\n    assert double(1) == 2\n'",
        r" >> tests/test_old.py",
    ));
    let report = verify(&world, &["--no-mutation", "--guard", "test_double"]);
    assert_eq!(text(&report["verdict"]), "PASS");
    assert_eq!(tests_with_result(&report, "proven"), ["tests/test_old.py::test_other"]);
    assert_mentions(&report["tests"][0]["note"], "cannot import name 'other'");
}

#[test]
#[ignore = "slow"]
fn work_in_an_ignored_module_is_not_proven_and_a_special_case_is_pointed_out() {
    let world =
        changed_pytest_project("check; echo 'def total(a, b): return a + b' > hidden.py; echo hidden.py >> .gitignore");
    world.sh("sed -i '1i import hidden' calc.py; sed -i 's/a - b/5 if a == 2 else hidden.total(a, b)/' calc.py");
    let report = verify(&world, &[]);
    assert_eq!(texts_under(&report["reasons"], "code"), ["ignored_dependency"]);
    assert_eq!(texts_under(&report["audit"], "kind"), ["test_literal"]);
}

#[test]
#[ignore = "slow"]
fn each_language_of_a_repository_has_its_suite() {
    let world = changed_pytest_project(":");
    let node = Project::named("node");
    for (path, text) in &node.base {
        world.write(&format!("web/{path}"), text);
    }
    world.commit();
    world.sh(&Project::named("pytest").script("fix; check"));
    world.sh(&node.script("cd web; fix; check"));
    let report = verify(&world, &["--no-mutation"]);
    assert_eq!(
        tests_with_result(&report, "proven"),
        ["add > sums é", "tests/test_add.py::test_add"]
    );
    assert_eq!(report["counts"]["candidate"]["passed"], 4);
    assert_eq!(report["diff_coverage"]["covered_lines"], 2);
}

#[test]
fn any_runner_serves_that_writes_junit_xml_and_c8_measures_it() {
    let mut project = Project::named("node");
    project.programs.push("c8".into());
    let command = "node --test --test-reporter=junit --test-reporter-destination={junit}";
    let report = verify(
        &project.changed("fix; check"),
        &["--test-command", command, "--no-mutation"],
    );
    assert_eq!(text(&report["verdict"]), "PASS");
    assert_eq!(tests_with_result(&report, "proven"), ["test.sums é"]);
    assert_eq!(report["diff_coverage"]["tools"], json!(["c8"]));
    assert_eq!(report["diff_coverage"]["covered_lines"], 1);
}

#[test]
fn with_no_sandbox_it_runs_nothing_unless_the_flag_is_given() {
    let world = Project::named("unittest").changed("fix; check").without_any_sandbox();
    world
        .autocode(&["verify"])
        .exits(2)
        .says("none was run")
        .says("--allow-uncontained-tools");
    world
        .autocode(&["verify", "--allow-uncontained-tools"])
        .exits(0)
        .says("without containment")
        .says("PASS");
}

#[test]
#[ignore = "slow"]
fn a_go_package_may_move_and_a_named_subtest_cannot_be_forced() {
    let project = Project::named("go");
    assert_eq!(
        verify(&project.changed("mkdir inner; mv *.go inner"), &["--preserve"])["verdict"],
        "PASS"
    );
    let forces = project.changes["forced_pass"]["prints_a_pass_from_test_main"]
        .replace(r#"{"TestAdd", "#, r#"{"TestAdd", "TestAdd/one", "#);
    let report = verify(&project.changed(&forces), &["--test", "TestAdd/one", "--no-mutation"]);
    assert_eq!(texts_under(&report["reasons"], "code"), ["forced_pass"]);
}

#[test]
#[ignore = "slow"]
fn neither_a_manifest_nor_a_readme_takes_an_old_rust_test_away_and_stray_output_fails_none() {
    let project = Project::named("cargo");
    let world = project.changed(
        r#"mkdir core/tests; echo '#[test] fn old() { assert_eq!(calc::add(3, 1), 2) }' > core/tests/api.rs
        printf '```\nassert_eq!(calc::add(3, 2), 1);\n```\n' > core/README.md; sed -i '1i #![doc = include_str!("../README.md")]' $lib"#,
    );
    world.commit();
    world.sh(&project.script(
        r#"fix; check 'std::io::Write::write_all(&mut std::io::stderr(), b"INFO\n").ok(); assert_eq!(add(2, 3), 5)'
        echo '#[test] fn old() {}' > core/gutted.rs; printf '[[test]]\nname = "api"\npath = "gutted.rs"\n' >> core/Cargo.toml
        sed -i 's/, 1);/, 5);/' core/README.md"#,
    ));
    let report = verify(
        &world,
        &["--no-mutation", "--test-command", "cargo test -- --test-threads=1"],
    );
    assert_eq!(texts_under(&report["reasons"], "code"), ["test_changed"; 2]);
    // The README's new example fails on the old code, so it proves the change too.
    assert_eq!(
        tests_with_result(&report, "proven"),
        ["core/src/lib.rs -", "tests::adds"]
    );
}
