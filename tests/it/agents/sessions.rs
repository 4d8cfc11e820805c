//! The real programs go on in their session for rework and for a repair, and each attempt is charged only its own tokens.

use serde_json::{Value, json};

use super::lab::{KEY, Lab};
use super::titleize::{report, role};
use super::{attempts, requests_of};

const CHECK: &str = "grep -q -e Hello -e Goodbye README";

/// A conversation for the prompts of a role that hold `marker`.
fn role_told(name: &str, marker: &str, turns: Value) -> Value {
    let mut conversation = role(name, turns);
    conversation["when"] = format!("(?=.*{marker}){}", conversation["when"].as_str().unwrap()).into();
    conversation
}

/// The Builder's first try fails the check, and the Tester's first report names a criterion that does not exist.
fn script() -> Value {
    let built = report(json!({"status": "DONE", "summary": "Done.", "needs_paths": [], "tests": [], "disputes": []}));
    let verdict = |criterion: &str| {
        report(json!({
            "verdict": "PASS",
            "criteria": [{"id": criterion, "result": "PASS", "evidence": "I read it."}],
            "flow": {"result": "PASS", "evidence": "I read it."},
            "checks": [],
            "findings": [],
            "tests": [],
        }))
    };
    json!([
        role_told(
            "Builder",
            r#""open_findings":"#,
            json!([{"shell": "echo Goodbye > README"}, built])
        ),
        role(
            "Builder",
            json!([{"shell": "echo Godbye > README; echo First try"}, built])
        ),
        role_told("Tester", "report was rejected", json!([verdict("C1")])),
        role("Tester", json!([{"shell": "echo First look"}, verdict("C7")])),
    ])
}

fn rework_and_repair(lab: &mut Lab, agent: &str) {
    lab.sign_in(KEY);
    lab.commit_a_file();
    lab.script(&script());
    lab.autocode(&["run", "Say Goodbye", "--quick", "--test-command", CHECK], 0);
    let status = lab.status();
    assert_eq!(attempts(&status, "role"), ["builder", "builder", "tester", "tester"]);
    // Gemini CLI begins each attempt by asking a model which model to use.
    let requests = [2, 2, 2, 1].map(|count| count + u32::from(agent == "gemini"));
    assert_eq!(attempts(&status, "input_tokens"), requests.map(|count| 1200 * count));
    assert_eq!(attempts(&status, "output_tokens"), requests.map(|count| 50 * count));
}

fn last_saw(lab: &Lab, role: &str, text: &str) -> bool {
    let last = requests_of(lab, role).pop().unwrap();
    last["tool_results"].to_string().contains(text)
}

fn continues_its_sessions(agent: &str) -> Lab {
    let mut lab = Lab::with(&[agent]);
    rework_and_repair(&mut lab, agent);
    assert!(last_saw(&lab, "Builder", "First try"));
    assert!(last_saw(&lab, "Tester", "First look"));
    assert!(!last_saw(&lab, "Tester", "First try"));
    assert_eq!(
        lab.shell(
            "grep -rls 'First try' ../home/.claude ../home/.codex ../home/.gemini ../home/.local/share/opencode || true"
        ),
        ""
    );
    lab
}

#[test]
fn codex_continues_its_sessions() {
    continues_its_sessions("codex");
}

#[test]
#[ignore = "slow"]
fn claude_continues_its_sessions_and_each_attempt_has_its_own_cost() {
    let costs = attempts(&continues_its_sessions("claude").status(), "cost_usd");
    let [first, second] = [0, 1].map(|number| costs[number].as_f64().unwrap());
    assert!((first - second).abs() < 1e-9, "{costs:?}");
}

#[test]
#[ignore = "slow"]
fn opencode_continues_its_sessions() {
    continues_its_sessions("opencode");
}

#[test]
#[ignore = "slow"]
fn gemini_continues_its_sessions_and_their_history_is_no_part_of_the_new_attempt() {
    let lab = continues_its_sessions("gemini");
    let transcript = lab.shell("autocode logs 002/builder-01");
    assert!(transcript.contains("echo Goodbye"), "{transcript}");
    assert!(!transcript.contains("First try"), "{transcript}");
}

#[test]
#[ignore = "slow"]
fn a_builder_continues_its_session_under_landlock() {
    for agent in ["codex", "claude", "opencode", "gemini"] {
        let mut lab = Lab::with(&[agent]);
        lab.remove_bubblewrap();
        rework_and_repair(&mut lab, agent);
        assert!(last_saw(&lab, "Builder", "First try"), "{agent}");
    }
}
