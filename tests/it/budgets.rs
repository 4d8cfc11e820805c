//! The limits on money, time and iterations, the escalation of a struggling role, and who may raise a limit.

use serde_json::{Value, json};

use crate::world::*;

const PRICES: &str = "\u{feff}[models]\r\nsmall = { input = 1, output = 2 }\r\nlarge = { input = 10, output = 20 }\r\n";

/// Makes a step report this usage as its only event.
fn costing(mut step: Value, usage: Value) -> Value {
    step["events"] = json!([usage]);
    step["events"][0]["type"] = json!("usage");
    step
}

/// Makes each call of every role in the script cost this much.
fn at_a_price(usd: f64, mut script: Value) -> Value {
    for role in EACH_ROLE_ONCE.split(' ') {
        let steps = script[role].as_array().cloned().unwrap_or(vec![json!({})]);
        script[role] = steps
            .into_iter()
            .map(|step| costing(step, json!({"cost_usd": usd})))
            .collect();
    }
    script
}

/// The model and the effort of each Builder, oldest first.
fn builder_routes(world: &World) -> Vec<String> {
    let requests = world
        .requests()
        .into_iter()
        .filter(|request| request["role"] == "builder");
    requests
        .map(|request| format!("{} {}", text(&request["model"]), text(&request["effort"])))
        .collect()
}

#[test]
fn the_cost_cap_is_released_by_its_own_flag_alone_and_is_never_delegated() {
    let world = World::new();
    world.script(at_a_price(0.5, json!({})));
    let status = world.stops(
        &["--max-cost-usd", "1", "--autoresolver-managed-limits"],
        "PAUSED_COST_LIMIT",
    );
    assert_eq!(status["cost"]["usd"], json!(1.));
    assert_eq!(status["cost"]["cap_usd"], json!(1.));
    for flags in [
        &[][..],
        &["--max-cost-usd", "1"],
        &["--max-seconds", "0"],
        &["--grant-recovery", "1"],
    ] {
        world
            .autocode(&[&["resume"], flags].concat())
            .exits(2)
            .says("The limit on cost ($1.00)");
    }
    world
        .autocode(&["resume", "--max-cost-usd=-1"])
        .exits(2)
        .says("must be a number");
    world
        .autocode(&["resume", "--max-cost-usd", "NaN"])
        .exits(2)
        .says("must be a number");
    assert_eq!(world.requests().len(), 2);
    world.follow_advice().exits(2);
    world
        .autocode(&["resume", "--max-cost-usd", "0"])
        .exits(0)
        .says("$2.50");
}

#[test]
fn tokens_are_priced_from_a_table_that_a_project_can_extend() {
    let world = World::new();
    world.write(".autocode/models.toml", PRICES);
    let tokens = json!({"input_tokens": 1_000_000, "output_tokens": 500_000});
    let half_known = json!({"input_tokens": 9});
    let script = json!({
        "planner": [costing(json!({}), tokens.clone())],
        "builder": [costing(json!({}), tokens)],
        "tester": [costing(json!({}), half_known)],
    });
    let cost = world
        .script(script)
        .completes(&["--model", "vendor/small", "--builder-model", "unheard-of"])["cost"]
        .clone();
    assert_eq!(cost["usd"], json!(2.));
    assert_eq!(cost["estimated_usd"], json!(2.));
    assert_eq!(cost["unpriced_stages"], 4);

    world
        .autocode(&["models", "--prices"])
        .exits(0)
        .says("large 10 10 20")
        .says("as of 20")
        .says("litellm");
    let listed = world.autocode(&["models", "--json"]).json();
    assert!(listed["models"].as_object().unwrap().len() > 10);
    world.write(".autocode/models.toml", "[models]\nsmall = { input = -1, output = 2 }");
    world
        .run(&[])
        .exits(2)
        .says("models.toml: a price of small is negative");
}

