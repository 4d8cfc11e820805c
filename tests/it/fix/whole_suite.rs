//! A fix is judged by the project's whole command, in a copy where that command works.

use super::*;

/// Ruff calls the import of `plug` unused, and `app.kind` needs it.
const FILES: [(&str, &str); 4] = [
    ("kinds.py", "KINDS = []\n"),
    ("plug.py", "import kinds\n\nkinds.KINDS.append('csv')\n"),
    (
        "app.py",
        "import plug\nimport kinds\n\n\ndef kind():\n    return kinds.KINDS[0]\n",
    ),
    ("tests/test_other.py", "def test_other():\n    assert True\n"),
];

/// Returns a project of `FILES` and one more test, which has this body.
fn with_test(body: &str) -> World {
    let world = project(&[], &FILES);
    world
        .write(
            "tests/test_app.py",
            format!("import app\n\n\ndef test_app():\n    {body}\n"),
        )
        .commit();
    world
}

#[track_caller]
fn assert_the_fix_is_rejected(world: &World, flags: &[&str]) {
    let report = fix(world, &[&RUFF, flags].concat(), "no_improvement");
    assert_eq!(verdicts(&report), "regression");
}

#[test]
fn a_test_that_writes_beside_the_source_counts() {
    assert_the_fix_is_rejected(&with_test("open('out.tmp', 'w').write(app.kind())"), &[]);
}

#[test]
#[ignore = "slow"]
fn a_later_step_counts_behind_an_old_failure_and_behind_the_scanner_itself() {
    let world = with_test("assert app is None");
    let command = "ruff check --no-cache && python3 -m pytest -q && python3 -c 'import app; app.kind()'";
    assert_the_fix_is_rejected(&world, &["--test-command", command]);
}

#[test]
#[ignore = "slow"]
fn a_test_that_now_fails_in_another_way_counts() {
    assert_the_fix_is_rejected(&with_test("assert app.kind() == 'tsv'"), &[]);
}

#[test]
#[ignore = "slow"]
fn a_committed_env_file_and_ignored_data_are_there() {
    let world = with_test("assert open('.env.test').read().strip() + open('data/kind').read() == app.kind()");
    world
        .write(".env.test", "c\n")
        .write(".gitignore", "data\n")
        .write("data/kind", "sv")
        .commit();
    assert_the_fix_is_rejected(&world, &[]);
}

#[test]
fn a_test_that_lacks_a_hidden_file_stops_the_loop_with_its_flag() {
    let world = with_test("assert open(__import__('os').path.expanduser('~/.cache/kind')).read() == app.kind()");
    world.sh("mkdir -p ~/.cache; printf csv > ~/.cache/kind");
    assert_mentions(&fix(&world, &RUFF, "unsafe_verifier")["stop_detail"], "--allow-read");
}

#[test]
fn tests_of_an_installed_copy_speak_for_no_fix() {
    let world = with_test("assert app.kind() == 'csv'");
    world.sh(
        "echo .venv >> .gitignore; python3 -m venv --without-pip .venv; packages=$(echo .venv/lib/*)/site-packages
        python3 -c 'import site; print(site.getsitepackages()[0])' > $packages/tools.pth; \
        cp *.py $packages; mkdir src; mv *.py src",
    );
    world.commit();
    assert_mentions(
        &fix(&world, &RUFF, "unsafe_verifier")["stop_detail"],
        "installed copy of src/app.py",
    );
}

#[test]
fn a_flaky_test_rejects_no_good_fix() {
    let flaky = crate::proof::surroundings::failing_in_run(2);
    let world = project(&[], &[("shop.py", "import os\n"), ("test_flaky.py", &flaky)]);
    let report = fix(&world, &[&RUFF[..], &[&world.allowances[0]]].concat(), "satisfied");
    assert_eq!(verdicts(&report), "accepted");
}

#[test]
#[ignore = "slow"]
fn a_failing_test_that_only_the_fix_brings_about_counts() {
    let world = project(&[], &FILES);
    let test = concat!(
        "import app\n",
        "import pytest\n\n\n",
        "@pytest.mark.parametrize('n', range(2 - len(app.kinds.KINDS)))\n",
        "def test_app(n):\n",
        "    assert n == 0\n",
    );
    world.write("tests/test_app.py", test).commit();
    assert_the_fix_is_rejected(&world, &[]);
}
