//! What each role hands in, and how it is read out of a model's answer.
//! Doc comments on these fields reach the agents, in their report schemas.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
