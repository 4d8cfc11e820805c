//! What each role hands in, and how it is read out of a model's answer.
//! Doc comments on these fields reach the agents, in their report schemas.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::contract::Contract;
use crate::model::ids::{CriterionId, FindingId, MilestoneId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Plan")]
pub struct PlanReport {
    /// Empty when there is a contract.
    #[serde(default)]
    pub questions: Vec<Question>,
    /// Null when there are questions.
    pub contract: Option<Contract>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    /// Q1, Q2, ...
    pub id: String,
    pub question: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanReview {
    pub verdict: PlanVerdict,
    /// What must change. With ACCEPT, anything that the person should know.
    #[serde(default)]
    pub concerns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum PlanVerdict {
    Accept,
    Revise,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Build")]
pub struct BuildReport {
    pub status: BuildStatus,
    /// What you changed and why. For BLOCKED, what stands in the way.
    pub summary: String,
    /// With BLOCKED, the paths outside affected_paths that the work needs. Otherwise empty.
    #[serde(default)]
    pub needs_paths: Vec<String>,
    /// The tests that prove each criterion for which the plan names none. May be empty.
    #[serde(default)]
    pub tests: Vec<TestBinding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Binding")]
pub struct TestBinding {
    pub criterion: CriterionId,
    /// The test runner's own names. Each must fail without your change.
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum BuildStatus {
    Done,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Test")]
pub struct TestReport {
    pub verdict: TesterVerdict,
    /// One entry for each id in task.criteria.
    #[serde(default)]
    pub criteria: Vec<CriterionResult>,
    /// The whole request tried end to end, as its user would.
    pub flow: Observation,
    /// Commands that you ran, exactly as you ran them. With PASS, each must exit 0 in a clean copy.
    #[serde(default)]
    pub checks: Vec<CitedCheck>,
    #[serde(default)]
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(rename = "Verdict")]
pub enum TesterVerdict {
    Pass,
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Judgement {
    Pass,
    Fail,
    NotVerified,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CriterionResult {
    pub id: CriterionId,
    pub result: Judgement,
    /// What you ran and what you saw.
    #[serde(default)]
    pub evidence: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    pub result: Judgement,
    #[serde(default)]
    pub evidence: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CitedCheck {
    pub command: String,
    pub exit_code: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    /// One sentence. Repeat an open finding word for word to keep it open.
    pub finding: String,
    #[serde(default)]
    pub evidence: String,
    /// True if the work is not done until this is fixed.
    pub blocking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Review")]
pub struct CompletionReview {
    pub decision: CompletionDecision,
    pub reason: String,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// For CONTINUE and REWORK. Otherwise null.
    pub next_task: Option<NextTask>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(rename = "Decision")]
pub enum CompletionDecision {
    Continue,
    Rework,
    Blocked,
    Complete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NextTask {
    /// validate sends the work as it is back to the Tester.
    pub kind: TaskKind,
    pub milestone_id: MilestoneId,
    #[serde(default)]
    pub requirements: Vec<String>,
    /// Ids of the open findings to fix now. Empty takes them all.
    #[serde(default)]
    pub findings: Vec<FindingId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskKind {
    Build,
    Validate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub action: Remedy,
    /// The cause, the evidence for it, and what to do differently or what a person must decide.
    pub diagnosis: String,
    /// With ask_user, new wording for criteria that you have shown cannot be met. Otherwise empty.
    #[serde(default)]
    pub recommended_revision: Vec<Rewording>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    Retry,
    AskUser,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rewording {
    pub id: CriterionId,
    pub criterion: String,
}

impl BuildReport {
    pub fn done(summary: String) -> BuildReport {
        BuildReport { status: BuildStatus::Done, summary, needs_paths: Vec::new(), tests: Vec::new() }
    }
}

impl TestReport {
    pub fn result(&self, id: &CriterionId) -> Option<&CriterionResult> {
        self.criteria.iter().find(|result| result.id == *id)
    }
}

/// How a report spells one of the enums above.
pub fn spelled(value: &impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

/// The same, for a person.
pub fn worded(value: &impl Serialize) -> String {
    spelled(value).replace('_', " ")
}

/// Reads a report that must echo `binding`. The error is written for the agent that will repair it.
pub fn read<T: DeserializeOwned>(answer: &str, binding: &str) -> Result<T, String> {
    let value = extract(answer)?;
    if value["binding"] != binding {
        return Err(format!("binding must be {binding:?}, as in the handoff"));
    }
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// Finds the report among prose and code fences: the last object that has a `binding`, else the last object.
/// Nulls are dropped, since a null means the same as a key left out.
pub fn extract(answer: &str) -> Result<Value, String> {
    const MAX_FALSE_STARTS: usize = 200;
    let (mut found, mut error, mut false_starts) = (None::<Value>, None, 0);
    let mut rest = answer;
    while let Some(start) = rest.find('{').filter(|_| false_starts < MAX_FALSE_STARTS) {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        match values.next() {
            Some(Ok(value)) => {
                if has_binding(&value) || !found.as_ref().is_some_and(has_binding) {
                    found = Some(value);
                }
                rest = &rest[values.byte_offset()..];
            }
            failed => {
                if rest[1..].trim_start().starts_with('"') {
                    error = error.or(failed.and_then(Result::err));
                }
                false_starts += 1;
                rest = &rest[1..];
            }
        }
    }
    match (found, error) {
        (Some(value), error) if has_binding(&value) || error.is_none() => Ok(without_nulls(value)),
        (_, Some(error)) => Err(format!("the report is not valid JSON: {error}")),
        _ => Err("the answer holds no JSON object".to_owned()),
    }
}

fn has_binding(value: &Value) -> bool {
    value.get("binding").is_some()
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => {
            map.into_iter().filter(|(_, value)| !value.is_null()).map(|(k, v)| (k, without_nulls(v))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = r#"{"binding": "b", "verdict": "ACCEPT", "concerns": null}"#;

    #[test]
    fn a_report_is_read_out_of_prose_fences_and_other_braces() {
        for answer in [
            format!("\u{feff}{REPORT}\r\n"),
            format!("I looked at `fn f() {{ x }}` and {{\"a\": 1}}.\n```json\n{REPORT}\n```\nSee {{\"b\": 2}}."),
            format!("{{\"binding\": \"b\", \"verdict\": \"REVISE\"}} On second thoughts: {REPORT}"),
        ] {
            assert_eq!(read(&answer, "b"), Ok(PlanReview { verdict: PlanVerdict::Accept, concerns: vec![] }));
        }
    }

    #[test]
    fn an_error_names_the_key_or_the_syntax_at_fault() {
        let error = |answer| read::<PlanReview>(answer, "b").unwrap_err();
        assert!(error(r#"{"binding": "b", "verdict": "OK"}"#).starts_with("verdict: unknown variant `OK`"));
        assert!(error(r#"{"binding": "old", "verdict": "ACCEPT"}"#).starts_with("binding must be"));
        assert!(error(r#"{"binding": "b", "inner": {"a": 1}, "verdict": "#).contains("not valid JSON"));
        assert_eq!(error("All done!"), "the answer holds no JSON object");
    }
}
