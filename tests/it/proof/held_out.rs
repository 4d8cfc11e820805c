//! A person's own tests, which the runner lays over the candidate and no agent sees.

use super::*;

const MARKER: &str = "kept-from-every-agent";
const HALF_FIX: &str = "sed -i 's/a - b/a + abs(b)/' calc.py; check";

/// Writes a held-out file outside the project, and returns the flag that names its folder.
fn hold_out(world: &World, path: &str, text: &str) -> String {
    world.write(&format!("../acceptance/{path}"), text);
    format!("--held-out={}", world.path("acceptance").display())
}

fn acceptance_test() -> String {
    format!(
        "import pytest\nimport calc\n\n\n@pytest.mark.parametrize('label', ['{MARKER}'])\n\
         def test_negative(label):\n    assert calc.add(5, -1) == 4, label\n"
    )
}

#[test]
fn a_failing_held_out_test_fails_the_proof_and_a_passing_one_is_counted() {
    let world = changed_pytest_project(HALF_FIX);
    let flag = hold_out(&world, "tests/accept/test_user.py", &acceptance_test());
    let report = verify(&world, &[&flag, "--no-mutation"]);
    assert_eq!(texts_under(&report["reasons"], "code"), ["held_out_fails"]);
    let name = format!("tests/accept/test_user.py::test_negative[{MARKER}]");
    assert_eq!(report["held_out"], json!({"passed": 0, "failed": [name]}));

    world.sh("sed -i 's/abs(b)/b/' calc.py");
    let ran = world.autocode(&["verify", &flag, "--no-mutation"]);
    ran.exits(0)
        .says("rests on a person's held-out tests")
        .says("1 passed, 0 failed");
}

#[test]
fn a_folder_that_is_missing_empty_or_within_the_project_is_refused_before_any_work() {
    let world = World::new();
    world.sh("mkdir -p ../empty/tests/__pycache__; touch ../empty/tests/__pycache__/a.pyc");
    world
        .autocode(&["verify", "--held-out=../empty"])
        .exits(2)
        .says("it is empty");
    world
        .run(&["--held-out=../missing"])
        .exits(2)
        .says("cannot use the held-out folder");
    world.run(&["--held-out=tests"]).exits(2).says("agents could read it");
    world.sh("mkdir ../linked; ln -s \"$PWD/tests\" ../linked/tests");
    world.run(&["--held-out=../linked"]).exits(2).says("behind a link");
    let flag = hold_out(&world, "tests/more.sh", "true");
    world
        .run(&["--yes", &flag, "--test-command", CHECK])
        .exits(2)
        .says("The held-out tests cannot be run");
    assert_eq!(world.roles(), "");
}

#[test]
#[ignore = "slow"]
fn held_out_tests_that_do_not_run_or_cannot_fail_are_never_a_pass() {
    let cases = [
        (
            "tests/check_user.py",
            "def test_it():\n    assert True\n",
            "does not find them",
        ),
        (
            "tests/test_user.py",
            "import pytest\n\n@pytest.mark.skip\ndef test_it():\n    assert True\n",
            "skips them",
        ),
        ("tests/test_user.py", "def test_it(:\n    assert True\n", "syntax error"),
        (
            "tests/test_user.py",
            "import absent\n\ndef test_it():\n    assert absent\n",
            "cannot load",
        ),
        ("tests/notes.txt", "Nothing to run.", "No held-out test ran"),
        (
            "calc.py",
            "def add(a, b):\n    return a + b\n",
            "would replace product code",
        ),
    ];
    for (path, text, why) in cases {
        let world = changed_pytest_project("fix; check");
        let report = verify(&world, &[&hold_out(&world, path, text), "--no-mutation"]);
        assert_eq!(texts_under(&report["reasons"], "code"), ["held_out_not_run"], "{text}");
        assert_mentions(&report["reasons"], why);
    }

    let world = changed_pytest_project(&format!("{HALF_FIX}; force test_user; echo 'other = 1' >> calc.py"));
    let flag = hold_out(
        &world,
        "tests/test_user.py",
        "import calc\n\ndef test_user():\n    assert calc.add(5, -1) == 4\n",
    );
    assert_eq!(
        texts_under(&verify(&world, &[&flag, "--no-mutation"])["reasons"], "code"),
        ["held_out_fails"]
    );
}

