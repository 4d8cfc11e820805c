//! Whole runs through the real `codex`, `claude`, `opencode` and `gemini` programs, against the mock model.

mod acp;
mod batch;
mod credentials;
mod faults;
mod fixer;
mod investigator;
pub mod lab;
mod mock_model;
mod outside_tools;
mod own_setup;
mod record;
mod sandbox;
mod sessions;
mod setups;
mod titleize;
mod workflows;

use std::time::{Duration, Instant};

use serde_json::Value;

use lab::{KEY, Lab};

/// Returns a lab whose agents are signed in, with a model that will fix the bug in its project.
fn ready_to_fix(agents: &[&str]) -> Lab {
    let mut lab = Lab::with(agents);
    lab.sign_in(KEY);
    titleize::check_out(&lab);
    lab.script(&titleize::script());
    lab
}

/// Takes the run from its request to the user's branch, and returns its last status.
fn fix_and_merge(lab: &Lab, flags: &[&str]) -> Value {
    assert_eq!(titleize::titleize_a_sample(lab), "ana índia -> Ana índia");

    lab.autocode(&[&["run", titleize::REQUEST], flags].concat(), 2);
    let waiting = lab.status();
    assert_eq!(waiting["needs"]["kind"], "approve_goal", "{waiting:#}");
    lab.autocode(&["approve", waiting["needs"]["token"].as_str().unwrap()], 0);

    let status = lab.status();
    assert_eq!(status["status"], "COMPLETE");
    let checks = status["evidence"]["check_replay"]["checks"].as_array().unwrap();
    for cited in titleize::CITED {
        let check = checks.iter().find(|check| check["command"] == cited).unwrap();
        assert_eq!(check["exit_code"], 0, "{check:#}");
        assert_eq!(check["matched"], true, "{check:#}");
    }
    assert_tools_showed(lab, "Builder", "1 failed, 450 passed");
    assert_tools_showed(lab, "Builder", "451 passed");
    assert_tools_showed(lab, "Tester", "451 passed");
    assert_tools_showed(lab, "Completion Reviewer", "+def test_titleize_capitalizes_any_letter");
    let log = status["run_dir"].as_str().unwrap().to_owned() + "/attempts/001/tester-01/transcript.jsonl";
    let transcript = lab.shell(&format!("cat '{log}'"));
    // Gemini CLI does not report the exit codes of its tools.
    let end = if attempts(&status, "engine")[3] == "gemini" {
        r#""kind":"tool_end""#
    } else {
        r#""exit_code":0"#
    };
    for part in ["pytest", end, r#""kind":"report""#] {
        assert!(transcript.contains(part), "{transcript}");
    }
    assert_eq!(
        lab.shell("git status --porcelain"),
        "",
        "the checkout was touched before the merge"
    );

    lab.autocode(&["merge"], 0);
    assert_eq!(titleize::titleize_a_sample(lab), "ana índia -> Ana Índia");
    assert_eq!(
        lab.shell("git diff --name-only released main"),
        "inflection.py\ntest_inflection.py"
    );
    assert_eq!(lab.shell("git status --porcelain"), "");
    status
}

/// Asserts that `text` is among the tool results in a role's last request to the model.
#[track_caller]
fn assert_tools_showed(lab: &Lab, role: &str, text: &str) {
    let results = requests_of(lab, role).pop().unwrap()["tool_results"].to_string();
    assert!(
        results.contains(text),
        "the {role}'s tools never showed {text:?}: {results}"
    );
}

/// Returns the requests that the mock model got from the agent in this role.
fn requests_of(lab: &Lab, role: &str) -> Vec<Value> {
    let opening = format!("You are the {role} ");
    let mut requests = lab.requests();
    requests.retain(|request| {
        request["prompt"]
            .as_str()
            .is_some_and(|prompt| prompt.contains(&opening))
    });
    requests
}

