//! Changing an approved plan: what is shown, what is carried forward, and what becomes of open findings.

use serde_json::{Value, json};

use crate::world::*;

/// Three milestones, of which M2 depends on M1. The run stops with those two accepted.
fn two_accepted(changes: Value) -> World {
    let world = World::new();
    let stops = json!({"/contract/milestones/1/depends_on": ["M1"], "/builder M3": [failing("quota"), {"sh": PART}]});
    world
        .script(with(with(parts(3), stops), changes))
        .stops(&["--max-parallel-builders", "1"], "PAUSED_BUDGET");
    world
}

/// Revises the plan with a goal file that holds the current contract with `changes` applied.
/// The file has a byte-order mark and CRLF line ends, as some editors save it.
fn revise(world: &World, changes: Value) -> Ran {
    let goal = serde_json::to_string_pretty(&with(world.status()["contract"].take(), changes)).unwrap();
    world.write("../goal.json", format!("\u{feff}{}", goal.replace('\n', "\r\n")));
    world.autocode(&["revise", "--goal-file", "../goal.json", "--as", "Bo"])
}

fn reword_c3() -> Value {
    json!({"/acceptance_criteria/2/criterion": "It is other"})
}

fn carried_forward(world: &World) -> Value {
    world.status()["milestone_checkpoint"]["carry_forward"].take()
}

#[test]
fn a_goal_file_is_shown_as_a_difference_and_unchanged_milestones_are_carried_to_a_fresh_final_check() {
    let world = two_accepted(json!({}));
    revise(&world, reword_c3())
        .exits(2)
        .says("- C3.criterion: Part 3 is there")
        .says("+ C3.criterion: It is other");
    let status = world.is("WAITING_FOR_USER");
    assert_eq!(status["plan_changes"][0]["key"], "C3.criterion");
    assert_eq!(status["approvals"][1]["by"]["claimed"], "Bo");
    world.follow_advice().exits(0);
    assert_eq!(world.tasks("builder"), "M1 M2 M3 M3");
    assert_eq!(world.tasks("tester"), "M1 M2 M3");
    assert_eq!(
        carried_forward(&world)[1],
        json!({"milestone_id": "M2", "carried_from": 1, "reason": null})
    );
    assert_eq!(
        world.handoffs("tester")[2]["task"]["criteria"],
        json!(["C1", "C2", "C3"])
    );
    assert_eq!(world.evidence()["checks"].as_array().unwrap().len(), 3);

    // Only M3 was accepted under the plan that is now revised.
    world
        .autocode(&["revise", "--goal-file", "../goal.json", "--pause-after-stage"])
        .exits(2);
    assert_mentions(&carried_forward(&world), "carried once already");
}

#[test]
#[ignore = "slow"]
fn what_cannot_be_shown_to_stand_is_validated_again_and_what_has_changed_is_built_again() {
    for (command, changes, why, built) in [
        ("touch $TREE/M1/new", json!({}), "M1/new has changed", "M1 M2 M3 M3"),
        (
            "echo >> $RUN/check-replay/001.log",
            json!({}),
            "no longer matches",
            "M1 M2 M3 M3",
        ),
        (
            ":",
            json!({"/constraints": ["Be quick"]}),
            "goal has changed",
            "M1 M2 M3 M3",
        ),
        (
            ":",
            json!({"/milestones/0/outcome": "Do it better"}),
            "depends on",
            "M1 M1 M2 M3 M3",
        ),
    ] {
        let world = two_accepted(json!({}));
        let status = world.status();
        world.sh(&format!(
            "TREE={} RUN={}; {command}",
            status["workspace"], status["run_dir"]
        ));
        let told = revise(&world, changes).exits(0).stderr;
        assert_eq!(world.tasks("builder"), built, "{why}");
        assert_eq!(world.tasks("tester"), "M1 M2 M1 M2 M3", "{why}");
        assert!(told.contains(why), "{told}");
    }
}

