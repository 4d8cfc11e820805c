//! The record of a job. Every report, page and answer of the API is a view of this.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::claims::{ClaimCaveat, InvestigationClaim, InvestigationSummary};
use super::policy::{InvestigationPolicy, InvestigationUsage};

/// Stored files, by their paths within a run or a job.
pub type ArtifactsByPath = BTreeMap<String, StoredArtifact>;

/// The values that a workflow is executed with, by name.
pub type WorkflowParameters = BTreeMap<String, Value>;

/// The whole record of one investigation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Job")]
pub struct InvestigationRecord {
    pub id: String,
    pub owner: String,
    pub workflow_id: String,
    pub run_id: String,
    pub status: InvestigationStatus,
    pub stop_reason: Option<String>,
    pub stage: InvestigationStage,
    /// As it was when the job began.
    pub policy: InvestigationPolicy,
    pub policy_revision: u64,
    /// Who drives it. A scripted engine says so here.
    pub engine: String,
    pub context: ScienceWorkflowRun,
    /// Evaluations on the same holdout data by earlier jobs.
    pub earlier_holdout_uses: u64,
    pub artifacts: ArtifactsByPath,
    pub usage: InvestigationUsage,
    pub plans: Vec<Vec<String>>,
    pub decisions: Vec<AnsweredToolCall>,
    pub sources: Vec<LiteratureSource>,
    pub claims: Vec<InvestigationClaim>,
    pub analyses: Vec<DataAnalysis>,
    pub presentation: Option<InvestigationSummary>,
    pub errors: Vec<String>,
}

/// Whether a job is at work, and if not, why not.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "JobStatus")]
pub enum InvestigationStatus {
    Queued,
    Running,
    /// Its supervisor died.
    Interrupted,
    Paused,
    Revoked,
    Failed,
    BudgetExhausted,
    Cancelled,
    Complete,
}

/// The kind of work that a job did last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "JobStage")]
pub enum InvestigationStage {
    Context,
    Plan,
    Computation,
    Literature,
    Assessment,
    Presentation,
}

/// One execution of a workflow, sealed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "WorkflowRun")]
pub struct ScienceWorkflowRun {
    pub report_id: String,
    pub workflow_id: String,
    pub question: String,
    pub command: String,
    pub parameters: WorkflowParameters,
    pub outputs: Vec<String>,
    pub max_seconds: u64,
    /// Of the first output.
    pub report_sha256: String,
    pub input_sha256: BTreeMap<String, String>,
    /// The workflow's files, and its outputs.
    pub files: ArtifactsByPath,
    /// Kept, and never served or exported.
    pub holdout: ArtifactsByPath,
    pub folder: String,
    pub storage: String,
    pub finished_at: String,
}

/// What is needed to find a file in the storage, and to check it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Artifact")]
pub struct StoredArtifact {
    pub sha256: String,
    pub size: u64,
    /// The run or the job that it is stored under.
    pub holder: String,
}

/// One tool call that the runner has answered.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "JobDecision")]
pub struct AnsweredToolCall {
    pub step: u64,
    pub tool: String,
    /// The start of them.
    pub arguments: String,
    pub error: Option<String>,
}

/// Which tool made an analysis. `generated` is a script that the model wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "AnalysisKind")]
pub enum DataAnalysisKind {
    #[default]
    Generated,
    Description,
    Plot,
    ChildRun,
    HoldoutEvaluation,
}

/// One computation that a job ran, whether or not it succeeded.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Analysis")]
pub struct DataAnalysis {
    pub id: String,
    pub kind: DataAnalysisKind,
    /// In the model's words. Several with one name are tries at one thing.
    pub name: String,
    /// The run that a child is linked to, or the analysis that was frozen for the holdout.
    pub parent: Option<String>,
    pub code: Option<String>,
    pub result: Value,
    pub error: Option<String>,
    /// The artifacts that it opened.
    pub reads: Vec<String>,
    pub files: Vec<String>,
    pub labels: Vec<ClaimCaveat>,
    pub runtime: String,
}

/// What a service says of a work.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Publication {
    pub title: String,
    pub authors: Vec<String>,
    pub year: Option<i64>,
    pub venue: Option<String>,
    pub doi: Option<String>,
    /// With its version.
    pub arxiv: Option<String>,
    /// `None` if no service that would know was asked.
    pub retracted: Option<bool>,
    /// What `literature_fetch` takes to get it.
    pub target: String,
}

/// A publication or a page that a job has fetched and kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Source")]
pub struct LiteratureSource {
    pub id: String,
    #[serde(flatten)]
    pub work: Publication,
    /// Where its bytes came from, after every redirect.
    pub url: Option<String>,
    pub sha256: Option<String>,
    pub retrieved_at: String,
    /// The source whose reference or supplement it is.
    pub via: Option<String>,
    /// The titles of its pages or sections, which are numbered from 1.
    pub parts: Vec<String>,
    /// What could not be had of it.
    pub incomplete: Vec<String>,
}

impl InvestigationStatus {
    pub fn is_final(self) -> bool {
        matches!(
            self,
            InvestigationStatus::Complete | InvestigationStatus::Cancelled | InvestigationStatus::BudgetExhausted
        )
    }
}

impl InvestigationRecord {
    pub fn analysis(&self, id: &str) -> Result<&DataAnalysis, String> {
        self.analyses
            .iter()
            .find(|analysis| analysis.id == id)
            .ok_or_else(|| format!("there is no analysis {id}"))
    }

    pub fn source(&self, id: &str) -> Result<&LiteratureSource, String> {
        self.sources
            .iter()
            .find(|source| source.id == id)
            .ok_or_else(|| format!("there is no source {id}"))
    }

    /// The analysis that an artifact came of.
    pub fn analysis_producing(&self, path: &str) -> Option<&DataAnalysis> {
        let name = path.strip_prefix("analyses/").or(path.strip_prefix("exports/"))?;
        let id = name.split(['/', '-']).next()?;
        self.analysis(id).ok()
    }

    /// Where a rendered page is kept.
    pub fn page_of(source: &str, part: usize) -> String {
        format!("sources/{source}/page-{part}.png")
    }
}

/// The media type of an artifact that is a figure.
pub fn figure_type(path: &str) -> Option<&'static str> {
    if path.ends_with(".png") {
        Some("image/png")
    } else if path.ends_with(".svg") {
        Some("image/svg+xml")
    } else {
        None
    }
}
