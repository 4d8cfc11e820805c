//! Every tool that an engine may ask for. Doc comments here reach the agent, as the tools' definitions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::claims::{ClaimCitation, ClaimVerdict};
use super::job::{InvestigationStage, WorkflowParameters};
use super::policy::InvestigationPolicy;

// One call as the engine wrote it, before its name and arguments are checked.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Call")]
pub struct UncheckedToolCall {
    pub id: String,
    pub name: String,
    /// A JSON object, written as a string.
    #[serde(default)]
    #[schemars(with = "String")]
    pub arguments: Value,
}

// The engine's answer in one turn.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Turn")]
pub struct InvestigatorTurn {
    /// They are executed in order, and their results come with the next handoff.
    pub tool_calls: Vec<UncheckedToolCall>,
}

// A call whose name and arguments are known to be right.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
#[schemars(rename = "Tool")]
pub enum InvestigationTool {
    /// Read text from one of `artifacts`, or an analysis by its id.
    InvestigateRead { path: String, offset: Option<usize> },
    /// State your plan, or a changed one.
    InvestigatePlan { steps: Vec<String> },
    /// Judge `subject`, a claim in words. In `statement`, {{1}} stands for the first item of `evidence`. Write no number
    /// and no quotation in any other way. Claims with one subject are shown side by side.
    InvestigateAssess {
        subject: String,
        verdict: ClaimVerdict,
        statement: String,
        evidence: Vec<ClaimCitation>,
    },
    /// End with a summary, in which {{C1.2}} stands for the second item of the evidence of claim C1. Write no other number.
    InvestigateFinish { summary: String },
    /// The columns of a table among the artifacts, with counts, ranges and means.
    ScienceDescribe { path: String },
    /// Run a script twice, with NumPy, SciPy, pandas and Matplotlib, and no network. It must set `result` to JSON. It is
    /// given `INPUTS`, the folder of the artifacts; `read_table(path)`, which gives a dict of columns; and `HOLDOUT`, which
    /// is None until science_evaluate makes it a folder. Files that it writes to its own folder are kept.
    SciencePython { name: String, code: String },
    /// Run an earlier script, unchanged, with the holdout data. You get back at most 32 numbers. Each use is counted, and all
    /// that you do afterwards is labelled exploratory.
    ScienceEvaluate { analysis: String },
    /// Plot columns of a table against one of them.
    SciencePlot {
        path: String,
        x: String,
        y: Vec<String>,
        lines: Option<bool>,
    },
    /// Write part of an analysis's result as CSV. `pointer` is a JSON pointer.
    ScienceExport { analysis: String, pointer: String },
    /// Run the workflow again as it was sealed, with these parameters changed.
    ScienceChildRun {
        name: String,
        parameters: WorkflowParameters,
    },
    /// Ten results a page, from 1.
    LiteratureSearch {
        service: LiteratureCatalogue,
        query: String,
        page: Option<usize>,
    },
    /// Keep a source: `arxiv:ID`, `doi:DOI` or a URL. `via` is the source that led you to it.
    LiteratureFetch { target: String, via: Option<String> },
    /// A page of a PDF, or a section of any other source, from 1.
    LiteratureRead {
        source: String,
        part: usize,
        offset: Option<usize>,
    },
    /// A page of a PDF as an image in your folder, to inspect its equations, tables and figures.
    LiteratureRender { source: String, part: usize },
    /// What a source cites and links to, supplements and images included.
    LiteratureReferences { source: String, offset: Option<usize> },
}

// A service that can be searched for publications.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Catalogue")]
pub enum LiteratureCatalogue {
    Arxiv,
    Crossref,
    Openalex,
}

impl UncheckedToolCall {
    /// Whatever is not exactly a known tool is refused.
    pub fn tool(&self) -> Result<InvestigationTool, String> {
        let arguments = match &self.arguments {
            Value::String(text) => {
                serde_json::from_str(text).map_err(|error| format!("its arguments are not JSON: {error}"))?
            }
            given => given.clone(),
        };
        serde_json::from_value(json!({"name": self.name, "arguments": arguments}))
            .map_err(|error| format!("it was refused: {error}"))
    }

    /// The stage that a job is in once this call has succeeded, if the call changes it.
    pub fn stage(&self) -> Option<InvestigationStage> {
        Some(match self.name.split_once('_')? {
            ("investigate", "plan") => InvestigationStage::Plan,
            ("investigate", "assess") => InvestigationStage::Assessment,
            ("investigate", "finish") => InvestigationStage::Presentation,
            ("science", _) => InvestigationStage::Computation,
            ("literature", _) => InvestigationStage::Literature,
            _ => return None,
        })
    }
}

/// The setting that `policy` lacks for the tool of this name.
pub fn missing_setting(name: &str, policy: &InvestigationPolicy) -> Option<&'static str> {
    let (setting, is_on) = match name {
        "science_python" | "science_evaluate" => ("allow_generated_code", policy.allow_generated_code),
        "science_child_run" => ("allow_followup_runs", policy.allow_followup_runs),
        "literature_search" | "literature_fetch" => ("online_research", policy.online_research),
        _ => return None,
    };
    (!is_on).then_some(setting)
}

/// The definitions of the tools that `policy` allows.
pub fn definitions(policy: &InvestigationPolicy) -> Vec<Value> {
    let settings = schemars::generate::SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let schema = settings
        .into_generator()
        .into_root_schema_for::<InvestigationTool>()
        .to_value();
    let mut definitions = Vec::new();
    for tool in schema["oneOf"].as_array().into_iter().flatten() {
        let properties = &tool["properties"];
        if let Some(name) = properties["name"]["const"].as_str()
            && missing_setting(name, policy).is_none()
        {
            definitions
                .push(json!({"name": name, "description": tool["description"], "arguments": properties["arguments"]}));
        }
    }
    definitions
}
