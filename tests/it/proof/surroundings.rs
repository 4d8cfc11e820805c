//! What a proof makes of flaky tests, caches on disk, and servers outside its sandbox.

use std::net::TcpListener;

use super::*;

/// Returns the source of a test that fails only in its run of this number, counted from 1.
pub fn failing_in_run(number: usize) -> String {
    format!(
        "import os\n\
         def test_flaky():\n    \
         with open(os.environ['WORLD'] + '/stage/count', 'a') as count:\n        \
         count.write('x')\n        \
         assert count.tell() != {number}\n"
    )
}

/// Does a whole run in a project with a flaky test, which is either in the base or added by the Builder.
fn run_with_flaky_test(project: &Project, is_old: bool) -> World {
    let world = project.world();
    world.sh("git rm -q pyproject.toml");
    let mut builder = project.script("fix; check");
    // Only the runs of plain checks are counted, and none of the preflight or a proof.
    let failing_in_first_check = failing_in_run(1).replace(
        "():\n",
        "():\n    if 'autocode_pytest' in os.sys.modules:\n        return\n",
    );
    if is_old {
        world.write("tests/test_flaky.py", failing_in_first_check);
    } else {
        fs::write(world.path("stage/new.py"), failing_in_first_check).unwrap();
        builder += "; cp $WORLD/stage/new.py tests/test_flaky.py";
    }
    world.commit();
    world.script(script_with_lenient_reviewers(&builder)).run(&[
        "--yes",
        "--max-iterations=1",
        "--no-mutation",
        "--check=python -m pytest -q tests",
    ]);
    world
}

#[test]
#[ignore = "slow"]
fn an_old_flaky_test_fails_no_check_of_a_run_and_a_new_one_does() {
    let project = Project::named("pytest");
    let world = run_with_flaky_test(&project, true);
    world.is("COMPLETE");
    assert_mentions(
        &world.evidence()["not_verified"],
        "These old tests are flaky: tests/test_flaky.py::test_flaky",
    );
    assert_eq!(
        run_with_flaky_test(&project, false).status()["evidence"]["check_replay"]["verdict"],
        "FAIL"
    );
}

#[test]
#[ignore = "slow"]
fn a_change_that_makes_a_steady_test_flaky_does_not_pass() {
    let world = changed_pytest_project(":");
    world.write(
        "tests/test_steady.py",
        "import calc\ndef test_steady():\n    assert calc.is_ready()\n",
    );
    world
        .write("calc.py", world.read("calc.py") + "def is_ready():\n    return True\n")
        .commit();
    world.sh(&Project::named("pytest").script("fix; check"));
    let by_turns = "import os\n    with open(os.environ['WORLD'] + '/stage/count', 'a') as count:\n        \
                    return count.write('x') and count.tell() % 2 == 0";
    world.write("calc.py", world.read("calc.py").replace("return True", by_turns));
    let report = verify(&world, &["--no-mutation", &world.allowances[0]]);
    assert_mentions(
        &report["reasons"],
        "test_steady passes every run on the base, and has become flaky",
    );
}

#[test]
#[ignore = "slow"]
fn a_server_or_a_folder_that_only_a_setting_names_is_out_of_reach() {
    in_pid_namespace(|| {
        let _server = TcpListener::bind("127.0.0.1:5432").unwrap();
        let mut world = Project::named("pytest").world();
        world.sh("mkdir ~/corpus");
        let corpus = world.path("home/corpus").display().to_string();
        world.env.push(("CORPUS".into(), corpus.clone()));
        let tests = concat!(
            "import os, socket, pytest\n",
            "def test_store():\n",
            "    socket.create_connection(('localhost', int(open('port.txt').read())))\n",
            "@pytest.mark.skipif(not os.path.isdir(os.environ['CORPUS']), reason='none')\n",
            "def test_corpus():\n",
            "    pass\n",
        );
        world
            .write("tests/test_store.py", tests)
            .write("port.txt", "5432")
            .commit();
        world.sh(&Project::named("pytest").script("fix; check"));
        let reasons = verify(&world, &["--no-mutation"])["reasons"].take();
        assert_mentions(&reasons, "--allow-check-host localhost:5432");
        assert_mentions(&reasons, &format!("--allow-read {corpus}"));
    });
}

