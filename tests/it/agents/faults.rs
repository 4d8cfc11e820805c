//! The real programs reach the right stop when their model's service fails, and are left alone while they work.

use serde_json::{Value, json};

use super::lab::{KEY, Lab};

const AGENTS: [&str; 4] = ["codex", "claude", "opencode", "gemini"];

/// Returns the agents to try. `AGENT=gemini` in the environment tries only that one.
fn agents() -> Vec<&'static str> {
    let only = std::env::var("AGENT").ok();
    let chosen: Vec<_> = AGENTS
        .into_iter()
        .filter(|agent| only.as_ref().is_none_or(|only| only == agent))
        .collect();
    assert!(!chosen.is_empty(), "AGENT must be one of {AGENTS:?}");
    chosen
}

/// Returns a lab in which the agent is signed in, and the model answers every role with these turns.
pub fn lab_with_turns(agent: &str, turns: Value) -> Lab {
    let mut lab = Lab::with(&[agent]);
    lab.sign_in(KEY);
    lab.set("CLAUDE_CODE_MAX_RETRIES", "1");
    lab.script(&json!([{"when": r#""binding":\s*"(?P<binding>[^"]+)""#, "turns": turns}]));
    lab.commit_a_file();
    lab
}

/// Returns the model's turn in which a Planner asks a question, which stops the run.
pub fn asks() -> Value {
    json!({"report": {"binding": "<<binding>>", "questions": [{"id": "Q1", "question": "Which?"}], "contract": null}})
}

/// Starts a run that must stop before it completes, and returns its status.
#[track_caller]
fn run_until_it_stops(lab: &Lab, flags: &[&str]) -> Value {
    lab.autocode(&[&["run", "Add a greeting"], flags].concat(), 2);
    lab.status()
}

/// Asserts that, when the model takes this turn, each agent's run stops with the `expected` status after this many
/// recoveries.
fn each_agent_reaches(expected: &str, recoveries: u32, turn: Value, flags: &[&str]) {
    for agent in agents() {
        let status = run_until_it_stops(&lab_with_turns(agent, json!([turn])), flags);
        let reason = &status["stop_reason"];
        assert_eq!(status["status"], expected, "{agent}: {reason}");
        assert_eq!(status["recoveries"]["used"], recoveries, "{agent}: {reason}");
    }
}

#[test]
#[ignore = "slow"]
fn a_401_asks_for_a_sign_in() {
    each_agent_reaches("PAUSED_AUTH", 0, json!({"fail": "auth"}), &[]);
}

#[test]
#[ignore = "slow"]
fn a_429_with_a_distant_reset_pauses_at_once() {
    each_agent_reaches(
        "PAUSED_RATE_LIMIT",
        0,
        json!({"fail": "rate_limit", "retry_after": 72_000}),
        &[],
    );
}

#[test]
#[ignore = "slow"]
fn a_500_is_recovered_from_until_the_ceiling() {
    let flags = ["--max-idle-seconds", "12"];
    each_agent_reaches(
        "PAUSED_PROVIDER_CAPACITY",
        3,
        json!({"fail": "server", "retry_after": 1}),
        &flags,
    );
}

#[test]
#[ignore = "slow"]
fn a_model_that_never_answers_times_out_until_the_ceiling() {
    each_agent_reaches(
        "PAUSED_TIMEOUT_RECOVERY",
        3,
        json!({"fail": "never"}),
        &["--max-idle-seconds", "10"],
    );
}

#[test]
#[ignore = "slow"]
fn a_reply_that_streams_for_longer_than_the_idle_limit_is_activity() {
    let mut slow = asks();
    slow["trickle"] = json!(25);
    each_agent_reaches("WAITING_FOR_USER", 0, slow, &["--max-idle-seconds", "12"]);
}

#[test]
#[ignore = "slow"]
fn a_quiet_tool_outlasts_the_idle_limit() {
    for agent in agents() {
        let status = run_until_it_stops(
            &lab_with_turns(agent, json!([{"shell": "/bin/sleep 20"}, asks()])),
            &["--max-idle-seconds", "12"],
        );
        assert_eq!(status["needs"]["kind"], "answer", "{agent}");
        assert_eq!(status["recoveries"]["used"], 0, "{agent}");
    }
}

#[test]
#[ignore = "slow"]
fn a_tool_of_geminis_that_hangs_meets_the_tool_clock() {
    let status = run_until_it_stops(
        &lab_with_turns("gemini", json!([{"shell": "/bin/sleep 200"}])),
        &["--max-tool-seconds", "2"],
    );
    let reason = status["stop_reason"].as_str().unwrap();
    assert!(reason.contains("`/bin/sleep 200` ran for 2 s"), "{reason}");
}

#[test]
#[ignore = "slow"]
fn each_program_is_stopped_in_mid_attempt_at_the_cap_on_cost() {
    for agent in agents() {
        let mut turns = vec![json!({"shell": "/bin/sleep 1"}); 8];
        turns.push(asks());
        let lab = lab_with_turns(agent, turns.into());
        let status = run_until_it_stops(&lab, &["--max-cost-usd", "0.001"]);
        assert!(lab.requests().len() <= 4, "{agent}: {status:#}");
        assert!(status["cost"]["usd"].as_f64() > Some(0.001), "{agent}: {status:#}");
    }
}

#[test]
fn a_changed_configuration_needs_a_persons_acceptance() {
    let mut lab = lab_with_turns("claude", json!([asks()]));
    run_until_it_stops(&lab, &[]);
    lab.set("ANTHROPIC_MODEL", "claude-sonnet-4-6");
    for arguments in [&["answer", "Q1=This"][..], &["resume"]] {
        let said = lab.autocode(arguments, 2);
        assert!(said.contains("claude's configuration has changed"), "{said}");
    }
    assert_eq!(lab.status()["attempts"].as_array().unwrap().len(), 1);
    lab.autocode(&["resume", "--accept-transport-change"], 2);
    assert_eq!(lab.status()["attempts"][1]["model_used"], "claude-sonnet-4-6");
}
