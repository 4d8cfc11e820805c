//! `autocode sync`: a run's work on a branch that has moved.

use serde_json::{Value, json};

use crate::queue::tasks::{self, answered, assert_green_since};
use crate::world::*;

/// A project with a complete run of this script, whose branch has then gained what the shell script `change` does.
fn overtaken(script: Value, change: &str) -> World {
    let world = tasks::project();
    world.script(script).completes(&[]);
    world.sh(change);
    world.commit();
    world
}

#[track_caller]
fn assert_lands_as_proven(world: &World) {
    let start = world.sh("git rev-parse HEAD");
    let proven = world.evidence();
    assert_eq!(text(&proven["base"]["commit"]), start.trim());
    world.autocode(&["merge"]).exits(0);
    assert_eq!(
        world.sh("git rev-parse HEAD^{tree}").trim(),
        text(&proven["source"]["tree"])
    );
    assert_eq!(assert_green_since(world, &start), 1);
}

#[test]
fn a_clean_move_is_proven_again_with_no_model() {
    let world = overtaken(tasks::module("one", &[]), "echo 'OTHER = 1' > other.py");
    world.autocode(&["sync"]).exits(0);
    assert_eq!(world.roles(), EACH_ROLE_ONCE);
    assert_eq!(world.is("COMPLETE")["unproven"], false);
    assert_eq!(world.evidence()["syncs"][0]["conflicts"], json!([]));
    world.autocode(&["sync"]).exits(0).says("on the head of main already");
    world.autocode(&["replay"]).exits(0);
    assert_lands_as_proven(&world);
    world.autocode(&["sync"]).exits(2).says("This run is merged");
}

#[test]
fn a_conflict_is_a_builders_task_and_a_marker_that_is_left_fails() {
    let world = overtaken(tasks::appended("ours"), "echo 'theirs = 1' >> names.py");
    world.autocode(&["merge"]).exits(2).says("autocode sync");
    let hides_the_markers = json!({"sh": r#"sed -i -e '1i """' -e '$a """\nours = theirs = 1' names.py"#});
    world.script(tasks::beginning_with(
        tasks::appended("ours"),
        "builder",
        &[json!({}), hides_the_markers],
    ));
    world.autocode(&["sync"]).exits(0);

    let builders = world.handoffs("builder");
    assert_eq!(builders[1]["task"]["affected_paths"], json!(["names.py"]));
    assert_mentions(&builders[2], "marker");
    assert!(!world.result("names.py").contains("<<<"));
    world.autocode(&["replay"]).exits(0);
    assert_lands_as_proven(&world);
}

#[test]
fn a_builder_that_goes_beyond_the_conflicts_files_is_undone() {
    let world = overtaken(tasks::appended("ours"), "echo 'theirs = 1' >> names.py");
    let strays = json!({"sh": "echo 'RATE = 9' > rate.py"});
    world.script(tasks::beginning_with(
        tasks::appended("ours"),
        "builder",
        &[json!({}), strays],
    ));
    world.autocode(&["sync"]).exits(0);
    assert_eq!(world.result("rate.py"), "RATE = 2\n");
    assert_eq!(world.result("names.py"), "FIRST = 0\ntheirs = 1\nours = 1\n");
}

#[test]
fn a_conflict_that_git_cannot_mark_is_spelled_out_for_the_builder_and_in_the_evidence() {
    let world = overtaken(tasks::appended("ours"), "git rm -q names.py");
    world.autocode(&["sync"]).exits(0);
    let task = &world.handoffs("builder")[1]["task"];
    assert_mentions(task, "names.py has no markers. It now stands as the work has it");
    assert_eq!(world.evidence()["syncs"][0]["unmarked"], json!(["names.py"]));
}

#[test]
fn a_failure_that_a_clean_merge_brings_is_mended_and_judged_anew() {
    let world = overtaken(tasks::price(), "echo 'RATE = 3' > rate.py");
    world.script(with(
        tasks::price(),
        json!({"/builder/0/report": {"summary": "The price is fixed."}}),
    ));
    world.autocode(&["sync"]).exits(0);
    let message = world.sh(&format!("git log -1 --format=%B {}", text(&world.status()["branch"])));
    assert_eq!(message.trim(), "Do M1\n\nIt adds now.\n\nThe price is fixed.");
    assert_eq!(
        answered(&world, "price"),
        format!("{EACH_ROLE_ONCE} builder tester completion_reviewer")
    );
    assert_lands_as_proven(&world);
}

#[test]
fn after_a_forced_push_only_the_runs_own_change_moves() {
    let world = overtaken(
        tasks::module("one", &[]),
        "git reset -q --hard HEAD~; echo __pycache__ > .gitignore",
    );
    world.autocode(&["sync"]).exits(0).says("forced push");
    assert_lands_as_proven(&world);
    assert!(!world.project.join("rate.py").exists());
}

#[test]
fn what_cannot_be_moved_is_refused_and_loses_nothing() {
    let world = tasks::project();
    world.script(tasks::module("one", &[])).run(&[]).exits(2);
    world.autocode(&["sync"]).exits(2).says("approved plan");
    world.follow_advice().exits(0);
    world
        .autocode(&["sync", "--onto=nowhere"])
        .exits(2)
        .says("nowhere names no commit");
    world.sh(&format!("git merge -q --squash {}", text(&world.status()["branch"])));
    world.commit();
    world
        .autocode(&["sync"])
        .exits(2)
        .says("has all of the run's change already");
    world.is("COMPLETE");
}

#[test]
fn a_kill_at_any_commit_of_a_move_loses_nothing_and_pays_for_nothing() {
    in_pid_namespace(|| {
        let mut world = overtaken(tasks::module("one", &[]), "echo 1 > other.txt");
        for commit in 1..=4 {
            world.write("other.txt", format!("before commit {commit}")).commit();
            world
                .env
                .push(("AUTOCODE_FAULT".into(), format!("commit kill {commit} {commit}")));
            world.autocode(&["sync"]).exits(-1);
            world.env.pop();
            world.autocode(&["resume"]).exits(0);
        }
        assert_eq!(world.roles(), EACH_ROLE_ONCE);
        assert_lands_as_proven(&world);
    });
}
