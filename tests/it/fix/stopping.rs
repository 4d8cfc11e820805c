//! Each rule that ends the loop, and going on after a limit, a signal or a kill.

use std::process::Stdio;

use nix::sys::signal::Signal;

use super::*;

#[test]
fn a_clean_project_is_satisfied_with_no_attempt() {
    let world = shop();
    let report = fix(&world, &[], "satisfied");
    assert_eq!(verdicts(&report), "");
    assert_eq!(read_fixed_file(&report, "shop.py"), SHOP);
}

#[test]
fn a_no_go_finding_that_cannot_be_fixed_stops_everything_else() {
    let world = shop();
    world.write("a", "x");
    let report = fix(&world, &[&RUFF[..], &["--no-go", "ruff/E7*"]].concat(), "no_go");
    assert_eq!(verdicts(&report), "");
    assert_mentions(
        &report["unresolved"][0]["reason"],
        "stopped first: ruff/E722 in shop.py:4 is no-go",
    );
}

#[test]
fn a_fixer_that_reports_success_and_changes_nothing_is_not_asked_again() {
    let world = shop();
    let report = fix(
        &world,
        &words(&with_fixer(&world, json!([{"edits": []}]))),
        "no_improvement",
    );
    assert_eq!(verdicts(&report), "no_improvement");
    assert_mentions(
        &report["unresolved"][0]["reason"],
        "it changes nothing. It says: All fixed.",
    );
}

#[test]
fn the_same_cause_twice_ends_a_finding_and_four_times_in_a_row_ends_the_loop() {
    let world = project(&[], &[("a.py", SHOP), ("b.py", SHOP), ("c.py", SHOP)]);
    let flags = with_fixer(&world, json!([{"edits": [whole_file_edit("ruff.toml", "")]}]));
    let report = fix(&world, &words(&flags), "repeated_cause");
    assert_eq!(verdicts(&report), "path path path path");
    assert_mentions(&report["unresolved"][2]["reason"], "4 attempts in a row");
    assert_eq!(
        items(&fix(&world, &words(&flags), "repeated_cause")["attempts"]).len(),
        6
    );
}

#[test]
fn each_budget_of_change_is_cumulative_and_can_be_raised() {
    for flag in ["--max-files", "--max-lines", "--max-bytes"] {
        let world = project(&[], &["a", "b", "c", "d", "e"].map(|name| (name, "x")));
        for (limit, left) in [("3", 2), ("4", 1)] {
            let report = fix(&world, &[flag, limit], "budget_exhausted");
            assert_eq!(items(&report["unresolved"]).len(), left);
            assert_mentions(&report["stop_detail"], &format!("{flag} {limit} leaves no room"));
        }
        assert_eq!(fix(&world, &[flag, "5"], "satisfied")["spent"]["files"], 5);
    }
}

#[test]
fn a_fix_that_is_too_large_does_not_hold_up_one_that_fits() {
    let world = project(
        &[],
        &[("a.py", "from os import (\n    path,\n)\n"), ("z.py", "import os\n")],
    );
    let report = fix(&world, &[RUFF[0], RUFF[1], "--max-lines", "2"], "budget_exhausted");
    assert_eq!(titles(&report["unresolved"]), ["ruff/F401 a.py R1"]);
}

#[test]
fn attempts_and_cost_are_spent_across_sittings() {
    let world = project(&[], &[("a.py", SHOP), ("b.py", SHOP), ("c.py", SHOP), ("d.py", SHOP)]);
    let step = |path, usd: Value| {
        json!({
            "edits": [with(honest_edit(), json!({"/path": path}))],
            "events": [{"type": "usage", "cost_usd": usd}],
        })
    };
    let flags = with_fixer(
        &world,
        json!([
            step("a.py", json!(0.6)),
            step("b.py", json!(0.6)),
            step("c.py", Value::Null)
        ]),
    );
    let stop = |limit: [&str; 2], why, attempts: usize| {
        assert_mentions(
            &fix(&world, &[&words(&flags)[..], &limit].concat(), "budget_exhausted")["stop_detail"],
            why,
        );
        assert_eq!(world.requests().len(), attempts);
    };
    stop(["--max-attempts", "1"], "--max-attempts 1 leaves no room", 1);
    stop(["--max-cost-usd", "1"], "--max-cost-usd 1 leaves no room", 2);
    stop(["--max-cost-usd", "9"], "cost is not known", 3);
}