#[test]
#[ignore = "slow"]
fn active_and_milestone_time_stop_the_next_launch() {
    let world = World::new();
    world
        .script(json!({"builder": [{"sh": format!("{FIX}; sleep 3")}]}))
        .stops(&["--max-seconds", "3"], "PAUSED_TIME_LIMIT");
    assert_eq!(world.roles(), "planner plan_reviewer builder");
    world.follow_advice().exits(0);

    let world = World::new();
    world.script(json!({"builder": [{"sh": "sleep 1"}, {}]}));
    world.stops(&["--max-milestone-seconds", "1"], "PAUSED_MILESTONE_BUDGET");
    assert_eq!(world.roles(), "planner plan_reviewer builder");
    world.follow_advice().exits(0);
}

#[test]
fn a_struggling_builder_climbs_its_efforts_and_then_to_its_stronger_model() {
    let world = World::new();
    world.script(json!({"builder": [wrong(1), wrong(2), wrong(3), {}]}));
    world.completes(&[
        "--model",
        "small",
        "--effort",
        "medium",
        "--builder-strong-model",
        "large",
    ]);
    assert_eq!(
        builder_routes(&world),
        ["small medium", "small high", "large high", "large xhigh"]
    );

    let world = World::new();
    world.script(json!({"builder": [wrong(1), wrong(2), {}]}));
    world.completes(&["--model", "gpt-5.5", "--effort", "low", "--effort-ladder", ""]);
    assert_eq!(builder_routes(&world), ["gpt-5.5 low"; 3]);
}

#[test]
fn a_tester_whose_repair_fails_climbs_too() {
    let world = World::new();
    let bad = json!({"answer": "Sorry."});
    let status = world
        .script(json!({"tester": [bad, bad, {}]}))
        .completes(&["--effort", "high"]);
    assert_eq!(attempts(&status, "effort"), "high high high high high xhigh high");
}

#[test]
fn a_climb_that_would_pass_the_cap_does_not_launch_and_is_kept() {
    let world = World::new();
    world.write(".autocode/models.toml", PRICES);
    let first = costing(wrong(1), json!({"input_tokens": 1_000_000, "output_tokens": 0}));
    let flags = [
        "--model",
        "small",
        "--effort",
        "xhigh",
        "--builder-strong-model",
        "large",
        "--max-cost-usd",
        "5",
        "--unpriced-usd",
        "0",
    ];
    let status = world
        .script(json!({"builder": [first, {}]}))
        .stops(&flags, "PAUSED_COST_LIMIT");
    assert_mentions(
        &status["stop_reason"],
        "projected at $10.00 from its last attempt, it would take cost from $1.00 to $11.00",
    );
    world.autocode(&["resume", "--max-cost-usd", "10.99"]).exits(2);
    world.autocode(&["resume", "--max-cost-usd", "11"]).exits(0);
    assert_eq!(builder_routes(&world), ["small xhigh", "large xhigh"]);
}

#[test]
fn a_default_doubles_once_for_a_plan_that_changes_at_a_known_cost() {
    let revise = json!({"report": {"verdict": "REVISE", "concerns": ["Vague"]}});
    let draft = |number: u32| {
        let mut contract = contract();
        contract["outcome"] = json!(format!("Draft {number}"));
        json!({"report": {"contract": contract}})
    };
    let changing = json!({"planner": (1..9).map(draft).collect::<Value>(), "plan_reviewer": [revise]});
    for (script, flags, reviews) in [
        (at_a_price(0.1, changing.clone()), &[][..], 4),
        (
            at_a_price(0.1, changing.clone()),
            &["--planning-review-call-limit", "2"],
            2,
        ),
        (at_a_price(0.1, json!({"plan_reviewer": [revise]})), &[], 2),
        (changing, &[], 2),
    ] {
        let world = World::new();
        world.script(script).stops(flags, "PAUSED_PLANNING_BUDGET");
        assert_eq!(world.handoffs("plan_reviewer").len(), reviews, "{flags:?}");
    }
}

