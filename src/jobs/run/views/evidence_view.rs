//! The evidence as a person weighs it: each criterion with its tests, and the diff with its weak places marked.

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::diff::{self, FileDiff};
use crate::git::repository::Repository;
use crate::git::sandbox_policy;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::analysis_report::{AnalysisConclusion, AnalysisEvidence, AnalysisReport};
use crate::jobs::run::rules::summaries::cost::RunCost;
use crate::jobs::run::rules::summaries::evidence::RunEvidence;
use crate::jobs::run::rules::summaries::plan_summary::PlanNote;
use crate::jobs::run::rules::summaries::proof_strength::ProofStrength;
use crate::jobs::run::rules::summaries::review_summary::{earlier_review, named_tests, owners, planned_checks};
use crate::jobs::run::rules::types::contract::Criterion;
use crate::jobs::run::rules::types::findings::FindingLedgerEntry;
use crate::jobs::run::rules::types::report::{CriterionResult, EndToEndObservation};
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::{CommitId, MilestoneId, RunId, some_of};
use crate::model::independent_tests::IndependentTest;
use crate::model::proof_record::{ProofRecord, ProvingTest};
use crate::model::receipt::CheckResult;
use crate::model::schema::UtcTimestamp;

/// The latest round that was judged. Until there is one, it holds only the criteria and the diff so far.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Evidence")]
pub struct EvidenceView<'a> {
    pub run_id: &'a RunId,
    pub request: &'a str,
    pub workflow: Workflow,
    pub conclusion: Option<AnalysisConclusion>,
    #[serde(rename = "study")]
    pub analysis: Option<AnalysisReport<'a>>,
    pub outcome: Option<&'a str>,
    pub complete: bool,
    /// It is complete, and no test was shown to fail before the change and pass after it.
    pub unproven: bool,
    pub branch: Option<String>,
    pub base: &'a CommitId,
    /// What the evidence and the diff are about.
    pub source: &'a CommitId,
    /// The run has changed its source since, or its plan is being revised.
    pub superseded: bool,
    pub criteria: Vec<CriterionView<'a>>,
    pub flow: Option<&'a EndToEndObservation>,
    pub passed_checks: usize,
    pub failed_checks: usize,
    /// The checks and tests that nothing ties to one criterion.
    pub run_checks: Vec<&'a CheckResult>,
    pub run_tests: Vec<&'a ProvingTest>,
    pub proof: Option<&'a ProofRecord>,
    pub proof_strength: Option<ProofStrength>,
    pub independent_tests: &'a [IndependentTest],
    /// What the proof found that does not block.
    pub remarks: Vec<PlanNote>,
    /// Empty until the run is complete.
    pub not_verified: Vec<String>,
    pub open_findings: Vec<&'a FindingLedgerEntry>,
    pub approvals: Vec<DecisionRecord>,
    pub cost: String,
    /// Null if Git no longer has the source.
    pub diff: Option<Vec<FileDiff>>,
}

/// One criterion, with the Tester's claim and the runner's checks and tests for it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "CriterionEvidence")]
pub struct CriterionView<'a> {
    pub id: &'a str,
    pub criterion: &'a str,
    pub verification_method: &'a str,
    pub human_review: bool,
    pub accepted_by_person: bool,
    /// What a person said of it at an earlier review, and why they are asked again.
    pub earlier_review: Option<String>,
    pub milestone_ids: Vec<&'a MilestoneId>,
    /// Its milestones were accepted, in this round or before it.
    pub accepted: bool,
    /// The work of all its milestones is in the source.
    pub built: bool,
    /// A claim, which the runner's checks and tests back or belie.
    pub tester: Option<&'a CriterionResult>,
    pub checks: Vec<&'a CheckResult>,
    pub tests: Vec<&'a ProvingTest>,
}

/// One decision on record, with who made it and when.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Signed")]
pub struct DecisionRecord {
    #[schemars(with = "UtcTimestamp")]
    pub at: Timestamp,
    pub what: String,
    pub who: String,
}

