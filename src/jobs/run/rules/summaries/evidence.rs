//! What a completed run has shown and what it has not: the content of `evidence.json`.

use schemars::JsonSchema;
use serde::Serialize;

use super::analysis_report::AnalysisReport;
use super::cost::RunCost;
use super::fallbacks::{self, FallbackAttempt};
use super::independent_evidence::{self, IndependentEvidence};
use super::proof_strength::ProofStrength;
use super::sandbox_gaps::of_the_sandbox;
use super::second_opinion::lack_of_a_second_opinion;
use crate::jobs::run::rules::state::proving::{self, is_unproven};
use crate::jobs::run::rules::state::reopening::SyncRecord;
use crate::jobs::run::rules::state::{ApprovalRecord, RunState};
use crate::jobs::run::rules::types::cited_checks::{cannot_fail, was_run};
use crate::jobs::run::rules::types::contract::{Contract, ProofKind};
use crate::jobs::run::rules::types::event::AcceptedTestReport;
use crate::jobs::run::rules::types::findings::{FindingLedger, FindingMove};
use crate::jobs::run::rules::types::report::{EndToEndObservation, TesterJudgement, TesterVerdict};
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::edits::FileChange;
use crate::model::ids::{CriterionId, Revision, RunId, TreeId, list, some_of};
use crate::model::package::caveat;
use crate::model::proof_record::{ChangedLineCoverage, MutationResult, ProofRecord, ProofWithVerdict};
use crate::model::receipt::{CheckOrigin, CheckResult, ReplayedChecks};
use crate::model::spelling::spelled;
use crate::model::suite_trial::SuiteTrial;

/// The content of `evidence.json`, for a run that built something.
#[derive(Serialize)]
pub struct RunEvidence<'a> {
    pub run_id: &'a RunId,
    pub request: &'a str,
    pub workflow: Workflow,
    #[serde(rename = "study")]
    pub analysis: Option<AnalysisReport<'a>>,
    pub outcome: &'a str,
    pub plan_token: String,
    pub proof: ProofKind,
    pub unproven: bool,
    pub branch: Option<String>,
    pub package: Option<&'a str>,
    pub base: &'a Revision,
    pub source: &'a Revision,
    pub criteria: Vec<CriterionEvidence<'a>>,
    pub flow: &'a EndToEndObservation,
    pub checks: Vec<CheckEvidence<'a>>,
    pub proof_strength: ProofStrength,
    pub named_proof: Option<&'a ProofRecord>,
    #[serde(flatten)]
    pub independent: IndependentEvidence<'a>,
    pub unverified_risk_claims: Vec<String>,
    pub changed_files: &'a [FileChange],
    pub not_verified: Vec<String>,
    pub fallbacks: Vec<FallbackAttempt<'a>>,
    pub syncs: &'a [SyncRecord],
    pub findings: &'a FindingLedger,
    pub approvals: &'a [ApprovalRecord],
    pub cost: RunCost,
}

/// One criterion of a completed run, with what the Tester saw of it.
#[derive(Serialize)]
pub struct CriterionEvidence<'a> {
    pub id: &'a CriterionId,
    /// The approved wording, whatever a report called it.
    pub criterion: &'a str,
    pub result: TesterJudgement,
    pub evidence: &'a str,
    pub accepted_by_person: bool,
}

impl CriterionEvidence<'_> {
    pub fn status_label(&self) -> String {
        if self.accepted_by_person {
            "accepted by a person".to_owned()
        } else {
            spelled(&self.result)
        }
    }
}

/// One check that the runner executed, and whether the Tester was seen to run it too.
#[derive(Serialize, JsonSchema)]
pub struct CheckEvidence<'a> {
    #[serde(flatten)]
    pub checked: &'a CheckResult,
    /// Whether the Tester's own events show it. `None` if the Tester did not cite it.
    pub matched: Option<bool>,
}

impl<'a> RunEvidence<'a> {
    /// A sentence for each fallback and each move onto another base.
    pub fn course(&self) -> Vec<String> {
        let fallbacks = self.fallbacks.iter().map(ToString::to_string);
        fallbacks.chain(self.syncs.iter().map(ToString::to_string)).collect()
    }

