//! The queue's pages in Chromium, and a stale result in the list of runs.

use super::*;
use crate::queue::tasks::{self, beginning_with, module};
use crate::queue::{fill, overview, run_queue};

#[test]
fn a_queue_is_filled_approved_and_landed_on_a_phone() {
    in_pid_namespace(|| {
        let world = tasks::project();
        world.script(json!({"tasks": {"one": module("one", &[]), "two": module("two", &["one"])}}));
        let dashboard = Dashboard::of(&world);
        dashboard.browse(&world, "queue", &[]);
        assert_eq!(overview(&world)["status"], "COMPLETE");
        assert!(world.read("two.py").contains("import one"));
        dashboard.browse(&world, "queue_tidy", &[]);
        assert_eq!(overview(&world)["tasks"], json!([]));
    });
}

#[test]
#[ignore = "slow"]
fn a_result_is_moved_onto_its_branch_and_merged_on_a_phone() {
    in_pid_namespace(|| {
        let world = World::new();
        let status = world.completes(&[]);
        world.write("later", "A later commit").commit();
        let later = world.sh("git rev-parse HEAD");
        Dashboard::of(&world).browse(&world, "sync", &[text(&status["run_id"])]);
        assert_eq!(world.evidence()["base"]["commit"], later.trim());
        assert_eq!(world.sh("git rev-parse HEAD~"), later);
    });
}

#[test]
#[ignore = "slow"]
fn the_queues_pages_pass_the_audit_in_both_themes_and_at_both_widths() {
    in_pid_namespace(|| {
        let world = tasks::project();
        let dashboard = Dashboard::of(&world);
        dashboard.browse(&world, "gallery", &["queue-empty=/queue"]);
        let markup = "<img src=x onerror=alert(1)> and a title that is much too long for one line of a phone's screen";
        fill(
            &world,
            &[
                ("one", &[], module("one", &[])),
                (
                    markup,
                    &[],
                    beginning_with(module("two", &[]), "builder", &[failing("auth")]),
                ),
                ("three", &["T2"], module("three", &[])),
                (
                    "four",
                    &["T1"],
                    beginning_with(module("four", &[]), "builder", &[limited("quota", 9000.)]),
                ),
            ],
        );
        run_queue(&world, &["--yes", "--merge", "--detach", "--max-cost-usd=50"]).exits(0);
        wait_until("the wait", || overview(&world)["tasks"][3]["waits_until"].is_string());
        dashboard.get("/").is(200).says("It goes on <time");
        let queued = format!("queue-run=/runs/{}", text(&overview(&world)["tasks"][2]["run_id"]));
        dashboard.browse(&world, "gallery", &["queue-running=/", "queue-runs=/runs", &queued]);
        dashboard.post("/api/queue/actions", json!({"action": "pause"})).is(200);
        wait_until("the pause", || overview(&world)["status"] == "PAUSED");
        dashboard.browse(&world, "gallery", &["queue-paused=/"]);
    });
}

#[test]
fn the_list_of_runs_shows_a_result_that_was_edited_as_stale() {
    in_pid_namespace(|| {
        let world = World::new();
        let status = world.completes(&[]);
        let dashboard = Dashboard::of(&world);
        let row = || dashboard.get("/api/runs").json()["runs"][0].clone();
        assert_eq!(row()["stale"], false);
        fs::write(format!("{}/src/note", text(&status["workspace"])), "Mine").unwrap();
        wait_until("the row to be stale", || row()["stale"] == true);
        assert_eq!(row()["group"], "needs_you");
        dashboard.get("/runs").is(200).says(">Stale<");
    });
}
