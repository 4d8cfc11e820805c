//! What each role hands in, and how it is read out of a model's answer.
//! Doc comments on these fields reach the agents, in their report schemas.
//! The types are described in plain comments for that reason.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::contract::Contract;
use crate::model::ids::{CriterionId, FindingId, MilestoneId};
use crate::model::independent_tests::WrittenTest;

// The Planner's report: either questions or a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Plan")]
pub struct PlanReport {
    /// Empty when there is a contract.
    #[serde(default)]
    pub questions: Vec<ClarifyingQuestion>,
    /// Null when there are questions.
    pub contract: Option<Contract>,
}

// A question that a person must answer before the run goes on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Question")]
pub struct ClarifyingQuestion {
    /// Q1, Q2, ...
    pub id: String,
    pub question: String,
}

// The Plan Reviewer's report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanReview {
    pub verdict: PlanVerdict,
    /// What must change. With ACCEPT, anything that the person should know.
    #[serde(default)]
    pub concerns: Vec<String>,
}

// Whether the Plan Reviewer lets a draft go on to approval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum PlanVerdict {
    Accept,
    Revise,
}

// The Builder's report.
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
    /// Those of testers_tests that ask for something the contract does not. Otherwise empty.
    #[serde(default)]
    pub disputes: Vec<TestDispute>,
}

// A Builder's claim that one of the Tester's tests is wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestDispute {
    /// Its name in testers_tests.
    pub test: String,
    /// What in the request or the contract it contradicts or goes beyond.
    pub reason: String,
}

// The tests that a Builder names as the proof of one criterion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Binding")]
pub struct TestBinding {
    pub criterion: CriterionId,
    /// The test runner's own names. Each must fail without your change.
    pub names: Vec<String>,
}

// Whether a Builder has finished its task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum BuildStatus {
    Done,
    Blocked,
}

// The Tester's report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Test")]
pub struct TestReport {
    pub verdict: TesterVerdict,
    /// One entry for each id in task.criteria.
    #[serde(default)]
    pub criteria: Vec<CriterionResult>,
    /// The whole request tried end to end, as its user would.
    pub flow: EndToEndObservation,
    /// Commands that you ran, exactly as you ran them. With PASS, each must exit 0 in a clean copy.
    #[serde(default)]
    pub checks: Vec<CitedCheck>,
    /// The tests that you have written in your copy, whether they pass or fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<WrittenTest>,
    #[serde(default)]
    pub findings: Vec<Finding>,
}

// The Tester's claim about the work as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(rename = "Verdict")]
pub enum TesterVerdict {
    Pass,
    Fail,
}

// The Tester's claim about one criterion, or about the end-to-end flow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(rename = "Judgement")]
pub enum TesterJudgement {
    Pass,
    Fail,
    NotVerified,
}

// What the Tester found for one criterion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CriterionResult {
    pub id: CriterionId,
    pub result: TesterJudgement,
    /// What you ran and what you saw.
    #[serde(default)]
    pub evidence: String,
}

// What the Tester found when it tried the whole request end to end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Observation")]
pub struct EndToEndObservation {
    pub result: TesterJudgement,
    #[serde(default)]
    pub evidence: String,
}

// A command that the Tester says it ran, which the runner executes again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CitedCheck {
    pub command: String,
    pub exit_code: i32,
}

// Something that a reviewer or the runner says is wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub severity: FindingSeverity,
    /// One sentence. Repeat an open finding word for word to keep it open.
    pub finding: String,
    #[serde(default)]
    pub evidence: String,
    /// True if the work is not done until this is fixed.
    pub blocking: bool,
}

// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Severity")]
pub enum FindingSeverity {
    Low,
    Medium,
    High,
}

// The Completion Reviewer's report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Review")]
pub struct CompletionReview {
    pub decision: CompletionDecision,
    pub reason: String,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// For CONTINUE and REWORK. Otherwise null.
    pub next_task: Option<NextTask>,
    /// The testers_tests with the result behaviour_change whose change nobody asked for. The others stand as asked for.
    #[serde(default)]
    pub unasked_changes: Vec<String>,
}

// What the Completion Reviewer asks the run to do next. The gate may overrule it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(rename = "Decision")]
pub enum CompletionDecision {
    Continue,
    Rework,
    Blocked,
    Complete,
}

// The task that the Completion Reviewer asks for.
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

// Whether a task begins with a Builder, or goes straight to the Tester.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskKind {
    Build,
    Validate,
}

// The Resolver's report on work that is blocked or makes no progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Diagnosis")]
pub struct ResolverDiagnosis {
    pub action: ResolverRemedy,
    /// The cause, the evidence for it, and what to do differently or what a person must decide.
    pub diagnosis: String,
    /// With ask_user, new wording for criteria that you have shown cannot be met. Otherwise empty.
    #[serde(default)]
    pub recommended_revision: Vec<CriterionRewording>,
    /// With retry, the disputed tests that you have shown to be wrong. They are withdrawn. Otherwise empty.
    #[serde(default)]
    pub wrong_tests: Vec<String>,
}

// What the Resolver advises.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Remedy")]
pub enum ResolverRemedy {
    Retry,
    AskUser,
}

// New wording that the Resolver recommends for one criterion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Rewording")]
pub struct CriterionRewording {
    pub id: CriterionId,
    pub criterion: String,
}

impl BuildReport {
    pub fn done(summary: String) -> BuildReport {
        BuildReport {
            status: BuildStatus::Done,
            summary,
            needs_paths: Vec::new(),
            tests: Vec::new(),
            disputes: Vec::new(),
        }
    }
}

impl TestReport {
    pub fn result(&self, id: &CriterionId) -> Option<&CriterionResult> {
        self.criteria.iter().find(|result| result.id == *id)
    }
}