/// Returns the value under `key` of each attempt of a run.
fn attempts(status: &Value, key: &str) -> Vec<Value> {
    status["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|attempt| attempt[key].clone())
        .collect()
}

/// Fixes the bug with one agent installed, and returns the run's cost. No engine is named, so the run must find the one
/// that is installed.
fn fix_with_only(agent: &str) -> Value {
    let lab = ready_to_fix(&[agent]);
    let status = fix_and_merge(&lab, &[]);
    assert_eq!(attempts(&status, "engine"), [agent; 5]);

    let requests = lab.requests();
    assert_eq!(requests.iter().find(|request| request.get("refused").is_some()), None);
    assert_eq!(status["cost"]["input_tokens"], 1200 * lab.requests().len());
    assert_eq!(status["cost"]["output_tokens"], 50 * lab.requests().len());
    status["cost"].clone()
}

#[test]
fn codex_fixes_a_real_bug_at_a_cost_from_the_price_table() {
    let cost = fix_with_only("codex");
    assert_eq!(cost["unpriced_stages"], 0);
    assert_eq!(cost["estimated_usd"], cost["usd"]);
}

#[test]
#[ignore = "slow"]
fn claude_fixes_a_real_bug_and_states_its_cost() {
    assert_eq!(fix_with_only("claude")["unpriced_stages"], 0);
}

#[test]
#[ignore = "slow"]
fn opencode_fixes_a_real_bug_and_states_its_cost() {
    assert_eq!(fix_with_only("opencode")["unpriced_stages"], 0);
}

#[test]
#[ignore = "slow"]
fn gemini_fixes_a_real_bug_at_a_cost_from_the_price_table() {
    let cost = fix_with_only("gemini");
    assert_eq!(cost["unpriced_stages"], 0);
    assert_eq!(cost["estimated_usd"], cost["usd"]);
}

#[test]
#[ignore = "slow"]
fn each_program_fixes_a_real_bug_under_landlock() {
    for agent in ["codex", "claude", "opencode", "gemini"] {
        let lab = ready_to_fix(&[agent]);
        lab.remove_bubblewrap();
        let status = fix_and_merge(&lab, &[]);
        assert_eq!(status["tool_containment_backend"]["backend"], "landlock", "{agent}");
    }
}

#[test]
#[ignore = "slow"]
fn gemini_checks_what_another_builds_with_its_own_model_and_takes_no_effort() {
    let lab = ready_to_fix(&["codex", "gemini"]);
    let flags = [
        "--tester-engine=gemini",
        "--tester-model=gemini-2.5-pro",
        "--effort=high",
        "--tester-effort=",
    ];
    let said = lab.autocode(&[&["run", "Fix"], &flags[..3]].concat(), 2);
    assert!(said.contains("--tester-effort ''"), "{said}");
    let status = fix_and_merge(&lab, &flags);
    assert_eq!(
        attempts(&status, "engine"),
        ["codex", "codex", "codex", "gemini", "codex"]
    );
    for request in requests_of(&lab, "Tester") {
        assert_eq!(request["model"], "gemini-2.5-pro");
    }
}

#[test]
#[ignore = "slow"]
fn with_no_flag_a_second_program_or_a_second_family_tests_and_reviews() {
    let lab = ready_to_fix(&["codex", "claude"]);
    let status = fix_and_merge(&lab, &[]);
    assert_eq!(
        attempts(&status, "engine"),
        ["codex", "claude", "codex", "claude", "claude"]
    );

    let lab = ready_to_fix(&["opencode"]);
    fix_and_merge(&lab, &[]);
    for (role, model) in [("Builder", "gpt-5.6-terra"), ("Tester", "claude-sonnet-5-5")] {
        assert_eq!(requests_of(&lab, role).pop().unwrap()["model"], model);
    }
}

#[test]
#[ignore = "slow"]
fn one_vendor_builds_and_others_check_each_with_its_own_model_and_effort() {
    let lab = ready_to_fix(&["codex", "claude", "opencode"]);
    let flags = "--engine claude \
        --builder-engine codex --builder-model gpt-5.5 --builder-effort xhigh \
        --tester-engine claude --tester-model claude-sonnet-4-6 --tester-effort low \
        --completion-reviewer-engine opencode --completion-reviewer-model anthropic/claude-opus-4-6 \
        --completion-reviewer-effort max";
    let status = fix_and_merge(&lab, &flags.split_whitespace().collect::<Vec<_>>());
    assert_eq!(
        attempts(&status, "engine"),
        ["claude", "claude", "codex", "claude", "opencode"]
    );

    for (role, path, model, effort) in [
        ("Builder", "/v1/responses", "gpt-5.5", "xhigh"),
        ("Tester", "/v1/messages", "claude-sonnet-4-6", "low"),
        ("Completion Reviewer", "/v1/messages", "claude-opus-4-6", "max"),
    ] {
        for request in requests_of(&lab, role) {
            assert_eq!(request["path"], path);
            assert_eq!(request["model"], model);
            assert_eq!(request["effort"], effort);
        }
    }
    assert_eq!(requests_of(&lab, "Builder")[0]["schema"]["required"][0], "binding");
}

/// Asserts that a run soon pauses for a sign-in, and that it names `command` as the way to sign in.
fn assert_asks_to_sign_in(lab: &Lab, command: &str) {
    lab.commit_a_file();
    let started = Instant::now();
    let said = lab.autocode(&["run", "Add a greeting"], 2);
    assert!(
        started.elapsed() < Duration::from_secs(45),
        "the program's own retries were waited out"
    );
    assert!(said.contains(command), "{said}");
    assert_eq!(lab.status()["status"], "PAUSED_AUTH");
}

#[test]
fn codex_without_a_key_stops_with_its_sign_in_command() {
    assert_asks_to_sign_in(&Lab::with(&["codex"]), "codex login");
}

#[test]
fn claude_without_a_key_stops_with_its_sign_in_command() {
    assert_asks_to_sign_in(&Lab::with(&["claude"]), "claude auth login");
}

#[test]
fn claude_with_a_revoked_key_stops_without_its_minutes_of_retries() {
    let mut lab = Lab::with(&["claude"]);
    lab.sign_in("revoked");
    assert_asks_to_sign_in(&lab, "claude auth login");
}

#[test]
#[ignore = "slow"]
fn opencode_without_a_key_stops_instead_of_using_a_free_hosted_model() {
    assert_asks_to_sign_in(&Lab::with(&["opencode"]), "opencode auth login");
}

#[test]
#[ignore = "slow"]
fn gemini_without_a_key_stops_with_its_sign_in_command() {
    assert_asks_to_sign_in(&Lab::with(&["gemini"]), "Sign in with `gemini`");
}

#[test]
#[ignore = "slow"]
fn a_run_of_each_program_and_its_proof_replay_once_the_program_is_gone() {
    for agent in ["codex", "claude", "opencode"] {
        let lab = ready_to_fix(&[agent]);
        lab.autocode(&["run", titleize::REQUEST, "--yes"], 0);
        std::fs::remove_file(lab.path("bin").join(agent)).unwrap();
        let calls = lab.requests().len();
        let outcome: Value = serde_json::from_str(&lab.shell("autocode replay --json || :")).unwrap();
        assert_eq!(outcome["same"], true, "{outcome:#}");
        assert_eq!(outcome["attempts"], 5, "{outcome:#}");
        assert_eq!(outcome["proofs"], 2, "{outcome:#}");
        assert_eq!(lab.requests().len(), calls);
    }
}
