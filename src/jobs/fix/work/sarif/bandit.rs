//! Turns Bandit's JSON into a run of SARIF. Bandit writes SARIF itself only with an extra that few install.

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};

use super::wire::SarifRun;

#[derive(Deserialize)]
struct BanditReport {
    results: Vec<BanditIssue>,
    errors: Vec<BanditError>,
}

#[derive(Deserialize)]
struct BanditIssue {
    filename: String,
    line_number: usize,
    col_offset: usize,
    test_id: String,
    issue_text: String,
}

#[derive(Deserialize)]
struct BanditError {
    filename: String,
    reason: String,
}

pub fn as_a_run(output: &[u8]) -> Result<SarifRun> {
    let report: BanditReport =
        serde_json::from_slice(output).map_err(|error| anyhow!("its output is not Bandit's JSON: {error}"))?;
    let mut results = Vec::new();
    for issue in &report.results {
        let region = json!({"startLine": issue.line_number, "startColumn": issue.col_offset.saturating_add(1)});
        results.push(result(&issue.test_id, &issue.issue_text, &issue.filename, region));
    }
    for error in &report.errors {
        results.push(result("unparsed", &error.reason, &error.filename, Value::Null));
    }
    SarifRun::of("bandit", results)
}

fn result(rule: &str, message: &str, file: &str, region: Value) -> Value {
    let artifact = json!({"uri": file.trim_start_matches("./")});
    json!({
        "ruleId": rule,
        "message": {"text": message},
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region}}],
    })
}
