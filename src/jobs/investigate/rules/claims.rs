//! A claim as it is stored: its verdict, its evidence, and the labels that qualify them.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// What the evidence says about a claim's subject. A doc comment here would reach the agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClaimVerdict {
    Supports,
    Challenges,
    Mixed,
    NotComparable,
    Insufficient,
}

/// A caveat on a claim, a piece of evidence or an analysis. The runner sets it, and the model cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    ModelJudgement,
    Digitised,
    Chosen,
    Circular,
    AdaptiveSelection,
    Exploratory,
    NotReproduced,
    ReadsNoData,
    Holdout,
    Retracted,
    Uncatalogued,
    IncompleteExtraction,
}

/// One of: `analysis` and `pointer`; `source`, `part` and `quote`, with `number` to use one number of that quotation; or
/// `source`, `part` and `digitised`, for a value that you have read off a rendered page.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cited {
    pub analysis: Option<String>,
    /// A JSON pointer to a number in its result.
    pub pointer: Option<String>,
    /// A source's id, or the path of one of the workflow's own files or outputs, which has no parts.
    pub source: Option<String>,
    pub part: Option<usize>,
    pub quote: Option<String>,
    /// Exactly as the quotation spells it.
    pub number: Option<String>,
    pub digitised: Option<f64>,
}

/// One citation that the runner has checked against the record.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClaimEvidence {
    #[serde(flatten)]
    pub cited: Cited,
    /// What stands for it in a text.
    pub shown: String,
    pub labels: BTreeSet<Label>,
}

/// A verdict on one subject, with the evidence for it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobClaim {
    pub id: String,
    pub subject: String,
    pub verdict: ClaimVerdict,
    pub statement: Vec<TextSpan>,
    pub evidence: Vec<ClaimEvidence>,
    pub labels: BTreeSet<Label>,
    /// The claims on the same subject that have another verdict.
    pub conflicts_with: Vec<String>,
}

/// The model's words, or with `from` a value that the runner has filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TextSpan {
    pub text: String,
    pub from: Option<String>,
}

/// The summary with which a job ends.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Presentation {
    pub summary: Vec<TextSpan>,
}

impl Label {
    pub fn meaning(self) -> &'static str {
        match self {
            Label::ModelJudgement => "The verdict and its wording are a model's. Only the values were checked.",
            Label::Digitised => "A model read the value off an image, so it is approximate.",
            Label::Chosen => "A model chose the value, as a parameter of a child run.",
            Label::Uncatalogued => "It is from an address that a model chose, and no catalogue vouches for it.",
            Label::Circular => "It rests only on the outputs of the run under investigation.",
            Label::AdaptiveSelection => {
                "Other tries at it, or other scripts on the same data, were run and are not cited."
            }
            Label::Exploratory => "It was made after the holdout data had been used.",
            Label::NotReproduced => "A second run gave another result.",
            Label::ReadsNoData => "The code opened none of the data.",
            Label::Holdout => "It comes from frozen code on the holdout data.",
            Label::Retracted => "The source has been retracted or withdrawn.",
            Label::IncompleteExtraction => "Part of the source could not be read.",
        }
    }
}
