//! Decides whether the evidence carries a milestone, or the whole run. Nothing else can make a `Completion`.

use super::proving::{self, is_unproven};
use super::{RunState, independent, package_scope};
use crate::jobs::run::rules::types::cited_checks::cannot_fail;
use crate::jobs::run::rules::types::completion::Completion;
use crate::jobs::run::rules::types::contract::ProofKind;
use crate::jobs::run::rules::types::input::SourceInspection;
use crate::jobs::run::rules::types::report::{CompletionDecision, TestReport, TesterJudgement, TesterVerdict};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{CriterionId, list};
use crate::model::receipt::{CheckOrigin, Receipt};

/// A reason not to go on.
#[derive(Debug, PartialEq)]
pub enum GateObjection {
    /// Something was seen to be wrong, so a Builder has work to do.
    Defect(String),
    /// Something was not seen at all, so a Tester has work to do.
    Unverified(String),
}

impl GateObjection {
    pub fn into_text(self) -> String {
        match self {
            GateObjection::Defect(text) | GateObjection::Unverified(text) => text,
        }
    }
}

/// What stands between the current round and the acceptance of what it judged.
pub fn objections(state: &RunState) -> Vec<GateObjection> {
    use GateObjection::{Defect, Unverified};
    if let Some(text) = package_scope::objection(state) {
        return vec![Defect(text)];
    }
    let round = state.round();
    let Some(validation) = round
        .validation
        .as_ref()
        .filter(|validation| validation.source == state.lane().source)
    else {
        return vec![Unverified("no Tester has judged the current source".to_owned())];
    };
    let report = &validation.report;
    let criteria = state.judged_criteria();
    let mut found = objections_to_criteria(state, report, &criteria);
    match report.flow.result {
        TesterJudgement::Fail => found.push(Defect(format!("the end-to-end flow fails: {}", report.flow.evidence))),
        TesterJudgement::NotVerified if state.remaining().is_empty() => {
            found.push(Unverified("the end-to-end flow is not verified".to_owned()));
        }
        _ => {}
    }
    for entry in state.ledger.blocking(&criteria) {
        let text = format!("finding {} is open: {}", entry.id, entry.finding.finding);
        found.push(if entry.rechecked {
            Defect(text)
        } else {
            Unverified(text)
        });
    }
    if let Some(contract) = state.contract() {
        for id in state.ledger.unclosable(contract) {
            found.push(Unverified(format!(
                "finding {id} is open, and only a person can close it"
            )));
        }
    }
    found.extend(nothing_shown(state).map(Defect));
    if independent::are_due(state) {
        found.push(Unverified(
            "the runner has not tried the Tester's tests on the current source".to_owned(),
        ));
    } else if let Some(test) = independent::blocking(state).first() {
        found.push(Defect(format!("the Tester's test {} fails", test.name)));
    }
    if report.verdict == TesterVerdict::Fail {
        found.push(Defect("the Tester's verdict is FAIL".to_owned()));
        return found;
    }
    if let Some(text) = missing_receipts(state) {
        found.push(Unverified(text));
    }
    if proving::due(state).is_some() {
        found.push(Unverified("the runner has not proven the current source".to_owned()));
    }
    if let Some(reason) = proving::blocking(state).first() {
        found.push(Defect(format!("the proof fails: {}", reason.message)));
    }
    found
}

/// An objection for each of the `judged` criteria that the Tester did not see pass.
fn objections_to_criteria(state: &RunState, report: &TestReport, judged: &[CriterionId]) -> Vec<GateObjection> {
    use GateObjection::{Defect, Unverified};
    let Some(contract) = state.contract() else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for criterion in contract
        .acceptance_criteria
        .iter()
        .filter(|criterion| judged.contains(&criterion.id))
    {
        let id = &criterion.id;
        match report.result(id).map(|result| (result.result, &result.evidence)) {
            Some((TesterJudgement::Pass, _)) => {}
            Some((TesterJudgement::Fail, evidence)) => found.push(Defect(format!("{id} fails: {evidence}"))),
            // A Tester may honestly leave to a person what only a person can judge.
            _ if criterion.human_review => {}
            _ => found.push(Unverified(format!("{id} is not verified"))),
        }
    }
    found
}

