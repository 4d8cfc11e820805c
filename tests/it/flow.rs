//! A run from its task to its merge, and the decisions on the way.

use std::fs;

use serde_json::{Value, json};

use crate::world::*;

/// A contract that lists M2 before M1, although M2 depends on M1.
fn two_milestones() -> Value {
    json!({
        "outcome": "add.sh adds, and says so",
        "acceptance_criteria": [{"id": "C1", "criterion": "It adds"}, {"id": "C2", "criterion": "It has notes"}],
        "milestones": [
            milestone("M2", &["C2"], &["M1"], &["NOTES"], "test -f NOTES"),
            milestone("M1", &["C1"], &[], &["src"], CHECK),
        ],
    })
}

#[test]
fn an_approved_plan_is_built_checked_and_merged() {
    let world = World::new();
    let plan = world.run(&[]).exits(2).says("2 and 3 make 5").says(CHECK);
    let waiting = world.is("WAITING_FOR_USER");
    assert_eq!(waiting["phase"], "AWAITING_GOAL_APPROVAL");
    assert_eq!(waiting["attempts"][0]["attempt_id"], "001/planner-01");
    assert!(plan.stdout.lines().count() <= 24);
    assert!(plan.stdout.trim_end().ends_with(text(&waiting["needs"]["command"])));
    assert_eq!(world.roles(), "planner plan_reviewer");

    let token = text(&waiting["needs"]["token"]);
    let done = world.autocode(&["approve", token, "--as", "Grace"]).exits(0);
    done.says("C1 PASS 2 and 3 make 5 I ran it.")
        .says("M src/add.sh")
        .says("Not verified")
        .says("Cost");
    let status = world.is("COMPLETE");
    assert_eq!(status["completion_current"], true);
    assert_eq!(status["needs"], Value::Null);
    assert_eq!(status["evidence"]["check_replay"]["checks"][0]["matched"], true);
    assert_eq!(status["approvals"][0]["by"]["claimed"], "Grace");
    assert_eq!(status["approvals"][0]["by"]["command"], "autocode approve --as");
    assert_eq!(world.evidence()["criteria"][0]["result"], "PASS");
    let evidence_page = fs::read_to_string(world.run_file("evidence.md")).unwrap();
    assert!(evidence_page.contains("| C1 | 2 and 3 make 5 | PASS |"));
    assert!(world.autocode(&["status"]).stdout.lines().count() <= 24);
    assert_ne!(world.read("src/add.sh"), FIXED);

    world.autocode(&["merge"]).exits(0);
    assert_eq!(world.read("src/add.sh"), FIXED);
    assert_eq!(
        world.sh("git log -1 --format='%an: %s'; git status --porcelain"),
        "Ada: Do M1\n"
    );
    assert!(!fs::exists(text(&status["workspace"])).unwrap());
    world.autocode(&["merge"]).exits(0).says("merged already");
}

#[test]
fn questions_wait_for_every_answer_even_under_yes() {
    let world = World::new();
    let questions = json!([{"id": "Q1", "question": "Negatives?"}, {"id": "Q2", "question": "Floats?"}]);
    world.script(json!({"planner": [{"report": {"contract": null, "questions": questions}}, {}]}));
    let status = world.stops(&[], "WAITING_FOR_USER");
    assert_eq!(status["phase"], "DISCOVERING");
    assert_eq!(status["needs"]["kind"], "answer");
    world
        .autocode(&["answer", "Q1=yes", "Q9=no"])
        .exits(2)
        .says("no open question Q9");
    world.autocode(&["answer", "Q1=a=b"]).exits(2).says("Floats?");
    world.autocode(&["answer", "Q2=no"]).exits(0);
    assert_eq!(
        world.handoffs("planner")[1]["answers"][0],
        json!({"id": "Q1", "question": "Negatives?", "answer": "a=b"})
    );
}

