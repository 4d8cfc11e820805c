//! Which attempts go on in an earlier one's session. `agents::sessions` has the real programs do it.

use super::*;

/// A step that adds a line to a file of its session, and copies that file to where the test can read it.
fn remembering(world: &World, word: &str, then: &str) -> Value {
    let seen = world.path("stage/seen").display().to_string();
    json!({"sh": format!("echo {word} >> \"$SESSION/memory\"; echo $(cat \"$SESSION/memory\") >> '{seen}'; {then}")})
}

fn continued(world: &World) -> String {
    let requests = world.requests();
    let continuing = requests
        .iter()
        .filter(|request| request["session"]["continued"] == true);
    Vec::from_iter(continuing.map(|request| text(&request["attempt_id"]))).join(" ")
}

#[test]
fn rework_and_a_repair_continue_their_own_sessions_and_a_second_review_does_not() {
    let world = World::sealed();
    let untidy = with(remembering(&world, "t1", ":"), json!({"/answer": "It looks fine."}));
    let rework = json!({"report": {"decision": "REWORK", "reason": "Say what it does."}});
    world.script(json!({
        "builder": [remembering(&world, "b1", FIX), remembering(&world, "b2", "echo '# Adds' >> src/add.sh")],
        "tester": [untidy, remembering(&world, "t2", ":"), remembering(&world, "t3", ":")],
        "completion_reviewer": [rework, {}],
    }));
    world.completes(&[]);
    assert_eq!(world.sh("cat ../stage/seen"), "b1\nt1\nt1 t2\nb1 b2\nt3\n");
    assert_eq!(continued(&world), "001/tester-02 002/builder-01");
    let folder = world.requests()[2]["session"]["folder"].clone();
    assert!(!std::path::Path::new(text(&folder)).exists());
}

#[test]
fn a_builder_starts_afresh_on_another_milestone_after_a_failure_and_after_a_restore() {
    let world = World::new();
    world.script(parts(2)).completes(&["--max-parallel-builders", "1"]);
    assert_eq!(continued(&world), "");

    let world = World::new();
    world.script(json!({"builder": [wrong(1), overloaded(), {}]}));
    world.completes(&[]);
    assert_eq!(continued(&world), "002/builder-01");

    let world = World::new();
    let asks = json!({"sh": "echo '# Adds' >> src/add.sh", "report": {"status": "BLOCKED", "summary": "Which base?"}});
    world
        .script(json!({"builder": [asks, {}]}))
        .stops(&[], "WAITING_FOR_USER");
    world.autocode(&["restore", "start"]).exits(0);
    world.follow_advice().exits(0);
    assert_eq!(world.handoffs("builder").len(), 2);
    assert_eq!(continued(&world), "");
}

#[test]
fn no_other_role_sees_the_builders_session() {
    let world = World::sealed();
    let seen = world.path("stage/seen").display().to_string();
    let builder = format!("{FIX}; echo \"$SESSION\" > '{seen}'; touch \"$SESSION/memory\"");
    let tester = format!("test -e \"$(cat '{seen}')/memory\"; echo $? > '{seen}'");
    world.script(json!({"builder": [{"sh": builder}], "tester": [{"sh": tester}]}));
    world.completes(&[]);
    assert_eq!(world.sh("cat ../stage/seen"), "1\n");
}
