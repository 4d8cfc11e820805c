//! No stage is paid for that the runner could do without.

use super::*;

#[test]
fn a_first_try_that_breaks_a_test_costs_one_more_builder_and_no_reviewer() {
    let breaks = format!("{BREAK_THE_OLD_TEST}\n{}", shows_the_bug());
    for (flag, roles) in [
        ("--quick", "builder builder tester"),
        ("--no-mutation", "builder builder tester completion_reviewer"),
    ] {
        let world = calculator_with(&[&breaks, "sed -i 's/ if b else 0//' calc.py"]);
        assert_eq!(world.completes(&[flag])["unproven"], false);
        assert_eq!(roles_after_the_plan(&world), roles);
        assert_mentions(&world.handoffs("builder")[1]["open_findings"], OLD_TEST);
    }
}

#[test]
fn a_builders_question_goes_straight_to_a_person_and_the_answer_makes_no_new_plan() {
    let world = World::new();
    let asks = json!({"sh": ":", "report": {"status": "BLOCKED", "summary": "Which base?"}});
    let status = world
        .script(json!({"builder": [asks, {}]}))
        .stops(&[], "WAITING_FOR_USER");
    assert_mentions(&status["needs"]["questions"], "Which base?");
    world.autocode(&["answer", "B1=Base ten"]).exits(0);
    assert_eq!(
        roles_after_the_plan(&world),
        "builder builder tester completion_reviewer"
    );
    assert_eq!(world.handoffs("builder")[1]["answers"][0]["answer"], "Base ten");
    world.autocode(&["replay"]).exits(0);
}

#[test]
fn a_refused_host_takes_one_decision_and_no_further_call() {
    in_pid_namespace(|| {
        let builds = format!("{FIX}; {}", crate::network::fetch("http://127.0.0.2:8000/"));
        let blocked = json!({"status": "BLOCKED", "summary": "I could not try it against 127.0.0.2."});
        let world = World::sealed();
        world.script(json!({"builder": [{"sh": builds, "report": blocked}]}));
        world.stops(&[], "PAUSED_PERMISSION_DENIED");
        world.follow_advice().exits(0);
        assert_eq!(world.roles(), EACH_ROLE_ONCE);
    });
}

#[test]
fn a_verdict_stands_while_its_tree_and_its_criteria_do() {
    let world = World::new();
    let rework = json!({"report": {"decision": "REWORK", "reason": "Look at it again."}});
    world.script(json!({"completion_reviewer": [rework, {}]}));
    world
        .run(&["--yes"])
        .exits(0)
        .says("keeps the Tester's verdict, since the source and the criteria are unchanged");
    assert_eq!(
        roles_after_the_plan(&world),
        "builder tester completion_reviewer builder completion_reviewer"
    );
    world.autocode(&["replay"]).exits(0);

    let reworded = with(contract(), json!({"/acceptance_criteria/0/criterion": "2 plus 3 is 5"}));
    world.script(json!({"contract": reworded}));
    world.autocode(&["revise", "--feedback", "Reword it"]).exits(2);
    world.follow_advice().exits(0);
    assert_eq!(world.handoffs("tester").len(), 2);
}

#[test]
fn a_plan_shows_its_likely_cost_once_an_earlier_run_has_had_a_price() {
    let world = World::new();
    let costs = |usd: f64| json!([{"events": [{"type": "usage", "cost_usd": usd}]}]);
    let priced = |builder| json!({"planner": costs(9.), "builder": costs(builder), "tester": costs(0.25), "completion_reviewer": costs(0.25)});
    world.completes(&[]);
    assert!(!world.script(priced(1.)).run(&[]).exits(2).stdout.contains("going by"));
    world.follow_advice().exits(0);
    world
        .script(priced(2.))
        .run(&[])
        .exits(2)
        .says("about $1.50 more, going by one earlier run");
    world.follow_advice().exits(0);
    world
        .script(parts(2))
        .run(&[])
        .exits(2)
        .says("about $4.00 more ($3.00 to $5.00), going by 2 earlier runs");
}

#[test]
fn a_stop_opens_with_what_happened_and_a_hint_is_one_short_command() {
    let world = World::new();
    let stop = world.script(json!({"builder": [wrong(1)]})).run(&["--yes"]).exits(2);
    assert!(
        stop.stdout.trim_start().starts_with(&format!("`{CHECK}` fails")),
        "{}",
        stop.stdout
    );
    let status = world.status();
    assert!(!stop.stdout.contains(text(&status["incidents"][0]["incident"])));
    assert!(!stop.stdout.contains("43200"));
    assert_eq!(status["needs"]["respond"], "autocode resume --message ...");
    world
        .script(json!({}))
        .autocode(&["resume", "--message", "Use a plus"])
        .exits(0);
    assert_eq!(world.handoffs("builder")[2]["information"], json!(["Use a plus"]));
    world
        .autocode(&["resume", "--message", "More"])
        .exits(2)
        .says("has not stopped on anything that takes a message");
}

#[test]
fn a_prompt_starts_with_what_never_changes_and_gives_a_failure_once() {
    let world = World::new();
    world.script(json!({"builder": [wrong(71), {}]})).completes(&[]);
    let requests = world.requests();
    let [first, second] = [2, 3].map(|number| text(&requests[number]["prompt"]).split_once("## Handoff").unwrap());
    assert_eq!(first.0, second.0);
    assert!(first.0.contains("needs_paths\""), "{}", first.0);
    assert_eq!(second.1.matches("got 71").count(), 1, "{}", second.1);
    assert!(!second.1.contains(":null") && !second.1.contains(":[]"), "{}", second.1);
}

#[test]
fn rejecting_one_criterion_pays_no_tester_for_another() {
    let world = World::new();
    let mut script = parts(2);
    for number in 0..2 {
        script["contract"]["acceptance_criteria"][number]["human_review"] = true.into();
    }
    world.script(script);
    let stop = world.run(&["--yes", "--max-parallel-builders", "1"]).exits(2);
    assert!(stop.stdout.trim_start().starts_with("The work has passed its checks"));
    stop.says("Next autocode review");
    world.follow_advice().exits(2);
    let testers = world.handoffs("tester").len();
    world.typed("printf 'approve\\nreject\\nNeater\\n' | autocode review");
    world.autocode(&["resume"]).exits(2);
    assert_eq!(world.status()["needs"]["criteria"], json!(["C1"]));
    assert_eq!(world.handoffs("tester").len(), testers);
}
