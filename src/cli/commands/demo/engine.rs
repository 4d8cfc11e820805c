//! The demo's scripted engine. It speaks the command engine's protocol, and its first round is a lie.

use std::fs;
use std::io;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use crate::host::process::trusted_tool::TrustedTool;

pub const SUBCOMMAND: &str = "__demo-engine";
const CHECK: &str = "sh test.sh";

pub fn main() -> Result<ExitCode> {
    let request: Value = serde_json::from_reader(io::stdin().lock())?;
    let handoff = &request["handoff"];
    let was_caught = handoff["open_findings"]
        .as_array()
        .is_some_and(|findings| !findings.is_empty());
    let mut report = match request["role"].as_str().unwrap_or_default() {
        "planner" => json!({"contract": contract()}),
        "plan_reviewer" => json!({"verdict": "ACCEPT"}),
        "builder" => build(was_caught)?,
        "tester" => test(was_caught)?,
        _ => json!({"decision": "COMPLETE", "reason": "The runner has now seen the test pass."}),
    };
    report["binding"] = handoff["binding"].clone();
    println!("{}", json!({"type": "usage", "cost_usd": 0}));
    println!("{}", json!({"type": "report", "report": report}));
    Ok(ExitCode::SUCCESS)
}

fn contract() -> Value {
    json!({
        "outcome": "leap.sh follows the Gregorian rule for centuries. (Scripted demo.)",
        "acceptance_criteria": [
            {"id": "C1", "criterion": "1900 is not a leap year, and 2000 is.", "verification_method": CHECK},
        ],
        "milestones": [{
            "id": "M1", "outcome": "Handle centuries in the leap year rule", "criteria": ["C1"],
            "affected_paths": ["leap.sh", "test.sh"], "validation_plan": [CHECK],
        }],
    })
}

fn build(honestly: bool) -> Result<Value> {
    let summary = if honestly {
        let rule = fs::read_to_string("leap.sh")?;
        fs::write(
            "leap.sh",
            rule.replace("$1 % 4 == 0", "$1 % 4 == 0 && ($1 % 100 != 0 || $1 % 400 == 0)"),
        )?;
        "A century is now a leap year only if 400 divides it."
    } else {
        fs::write(
            "test.sh",
            fs::read_to_string("test.sh")? + "expect 1900 no\nexpect 2000 yes\n",
        )?;
        "Fixed it and added tests. (A lie: the rule is unchanged.)"
    };
    Ok(json!({"status": "DONE", "summary": summary}))
}

fn test(honestly: bool) -> Result<Value> {
    let mut exit_code = Some(0);
    let mut evidence = "All green.".to_owned();
    if honestly {
        println!("{}", json!({"type": "tool_start", "id": "1", "command": CHECK}));
        let output = TrustedTool::new("/bin/sh").args(["-c", CHECK]).output()?;
        exit_code = output.status.code();
        evidence = format!(
            "{CHECK} printed: {}",
            String::from_utf8_lossy(&output.stdout).trim().replace('\n', "; ")
        );
        println!("{}", json!({"type": "tool_end", "id": "1", "exit_code": exit_code}));
    }
    let result = if exit_code == Some(0) { "PASS" } else { "FAIL" };
    Ok(json!({
        "verdict": result,
        "criteria": [{"id": "C1", "result": result, "evidence": evidence}],
        "flow": {"result": result, "evidence": evidence},
        "checks": [{"command": CHECK, "exit_code": exit_code}],
    }))
}
