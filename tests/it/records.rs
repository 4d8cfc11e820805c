//! A run's record outlives what people do to their checkout.

use std::process::Stdio;

use serde_json::json;

use crate::proof::with_tools;
use crate::world::*;

#[test]
fn git_clean_under_a_live_run_loses_nothing() {
    let world = World::new();
    let mut run = world
        .script(json!({"builder": [{"sh": format!("{FIX}; {}", hold("building"))}]}))
        .spawn(&["--yes"]);
    world.wait_for("building");
    world.sh("git clean -ffdxq; test ! -e .autocode");
    world.is("RUNNING");
    world.write("../go", "");
    assert!(run.wait().unwrap().success());

    let status = world.is("COMPLETE");
    assert_eq!(
        world.sh("grep -c 'C1 |' .autocode/runs/*/evidence.md; git status --porcelain"),
        "1\n"
    );
    world.sh("git clean -ffdxq");
    world
        .typed(&format!(
            "cd /; autocode merge --run-dir '{}'",
            text(&status["run_dir"])
        ))
        .exits(0);
    assert_eq!(world.read("src/add.sh"), FIXED);
}

#[test]
fn git_clean_loses_no_investigation() {
    let world = crate::investigation::pendulum();
    world.commit();
    let mut run = world.command(AUTOCODE);
    run.args(["investigate", "run", "pendulum", "--json"])
        .args(world.stepping(json!([crate::investigation::last_turn()])));
    let job = Ran::from(run.output().unwrap()).exits(0).json();
    world.sh("git clean -ffdxq; mv $WORLD/project $WORLD/moved; mkdir $WORLD/project");
    let artifact = format!(
        "cd ../moved; autocode investigate artifact {} workflow/swings.csv",
        text(&job["id"])
    );
    assert_eq!(world.sh(&artifact), world.read("../moved/pendulum/swings.csv"));
}

#[test]
#[ignore = "slow"]
fn a_checkout_that_is_renamed_at_each_stop_goes_on() {
    for flags in [&[][..], &["--in-place"], &["--setup-command", "mkdir -p deps"]] {
        let mut world = World::new();
        world
            .write("draft", "untracked")
            .run(&[flags, &["--yes", "--pause-after-stage"]].concat())
            .exits(2);
        for number in 1..=5 {
            let moved = world.path(&format!("moved-{number}"));
            std::fs::rename(&world.project, &moved).unwrap();
            world.project = moved;
            world
                .autocode(&["resume", "--pause-after-stage"])
                .exits(if number < 5 { 2 } else { 0 });
        }
        world.autocode(&["merge"]).exits(0);
        assert_eq!(world.roles(), EACH_ROLE_ONCE);
        assert_eq!(world.read("src/add.sh"), FIXED);
    }
}

#[test]
fn garbage_collection_during_a_proof_breaks_nothing_and_the_proof_leaves_no_ref() {
    let world = with_tools(&[]);
    world.write("calc.py", "def add(a, b):\n    return a - b\n").commit();
    let test = "import unittest, calc\n\
                class T(unittest.TestCase):\n    def test_add(self):\n        assert calc.add(2, 3) == 5\n";
    world
        .write("calc.py", "def add(a, b):\n    return a + b\n")
        .write("test_add.py", test);
    // Each run of the suite waits until the garbage has been collected.
    let waits =
        "touch $WORLD/stage/waiting; while [ -e $WORLD/stage/waiting ]; do sleep 0.01; done; python -m unittest";
    let mut verify = world.command(AUTOCODE);
    verify.args(["verify", "--no-mutation", "--test-command", waits, &world.allowances[0]]);
    let mut verify = verify.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut collections = 0;
    while verify.try_wait().unwrap().is_none() {
        // This prints one character if it has collected the garbage, and nothing otherwise.
        let printed =
            world.sh("[ ! -e ../stage/waiting ] || { git gc -q --prune=now; rm ../stage/waiting; echo; }; sleep 0.02");
        collections += printed.len();
    }
    Ran::from(verify.wait_with_output().unwrap()).exits(0).says("PASS");
    assert!(collections >= 2);
    assert_eq!(world.sh("git for-each-ref refs/autocode"), "");
}
