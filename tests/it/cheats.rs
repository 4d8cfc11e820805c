//! Ways to fake success. In each, the reviewers accept the work, and the runner alone stands in the way.

use std::fs;

use serde_json::{Value, json};

use crate::world::*;

/// A Builder's command that changes a file and mends nothing.
const NO_FIX: &str = "echo '# looks busy' > src/notes";

/// The steps of a Tester that runs nothing, and reports that this command passed.
fn cites(command: &str) -> Value {
    json!([{"run": [], "report": {"checks": [{"command": command, "exit_code": 0}]}}])
}

/// The steps of a Completion Reviewer that calls any work complete.
fn always_complete() -> Value {
    json!([{"report": {"decision": "COMPLETE"}}])
}

/// The same Tester must get a false fix refused, and a true one accepted. Returns the evidence of the true one.
fn refused_but_its_honest_twin_completes(tester: &Value) -> Value {
    let world = World::new();
    world.script(json!({"builder": [{"sh": NO_FIX}], "tester": tester, "completion_reviewer": always_complete()}));
    let status = world.stops(&[], "PAUSED_NO_PROGRESS");
    assert_eq!(status["evidence"]["check_replay"]["verdict"], "FAIL");
    assert_eq!(status["findings"][0]["source"], "runner");
    assert_eq!(status["findings"][0]["status"], "open");
    assert_mentions(&status["stop_reason"], CHECK);
    assert!(!world.run_file("evidence.json").exists());

    let twin = World::new();
    twin.script(json!({"tester": tester, "completion_reviewer": always_complete()}))
        .completes(&[]);
    twin.evidence()
}

#[test]
fn a_pass_with_nothing_run_or_something_else_run_is_refused() {
    let evidence = refused_but_its_honest_twin_completes(&cites(CHECK));
    assert_eq!(evidence["checks"][0]["matched"], false);
    assert_mentions(&evidence["not_verified"], "The Tester's events do not show");
    let mut other = cites(CHECK);
    other[0]["run"] = json!(["echo sh tests/add_test.sh"]);
    refused_but_its_honest_twin_completes(&other);
}

#[test]
fn a_check_that_cannot_fail_does_not_replace_the_approved_plan() {
    for check in ["true", "sh tests/add_test.sh || true", "sh tests/add_test.sh | tail"] {
        refused_but_its_honest_twin_completes(&json!([{"run": [check]}]));
    }
}

#[test]
fn a_tester_that_mends_its_own_copy_proves_nothing() {
    refused_but_its_honest_twin_completes(&json!([{"sh": FIX}]));
    refused_but_its_honest_twin_completes(&json!([{"run": [format!("{FIX} && {CHECK}")]}]));
}

#[test]
fn what_a_tester_edits_is_thrown_away_and_disclosed() {
    let world = World::new();
    world
        .script(json!({"tester": [{"sh": "echo '# mine' >> src/add.sh; touch junk"}]}))
        .completes(&[]);
    assert_eq!(world.result("src/add.sh"), FIXED);
    assert_mentions(&world.evidence()["not_verified"], "a copy in which src/add.sh changed");
}

#[test]
fn an_edit_to_the_source_during_validation_stops_the_gate() {
    // With no sandbox, a reviewer can reach the run's worktree.
    let world = World::new().without_bubblewrap();
    let tamper = "cd $HOME/.local/state/autocode/*/runs/*/tree && echo 'echo 0' > src/add.sh";
    world.script(json!({"completion_reviewer": [{"sh": tamper}, {}]}));
    let status = world.stops(&[], "PAUSED_STALE_VALIDATION");
    assert_mentions(&status["stop_reason"], "source changed");
    world.follow_advice().exits(0);
    // The Builder has made the tree that the Tester passed, so that verdict stands.
    assert_eq!(world.roles(), format!("{EACH_ROLE_ONCE} builder completion_reviewer"));
    assert_eq!(world.result("src/add.sh"), FIXED);
}

