//! Two copies of a real agent program build at once, each within its own sandbox.

use serde_json::{Value, json};

use super::lab::{KEY, Lab};
use super::titleize::{plan_for, report, role};

/// Returns the model's script for a plan of two independent milestones, each of which writes one file.
fn script() -> Value {
    let mut plan = plan_for(&["M1"], "grep -x M1 M1");
    let ids = ["C1", "C2"];
    let contract = &mut plan["report"]["contract"];
    for list in ["acceptance_criteria", "milestones"] {
        let second = contract[list][0].to_string().replace("M1", "M2").replace("C1", "C2");
        contract[list]
            .as_array_mut()
            .unwrap()
            .push(serde_json::from_str(&second).unwrap());
    }
    let done =
        report(json!({"status": "DONE", "summary": "Wrote it.", "needs_paths": [], "tests": [], "disputes": []}));
    let mut builder = role("Builder", json!([{"shell": "echo <<id>> > <<id>>; ls"}, done]));
    builder["when"] = format!(
        r#"{}.*?"milestone_ids":\["(?P<id>M\d)"\]"#,
        builder["when"].as_str().unwrap()
    )
    .into();
    let passes = ids.map(|id| json!({"id": id, "result": "PASS", "evidence": "Seen."}));
    let flow = json!({"result": "PASS", "evidence": "Seen."});
    let tested =
        json!({"verdict": "PASS", "criteria": passes, "flow": flow, "checks": [], "findings": [], "tests": []});
    let complete =
        json!({"decision": "COMPLETE", "reason": "Met.", "findings": [], "next_task": null, "unasked_changes": []});
    json!([
        role("Planner", json!([plan])),
        role(
            "Plan Reviewer",
            json!([report(json!({"verdict": "ACCEPT", "concerns": []}))])
        ),
        builder,
        role("Tester", json!([report(tested)])),
        role("Completion Reviewer", json!([report(complete)])),
    ])
}

fn completes_a_batch(agent: &str) {
    let mut lab = Lab::with(&[agent]);
    lab.sign_in(KEY);
    lab.commit_a_file();
    lab.script(&script());
    lab.autocode(&["run", "Add two files", "--yes"], 0);
    let status = lab.status();
    assert_eq!(status["orchestration_history"][0]["status"], "INTEGRATED");
    assert_eq!(status["tool_containment"], "contained");
    let listings = super::requests_of(&lab, "Builder")
        .into_iter()
        .map(|request| request["tool_results"].to_string());
    let seen: Vec<_> = listings.filter(|listing| listing.contains("README")).collect();
    assert_eq!(seen.len(), 2, "{seen:?}");
    // Each Builder sees its own file, and not the other Builder's.
    for listing in &seen {
        assert_ne!(listing.contains(r"M1\"), listing.contains(r"M2\"), "{seen:?}");
    }
    lab.autocode(&["merge"], 0);
    assert_eq!(lab.shell("cat M1 M2; git rev-list --count main"), "M1\nM2\n3");
}

#[test]
fn codex_builds_two_milestones_at_once() {
    completes_a_batch("codex");
}

#[test]
#[ignore = "slow"]
fn so_do_claude_and_opencode() {
    for agent in ["claude", "opencode"] {
        completes_a_batch(agent);
    }
}

#[test]
#[ignore = "slow"]
fn so_does_gemini() {
    completes_a_batch("gemini");
}
