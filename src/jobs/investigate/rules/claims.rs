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
#[schemars(rename = "Label")]
pub enum ClaimCaveat {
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
#[schemars(rename = "Cited")]
pub struct ClaimCitation {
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
    pub cited: ClaimCitation,
    /// What stands for it in a text.
    pub shown: String,
    pub labels: BTreeSet<ClaimCaveat>,
}

/// A verdict on one subject, with the evidence for it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "JobClaim")]
pub struct InvestigationClaim {
    pub id: String,
    pub subject: String,
    pub verdict: ClaimVerdict,
    pub statement: Vec<ClaimTextSpan>,
    pub evidence: Vec<ClaimEvidence>,
    pub labels: BTreeSet<ClaimCaveat>,
    /// The claims on the same subject that have another verdict.
    pub conflicts_with: Vec<String>,
}

/// The model's words, or with `from` a value that the runner has filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TextSpan")]
pub struct ClaimTextSpan {
    pub text: String,
    pub from: Option<String>,
}

/// The summary with which a job ends.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Presentation")]
pub struct InvestigationSummary {
    pub summary: Vec<ClaimTextSpan>,
}

impl ClaimCaveat {
    pub fn meaning(self) -> &'static str {
        match self {
            ClaimCaveat::ModelJudgement => "The verdict and its wording are a model's. Only the values were checked.",
            ClaimCaveat::Digitised => "A model read the value off an image, so it is approximate.",
            ClaimCaveat::Chosen => "A model chose the value, as a parameter of a child run.",
            ClaimCaveat::Uncatalogued => "It is from an address that a model chose, and no catalogue vouches for it.",
            ClaimCaveat::Circular => "It rests only on the outputs of the run under investigation.",
            ClaimCaveat::AdaptiveSelection => {
                "Other tries at it, or other scripts on the same data, were run and are not cited."
            }
            ClaimCaveat::Exploratory => "It was made after the holdout data had been used.",
            ClaimCaveat::NotReproduced => "A second run gave another result.",
            ClaimCaveat::ReadsNoData => "The code opened none of the data.",
            ClaimCaveat::Holdout => "It comes from frozen code on the holdout data.",
            ClaimCaveat::Retracted => "The source has been retracted or withdrawn.",
            ClaimCaveat::IncompleteExtraction => "Part of the source could not be read.",
        }
    }
}