#[test]
fn a_mistake_in_a_goal_file_is_named_by_key_and_line_and_changes_nothing() {
    let world = World::new();
    world.run(&[]).exits(2);
    let before = world.status();
    let goal = r#"{"outcome": "Adds",
        "acceptance_criteria": [{"id": "C1", "criterion": "It adds"}],
        "milestones": [{"id": "M1", "outcome": "Add", "criteria": ["C1"],
            "affected_paths": ["tests",
                "src"],
            "validation_plan": ["true"]}]}"#;
    for (old, new, said) in [
        ("\"src\"", "\"/src\"", "line 5, milestones[0].affected_paths[1]"),
        ("\"src\"", "\"src/../..\"", "leaves the repository"),
        ("\"src\"", "\".git/hooks\"", "belongs to Git"),
        ("\"src\"", "\"a/.AUTOCODE\"", "belongs to Git"),
        (
            "validation_plan",
            "validation_plans",
            "line 6, milestones[0].validation_plans: unknown key. Did you mean validation_plan?",
        ),
        (
            "[\"C1\"]",
            "[\"C2\"]",
            "line 3, milestones[0].criteria[0]: milestone M1: unknown criterion C2",
        ),
        (
            "[\"C1\"]",
            "\"C1\"",
            "milestones[0].criteria: invalid type: string \"C1\", expected a sequence at line 3",
        ),
        ("\"true\"", "\"if\"", "line 6, milestones[0].validation_plan[0]: sh -n"),
        (
            "\"tests\",",
            "\"tests\"",
            "it is not JSON: expected `,` or `]` at line 5",
        ),
    ] {
        world
            .write("../goal.json", goal.replace(old, new))
            .autocode(&["--edit-goal", "../goal.json"])
            .exits(2)
            .says(said);
    }
    assert_eq!(world.status(), before);
    world
        .write("../goal.json", goal)
        .autocode(&["--goal-file", "../goal.json"])
        .exits(0);
    world.follow_advice().exits(2).says("Changes from the last draft");
    assert_eq!(world.roles(), "planner plan_reviewer plan_reviewer");
}

#[test]
fn feedback_for_a_live_run_waits_until_its_batch_is_integrated() {
    let world = World::new();
    world.script(with(
        parts(2),
        json!({"/builder M1": [{"sh": format!("{}; {PART}", hold("building"))}]}),
    ));
    let mut run = world.spawn(&["--yes"]);
    world.wait_for("building");
    world.autocode(&["revise", "--feedback", " "]).exits(2).says("empty");
    world
        .autocode(&["revise", "--feedback", "Be brief"])
        .exits(0)
        .says("when the work under way is saved");
    assert_eq!(world.is("RUNNING")["queued_revisions"], 1);
    world.write("../go", "");
    assert!(run.wait().unwrap().success());
    assert!(
        world
            .roles()
            .starts_with("planner plan_reviewer builder builder planner"),
        "{}",
        world.roles()
    );
    assert_eq!(world.handoffs("planner")[1]["feedback"][0], "Be brief");
    assert_eq!(world.result("M1/done"), "M1\n");
}

#[test]
fn a_built_batch_that_was_paused_is_integrated_and_a_grant_outlasts_the_revision() {
    let world = World::new();
    let asks = json!({"sh": ":", "report": {"status": "BLOCKED", "needs_paths": ["extra"]}});
    world.script(with(
        parts(2),
        json!({"/builder M2": [asks, {"sh": format!("{PART}; touch extra")}]}),
    ));
    world.stops(&[], "PAUSED_PATH_REQUEST");
    world
        .autocode(&["resume", "--grant-path", "extra", "--pause-after-stage"])
        .exits(2)
        .says("PAUSED_REQUESTED");
    world.autocode(&["revise", "--feedback", "Again"]).exits(0);
    assert_eq!(world.tasks("builder"), "M1 M2 M2");
    assert_eq!(
        world.handoffs("tester")[1]["task"]["affected_paths"],
        json!(["M2", "extra"])
    );
}