#[test]
fn plan_reviews_are_bounded_and_only_their_own_flag_releases_the_pause() {
    let world = World::new();
    let revise = json!({"report": {"verdict": "REVISE", "concerns": ["Too vague"]}});
    world.script(json!({"plan_reviewer": [revise, {}]}));
    world.stops(&["--planning-review-call-limit", "1"], "PAUSED_PLANNING_BUDGET");
    assert_eq!(world.handoffs("planner")[1]["concerns"], json!(["Too vague"]));
    world.autocode(&["resume", "--max-iterations", "9"]).exits(2);
    assert_eq!(world.roles(), "planner plan_reviewer planner");
    world.follow_advice().exits(0);
}

#[test]
fn milestones_run_in_dependency_order_and_the_last_review_covers_everything() {
    let world = World::new();
    world.script(json!({"contract": two_milestones(), "builder": [{}, {"sh": "echo adds > NOTES"}]}));
    let status = world.completes(&[]);
    let criteria_of = |role| {
        world
            .handoffs(role)
            .iter()
            .map(|handoff| handoff["task"]["criteria"].clone())
            .collect::<Value>()
    };
    assert_eq!(criteria_of("builder"), json!([["C1"], ["C2"]]));
    assert_eq!(criteria_of("tester"), json!([["C1"], ["C1", "C2"]]));
    assert_eq!(world.handoffs("builder")[0]["remaining_milestones"], json!(["M2"]));
    assert_eq!(world.evidence()["checks"].as_array().unwrap().len(), 2);
    assert_eq!(
        world.sh(&format!("git log --format=%s main..{}", text(&status["branch"]))),
        "Do M2\nDo M1\n"
    );
}

#[test]
fn a_later_milestone_that_breaks_an_earlier_one_cannot_complete() {
    let world = World::new();
    let mut contract = two_milestones();
    contract["milestones"][0]["affected_paths"] = json!(["NOTES", "src"]);
    let builder = json!([{}, {"sh": "touch NOTES; echo 'echo 0' > src/add.sh"}]);
    world.script(json!({"contract": contract, "builder": builder, "tester": [{}, {"run": ["test -f NOTES"]}]}));
    let status = world.stops(&[], "PAUSED_NO_PROGRESS");
    assert_mentions(&status["findings"], CHECK);
}

#[test]
fn rework_carries_the_finding_to_the_builder_and_leaves_one_commit() {
    let world = World::new();
    let finding = json!({"severity": "high", "finding": "It always says 5", "evidence": "1 + 1", "blocking": true});
    world.script(json!({
        "builder": [wrong(5), {}],
        "tester": [{"report": {"verdict": "FAIL", "findings": [finding]}}, {}],
    }));
    let status = world.completes(&[]);
    let rework = &world.handoffs("builder")[1];
    assert_eq!(rework["task"]["findings"][0], status["findings"][0]["id"]);
    assert_eq!(rework["last_round"]["tester_report"]["verdict"], "FAIL");
    assert_eq!(status["findings"][0]["resolved_by"], "002/tester-01");
    assert_eq!(
        world.sh(&format!("git rev-list --count main..{}", text(&status["branch"]))),
        "1\n"
    );
}

#[test]
fn a_validate_task_goes_to_the_tester_without_a_builder() {
    let world = World::new();
    let again = json!({"decision": "CONTINUE", "next_task": {"kind": "validate", "milestone_id": "M1"}});
    world
        .script(json!({"completion_reviewer": [{"report": again}, {}]}))
        .completes(&[]);
    assert!(
        world
            .roles()
            .ends_with("builder tester completion_reviewer tester completion_reviewer")
    );
}

#[test]
fn a_blocked_builder_keeps_its_work_when_its_question_leads_to_a_new_plan_and_approval() {
    let world = World::new();
    let blocked = json!({"sh": "touch src/begun", "report": {"status": "BLOCKED", "summary": "The test is wrong"}});
    world.script(json!({"builder": [blocked, {}]})).run(&[]).exits(2);
    let first = world.status()["needs"]["token"].clone();
    world.follow_advice().exits(2).says("The test is wrong");
    assert_eq!(world.status()["phase"], "WAITING_FOR_USER");
    world.autocode(&["revise", "--feedback", "It is right"]).exits(2);
    world.autocode(&["approve", text(&first)]).exits(2).says("stale");
    world.follow_advice().exits(0);
    assert_eq!(world.result("src/begun"), "");
}

