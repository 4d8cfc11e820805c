//! `queue add --issue` and `--label`.

use super::*;
use crate::queue::{overview, run_queue};

#[test]
fn a_label_adds_each_of_its_issues_once_from_every_page_and_no_pull_request() {
    with_github(|world| {
        let issue = |title: &str| json!({"title": title, "body": "It does.", "labelled": ["good & ready"]});
        let mut issues = json!({"1": issue("First"), "150": issue("Last"), "151": {"title": "Other", "body": ""}});
        for number in 2..=120 {
            issues[number.to_string()] = with(issue("A pull request"), json!({"/pull_request": {}}));
        }
        change_mock_state(world, json!({"/issues": issues}));
        let add = |flag: &str| world.autocode(&["queue", "add", flag]);
        add("--issue=1").exits(0);
        add(&format!("--issue={SITE}/team/adder/issues/1"))
            .exits(2)
            .says("in the queue already, as T1");
        add("--label=good & ready").exits(0).says("Added T2.");
        add("--label=good & ready").exits(0).says("Nothing was added");
        add("--label=unknown").exits(2).says("No open issue");
        let queue = overview(world);
        let titles: Vec<_> = items(&queue["tasks"]).iter().map(|task| text(&task["task"])).collect();
        assert_eq!(titles, ["#1 First", "#150 Last"]);

        // A standing yes does not cover what a stranger may have written.
        world.write(".autocode/config.toml", "yes = true\n");
        run_queue(world, &[]).exits(2).says("Needs you (2)");
    });
}