#[test]
fn an_edit_during_a_batch_that_a_live_revision_archives_stays_in_the_checkout() {
    let world = World::new();
    let blocked = json!({"sh": hold("building"), "report": {"status": "BLOCKED"}});
    let mut run = world
        .script(with(parts(2), json!({"/builder M2": [blocked]})))
        .spawn(&["--yes", "--in-place"]);
    world.wait_for("building");
    world.script(with(parts(2), json!({"/contract/milestones/1/depends_on": ["M1"]})));
    world
        .write("notes", "Mine")
        .autocode(&["revise", "--feedback", "One by one"])
        .exits(0);
    world.write("../go", "");
    assert!(run.wait().unwrap().success());
    assert_eq!(world.read("notes"), "Mine");
}

#[test]
fn policy_approves_no_plan_that_departs_from_a_goal_file() {
    let world =
        two_accepted(json!({"/plan_reviewer": [{}, {"report": {"verdict": "REVISE", "concerns": ["No"]}}, {}]}));
    revise(&world, json!({"/constraints": ["Be quick"]}))
        .exits(2)
        .says("Changes from your goal file - constraints: Be quick");
}

#[test]
fn a_stopped_batch_is_archived_by_a_revision_and_its_work_is_offered_again() {
    let world = World::new();
    world
        .script(with(parts(2), json!({"/builder M2": [failing("quota"), {"sh": PART}]})))
        .stops(&[], "PAUSED_BUDGET");
    world.autocode(&["revise", "--feedback", "Again"]).exits(0);
    let history = world.status()["orchestration_history"].take();
    assert_eq!(history[0]["status"], "ARCHIVED");
    assert_eq!(history[1]["status"], "INTEGRATED");
    assert_mentions(
        &json!(world.handoffs("builder")),
        text(&history[0]["workers"][0]["commit"]),
    );
}

fn finding(words: &str) -> Value {
    json!({"severity": "high", "finding": words, "blocking": true})
}

/// One milestone with two criteria, stopped with a finding of the Tester's open.
fn with_a_finding() -> World {
    let world = World::new();
    let mut script = with(parts(2), json!({"/contract/milestones/0/criteria": ["C1", "C2"]}));
    script["contract"]["milestones"].as_array_mut().unwrap().pop();
    script["tester"] = json!([{"run": [], "report": {"findings": [finding("It leaks")]}}, {"run": []}]);
    script["builder M1"] = json!([{"sh": PART}, failing("quota"), {"sh": PART}]);
    world
        .script(script)
        .stops(&["--max-parallel-builders", "1"], "PAUSED_BUDGET");
    world
}

#[test]
fn a_finding_splits_when_its_criteria_part_and_each_milestones_review_closes_its_own() {
    let world = with_a_finding();
    revise(&world, json!({"/milestones": parts(2)["contract"]["milestones"]})).exits(0);
    let status = world.status();
    let first = &status["findings"][0];
    let second = &status["findings"][1];
    assert_eq!(second["split_from"], first["id"]);
    assert_eq!(second["criteria"], json!(["C2"]));
    assert_eq!(first["resolved_by"], "003/tester-01");
    assert_eq!(second["resolved_by"], "004/tester-01");
    assert_eq!(
        status["evidence"]["finding_scope_moves"][0]["parts"],
        json!({"M1": ["C1"], "M2": ["C2"]})
    );
}

#[test]
fn a_finding_on_a_dropped_criterion_holds_the_run_until_a_person_closes_it() {
    let world = with_a_finding();
    let mut changes = json!({});
    for (key, value) in parts(1)["contract"].as_object().unwrap() {
        changes[format!("/{key}")] = value.clone();
    }
    revise(&world, changes).exits(2);
    world.follow_advice().exits(2).says("PAUSED_OPEN_FINDING");
    world.autocode(&["resume"]).exits(2).says("--close-finding F-");
    world
        .autocode(&["--close-finding", "F-0"])
        .exits(2)
        .says("There is no open finding F-0");
    assert_eq!(world.tasks("builder"), "M1 M1");
    world.follow_advice().exits(0).says("closed by Ada");
    assert_eq!(world.status()["findings"][0]["status"], "closed");
}