#[test]
fn a_users_limit_doubles_once_only_if_it_is_delegated() {
    let script = at_a_price(0.1, json!({"builder": [wrong(1), wrong(2), wrong(3)]}));
    for (flags, builds) in [(&[][..], 1), (&["--autoresolver-managed-limits"], 2)] {
        let world = World::new();
        let status = world
            .script(script.clone())
            .stops(&[&["--max-iterations", "1"], flags].concat(), "PAUSED_ITERATION_LIMIT");
        assert_eq!(world.handoffs("builder").len(), builds);
        assert_eq!(status["extensions"].as_array().unwrap().len(), builds - 1);
    }
}

#[test]
fn an_attempt_with_no_price_stops_a_capped_run_until_a_person_says_what_it_counts_as() {
    let world = World::new();
    let status = world.stops(&["--max-cost-usd", "2.5"], "PAUSED_COST_LIMIT");
    assert_mentions(&status["stop_reason"], "001/planner-01 has no price");
    world.autocode(&["resume"]).exits(2).says("has no price");
    assert_eq!(world.roles(), "planner");
    world
        .follow_advice()
        .exits(2)
        .says("The limit on cost ($2.50) is reached, at $3.00");
    assert_eq!(world.roles(), "planner plan_reviewer builder");
    assert_eq!(world.status()["cost"]["usd"], json!(0.));
}

#[test]
fn an_attempt_that_ran_a_tool_and_failed_with_no_price_stops_a_capped_run_too() {
    let world = World::new();
    let script = with(
        at_a_price(0., json!({})),
        json!({"/builder": [with(failing("quota"), json!({"/run": ["ls"]}))]}),
    );
    world.script(script).stops(&["--max-cost-usd", "1"], "PAUSED_BUDGET");
    world.autocode(&["resume"]).exits(2).says("001/builder-01 has no price");
    world.autocode(&["replay"]).exits(0);
}

/// Eight milestones that can all be built at once, by Builders that each take this step. The other roles cost nothing.
fn eight_builders(step: Value) -> Value {
    with(at_a_price(0., parts(8)), json!({"/builder": [step]}))
}

/// A shell command that reports a cost which grows by a quarter of a dollar for as long as it runs, up to $25.
const SPEND_ON: &str = r#"n=0; while [ $n -lt 100 ]; do n=$((n + 1))
    echo "{\"type\": \"usage\", \"cost_usd\": $((n * 25))e-2}"; sleep 0.2; done"#;

#[test]
fn parallel_builders_are_admitted_by_the_room_that_is_left() {
    let world = World::new();
    world.script(eight_builders(costing(json!({"sh": PART}), json!({"cost_usd": 1.25}))));
    let status = world.stops(
        &["--max-parallel-builders", "8", "--max-cost-usd", "2.5"],
        "PAUSED_COST_LIMIT",
    );
    assert_eq!(world.handoffs("builder").len(), 2);
    assert_eq!(status["cost"]["usd"], json!(2.5));
    world
        .autocode(&["resume", "--max-cost-usd", "11"])
        .exits(0)
        .says("$10.00");
}

#[test]
fn every_builder_is_stopped_once_their_streamed_usage_together_passes_the_cap() {
    let world = World::new();
    // Two fit under the cap at the first guess, and each waits for the other to be at work.
    let meet = "touch $WORLD/$M.up; until [ $(ls $WORLD | grep -c up$) -ge 2 ]; do sleep 0.01; done";
    world.script(eight_builders(json!({"sh": format!("{PART}; {meet}; {SPEND_ON}")})));
    let status = world.stops(
        &["--max-parallel-builders", "8", "--max-cost-usd", "10"],
        "PAUSED_COST_LIMIT",
    );
    let usd = status["cost"]["usd"].as_f64().unwrap();
    assert!(usd > 10., "{usd}");
    assert!(usd < 14., "{usd}");
    assert_eq!(world.handoffs("builder").len(), 2);
    assert_eq!(status["recoveries"]["used"], 0);
}

#[test]
fn a_report_that_comes_with_the_usage_which_passes_the_cap_is_kept() {
    let world = World::new();
    let status = world
        .script(at_a_price(2., json!({})))
        .stops(&["--max-cost-usd", "1"], "PAUSED_COST_LIMIT");
    assert_eq!(attempts(&status, "outcome"), "accepted");
}