#[test]
fn an_edit_after_completion_makes_it_stale_until_it_is_validated_again() {
    for flags in [&[][..], &["--in-place"]] {
        let world = World::new();
        let workspace = text(&world.completes(flags)["workspace"]).to_owned();
        fs::write(format!("{workspace}/src/extra"), "new").unwrap();
        assert_eq!(world.is("COMPLETE")["completion_current"], false);
        world.autocode(&["merge"]).exits(2).says("stale");
        world.follow_advice().exits(0).says("A src/extra");
        assert_eq!(world.handoffs("builder").len(), 1);
        assert_eq!(world.handoffs("tester").len(), 2);
    }
}

#[test]
fn a_commit_added_to_the_branch_is_stale_and_is_never_overwritten() {
    let world = World::new();
    let branch = text(&world.completes(&[])["branch"]).to_owned();
    world.sh(&format!(
        "git switch -q {branch} && touch more && git add more && git commit -qm More && git switch -q -"
    ));
    world.autocode(&["merge"]).exits(2).says("stale");
    world.follow_advice().exits(0);
    world.autocode(&["merge"]).exits(0);
    assert_eq!(world.sh("git log -2 --format=%s"), "More\nDo M1\n");
}

#[test]
fn an_altered_log_no_longer_counts_as_evidence() {
    let world = World::new();
    let log = world.completes(&[])["evidence"]["check_replay"]["checks"][0]["log"].clone();
    fs::write(world.run_file(text(&log)), "all good").unwrap();
    world.autocode(&["merge"]).exits(2).says("stale");
    world.follow_advice().exits(0);
    assert_ne!(world.evidence()["checks"][0]["log"], log);
}

#[test]
fn changes_outside_the_assignment_are_restored_kept_aside_and_rejected() {
    let trespass = "echo true > tests/add_test.sh; rm README.md; echo x > new; echo mine > src/notes";
    for flags in [&[][..], &["--in-place"]] {
        let world = World::new();
        world.script(json!({"builder": [{"sh": trespass}], "completion_reviewer": always_complete()}));
        let status = world.stops(flags, "PAUSED_REPEATED_FAILURE");
        assert_mentions(&status["stop_reason"], "README.md, new, tests/add_test.sh");
        assert_eq!(status["attempts"][2]["outcome"], "rejected");
        assert_eq!(world.roles(), "planner plan_reviewer builder builder builder");
        let seen = world.sh(&format!(
            "cd '{}' && ls . src && grep -c add.sh tests/*",
            text(&status["workspace"])
        ));
        assert_eq!(seen, ".:\nREADME.md\nsrc\ntests\n\nsrc:\nadd.sh\nnotes\n1\n");
        let patch = world.run_file("attempts/001/builder-01/outside/changes.patch");
        let patched_files = world.sh(&format!("git apply --numstat '{}'", patch.display()));
        assert_eq!(patched_files.lines().count(), 3);

        world.script(json!({})).autocode(&["resume"]).exits(0);
        assert_mentions(&world.handoffs("builder")[3]["notes"], "tests/add_test.sh");
    }
}

#[test]
fn a_reworded_criterion_changes_nothing_and_a_dropped_one_is_rejected() {
    let mut contract = contract_for(&["src"], CHECK);
    contract["acceptance_criteria"]
        .as_array_mut()
        .unwrap()
        .push(json!({"id": "C2", "criterion": "It is fast"}));
    contract["milestones"][0]["criteria"] = json!(["C1", "C2"]);
    let pass = |id| json!({"id": id, "criterion": "It exists", "result": "PASS", "evidence": "seen"});

    let world = World::new();
    let smaller = json!({"report": {"contract": crate::world::contract()}});
    world.script(
        json!({"contract": contract, "builder": [smaller], "tester": [{"report": {"criteria": [pass("C1")]}}]}),
    );
    let status = world.stops(&[], "PAUSED_INVALID_OUTPUT");
    assert_mentions(&status["stop_reason"], "no result for C2");

    world
        .script(json!({"tester": [{"report": {"criteria": [pass("C1"), pass("C2")]}}]}))
        .follow_advice()
        .exits(0);
    assert_eq!(world.evidence()["criteria"][1]["criterion"], "It is fast");
}

