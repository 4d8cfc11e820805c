//! What a completed run has shown and what it has not: the content of `evidence.json`.

use schemars::JsonSchema;
use serde::Serialize;

use super::account::Account;
use super::citation::{cannot_fail, was_run};
use super::contract::{Contract, Proof};
use super::event::{Change, Validation};
use super::findings::{Ledger, Move};
use super::gate::Completion;
use super::ids::{CriterionId, Revision, RunId, TreeId, list, some_of};
use super::package;
use super::proving;
use super::receipt::{Checked, Origin, Replay};
use super::report::{Judgement, Observation, Verdict, spelled};
use super::state::{Approved, State};
use super::status::Cost;
use super::verification::{Coverage, Document, Mutation, Verification};
use super::workflow::Workflow;

#[derive(Serialize)]
pub struct Evidence<'a> {
    pub run_id: &'a RunId,
    pub request: &'a str,
    pub workflow: Workflow,
    pub study: Option<Account<'a>>,
    pub outcome: &'a str,
    pub plan_token: String,
    pub proof: Proof,
    pub unproven: bool,
    pub branch: Option<String>,
    pub package: Option<&'a str>,
    pub base: &'a Revision,
    pub source: &'a Revision,
    pub criteria: Vec<CriterionEvidence<'a>>,
    pub flow: &'a Observation,
    pub checks: Vec<CheckEvidence<'a>>,
    pub named_proof: Option<&'a Verification>,
    pub unverified_risk_claims: Vec<String>,
    pub changed_files: &'a [Change],
    pub not_verified: Vec<String>,
    pub findings: &'a Ledger,
    pub approvals: &'a [Approved],
    pub cost: Cost,
}

#[derive(Serialize)]
pub struct CriterionEvidence<'a> {
    pub id: &'a CriterionId,
    /// The approved wording, whatever a report called it.
    pub criterion: &'a str,
    pub result: Judgement,
    pub evidence: &'a str,
    pub accepted_by_person: bool,
}

impl CriterionEvidence<'_> {
    pub fn standing(&self) -> String {
        if self.accepted_by_person { "accepted by a person".to_owned() } else { spelled(&self.result) }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct CheckEvidence<'a> {
    #[serde(flatten)]
    pub checked: &'a Checked,
    /// Whether the Tester's own events show it. `None` if the Tester did not cite it.
    pub matched: Option<bool>,
}

impl<'a> Evidence<'a> {
    pub fn of(state: &'a State) -> Option<Self> {
        let (completion, contract, round) = (state.completion.as_ref()?, state.contract()?, &state.execution.round);
        let validation = round.validation.as_ref()?;
        let checks = checks(round.replay.as_ref()?, validation);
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
        Some(Evidence {
            run_id: &state.start.run_id,
            request: &state.start.request,
            workflow: state.start.workflow,
            study: Account::of(state),
            outcome: &contract.outcome,
            plan_token: state.plan_token(),
            proof: contract.proof,
            unproven: is_unproven(state),
            branch: state.start.branch(),
            package: state.settings.package.as_deref(),
            base: &state.start.base,
            source: &state.source,
            criteria: criteria.collect(),
            flow: &validation.report.flow,
            not_verified: not_verified(state, contract, validation, &checks),
            checks,
            named_proof: round.proof.as_ref(),
            unverified_risk_claims: proving::unverified_risk_claims(state),
            changed_files: completion.changes(),
            findings: &state.ledger,
            approvals: &state.approvals,
            cost: Cost::of(state),
        })
    }
}

/// A test is proven when the runner has seen it, by name, fail before the change and pass after it.
pub fn is_unproven(state: &State) -> bool {
    state.execution.round.proof.as_ref().is_none_or(|proof| proof.proven().next().is_none())
}

/// The `evidence` of a status: each part, once it exists.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LatestEvidence")]
pub struct Latest<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    study: Option<Account<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_replay: Option<CheckReplay<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    named_proof: Option<Document<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff_coverage: Option<&'a Coverage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mutation_check: Option<&'a Mutation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finding_scope_moves: Vec<&'a Move>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unverified_risk_claims: Option<Vec<String>>,
}

/// The latest replay, whether it passed or not.
#[derive(Serialize, JsonSchema)]
struct CheckReplay<'a> {
    verdict: Verdict,
    source: &'a TreeId,
    current: bool,
    checks: Vec<CheckEvidence<'a>>,
}

