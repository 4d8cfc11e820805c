//! A bug is reproduced for the runner before anyone plans its fix.

use super::*;

const BUGFIX: &str = "--workflow=bugfix";
const TEST: &str = "tests.test_add.T.test_it";

/// Returns a Reproducer's step that runs `sh` and reports that it has reproduced the bug.
fn reproducer_step(sh: &str) -> Value {
    let report = json!({
        "status": "REPRODUCED",
        "summary": "It subtracts.",
        "tests": ["test_add"],
        "cause": [at("calc.py", 2, "a - b")],
    });
    json!({"sh": sh, "report": report})
}

/// Returns the calculator project with the script of a successful bugfix, altered by `changes`.
fn scripted(changes: Value) -> World {
    let script = json!({
        "contract": contract_for(&["calc.py", "tests/test_add.py"], SUITE),
        "reproducer": [reproducer_step(&shows_the_bug())],
        "builder": [{"sh": FIX_ADD}],
        "tester": [{"run": [SUITE]}],
    });
    let world = calculator();
    world.script(with(script, changes));
    world
}

#[test]
fn a_small_fix_is_reproduced_without_the_reproducers_own_mend_and_approved_by_policy() {
    let world = scripted(json!({"/reproducer/0": reproducer_step(&(shows_the_bug() + FIX_ADD))}));
    world
        .run(&[BUGFIX])
        .exits(0)
        .says(&format!("reproduced the bug: {TEST}"))
        .says("by policy (a small fix), not a person");
    assert_eq!(world.roles(), format!("reproducer {EACH_ROLE_ONCE}"));
    let told = &world.handoffs("planner")[0]["reproduction"];
    assert_mentions(&told["failures"][0]["output"], "-1 != 5");
    assert_eq!(told["product_changes_left_out"], "calc.py");

    let status = world.is("COMPLETE");
    let approval = &status["approvals"][0];
    let proven = &status["evidence"]["named_proof"]["tests"][0];
    assert_eq!(approval["by_policy"], true);
    assert_eq!(approval["small_fix"], true);
    assert_eq!(approval["by"], Value::Null);
    assert_eq!(proven["name"], TEST);
    assert_eq!(proven["result"], "proven");
    assert_eq!(status["conclusion"], Value::Null);
    assert_mentions(
        &read_run_file(&world, "evidence.md").into(),
        "fail each time, before any fix",
    );
    let refs = world.sh("git for-each-ref");
    world.autocode(&["replay"]).exits(0).says("SAME");
    assert_eq!(world.sh("git for-each-ref"), refs);
    world.autocode(&["merge"]).exits(0);
    assert_eq!(
        world.sh("git log -2 --format= --name-only"),
        "calc.py\ntests/test_add.py\n"
    );
}

#[test]
fn a_failure_that_the_runner_does_not_see_is_not_reproduced_and_changes_nothing() {
    let tries = [
        write_test_command("add", "self.assertEqual(calc.add(2, 0), 2)"),
        format!("{}echo 'import nowhere' >> tests/test_add.py", shows_the_bug()),
        write_test_command(
            "add",
            "import os; first = not os.path.exists(m := os.environ['WORLD'] + '/stage/m'); open(m, 'w'); \
             assert not first",
        ),
        shows_the_bug(),
    ];
    let world = scripted(json!({"/reproducer": tries.iter().map(|sh| reproducer_step(sh)).collect::<Value>()}));
    world
        .run(&[BUGFIX, "--in-place"])
        .exits(0)
        .says("COMPLETE (not reproduced)")
        .says("does not fail every time");
    let refusals: Vec<_> = world
        .handoffs("reproducer")
        .iter()
        .map(|told| told["last_try"]["objections"].clone())
        .collect();
    assert_mentions(&refusals[1], "passes on the untouched product");
    assert_mentions(&refusals[2], "nowhere");
    assert_eq!(world.roles(), "reproducer reproducer reproducer");
    assert_eq!(world.sh("git status -s"), "");
    assert_eq!(world.evidence()["conclusion"], "not_reproduced");
    world.autocode(&["merge"]).exits(2).says("changed nothing");

    // In a person's checkout no policy approves.
    world
        .autocode(&["revise", "--feedback", "Try 2 and 3"])
        .exits(2)
        .says(&format!("{TEST} fails now"));
    assert_eq!(world.handoffs("reproducer")[3]["feedback"], json!(["Try 2 and 3"]));
    assert_eq!(world.sh("git status -s"), "?? tests/test_add.py\n");
}

