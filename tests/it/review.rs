//! `autocode review`, and who may approve.

use serde_json::{Value, json};

use crate::world::*;

/// A script with two criteria that need a person's review. Their milestones are built as one batch.
pub fn for_a_person() -> Value {
    let human = json!({
        "/contract/acceptance_criteria/0/human_review": true,
        "/contract/acceptance_criteria/1/human_review": true,
    });
    with(parts(2), human)
}

/// A world in which a run of this script waits for a person.
fn waiting(script: Value) -> World {
    let world = World::new();
    world.script(script).stops(&[], "WAITING_FOR_USER");
    world
}

fn review_with_input(world: &World, input: &str) -> Ran {
    world
        .write("../input", input)
        .typed("autocode review --as Bo < ../input")
}

#[test]
fn each_criterion_is_shown_with_its_own_checks_findings_and_diff_and_showing_changes_nothing() {
    let remark = json!({"findings": [{"severity": "low", "finding": "It is terse", "blocking": false}]});
    let builds = json!([{"sh": format!(r"{PART}; printf '\033[2Jwipe\n' >> $M/done")}]);
    let world = waiting(with(
        for_a_person(),
        json!({"/tester/0/report": remark, "/builder": builds}),
    ));
    let before = world.status();
    let shown = world
        .autocode(&["review", "--show"])
        .exits(0)
        .says("exit 0: test -s M2/done")
        .says("It is terse")
        .says("+M2")
        .says("not proof")
        .says("Coverage not measured");
    assert!(!shown.stdout.contains('\u{1b}'));
    let document = world.autocode(&["review", "--json"]).exits(0).json();
    let second = &document["criteria"][1];
    assert_eq!(second["criterion_diffs"][0]["files"], json!(["M2/done"]));
    assert_eq!(second["criterion_diffs"][1], json!(null));
    assert_eq!(second["checks"][0]["command"], "test -s M2/done");
    assert_eq!(document["token"], before["needs"]["token"]);
    assert_eq!(world.status(), before);
}

#[test]
fn a_file_that_another_milestone_changed_too_is_flagged() {
    let shared = json!({
        "/contract/milestones/1/affected_paths": ["."],
        "/contract/acceptance_criteria/0/human_review": false,
        "/builder M2": [{"sh": format!("{PART}; echo more >> M1/done")}],
    });
    waiting(with(for_a_person(), shared))
        .autocode(&["review", "--show"])
        .says("Another milestone also changed M1/done");
}

#[test]
fn piped_decisions_are_saved_one_by_one_and_start_no_agent() {
    let world = waiting(for_a_person());
    let calls = world.requests().len();
    for undecided in ["", "s\nskip\n", "r\n\n"] {
        review_with_input(&world, undecided).exits(0);
    }
    review_with_input(&world, "maybe\na\n")
        .exits(2)
        .says("\"maybe\" is not approve");
    assert_eq!(world.status()["needs"]["criteria"], json!(["C1", "C2"]));
    review_with_input(&world, "\u{feff}Skip\r\n\r\nAPPROVE\r\n").exits(0);
    assert_eq!(world.status()["needs"]["criteria"], json!(["C1"]));
    review_with_input(&world, "a").exits(0).says("autocode resume");
    world
        .follow_advice()
        .exits(0)
        .says("C2 accepted by Ada <ada@example.com>, claiming to be Bo");
    assert_eq!(world.requests().len(), calls);
    let evidence_page = std::fs::read_to_string(world.run_file("evidence.md")).unwrap();
    assert!(evidence_page.contains("| autocode review --as |"));
    world.autocode(&["review"]).exits(0).says("Nothing is waiting");
}

#[test]
fn rejections_become_feedback_and_their_work_goes_back_to_a_builder() {
    let world = waiting(for_a_person());
    review_with_input(&world, "r\nToo plain\nreject\nToo loud\n").exits(0);
    assert_eq!(world.handoffs("planner").len(), 1);
    assert_eq!(world.status()["approvals"][2]["by"]["claimed"], "Bo");
    world.follow_advice().exits(2);
    assert_mentions(
        &world.handoffs("planner")[1]["feedback"][0],
        "C1 was rejected in review: Too plain\nC2 was rejected",
    );
    assert_eq!(world.tasks("builder"), "M1 M1 M2 M2");
    assert_eq!(world.status()["needs"]["criteria"], json!(["C1", "C2"]));
}

#[test]
fn a_decision_is_refused_once_the_source_has_changed_under_it() {
    let world = waiting(for_a_person());
    let status = world.status();
    let edits = format!(
        "until grep -q pprove ../out; do sleep 0.01; done; touch {}/new; echo a",
        status["workspace"]
    );
    world
        .typed(&format!(": > ../out; ({edits}) | autocode review > ../out"))
        .exits(2)
        .says("stale");
    world.typed(text(&status["needs"]["command"])).exits(2).says("stale");
    assert_eq!(world.autocode(&["review", "--json"]).json()["current"], false);
    world.autocode(&["resume"]).exits(2);
    world
        .typed(text(&status["needs"]["command"]))
        .exits(2)
        .says("stale or mistyped");
    world.follow_advice().exits(0);
}

#[test]
fn only_a_listed_address_approves_whatever_the_file_says_later() {
    let world = World::new();
    for wrong in ["Lee", "Lee <lee@example.com>", "mailto:lee@example.com", "a@b@c", "@b"] {
        world.write(".autocode/config.toml", format!("require-approver = ['{wrong}']"));
        world.run(&[]).exits(2).says("config.toml").says("require-approver");
    }
    world
        .write(".autocode/config.toml", "require-approver = ['Lee@example.com']")
        .script(for_a_person());
    world.run(&["--yes"]).exits(2).says("--yes cannot");
    world.run(&[]).exits(2);
    world
        .write(".autocode/config.toml", "")
        .autocode(&["resume", "--yes"])
        .exits(2)
        .says("--yes cannot");
    for _gate in ["plan", "review"] {
        let before = world.status();
        let refusal = "Only Lee@example.com may approve";
        let command = text(&before["needs"]["command"]);
        world
            .typed(&format!("{command} --as lee@example.com"))
            .exits(2)
            .says(refusal)
            .says("ada@example.com");
        world.autocode(&["--accept-completion"]).exits(2).says(refusal);
        assert_eq!(world.status(), before);
        world.typed(&format!(
            "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=user.email GIT_CONFIG_VALUE_0=lee@EXAMPLE.com {command}"
        ));
    }
    assert_eq!(world.is("COMPLETE")["approvals"][2]["by"]["email"], "lee@EXAMPLE.com");
    assert_mentions(&world.evidence()["not_verified"], "Who approved is recorded as");
}

#[test]
fn a_resume_is_on_record_only_if_the_run_goes_on() {
    let world = World::new();
    world.stops(&["--pause-after-stage"], "PAUSED_REQUESTED");
    std::fs::write(world.run_file("pause-requested"), "").unwrap();
    world.autocode(&["resume", "--as", "Early"]).exits(2);
    let command = text(&world.status()["needs"]["command"]).to_owned();
    world.typed(&format!("{command} --as Late")).exits(0);
    let approvals = world.status()["approvals"].to_string();
    assert!(approvals.contains("Late"), "{approvals}");
    assert!(!approvals.contains("Early"), "{approvals}");
}