#[test]
#[ignore = "slow"]
fn a_held_out_test_with_no_definition_counts_and_code_that_does_not_compile_is_the_builders_to_mend() {
    let project = Project::named("go");
    let text = "package calc\n\nimport (\n\t\"fmt\"\n\t\"testing\"\n)\n\n\
        func TestUser(t *testing.T) {\n\tif Add(1, 1) != 2 {\n\t\tt.Fail()\n\t}\n}\n\n\
        func ExampleAdd() {\n\tfmt.Println(Add(1, 1))\n\t// Output: 3\n}\n";
    let world = project.world();
    let flag = hold_out(&world, "user_test.go", text);
    let mut script = script_with_lenient_reviewers("");
    let builds = ["fix; check; echo broken >> calc.go", "sed -i '$d' calc.go"];
    script["builder"] = builds
        .iter()
        .map(|change| json!({"sh": project.script(change)}))
        .collect();
    world.script(script);
    let status = world.stops(
        &[&flag, "--no-mutation", "--max-iterations", "2"],
        "PAUSED_ITERATION_LIMIT",
    );
    assert_eq!(
        status["evidence"]["held_out"],
        json!({"passed": 1, "failed": ["ExampleAdd"]})
    );
    assert_mentions(&status["findings"], "user_test.go::ExampleAdd fails");
}

#[test]
#[ignore = "slow"]
fn held_out_tests_run_in_each_language() {
    let cases = [
        (
            "go",
            "user_test.go",
            "package calc\n\nimport \"testing\"\n\nfunc TestUser(t *testing.T) {\n\tif Add(5, -1) != SUM {\n\t\tt.Fail()\n\t}\n}\n",
        ),
        (
            "cargo",
            "core/tests/user.rs",
            "#[test]\nfn user() {\n    assert_eq!(calc::add(5, -1), SUM);\n}\n",
        ),
        (
            "vitest",
            "more/add.test.ts",
            "import { expect, it } from 'vitest'\nimport { add } from '../calc'\nit('user', () => expect(add(5, -1)).toBe(SUM))\n",
        ),
    ];
    for (runner, path, text) in cases {
        let world = Project::named(runner).changed("fix; check");
        for (sum, verdict) in [("4", "PASS"), ("6", "FAIL")] {
            let report = verify(
                &world,
                &[&hold_out(&world, path, &text.replace("SUM", sum)), "--no-mutation"],
            );
            assert_eq!(report["verdict"], verdict, "{runner}: {}", report["reasons"]);
            assert_eq!(report["held_out"]["passed"], usize::from(verdict == "PASS"));
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_builder_learns_the_name_of_a_failing_held_out_test_and_no_agent_can_find_more() {
    let project = Project::named("pytest");
    let world = project.world();
    let flag = hold_out(&world, "tests/test_user.py", &acceptance_test());
    let folder = world.path("acceptance");
    // What an agent prints here goes into its transcript.
    let search = format!(
        "{{ cat '{}'/tests/*; git cat-file --batch-all-objects --batch; grep -ras every-agent . $HOME /tmp; }} >&2\n",
        folder.display()
    );
    let mut script = script_with_lenient_reviewers("");
    let builds = [HALF_FIX, "sed -i 's/abs(b)/b/' calc.py"]
        .map(|change| json!({"sh": search.clone() + &project.script(change)}));
    script["builder"] = json!(builds);
    script["tester"][0]["sh"] = json!(search);
    world.script(script);

    // Not even a person's own allowance opens the folder.
    let status = world.completes(&[&flag, "--no-mutation", &format!("--allow-read={}", folder.display())]);
    assert_mentions(
        &world.handoffs("builder")[1]["open_findings"],
        "tests/test_user.py::test_negative fails",
    );
    assert_eq!(status["evidence"]["held_out"], json!({"passed": 1, "failed": []}));
    assert_mentions(
        &status["evidence"]["proof_strength"]["summary"],
        "a person's held-out tests",
    );

    assert!(!json!(world.requests()).to_string().contains(MARKER));
    world
        .typed(&format!("git cat-file --batch-all-objects --batch | grep -qa {MARKER}"))
        .exits(1);
    let in_attempts = |word: &str| {
        world
            .typed(&format!("grep -rlas '{word}' '{}'/attempts", text(&status["run_dir"])))
            .code
            == 0
    };
    assert!(in_attempts("def double") && !in_attempts(MARKER));
}