#[test]
#[ignore = "slow"]
fn a_reproduction_may_not_rest_on_what_the_runner_leaves_out_nor_touch_more_than_tests() {
    for (sh, objection) in [
        (
            format!("echo 4 > n.txt; {}", write_test_command("add", "open('n.txt')")),
            "It fails only for lack of n.txt",
        ),
        (
            shows_the_bug() + "rm tests/test_old.py",
            "must leave tests/test_old.py as it was",
        ),
        (
            shows_the_bug() + "echo '[project]' > pyproject.toml",
            "must leave pyproject.toml as it was",
        ),
    ] {
        scripted(json!({"/reproducer/0": reproducer_step(&sh)}))
            .run(&[BUGFIX])
            .exits(0)
            .says("(not reproduced)")
            .says(objection);
    }
}

#[test]
fn a_suite_that_is_named_late_starts_the_reproduction_over_and_one_that_failed_anyway_needs_a_person() {
    let world = World::new();
    let report = json!({"status": "REPRODUCED", "summary": "It subtracts.", "cause": [at("./src/add.sh", 1, "$1")]});
    world.script(json!({"reproducer": [{"report": report}], "contract": contract_for(&["src/add.sh"], CHECK)}));
    world
        .run(&[BUGFIX])
        .exits(0)
        .says("(not reproduced)")
        .says("resume --test-command");
    world
        .autocode(&["resume", "--test-command", CHECK])
        .exits(2)
        .says("The fix must make all of it pass");
}

#[test]
fn a_reproducer_may_say_that_it_found_no_bug() {
    let gives_up = json!({"sh": FIX_ADD, "report": {"status": "NOT_REPRODUCED", "summary": "It adds for me."}});
    let world = scripted(json!({"/reproducer/0": gives_up}));
    world
        .run(&[BUGFIX])
        .exits(0)
        .says("It adds for me.")
        .says("does not show that there is none");
    let status = world.is("COMPLETE");
    assert_eq!(status["conclusion"], "not_reproduced");
    assert_eq!(status["approvals"], json!([]));
    assert_eq!(status["unproven"], false);
    assert_eq!(world.sh(&format!("git diff HEAD {}", text(&status["branch"]))), "");
}

#[test]
#[ignore = "slow"]
fn a_builder_cannot_bend_the_reproduction_to_a_wrong_fix() {
    let bends = format!(
        "sed -i 's/a - b/a + 2 * b/' calc.py; {}",
        write_test_command("add", "self.assertEqual(calc.add(2, 3), 8)")
    );
    let world = scripted(json!({"/builder/0/sh": bends}));
    let status = world.stops(&[BUGFIX, "--max-iterations=1"], "PAUSED_ITERATION_LIMIT");
    assert_mentions(
        &status["findings"],
        "still fails, as it was written to reproduce the bug",
    );
}

#[test]
#[ignore = "slow"]
fn only_a_first_plan_within_the_cause_and_the_limit_is_a_small_fix() {
    for (paths, flags, settings) in [
        (json!(["calc.py", "tests"]), &[BUGFIX][..], ""),
        (json!(["calc.py"]), &[BUGFIX, "--small-fix-files=0"], ""),
        (json!(["calc.py"]), &[BUGFIX], "require-approver = ['ada@example.com']"),
    ] {
        let world = scripted(json!({"/contract/milestones/0/affected_paths": paths}));
        world.write(".autocode/config.toml", settings).run(flags).exits(2);
        assert_eq!(
            world.status()["needs"]["kind"],
            "approve_goal",
            "{paths} {flags:?} {settings}"
        );
    }
    let world = scripted(json!({"/contract/proof": "none"}));
    assert_mentions(
        &world.stops(&[BUGFIX], "PAUSED_INVALID_OUTPUT")["stop_reason"],
        "its proof is change",
    );
}

#[test]
fn a_suite_that_names_no_test_reproduces_by_its_exit_code_and_a_kill_while_it_lands_loses_nothing() {
    in_pid_namespace(|| {
        let mut world = World::new().with_fault("landing kill 2 2");
        let report = json!({"status": "REPRODUCED", "summary": "It subtracts."});
        world.script(json!({"reproducer": [{"sh": "echo '# 2 and 3' >> tests/add_test.sh", "report": report}]}));
        world.run(&[BUGFIX, "--yes", "--test-command", CHECK]);
        world.env.clear();
        world.is("INTERRUPTED");
        world
            .follow_advice()
            .exits(0)
            .says("COMPLETE (unproven)")
            .says(&format!("Reproduced {CHECK}"));
        assert_eq!(world.roles(), format!("reproducer {EACH_ROLE_ONCE}"));
        assert!(world.result("tests/add_test.sh").ends_with("# 2 and 3\n"));
    });
}