/// Where behaviour was to change, checks can all pass and still show nothing.
pub fn nothing_shown(state: &RunState) -> Option<String> {
    if state.contract()?.proof != ProofKind::Change || !state.remaining().is_empty() {
        return None;
    }
    if state.source().tree == state.start.base.tree {
        return Some("the plan changes behaviour, and no file has changed".to_owned());
    }
    let checks = &state.round().replay.as_ref()?.checks;
    let suite = state.baseline.as_ref()?;
    let suite = checks
        .iter()
        .map(|check| &check.receipt)
        .find(|receipt| receipt.command == suite.command)?;
    let has_a_real_check = checks
        .iter()
        .any(|check| check.origin.is_required() && !cannot_fail(&check.receipt.command));
    if suite.passed() || has_a_real_check || !is_unproven(state) {
        return None;
    }
    Some(format!(
        "`{}` still fails, and the plan has no check that could fail",
        suite.command
    ))
}

fn missing_receipts(state: &RunState) -> Option<String> {
    let replay = state
        .round()
        .replay
        .as_ref()
        .filter(|replay| replay.source == state.lane().source);
    let mut due = state.due_checks();
    due.retain(|check| check.origin != CheckOrigin::FailingSuite);
    if due.is_empty() {
        return Some("the runner had no check to execute".to_owned());
    }
    let has_passed = |command: &str| {
        replay
            .and_then(|replay| replay.receipt(command))
            .is_some_and(Receipt::passed)
    };
    due.retain(|check| !has_passed(&check.command));
    if due.is_empty() {
        return None;
    }
    let commands = list(due.iter().map(|check| format!("`{}`", check.command)));
    Some(format!("the runner has not seen these pass: {commands}"))
}

/// The gate of a run that ends with its analysis. A review is of no use without its proof.
pub fn conclude(state: &RunState, inspection: SourceInspection) -> Option<Completion> {
    let is_proven = state.round().proof.is_some() || !state.start.workflow.steps().contains(&RunStep::Verify);
    let holds = state.is_analysing()
        && state.analysis.statement.is_some()
        && is_proven
        && !independent::are_due(state)
        && inspection.damaged.is_empty();
    holds.then(|| Completion {
        plan_token: state.plan_token(),
        source: inspection.source,
        changes: inspection.changes,
        left_out: Vec::new(),
    })
}

/// The completion gate.
pub fn complete(state: &RunState, inspection: SourceInspection) -> Result<Completion, Vec<String>> {
    let decision = state.round().review.as_ref().map(|review| review.decision);
    let is_asked_for =
        decision == Some(CompletionDecision::Complete) || state.round().completion_accepted || state.is_quick();
    let conditions = [
        (state.contract().is_some(), "no plan is approved"),
        (state.remaining().is_empty(), "milestones remain"),
        (
            inspection.source == state.lane().source,
            "the source changed after it was validated",
        ),
        (
            inspection.damaged.is_empty(),
            "a check's log no longer matches its receipt",
        ),
        (state.pending_human_reviews().is_empty(), "a person's review is missing"),
        (is_asked_for, "the Completion Reviewer did not ask for completion"),
    ];
    let unmet = conditions
        .into_iter()
        .filter(|(holds, _)| !holds)
        .map(|(_, reason)| reason.to_owned());
    let reasons: Vec<_> = unmet
        .chain(objections(state).into_iter().map(GateObjection::into_text))
        .collect();
    if reasons.is_empty() {
        Ok(Completion {
            plan_token: state.plan_token(),
            source: inspection.source,
            changes: inspection.changes,
            left_out: inspection.left_out,
        })
    } else {
        Err(reasons)
    }
}
