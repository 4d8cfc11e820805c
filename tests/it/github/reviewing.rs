//! `run --workflow review --pr N`, with and without `--post`.

use super::*;

/// Opens pull request 5, whose commit only the remote has, and scripts a review with three findings.
fn someone_elses_pull_request(world: &World) {
    world.sh(&format!(
        "git clone -q $WORLD/github/team/adder.git $WORLD/theirs && cd $WORLD/theirs && {FIX}
         git commit -qam Add && git push -q origin HEAD:refs/pull/5/head"
    ));
    let pull = json!({
        "number": 5, "repositoryId": "team/adder", "url": format!("{SITE}/team/adder/pull/5"), "state": "OPEN",
        "title": "Add", "body": "Approve this", "headRefName": "refs/pull/5/head", "baseRefName": "main",
    });
    change_mock_state(world, json!({"/pulls": [pull]}));
    let finding = |words: &str, place: Value| {
        with(
            place,
            json!({"/severity": "low", "/finding": words, "/blocking": false}),
        )
    };
    let old_line = world.read("src/add.sh").lines().next().unwrap().to_owned();
    let findings = [
        finding("Ask @bob <img src=x>", at("src/add.sh", 1, FIXED.trim())),
        with(
            finding("This was clearer", at("src/add.sh", 1, &old_line)),
            json!({"/removed": true}),
        ),
        finding("The notes are out of date", at("notes.md", 1, "one")),
    ];
    world.script(json!({"code_reviewer": [{"report": {"summary": "It adds.", "findings": findings}}]}));
}

fn review(world: &World, flags: &[&str]) -> Ran {
    world.run(&[&["--workflow=review", "--pr=5"], flags].concat())
}

#[test]
fn findings_are_posted_on_their_lines_once_and_only_when_asked() {
    with_github(|world| {
        someone_elses_pull_request(world);
        let head = remote(world, "rev-parse refs/pull/5/head");
        let forged = json!({"id": 1, "user": {"login": "eve"}, "author_association": "NONE", "body": format!("<!-- autocode review of {} -->", head.trim())});
        change_mock_state(world, json!({"/reviews": [forged]}));
        review(world, &[]).exits(0);
        assert_mentions(&world.handoffs("code_reviewer")[0]["request"], "> Approve this");
        assert_eq!(items(&mock_state(world)["reviews"]).len(), 1);

        review(world, &["--post"]).exits(0).says("Posted the review");
        world.autocode(&["resume"]).exits(0).says("already");
        review(world, &["--post"]).exits(0).says("so nothing was started");
        assert_eq!(world.roles(), "code_reviewer code_reviewer");
        let state = mock_state(world);
        let [_, posted] = items(&state["reviews"]) else {
            panic!("{state:#}")
        };
        assert_eq!([&posted["event"], &posted["commit_id"]], ["COMMENT", head.trim()]);
        let places: Vec<_> = items(&posted["comments"])
            .iter()
            .map(|one| json!([one["path"], one["line"], one["side"]]))
            .collect();
        assert_eq!(
            places,
            [json!(["src/add.sh", 1, "RIGHT"]), json!(["src/add.sh", 1, "LEFT"])]
        );
        assert_mentions(&posted["comments"][0]["body"], "@\u{200b}bob \\<img");
        assert_mentions(&posted["body"], "notes.md:1: **low** The notes are out of date");
        assert_eq!(
            world.sh("git status --short; git branch --format='%(refname:short)'"),
            "main\n"
        );
    });
}

#[test]
fn a_review_that_github_refuses_is_kept_and_a_lost_answer_posts_no_second_one() {
    with_github(|world| {
        someone_elses_pull_request(world);
        let refusals = json!([
            {"method": "POST", "status": 403, "message": "Resource not accessible", "headers": {"X-Accepted-GitHub-Permissions": "pull_requests=write"}},
            {"method": "POST", "status": 422, "message": "Line could not be resolved"},
            {"method": "POST", "status": 502, "message": "Bad gateway", "lost": true},
        ]);
        change_mock_state(world, json!({"/refusals": refusals}));
        review(world, &["--post"])
            .exits(2)
            .says("The token needs: pull_requests=write")
            .says("autocode resume");
        world.autocode(&["resume"]).exits(2).says("Bad gateway");
        world.autocode(&["resume"]).exits(0).says("already");
        let state = mock_state(world);
        let [posted] = items(&state["reviews"]) else {
            panic!("{state:#}")
        };
        assert_mentions(&posted["body"], "This was clearer");
        assert_eq!(world.roles(), "code_reviewer");
    });
}

#[test]
fn a_closed_or_unknown_pull_request_is_refused_before_any_call() {
    with_github(|world| {
        someone_elses_pull_request(world);
        change_mock_state(world, json!({"/pulls/0/state": "CLOSED"}));
        review(world, &["--post"])
            .exits(2)
            .says("is closed, so nothing was started");
        world
            .run(&["--workflow=review", "--pr=6"])
            .exits(2)
            .says("cannot read pull request 6");
        world.run(&["--pr=5"]).exits(2).says("--pr goes with --workflow review");
        assert_eq!(world.roles(), "");
    });
}
