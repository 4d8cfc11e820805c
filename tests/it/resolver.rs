//! Incidents, diagnoses, and the Resolver's requests to a person.

use std::fs;

use serde_json::{Value, json};

use crate::world::*;

/// Gives this response to the Resolver's request that `need` describes.
fn respond(world: &World, need: &Value, response: &[&str]) -> Ran {
    let named = [
        "--resolver-request",
        text(&need["request_id"]),
        "--resolver-token",
        text(&need["token"]),
    ];
    world.autocode(&[&named[..], &["--resolver-response"], response].concat())
}

/// Returns the world and the status of a run that waits for a person.
/// Each of its builds differs, and each fails in the same way except for a temporary path and a time.
fn stopped_by_a_repeated_failure() -> (World, Value) {
    let world = World::new();
    let noise = r#"echo "echo 0; echo cannot open /tmp/run-\$\$-$(wc)/x after 0.$(wc)s >&2" > src/add.sh"#;
    let noise = noise.replace("$(wc)", "$(grep -c . $WORLD/requests.jsonl)");
    let status = world
        .script(json!({"builder": [{"sh": noise}]}))
        .stops(&[], "RESOLVER_PENDING");
    (world, status)
}

#[test]
fn the_same_failure_holds_before_another_paid_call_across_restarts() {
    let (world, status) = stopped_by_a_repeated_failure();
    assert_eq!(world.roles(), "planner plan_reviewer builder builder");
    assert_mentions(&status["stop_reason"], CHECK);
    assert_eq!(
        status["incidents"][0]["seen_in"],
        json!(["001/builder-01", "002/builder-01"])
    );
    world
        .autocode(&["resume", "--max-cost-usd", "5", "--unpriced-usd", "0"])
        .exits(2)
        .says("cost is at $0.00 of $5.00");
    assert_eq!(world.requests().len(), 4);
    assert_eq!(world.status()["needs"]["token"], status["needs"]["token"]);

    world.follow_advice().exits(2);
    let again = world.is("RESOLVER_PENDING");
    assert_eq!(world.handoffs("builder").len(), 3);
    assert_eq!(again["incidents"].as_array().unwrap().len(), 1);
    assert_ne!(again["needs"]["request_id"], status["needs"]["request_id"]);
    world
        .script(json!({}))
        .autocode(&["resume", "--builder-model", "another"])
        .exits(0);
}

#[test]
fn a_response_is_taken_once_and_is_no_leave_to_retry() {
    let (world, status) = stopped_by_a_repeated_failure();
    let need = &status["needs"];
    let hint = ["provide_information", "--resolver-message", "Use a plus"];
    assert_eq!(need["kind"], "resolver");
    respond(
        &world,
        &json!({"request_id": need["request_id"], "token": "q-0"}),
        &hint,
    )
    .exits(2)
    .says("stale");
    respond(&world, need, &hint[..1]).exits(2).says("--resolver-message");
    respond(&world, need, &hint).exits(0);
    respond(&world, need, &hint).exits(0).says("already taken");
    respond(&world, need, &["leave_paused"])
        .exits(2)
        .says("takes one response");
    world.autocode(&["resume"]).exits(2).says("Your message is saved");
    assert_eq!(world.requests().len(), 4);
    world.script(json!({})).follow_advice().exits(0);
    assert_eq!(world.handoffs("builder")[2]["information"], json!(["Use a plus"]));
}

#[test]
fn a_persons_edit_reaches_a_pending_repair_only_once_it_is_accepted() {
    let (world, status) = stopped_by_a_repeated_failure();
    fs::write(format!("{}/src/add.sh", text(&status["workspace"])), FIXED).unwrap();
    world.script(json!({"builder": [{"sh": ":"}]})).follow_advice().exits(2);
    assert_eq!(world.is("PAUSED_STALE_HANDOFF")["attempts"], status["attempts"]);
    world.follow_advice().exits(0);
}

#[test]
fn three_fruitless_rounds_are_diagnosed_read_only_and_three_more_stall_the_milestone() {
    let world = World::new();
    world.script(json!({"builder": (6..14).map(wrong).collect::<Value>(), "resolver": [{"sh": FIX}]}));
    world.stops(&[], "PAUSED_MILESTONE_STALLED");
    let diagnoses: Vec<_> = world
        .handoffs("builder")
        .iter()
        .map(|handoff| handoff["diagnosis"].is_string())
        .collect();
    assert_eq!(diagnoses, [false, false, false, true, false, false]);
    assert_eq!(world.handoffs("resolver").len(), 1);
    assert_eq!(world.handoffs("resolver")[0]["incidents"].as_array().unwrap().len(), 3);
    assert!(world.result("src/add.sh").contains("got 11"));
    world.script(json!({})).follow_advice().exits(0);
}

#[test]
#[ignore = "slow"]
fn a_resolver_that_asks_is_released_by_information_and_not_by_leave_paused() {
    for response in [
        &["leave_paused"][..],
        &["provide_information", "--resolver-message", "Base ten"],
    ] {
        let world = World::new();
        let asks = json!([{"report": {"action": "ask_user", "diagnosis": "Which base?"}}]);
        let status = world
            .script(json!({"builder": [wrong(1), wrong(2), wrong(3), {}], "resolver": asks}))
            .stops(&[], "RESOLVER_PENDING");
        world
            .autocode(&["resume"])
            .exits(2)
            .says("Which base?")
            .says("autocode resume --message");
        respond(&world, &status["needs"], response).exits(0);
        world
            .autocode(&["resume"])
            .exits(if response.len() == 1 { 2 } else { 0 });
    }
}

#[test]
fn a_recommended_revision_is_installed_only_by_its_exact_acceptance_and_needs_a_new_approval() {
    let blocked = json!({"report": {"decision": "BLOCKED", "reason": "C1 cannot hold"}});
    let revision = json!([{"id": "C1", "criterion": "2 plus 3 is 5"}, {"id": "C9", "criterion": "Made up"}]);
    let resolver = json!([{"report": {"action": "ask_user", "recommended_revision": revision}}]);
    let script = json!({"completion_reviewer": [blocked, {}], "resolver": resolver});

    let world = World::new();
    let status = world.script(script.clone()).stops(&[], "RESOLVER_PENDING");
    respond(
        &world,
        &status["needs"],
        &["provide_information", "--resolver-message", "yes"],
    )
    .exits(0);
    world
        .autocode(&["resume"])
        .exits(2)
        .says("C1 now reads: 2 and 3 make 5 Recommended: 2 plus 3 is 5");
    assert_eq!(world.status()["needs"]["request_id"], "R2");

    let world = World::new();
    world.script(script).stops(&[], "RESOLVER_PENDING");
    world.follow_advice().exits(2).says("No longer as it was approved");
    let mut expected = status["contract"].clone();
    expected["acceptance_criteria"][0]["criterion"] = json!("2 plus 3 is 5");
    assert_eq!(world.status()["contract"], expected);
    assert_eq!(world.handoffs("planner").len(), 1);
    world.follow_advice().exits(0);
}

#[test]
fn a_blocked_reviewer_reaches_a_person_even_if_the_resolver_fails() {
    for resolver in [json!({"answer": "No idea"}), failing("quota")] {
        let world = World::new();
        let blocked = json!({"report": {"decision": "BLOCKED", "reason": "No licence"}});
        let status = world
            .script(json!({"completion_reviewer": [blocked], "resolver": [resolver]}))
            .stops(&[], "WAITING_FOR_USER");
        assert_mentions(&status["needs"]["questions"], "No licence");
        assert_eq!(world.handoffs("resolver").len(), 1);
    }
}
