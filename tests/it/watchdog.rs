//! Tests the idle, tool and stage clocks, and which kinds of activity extend a deadline.

use serde_json::{Value, json};

use crate::world::*;

/// Returns a shell script that prints `line` 300 times, with a pause after each. `$n` in the line is its number.
fn print_every(seconds: &str, line: &str) -> String {
    format!(
        "n=0; while [ $n -lt 300 ]; do n=$((n + 1)); echo \"{}\"; sleep {seconds}; done",
        line.replace('"', "\\\"")
    )
}

/// Returns the events of an engine that starts the tool `make all`.
fn tool_start() -> Value {
    json!([{"type": "tool_start", "id": "1", "command": "make all"}])
}

/// Asserts that a Builder which plays `step` times out and is relaunched. Returns the prompt of the second launch.
fn prompt_after_timeout(step: Value, flags: &[&str]) -> String {
    let world = World::new();
    let status = world.script(json!({"builder": [step, {}]})).completes(flags);
    assert_eq!(status["attempts"][2]["outcome"], "timed_out");
    assert_eq!(status["recoveries"]["used"], 1);
    let builder_requests: Vec<_> = world
        .requests()
        .into_iter()
        .filter(|request| request["role"] == "builder")
        .collect();
    assert!(!text(&builder_requests[0]["prompt"]).contains("cut short"));
    text(&builder_requests[1]["prompt"]).to_owned()
}

#[test]
fn repeats_chatter_usage_and_malformed_lines_buy_no_time() {
    let lines = [
        r#"{"type": "text", "text": "Still here"}"#,
        r#"{"type": "tool_start", "id": "1", "command": "ls"}\n{"type": "tool_end", "id": "1", "exit_code": 0}"#,
        r#"{"type": "usage", "input_tokens": $n}"#,
        r#"{"type": "text", "text": $n"#,
        "log line $n",
    ];
    let script = print_every("0.1", &lines.join("\n"));
    let prompt = prompt_after_timeout(json!({"sh": script}), &["--max-idle-seconds", "1.5"]);
    assert!(
        prompt.contains("it was idle for 1.5 s.\nWork in smaller steps"),
        "{prompt}"
    );
}

#[test]
fn new_text_holds_off_the_idle_clock_but_not_the_stage_clock() {
    let step = json!({"sh": print_every("0.1", r#"{"type": "text", "text": "Step $n"}"#)});
    let prompt = prompt_after_timeout(step, &["--max-idle-seconds", "1.5", "--max-stage-seconds", "3"]);
    assert!(prompt.contains("its stage reached 3 s"), "{prompt}");
}

#[test]
fn a_quiet_tool_outlasts_the_idle_limit_and_status_shows_it() {
    let world = World::new();
    world.script(json!({"builder": [{"first": tool_start(), "sh": format!("{FIX}; {}", hold("building"))}]}));
    let mut run = world.spawn(&["--yes", "--max-idle-seconds", "1.5"]);
    world.wait_for("building");
    wait_until("the idle limit to pass", || {
        world.status()["active_stage"]["activity"]["tool_seconds"].as_f64() > Some(2.)
    });
    world
        .autocode(&["status"])
        .says("Builder, a tool for")
        .says("s left of --max-tool-seconds: $ make all")
        .says("Builder running");
    world.write("../go", "");
    assert!(run.wait().unwrap().success());
    let status = world.status();
    assert_eq!(status["recoveries"]["used"], 0);
    assert_eq!(status["active_stage"], Value::Null);
}

#[test]
fn a_tool_that_never_ends_is_stopped_by_its_own_clock_whatever_is_said_meanwhile() {
    let step = json!({"first": tool_start(), "sh": print_every("0.1", r#"{"type": "text", "text": "Output $n"}"#)});
    let prompt = prompt_after_timeout(step, &["--max-tool-seconds", "1"]);
    assert!(
        prompt.contains("its tool `make all` ran for 1 s.\nDo not run that command"),
        "{prompt}"
    );
}

/// This fault makes the Watchdog panic at its second check of the deadlines. The first check is at the Planner's
/// launch, and the second is at the first alarm.
const PANIC_AT_THE_FIRST_ALARM: &str = "watchdog panic 2 2";

#[test]
fn a_watchdogs_restart_buys_no_time() {
    let world = World::new().with_fault(PANIC_AT_THE_FIRST_ALARM);
    world.script(json!({"planner": [{"sh": "sleep 7"}, {}]}));
    let status = world.completes(&["--max-idle-seconds", "4"]);
    assert_eq!(status["attempts"][0]["outcome"], "timed_out");
    assert_eq!(status["recoveries"]["used"], 2);
}

#[test]
#[ignore = "slow"]
fn a_watchdogs_restart_costs_no_time() {
    let world = World::new().with_fault(PANIC_AT_THE_FIRST_ALARM);
    // The tool starts long before the restart, and only that keeps the idle clock from running out.
    world.script(json!({"planner": [{"first": tool_start(), "sh": "sleep 5"}]}));
    let status = world.completes(&["--max-idle-seconds", "3"]);
    assert_eq!(world.roles(), EACH_ROLE_ONCE);
    assert_eq!(status["recoveries"]["used"], 1);
}

#[test]
fn an_engine_that_reports_tools_only_when_they_end_has_them_inferred() {
    let step = json!({"first": [{"type": "tool_end", "id": "0", "exit_code": 0}], "sh": "sleep 300 > /dev/null"});
    let prompt = prompt_after_timeout(step, &["--max-idle-seconds", "1.5", "--max-tool-seconds", "3"]);
    assert!(
        prompt.contains("a tool (inferred from its processes) ran for 3 s"),
        "{prompt}"
    );
}