impl<'a> EvidenceView<'a> {
    pub fn of(repository: &Repository, state: &'a RunState) -> Result<EvidenceView<'a>> {
        sandbox_policy::listed(repository, &state.settings)?;
        // While a new plan waits for approval, the work still rests on the last.
        let execution = &state.execution;
        let contract = state.planning.last_approved.as_ref();
        let round = if state.round().is_judged() || state.is_analysing() {
            state.round()
        } else {
            &execution.previous
        };
        let validation = round.validation.as_ref();
        let proof = round.proof.as_ref();
        let evidence = RunEvidence::of(state);
        let base = &state.start.origin().commit;
        let validated = validation.map(|validation| &validation.source);
        let checked = round.replay.as_ref().map(|replay| &replay.source);
        let source = &validated.or(checked).unwrap_or(state.source()).commit;
        let view_of = |criterion: &'a Criterion| {
            let owners = owners(contract, &criterion.id);
            // Milestones may plan the same command. Its result speaks only for those that it was run for.
            let mut checked = owners.clone();
            checked.retain(|milestone| round.checked_milestones.contains(&milestone.id));
            CriterionView {
                id: &criterion.id.0,
                criterion: &criterion.criterion,
                verification_method: &criterion.verification_method,
                human_review: criterion.human_review,
                accepted_by_person: round.human_accepted.contains(&criterion.id),
                milestone_ids: owners.iter().map(|milestone| &milestone.id).collect(),
                accepted: owners
                    .iter()
                    .all(|milestone| execution.accepted.contains(&milestone.id)),
                earlier_review: earlier_review(state, &criterion.id),
                built: owners.iter().all(|milestone| state.is_built(&milestone.id)),
                tester: validation.and_then(|validation| validation.report.result(&criterion.id)),
                checks: planned_checks(round, &checked),
                tests: if checked.is_empty() {
                    Vec::new()
                } else {
                    named_tests(state, round, criterion)
                },
            }
        };
        let criteria: Vec<_> = contract
            .into_iter()
            .flat_map(|plan| &plan.acceptance_criteria)
            .map(view_of)
            .collect();
        let checks = round.replay.iter().flat_map(|replay| &replay.checks);
        let tests = proof.into_iter().flat_map(|proof| &proof.tests);
        let unproven = evidence.as_ref().is_some_and(|evidence| evidence.unproven);
        let not_verified = match evidence {
            Some(evidence) => evidence.not_verified,
            None => AnalysisEvidence::of(state)
                .map(|evidence| evidence.not_verified)
                .unwrap_or_default(),
        };
        let approvals = state.approvals.iter().map(|approved| DecisionRecord {
            at: approved.at,
            what: approved.approval.to_string(),
            who: approved.who(),
        });
        Ok(EvidenceView {
            run_id: &state.start.run_id,
            request: &state.start.request,
            workflow: state.start.workflow,
            conclusion: AnalysisConclusion::of(state),
            analysis: AnalysisReport::of(state),
            outcome: contract.map(|contract| contract.outcome.as_str()),
            complete: state.completion.is_some(),
            unproven,
            branch: state.start.workspace().branch(),
            base,
            source,
            superseded: *source != state.source().commit || (!state.planning.approved && !state.is_analysing()),
            flow: validation.map(|validation| &validation.report.flow),
            passed_checks: checks.clone().filter(|check| check.receipt.passed()).count(),
            failed_checks: checks.clone().filter(|check| !check.receipt.passed()).count(),
            run_checks: checks
                .filter(|check| criteria.iter().all(|criterion| !criterion.checks.contains(check)))
                .collect(),
            run_tests: tests
                .filter(|test| criteria.iter().all(|criterion| !criterion.tests.contains(test)))
                .collect(),
            criteria,
            proof,
            proof_strength: ProofStrength::of(state),
            independent_tests: &state.independent_tests.all,
            remarks: proof.map(remarks).unwrap_or_default(),
            not_verified,
            open_findings: state.ledger.open().collect(),
            approvals: approvals.collect(),
            cost: RunCost::of(state).to_string(),
            diff: repository
                .diff_by_file(base, source)
                .ok()
                .map(|files| diff::mark(files, proof)),
        })
    }
}

fn remarks(proof: &ProofRecord) -> Vec<PlanNote> {
    let lists = proof.lists().map(|(label, names)| PlanNote {
        label,
        text: some_of(&names),
    });
    let lifecycle = proof.lifecycle.iter().map(|result| PlanNote {
        label: "Lifecycle",
        text: result.to_string(),
    });
    let audit = proof.audit.iter().map(|remark| PlanNote {
        label: "Audit",
        text: remark.to_string(),
    });
    let held_out = proof.held_out.iter().map(|result| PlanNote {
        label: "Held out",
        text: result.to_string(),
    });
    let changes = proof.behaviour_changes.iter().map(|change| PlanNote {
        label: "Changed",
        text: change.to_string(),
    });
    held_out
        .chain(changes)
        .chain(lists)
        .chain(lifecycle)
        .chain(audit)
        .collect()
}
