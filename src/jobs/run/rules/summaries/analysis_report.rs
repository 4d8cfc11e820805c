//! What an analysis came to, for the status and the evidence.

use schemars::JsonSchema;
use serde::Serialize;

use super::cost::RunCost;
use super::fallbacks::{self, FallbackAttempt};
use super::independent_evidence::{self, IndependentEvidence};
use super::sandbox_gaps;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::analysis::{AnalysisStatement, ReproductionResult};
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::{Revision, RunId};
use crate::model::proof_record::{ProofRecord, ProofWithVerdict};
use crate::model::reason::ProofVerdict;
use crate::model::spelling::worded;

/// How a run that built nothing has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Conclusion")]
pub enum AnalysisConclusion {
    NotReproduced,
    /// The proof fails, a finding blocks, or a test of the reviewer's fails on both sides.
    ChangesNeeded,
    Unverified,
    NothingBlocks,
    Answered,
    Designed,
}

/// An agent's analysis, with the runner's try of the reproduction if there was one.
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
    pub conclusion: AnalysisConclusion,
    pub base: &'a Revision,
    pub source: &'a Revision,
    #[serde(rename = "study")]
    pub analysis: AnalysisReport<'a>,
    pub named_proof: Option<ProofWithVerdict<'a>>,
    #[serde(flatten)]
    pub independent: IndependentEvidence<'a>,
    pub not_verified: Vec<String>,
    pub fallbacks: Vec<FallbackAttempt<'a>>,
    pub cost: RunCost,
}

impl AnalysisConclusion {
    pub fn of(state: &RunState) -> Option<AnalysisConclusion> {
        if state.completion.is_none() || !state.is_analysing() {
            return None;
        }
        let statement = state.analysis.statement.as_ref()?;
        let verdict = state.round().proof.as_ref().map(ProofRecord::verdict);
        Some(match (state.start.workflow, verdict) {
            (Workflow::Build | Workflow::Bugfix, _) => AnalysisConclusion::NotReproduced,
            (Workflow::Discuss, _) => AnalysisConclusion::Answered,
            (Workflow::Design, _) => AnalysisConclusion::Designed,
            _ if statement.findings.iter().any(|comment| comment.blocking) => AnalysisConclusion::ChangesNeeded,
            _ if state.independent_tests.failing().next().is_some() => AnalysisConclusion::ChangesNeeded,
            (_, Some(ProofVerdict::Fail)) => AnalysisConclusion::ChangesNeeded,
            (_, Some(ProofVerdict::Pass)) => AnalysisConclusion::NothingBlocks,
            _ => AnalysisConclusion::Unverified,
        })
    }

    pub fn words(self) -> String {
        worded(&self)
    }
}

impl<'a> AnalysisReport<'a> {
    pub fn of(state: &'a RunState) -> Option<Self> {
        let analysis = &state.analysis;
        let reproduction = analysis.reproduction.as_ref().or(analysis.reproduction_tries.last());
        analysis.statement.as_ref().map(|statement| AnalysisReport {
            statement,
            reproduction,
        })
    }
}

impl<'a> AnalysisEvidence<'a> {
    pub fn of(state: &'a RunState) -> Option<Self> {
        let start = &state.start;
        let conclusion = AnalysisConclusion::of(state)?;
        let analysis = AnalysisReport::of(state)?;
        let proof = state.round().proof.as_ref();
        let AnalysisStatement {
            citations, findings, ..
        } = analysis.statement;
        let caveat = if conclusion == AnalysisConclusion::NotReproduced {
            "That no test showed the bug does not show that there is none."
        } else if citations.is_empty() && findings.is_empty() {
            "The text is a model's judgement, and cites no code."
        } else {
            "The text is a model's judgement. The runner checked only that the code which it cites is there."
        };
        let mut gaps = vec![caveat.to_owned()];
        gaps.extend(proof.iter().flat_map(|proof| &proof.notes).cloned());
        gaps.extend(independent_evidence::gaps(state));
        gaps.extend(sandbox_gaps::of_the_sandbox(state));
        Some(AnalysisEvidence {
            run_id: &start.run_id,
            request: &start.request,
            workflow: start.workflow,
            conclusion,
            base: start.origin(),
            source: state.source(),
            analysis,
            named_proof: proof.map(ProofRecord::document),
            independent: IndependentEvidence::of(state, proof),
            not_verified: gaps,
            fallbacks: fallbacks::of(state),
            cost: RunCost::of(state),
        })
    }
}