    pub fn of(state: &'a RunState) -> Option<Self> {
        let completion = state.completion.as_ref()?;
        let contract = state.contract()?;
        let round = state.round();
        let validation = round.validation.as_ref()?;
        let checks = checks(round.replay.as_ref()?, Some(validation));
        let criteria = contract.acceptance_criteria.iter().filter_map(|criterion| {
            let found = validation.report.result(&criterion.id)?;
            Some(CriterionEvidence {
                id: &criterion.id,
                criterion: &criterion.criterion,
                result: found.result,
                evidence: &found.evidence,
                accepted_by_person: round.human_accepted.contains(&criterion.id),
            })
        });
        Some(RunEvidence {
            run_id: &state.start.run_id,
            request: &state.start.request,
            workflow: state.start.workflow,
            analysis: AnalysisReport::of(state),
            outcome: &contract.outcome,
            plan_token: state.plan_token(),
            proof: contract.proof,
            unproven: is_unproven(state),
            branch: state.start.workspace().branch(),
            package: state.settings.package.as_deref(),
            base: &state.start.base,
            source: state.source(),
            criteria: criteria.collect(),
            flow: &validation.report.flow,
            not_verified: not_verified(state, contract, validation, &checks),
            checks,
            proof_strength: ProofStrength::of(state)?,
            named_proof: round.proof.as_ref(),
            independent: IndependentEvidence::of(state, round.proof.as_ref()),
            unverified_risk_claims: proving::unverified_risk_claims(state),
            changed_files: &completion.changes,
            fallbacks: fallbacks::of(state),
            syncs: &state.syncs,
            findings: &state.ledger,
            approvals: &state.approvals,
            cost: RunCost::of(state),
        })
    }
}

/// The `evidence` of a status: each part, once it exists.
#[derive(Serialize, JsonSchema)]
pub struct LatestEvidence<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "study")]
    analysis: Option<AnalysisReport<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preflight: Option<&'a SuiteTrial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_replay: Option<CheckReplaySummary<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    named_proof: Option<ProofWithVerdict<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff_coverage: Option<&'a ChangedLineCoverage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mutation_check: Option<&'a MutationResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finding_scope_moves: Vec<&'a FindingMove>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unverified_risk_claims: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof_strength: Option<ProofStrength>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fallbacks: Vec<FallbackAttempt<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    syncs: &'a [SyncRecord],
    #[serde(flatten)]
    independent: Option<IndependentEvidence<'a>>,
}

/// The latest replay, whether it passed or not.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "CheckReplay")]
struct CheckReplaySummary<'a> {
    verdict: TesterVerdict,
    source: &'a TreeId,
    current: bool,
    checks: Vec<CheckEvidence<'a>>,
}

pub fn latest(state: &RunState) -> LatestEvidence<'_> {
    let rounds = [state.round(), &state.execution.previous];
    let proof = rounds.iter().find_map(|round| round.proof.as_ref());
    let replayed = rounds
        .iter()
        .find_map(|round| Some((round.replay.as_ref()?, round.validation.as_ref())));
    let claims = proving::unverified_risk_claims(state);
    LatestEvidence {
        analysis: AnalysisReport::of(state),
        preflight: state.suite_trial.as_ref(),
        check_replay: replayed.map(|(replay, validation)| CheckReplaySummary {
            verdict: if replay.failures().next().is_none() {
                TesterVerdict::Pass
            } else {
                TesterVerdict::Fail
            },
            source: &replay.source.tree,
            current: replay.source == state.lane().source,
            checks: checks(replay, validation),
        }),
        named_proof: proof.map(ProofRecord::document),
        diff_coverage: proof
            .filter(|proof| proof.proven().next().is_some())
            .map(|proof| &proof.diff_coverage),
        mutation_check: proof.and_then(|proof| proof.mutation_check.as_ref()),
        finding_scope_moves: state.ledger.scope_moves(),
        unverified_risk_claims: (proof.is_some() || !claims.is_empty()).then_some(claims),
        proof_strength: ProofStrength::of(state),
        fallbacks: fallbacks::of(state),
        syncs: &state.syncs,
        independent: (proof.is_some() || replayed.is_some()).then(|| IndependentEvidence::of(state, proof)),
    }
}

fn checks<'a>(replay: &'a ReplayedChecks, validation: Option<&AcceptedTestReport>) -> Vec<CheckEvidence<'a>> {
    let evidence = |checked: &'a CheckResult| {
        let matched = validation.and_then(|validation| {
            let mut cited = validation.report.checks.iter();
            let cited = cited.find(|cited| cited.command.trim() == checked.receipt.command)?;
            Some(was_run(cited, &validation.observed.tools))
        });
        CheckEvidence { checked, matched }
    };
    replay.checks.iter().map(evidence).collect()
}