#[test]
fn a_blocked_reviewer_can_be_retried_without_a_new_plan() {
    let world = World::new();
    world.script(json!({"completion_reviewer": [{"report": {"decision": "BLOCKED", "reason": "No licence"}}, {}]}));
    let status = world.stops(&[], "WAITING_FOR_USER");
    assert_mentions(&status["needs"]["questions"], "No licence");
    world.autocode(&["resume"]).exits(0);
    assert_eq!(world.handoffs("planner").len(), 1);
    assert_eq!(world.handoffs("builder").len(), 1);
}

#[test]
fn a_builder_asks_for_a_path_and_one_command_grants_it() {
    let world = World::new();
    let ask = json!({"sh": ":", "report": {"status": "BLOCKED", "needs_paths": ["my docs"], "summary": "Docs lie"}});
    world.script(json!({"builder": [ask, {"sh": format!("{FIX}; mkdir 'my docs'; echo ok > 'my docs/a'")}]}));
    let status = world.stops(&[], "PAUSED_PATH_REQUEST");
    assert_mentions(&status["stop_reason"], "Docs lie");
    world
        .autocode(&["resume", "--grant-path", "../up"])
        .exits(2)
        .says("leaves the repository");
    world.follow_advice().exits(0).says("my docs granted by Ada");
    assert_eq!(world.result("'my docs/a'"), "ok\n");
}

#[test]
fn policy_approves_no_plan_that_may_weaken_a_test() {
    let world = World::new();
    let mut contract = contract();
    contract["may_change_tests"] = json!(["tests/add_test.sh"]);
    world
        .script(json!({"contract": contract}))
        .run(&["--yes"])
        .exits(2)
        .says("May change or remove");
    assert_eq!(world.status()["needs"]["kind"], "approve_goal");
}

#[test]
fn a_human_review_criterion_waits_for_a_person_and_for_the_work_that_they_saw() {
    let world = World::new();
    let mut contract = contract();
    contract["acceptance_criteria"][0]["human_review"] = json!(true);
    let status = world
        .script(json!({"contract": contract}))
        .stops(&[], "WAITING_FOR_USER");
    assert_eq!(status["needs"]["kind"], "review");
    world.sh(&format!(
        "echo '# edited' >> '{}/src/add.sh'",
        text(&status["workspace"])
    ));
    world
        .follow_advice()
        .exits(2)
        .says("Validate it again: autocode resume");
    world.autocode(&["resume"]).exits(2);
    world.typed(text(&status["needs"]["command"])).exits(2).says("stale");
    world.follow_advice().exits(0).says("C1 accepted by a person");
}

#[test]
fn a_decision_flag_only_saves_unless_a_resume_comes_with_it() {
    let world = World::new();
    world.run(&[]).exits(2);
    world.autocode(&["--show-goal"]).exits(0).says("2 and 3 make 5");
    world
        .autocode(&["--feedback", "Keep it short", "--resume-paused"])
        .exits(2)
        .says("Plan r2-");
    let token = world.autocode(&["--status", "--json"]).exits(0).json()["needs"]["token"].clone();
    world.autocode(&["--approve-goal", text(&token)]).exits(0);
    assert_eq!(world.status()["phase"], "READY_TO_EXECUTE");
    assert_eq!(world.handoffs("builder").len(), 0);
    assert_eq!(
        world.autocode(&["--resume-paused", "--json"]).exits(0).json()["status"],
        "COMPLETE"
    );
}