#[test]
fn a_finding_that_a_person_closes_stays_closed_and_its_correction_is_dropped() {
    let world = World::new();
    let insists = json!({"/completion_reviewer": [{"report": {"findings": [finding("No docs")]}}]});
    let status = world.script(with(parts(1), insists)).stops(&[], "RESOLVER_PENDING");
    world
        .autocode(&["resume", "--close-finding", text(&status["findings"][0]["id"])])
        .exits(0);
    assert_eq!(world.tasks("builder"), "M1 M1");
}

#[test]
fn a_milestone_that_is_left_for_the_rework_of_an_earlier_one_is_not_built_again() {
    let world = World::new();
    let back = json!({"decision": "REWORK", "next_task": {"kind": "build", "milestone_id": "M1"}});
    world.script(with(
        parts(2),
        json!({"/completion_reviewer M2": [{"report": back}, {}]}),
    ));
    world.completes(&["--max-parallel-builders", "1"]);
    assert_eq!(world.tasks("builder"), "M1 M1 M2");
    assert_eq!(world.tasks("tester"), "M1 M2 M1 M2");
}

#[test]
fn a_correction_takes_no_more_findings_than_its_limit() {
    let world = World::new();
    let found = json!({"run": [], "report": {"findings": [finding("One"), finding("Two"), finding("Three")]}});
    let reviews = json!([{"report": {"decision": "REWORK"}}, {"report": {"decision": "BLOCKED"}}]);
    world.script(with(
        parts(1),
        json!({"/tester": [found], "/completion_reviewer": reviews}),
    ));
    world.stops(&["--max-findings-per-task", "2"], "WAITING_FOR_USER");
    assert_mentions(
        &world.handoffs("completion_reviewer")[1]["repair"]["error"],
        "at most 2 findings, not 3",
    );
    world
        .script(with(parts(1), json!({"/tester": [found, found, {"run": []}]})))
        .autocode(&["resume"])
        .exits(0);
    let correction = &world.handoffs("builder")[1]["task"];
    assert_eq!(items(&correction["findings"]).len(), 2);
    assert_eq!(world.status()["findings"][0]["repeats"], 1);
}

#[test]
fn three_fruitless_reviews_force_a_replan_and_three_more_stall_the_milestone() {
    let world = World::new();
    let build = |number| json!({"sh": format!("{FIX}; echo {number} > src/try")});
    let review = |number| json!({"report": {"decision": "REWORK", "reason": format!("Try {number} is ugly.")}});
    let unseen = json!({"report": {"criteria": [{"id": "C1", "result": "NOT_VERIFIED"}]}});
    let builds: Vec<_> = (10..20).map(build).collect();
    let reviews: Vec<_> = (10..20).map(review).collect();
    world
        .script(json!({"builder": builds, "tester": [unseen], "completion_reviewer": reviews}))
        .stops(&[], "PAUSED_MILESTONE_STALLED");
    let reviews = world.handoffs("completion_reviewer");
    let builds = world.handoffs("builder");
    let told: Vec<_> = reviews
        .iter()
        .map(|review| review["milestone_checkpoint"]["replan"].as_str().unwrap_or("-"))
        .collect();
    assert_eq!(told.join(" "), "- - required - - spent");
    assert_eq!(builds.len(), 6);
    assert_mentions(&builds[3]["task"]["requirements"], "Take another approach");
    assert_mentions(&json!(world.requests()), "MILESTONE REPLAN REQUIRED");
}

#[test]
fn milestones_that_are_accepted_are_progress_even_if_they_share_one_criterion() {
    let world = World::new();
    let mut script = parts(8);
    script["contract"]["acceptance_criteria"]
        .as_array_mut()
        .unwrap()
        .truncate(1);
    for milestone in script["contract"]["milestones"].as_array_mut().unwrap() {
        milestone["criteria"] = json!(["C1"]);
    }
    world.script(script).completes(&[]);
}