pub fn latest(state: &State) -> Latest<'_> {
    let rounds = [&state.execution.round, &state.execution.previous];
    let proof = rounds.iter().find_map(|round| round.proof.as_ref());
    let replayed = rounds.iter().find_map(|round| round.replay.as_ref().zip(round.validation.as_ref()));
    let claims = proving::unverified_risk_claims(state);
    Latest {
        study: Account::of(state),
        check_replay: replayed.map(|(replay, validation)| CheckReplay {
            verdict: if replay.failures().next().is_none() { Verdict::Pass } else { Verdict::Fail },
            source: &replay.source.tree,
            current: replay.source == state.source,
            checks: checks(replay, validation),
        }),
        named_proof: proof.map(Verification::document),
        diff_coverage: proof.filter(|proof| proof.proven().next().is_some()).map(|proof| &proof.diff_coverage),
        mutation_check: proof.and_then(|proof| proof.mutation_check.as_ref()),
        finding_scope_moves: state.ledger.scope_moves(),
        unverified_risk_claims: (proof.is_some() || !claims.is_empty()).then_some(claims),
    }
}

fn checks<'a>(replay: &'a Replay, validation: &Validation) -> Vec<CheckEvidence<'a>> {
    let evidence = |checked: &'a Checked| {
        let cited = validation.report.checks.iter().find(|cited| cited.command.trim() == checked.receipt.command);
        CheckEvidence { checked, matched: cited.map(|cited| was_run(cited, &validation.witnessed.tools)) }
    };
    replay.checks.iter().map(evidence).collect()
}

fn not_verified(state: &State, contract: &Contract, validation: &Validation, checks: &[CheckEvidence]) -> Vec<String> {
    let (mut gaps, proof) = (Vec::new(), state.execution.round.proof.as_ref());
    if is_unproven(state) {
        gaps.push("Unproven: no test was shown, by name, to fail before the change and pass after it.".to_owned());
    }
    let named: Vec<_> = contract.acceptance_criteria.iter().flat_map(|c| c.tests.iter().chain(&c.guards)).collect();
    if !named.is_empty() && proof.is_none_or(|proof| proof.tests.is_empty()) {
        gaps.push(format!("The tests that the plan names were not run one by one: {}.", list(named)));
    }
    gaps.extend(state.settings.package.as_deref().map(package::caveat));
    gaps.extend(proof.iter().flat_map(|proof| &proof.notes).cloned());
    gaps.extend(proving::unverified_risk_claims(state).iter().map(|claim| format!("No protocol exercises: {claim}")));
    if state.execution.round.completion_accepted {
        gaps.push("A person asked for completion. No Completion Reviewer did.".to_owned());
    }
    if state.baseline.is_none() && proof.is_none_or(|proof| proof.counts.candidate.passed == 0) {
        gaps.push("No test suite was found or named, so nothing guards against regressions.".to_owned());
    }
    for CheckEvidence { checked: Checked { origin, receipt, flaky, .. }, matched } in checks {
        if *origin == Origin::FailingSuite
            && !receipt.passed()
            && proof.is_none_or(|proof| proof.counts.base.passed == 0)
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
        if *matched == Some(false) {
            gaps.push(format!("The Tester's events do not show `{}`; only the runner's run counts.", receipt.command));
        }
    }
    for command in &state.execution.round.refuted {
        gaps.push(format!("The Tester cited `{command}`, which failed in a clean copy."));
    }
    if !validation.witnessed.edited.is_empty() {
        gaps.push(format!("The Tester's observations are of a copy in which {} changed.", {
            some_of(&validation.witnessed.edited)
        }));
    }
    if let Some(left_out @ [_, ..]) = state.completion.as_ref().map(Completion::left_out) {
        gaps.push(format!("Git ignores these, so they are only in the run's worktree: {}.", some_of(left_out)));
    }
    gaps.extend(state.ledger.open().map(|entry| format!("Finding {} is open: {}", entry.id, entry.finding.finding)));
    if state.approvals.iter().any(|record| record.by.is_some()) {
        gaps.push("Who approved is recorded as Git and the command line gave it.".to_owned());
    }
    gaps.extend(of_the_boundary(state));
    gaps
}

pub fn of_the_boundary(state: &State) -> Option<String> {
    if state.is_uncontained {
        return Some("Agents and checks ran without containment, so they could have reached the evidence.".to_owned());
    }
    let allowances = state.settings.allowances();
    (!allowances.is_empty()).then(|| format!("The boundary was widened by {}.", list(allowances)))
}