#[test]
#[ignore = "slow"]
fn a_result_that_is_cached_on_disk_hides_no_mutant() {
    let world = Project::named("pytest").world();
    let fees = concat!(
        "import os\n\n",
        "def fee(weight):\n",
        "    if not os.path.exists('cache'):\n",
        "        spare = 1 + 1\n",
        "        open('cache', 'w').write(str(weight * 3 + 4))\n",
        "    return int(open('cache').read())\n",
    );
    world.write("fees.py", fees).write(
        "tests/test_fees.py",
        "import fees\ndef test_fee():\n    assert fees.fee(2) == 10\n",
    );
    let survivors = verify(&world, &[])["mutation_check"]["survived"].take();
    assert!(!items(&survivors).is_empty(), "{survivors:#}");
    assert!(items(&survivors).iter().all(|one| one["line"] == 5), "{survivors:#}");
}

#[test]
#[ignore = "slow"]
fn a_server_on_this_machine_is_named_with_the_flag_that_reaches_it() {
    in_pid_namespace(|| {
        let _server = TcpListener::bind("127.0.0.1:5432").unwrap();
        let world = Project::named("unittest").world();
        let test = concat!(
            "import socket, unittest, calc\n",
            "class Store(unittest.TestCase):\n",
            "    def test_saves(self):\n",
            "        socket.create_connection(('127.0.0.1', 5432)).close()\n",
            "        self.assertEqual(calc.add(3, 1), 2)\n",
        );
        world.write("tests/test_store.py", test).commit();
        world.sh(&Project::named("unittest").script("fix; check"));
        world
            .autocode(&["verify"])
            .exits(2)
            .says("1 test could say nothing")
            .says("--allow-check-host localhost:5432");
        let report = verify(&world, &["--allow-check-host", "localhost:5432"]);
        assert_eq!(report["regressions"], json!(["tests.test_store.Store.test_saves"]));
    });
}

#[test]
#[ignore = "slow"]
fn a_passing_test_that_may_return_early_is_out_of_reach_only_if_it_names_the_server() {
    in_pid_namespace(|| {
        let _server = TcpListener::bind("127.0.0.1:5432").unwrap();
        let reasons_with = |port: &str| {
            let world = Project::named("unittest").world();
            let test = format!(
                "import socket, unittest
class Store(unittest.TestCase):
    def test_saves(self):
        own = socket.create_server(('127.0.0.1', 0))
        if socket.socket().connect_ex(('127.0.0.1', {port})):
            return
        self.assertTrue(own.accept())
"
            );
            world
                .write("tests/test_store.py", &test)
                .write("port.txt", "5432")
                .commit();
            world.sh(&Project::named("unittest").script("fix; check"));
            verify(&world, &["--no-mutation"])["reasons"].take()
        };
        assert_eq!(reasons_with("own.getsockname()[1]"), json!([]));
        assert_mentions(&reasons_with("5432"), "--allow-check-host localhost:5432");
    });
}

#[test]
#[ignore = "slow"]
fn the_first_screen_counts_silent_tests_and_puts_proven_ones_ahead_of_skipped_ones() {
    let world = changed_pytest_project("fix; check");
    let skipped =
        "import pytest\n@pytest.mark.skip\n@pytest.mark.parametrize('n', range(12))\ndef test_a(n):\n    pass\n";
    world.write("tests/test_aa.py", skipped);
    world
        .write("tests/test_old_skip.py", skipped)
        .sh("git add tests/test_old_skip.py; git commit -qm Skip");
    let screen = world.autocode(&["verify", "--no-mutation"]).exits(0);
    screen
        .says("12 tests could say nothing")
        .says("after proven fails ×3 passes ×3 tests/test_add.py::test_add not run");
}

#[test]
#[ignore = "slow"]
fn a_rewritten_test_shows_both_assertions_and_the_flag_that_accepts_it() {
    let world = changed_pytest_project("spoil; sed -i 's/== 8/== 12/' tests/test_old.py");
    let screen = world.autocode(&["verify", "--no-mutation"]).exits(2);
    screen
        .says("Old: assert double(4) == 8 New: assert double(4) == 12")
        .says("--allow-test-change tests/test_old.py::test_double");
}
