//! Each workflow on the real `inflection` package, through each real agent program.

use serde_json::{Value, json};

use super::lab::{KEY, Lab};
use super::titleize::{self, REQUEST, report, role};

const ADD_TEST: &str = concat!(
    "printf '\\n\\ndef test_any_letter():\\n",
    "    assert inflection.titleize(\"ana índia\") == \"Ana Índia\"\\n'",
    " >> test_inflection.py",
);
const FIX_PATTERN: &str = r"sed -i 's/?\[a-z\])/?[^\\W\\d_])/' inflection.py";

fn every_workflow_completes(agent: &str) {
    let mut lab = Lab::with(&[agent]);
    lab.sign_in(KEY);
    titleize::check_out(&lab);
    let found = lab.shell("grep -nF '?[a-z])' inflection.py");
    let (line, quote) = found.split_once(':').unwrap();
    let cited = |quote: &str| json!({"file": "inflection.py", "line": line.parse::<u32>().unwrap(), "quote": quote});
    let look = json!({"shell": "grep -n -A 25 'def titleize' inflection.py"});
    let essay =
        json!({"text": format!("The pattern at inflection.py:{line} takes ASCII only."), "citations": [cited(quote)]});
    let reproduction = json!({
        "status": "REPRODUCED",
        "summary": "í stays small.",
        "tests": ["test_any_letter"],
        "cause": [cited(quote)],
    });
    let built =
        json!({"status": "DONE", "summary": "It takes any letter.", "needs_paths": [], "tests": [], "disputes": []});
    let comment =
        json!({"/severity": "low", "/finding": "Say what this class means.", "/blocking": false, "/removed": false});
    let critique =
        json!({"summary": "It is sound.", "findings": [crate::world::with(cited(r"[^\W\d_]"), comment)], "tests": []});
    let own = [
        role("Analyst", json!([look, report(essay)])),
        role("Reproducer", json!([look, {"shell": ADD_TEST}, report(reproduction)])),
        role("Builder", json!([{"shell": FIX_PATTERN}, report(built)])),
        role(
            "Code Reviewer",
            json!([{"shell": "git diff released HEAD"}, report(critique)]),
        ),
    ];
    let mut conversations = Vec::from(own);
    conversations.extend_from_slice(titleize::script().as_array().unwrap());
    lab.script(&conversations.into());

    let run = |workflow: &str, words: &[&str]| -> Value {
        lab.autocode(
            &[&["run", "--engine", agent, "--workflow", workflow], words].concat(),
            0,
        );
        lab.status()
    };
    let discussed = run("discuss", &["Which letters does titleize capitalize?"]);
    assert_eq!(discussed["conclusion"], "answered");
    let designed = run("design", &["Make titleize work for every script."]);
    assert_eq!(designed["conclusion"], "designed");
    let fixed = run("bugfix", &[REQUEST]);
    assert_eq!(fixed["unproven"], false);
    assert_eq!(fixed["approvals"][0]["small_fix"], true);
    let reviewed = run("review", &["--candidate", fixed["branch"].as_str().unwrap()]);
    assert_eq!(reviewed["conclusion"], "nothing_blocks");
    assert_eq!(reviewed["evidence"]["study"]["findings"][0]["line"].to_string(), line);
    let seen = super::requests_of(&lab, "Code Reviewer").pop().unwrap()["tool_results"].to_string();
    assert!(seen.contains("+def test_any_letter"), "{seen}");
    assert_eq!(lab.shell("git status -s"), "");
}

#[test]
#[ignore = "slow"]
fn through_codex() {
    every_workflow_completes("codex");
}

#[test]
#[ignore = "slow"]
fn through_claude() {
    every_workflow_completes("claude");
}

#[test]
#[ignore = "slow"]
fn through_opencode() {
    every_workflow_completes("opencode");
}

#[test]
#[ignore = "slow"]
fn through_gemini() {
    every_workflow_completes("gemini");
}