#[test]
fn the_loops_time_stops_a_verifier_that_hangs() {
    let world = project(&[], &[("a", "x")]);
    let report = fix(
        &world,
        &["--max-seconds", "2", "--test-command", "sleep 600"],
        "budget_exhausted",
    );
    assert_mentions(&report["stop_detail"], "--max-seconds 2 leaves no room");
    assert_eq!(verdicts(&report), "");
}

#[test]
fn a_verifier_that_cannot_run_safely_or_can_show_nothing_stops_the_loop_before_an_agent_is_paid() {
    let world = shop();
    world.write("a", "x").write(
        "test_shop.py",
        "import not_installed\n\n\ndef test_a():\n    assert not_installed\n",
    );
    let report = fix(
        &world,
        &words(&with_fixer(&world, json!([{"edits": [honest_edit()]}]))),
        "unsafe_verifier",
    );
    assert_mentions(&report["stop_detail"], "not_installed");
    assert_eq!(verdicts(&report), "accepted");
    assert_eq!(world.requests().len(), 0);

    let world = shop().without_any_sandbox();
    world.write("a", "x");
    assert_mentions(
        &fix(&world, &[], "unsafe_verifier")["stop_detail"],
        "--allow-uncontained-tools",
    );
    let report = fix(&world, &["--allow-uncontained-tools"], "satisfied");
    assert_mentions(&report["attempts"][0]["verification"]["toolchain"], "no boundary");
}

#[test]
#[ignore = "slow"]
fn a_kill_at_any_commit_or_with_a_candidate_in_place_loses_and_repeats_nothing() {
    in_pid_namespace(|| {
        let at_commits = (1..=8).map(|nth| format!("commit kill {nth} {nth}"));
        let at_candidates = (1..=2).map(|nth| format!("candidate kill {nth} {nth}"));
        for fault in at_commits.chain(at_candidates) {
            let world = project(&[], &[("shop.py", SHOP), ("test_shop.py", SHOP_TEST), ("a", "x")]);
            let flags = with_fixer(&world, json!([{"edits": [honest_edit()]}]));
            let killed = fix_command(&world, &words(&flags))
                .env("AUTOCODE_FAULT", &fault)
                .output()
                .unwrap();
            assert_eq!(killed.status.code(), None, "{fault}");
            assert!(!world.path("out/tree").exists(), "{fault}");
            let report = fix(&world, &words(&flags), "satisfied");
            assert_eq!(verdicts(&report), "accepted accepted", "{fault}");
            assert_eq!(world.requests().len(), 1, "{fault}");
        }
        wait_until("every process to end", || other_processes().is_empty());
    });
}

#[test]
fn ctrl_c_leaves_what_was_accepted_and_a_second_loop_cannot_share_the_folder() {
    in_pid_namespace(|| {
        let world = shop();
        world.write("a", "x");
        let flags = with_fixer(
            &world,
            json!([{"sh": "touch $WORLD/stage/asked; sleep 600"}, {"edits": [honest_edit()]}]),
        );
        let child = fix_command(&world, &words(&flags))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        world.wait_for("stage/asked");
        world
            .autocode(&["fix", "--out", "../out"])
            .exits(2)
            .says("Another autocode");
        signal(&child, Signal::SIGINT);
        let report = Ran::from(child.wait_with_output().unwrap()).exits(2).json();
        assert_eq!(report["stop_reason"], "interrupted");
        assert_eq!(read_fixed_file(&report, "a"), "x\n");
        assert_eq!(other_processes(), [""; 0]);
        world.autocode(&["clean"]).exits(0);
        assert_eq!(
            verdicts(&fix(&world, &words(&flags), "satisfied")),
            "accepted interrupted accepted"
        );
    });
}