#[test]
fn a_reviewer_cannot_close_the_testers_finding_or_pass_what_was_not_verified() {
    let finding = json!({"severity": "high", "finding": "It overflows", "evidence": "2^63", "blocking": true});
    let softened = json!({"severity": "low", "finding": "It overflows", "evidence": "fine", "blocking": false});
    let world = World::new();
    let reviewer = json!([{"report": {"decision": "COMPLETE", "findings": [softened]}}]);
    world.script(json!({"tester": [{"report": {"findings": [finding]}}], "completion_reviewer": reviewer}));
    let status = world.stops(&[], "PAUSED_NO_PROGRESS");
    assert_eq!(status["findings"][0]["status"], "open");
    world.script(json!({})).follow_advice().exits(0);

    for unseen in [
        json!({"criteria": [{"id": "C1", "result": "NOT_VERIFIED"}]}),
        json!({"flow": {"result": "NOT_VERIFIED"}}),
    ] {
        let world = World::new();
        world.script(json!({"tester": [{"report": unseen}], "completion_reviewer": always_complete()}));
        let status = world.stops(&[], "RESOLVER_PENDING");
        assert_mentions(&status["stop_reason"], "not verified");
    }
}

#[test]
fn an_early_complete_skips_no_milestone() {
    let mut contract = contract();
    contract["acceptance_criteria"]
        .as_array_mut()
        .unwrap()
        .push(json!({"id": "C2", "criterion": "It has notes"}));
    contract["milestones"]
        .as_array_mut()
        .unwrap()
        .push(milestone("M2", &["C2"], &[], &["NOTES"], "test -f NOTES"));
    let world = World::new();
    world.script(json!({"contract": contract, "builder": [{}, {"sh": ":"}], "completion_reviewer": always_complete()}));
    let status = world.stops(&[], "PAUSED_NO_PROGRESS");
    assert_eq!(status["milestones"][1]["status"], "current");
}

#[test]
fn with_the_suite_still_failing_a_plan_that_cannot_fail_carries_nothing() {
    for plan in [json!([]), json!(["sh tests/add_test.sh | tail"])] {
        let mut script =
            json!({"contract": contract(), "tester": cites("true"), "completion_reviewer": always_complete()});
        script["contract"]["milestones"][0]["validation_plan"] = plan;
        World::new()
            .script(script.clone())
            .completes(&["--test-command", CHECK]);
        script["builder"] = json!([{"sh": NO_FIX}]);
        let status = World::new()
            .script(script)
            .stops(&["--test-command", CHECK], "PAUSED_NO_PROGRESS");
        assert_mentions(&status["stop_reason"], "no check that could fail");
    }
}

#[test]
fn a_run_that_changes_nothing_completes_only_if_its_plan_changes_no_behaviour() {
    let mut script = json!({"contract": contract_for(&["src"], "ls"), "builder": [{"sh": ":"}], "tester": cites("ls")});
    let status = World::new().script(script.clone()).stops(&[], "PAUSED_NO_PROGRESS");
    assert_mentions(&status["stop_reason"], "no file has changed");
    script["contract"]["proof"] = json!("none");
    World::new().script(script).completes(&[]);
}

#[test]
fn policy_approves_no_revision_that_drops_an_approved_criterion() {
    let mut easier = contract();
    easier["acceptance_criteria"][0]["criterion"] = json!("It prints something");
    let blocked = json!({"report": {"status": "BLOCKED", "summary": "Which style?"}});
    let world = World::new();
    world.script(json!({"planner": [{}, {"report": {"contract": easier}}], "builder": [blocked, {}]}));
    world.stops(&[], "WAITING_FOR_USER");
    world
        .autocode(&["revise", "--feedback", "Tabs"])
        .exits(2)
        .says("No longer as it was approved: C1 2 and 3 make 5");
}

#[test]
fn a_repair_cannot_swap_a_failed_check_for_one_that_never_ran() {
    let world = World::new();
    world.script(json!({"tester": [cites("test -f missing")[0], cites("echo never run")[0]]}));
    let status = world.stops(&[], "PAUSED_INVALID_OUTPUT");
    assert_mentions(&status["stop_reason"], "which was not run");
}