/// Everything that the evidence does not show, each in a sentence.
fn not_verified(
    state: &RunState,
    contract: &Contract,
    validation: &AcceptedTestReport,
    checks: &[CheckEvidence],
) -> Vec<String> {
    let mut gaps = Vec::new();
    let proof = state.round().proof.as_ref();
    if is_unproven(state) {
        gaps.push("Unproven: no test was shown, by name, to fail before the change and pass after it.".to_owned());
    }
    let named: Vec<_> = contract
        .acceptance_criteria
        .iter()
        .flat_map(|criterion| criterion.tests.iter().chain(&criterion.guards))
        .collect();
    if !named.is_empty() && proof.is_none_or(|proof| proof.tests.is_empty()) {
        gaps.push(format!(
            "The tests that the plan names were not run one by one: {}.",
            list(named)
        ));
    }
    gaps.extend(state.settings.package.as_deref().map(caveat));
    gaps.extend(proof.iter().flat_map(|proof| &proof.notes).cloned());
    gaps.extend(independent_evidence::gaps(state));
    gaps.extend(lack_of_a_second_opinion(state));
    gaps.extend(
        proving::unverified_risk_claims(state)
            .iter()
            .map(|claim| format!("No protocol exercises: {claim}")),
    );
    if state.is_quick() {
        gaps.push("This was a quick run: nobody approved a plan, and no Completion Reviewer saw the work.".to_owned());
    }
    if state.round().keeps_the_judgement {
        gaps.push(
            "The reviewers saw the work before it was moved onto this base. Since then only the runner has checked it."
                .to_owned(),
        );
    }
    if state.round().completion_accepted {
        gaps.push("A person asked for completion. No Completion Reviewer did.".to_owned());
    }
    if state.baseline.is_none() && proof.is_none_or(|proof| proof.counts.candidate.passed == 0) {
        gaps.push("No test suite was found or named, so nothing guards against regressions.".to_owned());
    }
    for check in checks {
        gaps.extend(gaps_of_a_check(check, proof));
    }
    for command in &state.round().refuted {
        gaps.push(format!("The Tester cited `{command}`, which failed in a clean copy."));
    }
    let mut edited = validation.observed.edited.clone();
    let kept = state.independent_tests.still_held().flat_map(|test| &test.definition);
    edited.retain(|file| kept.clone().all(|source| source.file != *file));
    if !edited.is_empty() {
        let edited = some_of(&edited);
        gaps.push(format!(
            "The Tester's observations are of a copy in which {edited} changed."
        ));
    }
    if let Some(completion) = &state.completion
        && !completion.left_out.is_empty()
    {
        let left_out = &completion.left_out;
        gaps.push(format!(
            "Git ignores these, so they are only in the run's worktree: {}.",
            some_of(left_out)
        ));
    }
    gaps.extend(
        state
            .ledger
            .open()
            .map(|entry| format!("Finding {} is open: {}", entry.id, entry.finding.finding)),
    );
    if state.approvals.iter().any(|record| record.by.is_some()) {
        gaps.push("Who approved is recorded as Git and the command line gave it.".to_owned());
    }
    gaps.extend(of_the_sandbox(state));
    gaps
}

fn gaps_of_a_check(check: &CheckEvidence, proof: Option<&ProofRecord>) -> Vec<String> {
    let CheckResult {
        origin, receipt, flaky, ..
    } = check.checked;
    let mut gaps = Vec::new();
    if *origin == CheckOrigin::FailingSuite
        && !receipt.passed()
        && proof.is_none_or(|proof| !proof.counts.base.has_a_pass())
    {
        gaps.push(format!(
            "The suite `{}` failed before the work, and still fails: a new failure would not show.",
            receipt.command
        ));
    }
    if origin.is_required() && cannot_fail(&receipt.command) {
        gaps.push(format!("The check `{}` cannot fail.", receipt.command));
    }
    if !flaky.is_empty() {
        gaps.push(format!(
            "`{}` passed on a later try. These old tests are flaky: {}.",
            receipt.command,
            some_of(flaky)
        ));
    }
    if check.matched == Some(false) {
        gaps.push(format!(
            "The Tester's events do not show `{}`; only the runner's run counts.",
            receipt.command
        ));
    }
    gaps
}