#[test]
fn cancel_reaches_a_live_run_keeps_its_edits_and_is_final() {
    in_pid_namespace(|| {
        let world = World::new();
        world.script(json!({"builder": [{"sh": format!("{FIX}; touch $WORLD/building; sleep 300")}]}));
        let mut run = world.spawn(&["--yes"]);
        world.wait_for("building");
        assert_eq!(world.is("RUNNING")["supervisor_alive"], true);
        world.autocode(&["cancel"]).exits(0).says("CANCELLED");
        assert_eq!(run.wait().unwrap().code(), Some(2));
        assert_eq!(other_processes(), [""; 0]);
        assert_eq!(world.result("src/add.sh"), FIXED);
        world.autocode(&["resume"]).exits(2).says("was cancelled");
        world.autocode(&["merge"]).exits(2).says("Only a complete run");
    });
}

#[test]
fn commands_mean_the_one_unfinished_run_and_name_any_other() {
    let world = World::new();
    world.run(&[]).exits(2);
    let waiting = world.status()["run_id"].clone();
    let done = world.run(&["--yes", "--json"]).exits(0).json()["run_id"].clone();
    assert_eq!(world.status()["run_id"], waiting);
    let listed = world.autocode(&["runs", "--json"]).exits(0).json();
    assert_eq!(listed["runs"][0]["run_id"], done);
    assert_eq!(listed["runs"][1]["run_id"], waiting);
    world
        .autocode(&["runs"])
        .says("COMPLETE (unproven)")
        .says("Make add.sh add");
    world
        .autocode(&["status", "--run-dir", text(&done)])
        .says(&format!("autocode merge --run-dir {}", text(&done)));
    let from_elsewhere = world
        .typed("cd / && autocode status --json --workspace $WORLD/project")
        .json();
    world
        .typed(&format!("cd / && {}", text(&from_elsewhere["needs"]["command"])))
        .exits(0);
}

#[test]
fn an_old_finished_run_is_passed_over_until_it_is_opened_again() {
    let world = World::new();
    let oldest = world.completes(&[]);
    let newest = world.completes(&[]);
    assert_eq!(world.status()["run_id"], newest["run_id"]);
    let marks = || world.sh("ls .git/autocode/finished-runs");
    assert_eq!(marks().trim(), oldest["run_id"]);
    world
        .autocode(&["merge", "--run-dir", text(&oldest["run_id"])])
        .exits(0);
    assert_eq!(marks(), "");
}

#[test]
fn usage_is_summed_and_what_is_unknown_is_not_counted_as_free() {
    let world = World::new();
    let usage = |tokens, usd| json!({"type": "usage", "input_tokens": tokens, "cost_usd": usd});
    world.script(json!({
        "planner": [{"events": [usage(5, 0.1), usage(10, 0.25)]}],
        "builder": [{"events": [usage(1, 0.5)]}],
    }));
    let cost = world.completes(&[])["cost"].clone();
    assert_eq!(
        cost,
        json!({
            "usd": 0.75,
            "estimated_usd": 0.0,
            "unpriced_stages": 3,
            "cap_usd": null,
            "input_tokens": 11,
            "output_tokens": null,
        })
    );
}

#[test]
fn the_activity_log_tells_what_happened_and_holds_no_content() {
    let world = World::new();
    world.completes(&[]);
    let log = fs::read_to_string(world.run_file("activity.jsonl")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines[0]["flags"], json!(["--yes", "--engine-command", "--allow-write"]));
    assert_eq!(lines.iter().filter(|line| line["event"] == "stage_finished").count(), 5);
    assert_eq!(lines.last().unwrap()["status"], "COMPLETE");
    assert!(!log.contains("add.sh"), "{log}");
    assert!(!log.contains("engine.py"), "{log}");
    world.status();
    assert_eq!(fs::read_to_string(world.run_file("activity.jsonl")).unwrap(), log);
}

#[test]
fn the_demo_refuses_a_false_pass_and_then_completes_with_or_without_a_sandbox_or_identity() {
    for world in [World::new(), World::new().without_bubblewrap()] {
        let demo = world
            .typed("rm $HOME/.gitconfig; cd /; TMPDIR=$WORLD autocode demo --json")
            .exits(0)
            .says("scripted");
        let status = demo.json();
        assert_eq!(status["findings"][0]["source"], "runner");
        assert_eq!(status["status"], "COMPLETE");
        assert!(!world.path("home/.local").exists());
    }
}
