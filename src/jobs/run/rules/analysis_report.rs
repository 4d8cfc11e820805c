//! What an analysis came to, for the status and the evidence.

use schemars::JsonSchema;
use serde::Serialize;

use super::analysis::{AnalysisStatement, ReproductionResult};
use super::evidence;
use super::proof_record::{NamedProof, ProofRecord, ProofVerdict};
use super::report::worded;
use super::state::RunState;
use super::status::Cost;
use super::workflow::Workflow;
use crate::model::ids::{Revision, RunId};

/// How a run that built nothing has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    NotReproduced,
    /// The proof fails, or a finding blocks.
    ChangesNeeded,
    Unverified,
    NothingBlocks,
    Answered,
    Designed,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Study")]
pub struct AnalysisReport<'a> {
    /// A model's words. The runner has checked only that what they cite is there.
    #[serde(flatten)]
    pub statement: &'a AnalysisStatement,
    /// The runner's latest try of the reproduction.
    pub reproduction: Option<&'a ReproductionResult>,
}

/// The content of `evidence.json`, for a run that built nothing.
#[derive(Serialize)]
pub struct AnalysisEvidence<'a> {
    pub run_id: &'a RunId,
    pub request: &'a str,
    pub workflow: Workflow,
    pub conclusion: Conclusion,
    pub base: &'a Revision,
    pub source: &'a Revision,
    pub study: AnalysisReport<'a>,
    pub named_proof: Option<NamedProof<'a>>,
    pub not_verified: Vec<String>,
    pub cost: Cost,
}

impl Conclusion {
    pub fn of(state: &RunState) -> Option<Conclusion> {
        let statement =
            state.study.statement.as_ref().filter(|_| state.completion.is_some() && state.is_analysing())?;
        let verdict = state.execution.round.proof.as_ref().map(ProofRecord::verdict);
        Some(match (state.start.workflow, verdict) {
            (Workflow::Build | Workflow::Bugfix, _) => Conclusion::NotReproduced,
            (Workflow::Discuss, _) => Conclusion::Answered,
            (Workflow::Design, _) => Conclusion::Designed,
            _ if statement.findings.iter().any(|comment| comment.blocking) => Conclusion::ChangesNeeded,
            (_, Some(ProofVerdict::Fail)) => Conclusion::ChangesNeeded,
            (_, Some(ProofVerdict::Pass)) => Conclusion::NothingBlocks,
            _ => Conclusion::Unverified,
        })
    }

    pub fn words(self) -> String {
        worded(&self)
    }
}

impl<'a> AnalysisReport<'a> {
    pub fn of(state: &'a RunState) -> Option<Self> {
        let study = &state.study;
        let reproduction = study.reproduction.as_ref().or(study.sightings.last());
        study.statement.as_ref().map(|statement| AnalysisReport { statement, reproduction })
    }
}

impl<'a> AnalysisEvidence<'a> {
    pub fn of(state: &'a RunState) -> Option<Self> {
        let (start, conclusion, study) = (&state.start, Conclusion::of(state)?, AnalysisReport::of(state)?);
        let proof = state.execution.round.proof.as_ref();
        let AnalysisStatement { citations, findings, .. } = study.statement;
        let mut gaps =
            vec![match conclusion {
            Conclusion::NotReproduced => "That no test showed the bug does not show that there is none.",
            _ if citations.is_empty() && findings.is_empty() => "The text is a model's judgement, and cites no code.",
            _ => "The text is a model's judgement. The runner checked only that the code which it cites is there.",
        }
        .to_owned()];
        gaps.extend(proof.iter().flat_map(|proof| &proof.notes).cloned());
        gaps.extend(evidence::of_the_sandbox(state));
        Some(AnalysisEvidence {
            run_id: &start.run_id,
            request: &start.request,
            workflow: start.workflow,
            conclusion,
            base: start.origin(),
            source: &state.source,
            study,
            named_proof: proof.map(ProofRecord::document),
            not_verified: gaps,
            cost: Cost::of(state),
        })
    }
}
