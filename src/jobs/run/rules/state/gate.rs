//! Decides whether the evidence carries a milestone, or the whole run. Nothing else can make a `Completion`.

use super::proving::{self, is_unproven};
use super::{RunState, package_scope};
use crate::jobs::run::rules::types::cited_checks::cannot_fail;
use crate::jobs::run::rules::types::completion::Completion;
use crate::jobs::run::rules::types::contract::ProofKind;
use crate::jobs::run::rules::types::input::Inspection;
use crate::jobs::run::rules::types::report::{CompletionDecision, Judgement, TesterVerdict};
use crate::jobs::run::rules::types::step::Step;
use crate::model::ids::list;
use crate::model::receipt::CheckOrigin;

/// A reason not to go on.
#[derive(Debug, PartialEq)]
pub enum Objection {
    /// Something was seen to be wrong, so a Builder has work to do.
    Defect(String),
    /// Something was not seen at all, so a Tester has.
    Unverified(String),
}

impl Objection {
    pub fn into_text(self) -> String {
        let (Objection::Defect(text) | Objection::Unverified(text)) = self;
        text
    }
}

/// What stands between the current round and the acceptance of what it judged.
pub fn objections(state: &RunState) -> Vec<Objection> {
    use Objection::{Defect, Unverified};
    if let Some(text) = package_scope::objection(state) {
        return vec![Defect(text)];
    }
    let round = state.round();
    let Some(validation) = round.validation.as_ref().filter(|validation| validation.source == state.lane().source)
    else {
        return vec![Unverified("no Tester has judged the current source".to_owned())];
    };
    let (report, criteria) = (&validation.report, state.judged_criteria());
    let contract = state.contract().into_iter().flat_map(|contract| &contract.acceptance_criteria);
    let mut found = Vec::new();
    for criterion in contract.filter(|criterion| criteria.contains(&criterion.id)) {
        let id = &criterion.id;
        match report.result(id).map(|result| (result.result, &result.evidence)) {
            Some((Judgement::Pass, _)) => {}
            Some((Judgement::Fail, evidence)) => found.push(Defect(format!("{id} fails: {evidence}"))),
            // A Tester may honestly leave to a person what only a person can judge.
            _ if criterion.human_review => {}
            _ => found.push(Unverified(format!("{id} is not verified"))),
        }
    }
    match report.flow.result {
        Judgement::Fail => found.push(Defect(format!("the end-to-end flow fails: {}", report.flow.evidence))),
        Judgement::NotVerified if state.remaining().is_empty() => {
            found.push(Unverified("the end-to-end flow is not verified".to_owned()));
        }
        _ => {}
    }
    for entry in state.ledger.blocking(&criteria) {
        let text = format!("finding {} is open: {}", entry.id, entry.finding.finding);
        found.push(if entry.rechecked { Defect(text) } else { Unverified(text) });
    }
    let stranded = state.contract().into_iter().flat_map(|contract| state.ledger.stranded(contract));
    found.extend(stranded.map(|id| Unverified(format!("finding {id} is open, and only a person can close it"))));
    if state.remaining().is_empty() {
        found.extend(nothing_shown(state).map(Defect));
    }
    if report.verdict == TesterVerdict::Fail {
        found.push(Defect("the Tester's verdict is FAIL".to_owned()));
    } else {
        found.extend(missing_receipts(state).map(Unverified));
        found
            .extend(proving::due(state).map(|_| Unverified("the runner has not proven the current source".to_owned())));
        found.extend(
            proving::blocking(state).first().map(|reason| Defect(format!("the proof fails: {}", reason.message))),
        );
    }
    found
}

/// Where behaviour was to change, checks can all pass and still show nothing.
fn nothing_shown(state: &RunState) -> Option<String> {
    state.contract().filter(|contract| contract.proof == ProofKind::Change)?;
    if state.source().tree == state.start.base.tree {
        return Some("the plan changes behaviour, and no file has changed".to_owned());
    }
    let checks = &state.round().replay.as_ref()?.checks;
    let suite = state.baseline.as_ref()?;
    let suite = checks.iter().map(|check| &check.receipt).find(|receipt| receipt.command == suite.command)?;
    let has_a_real_check =
        checks.iter().any(|check| check.origin.is_required() && !cannot_fail(&check.receipt.command));
    (!suite.passed() && !has_a_real_check && is_unproven(state))
        .then(|| format!("`{}` still fails, and the plan has no check that could fail", suite.command))
}

fn missing_receipts(state: &RunState) -> Option<String> {
    let replay = state.round().replay.as_ref().filter(|replay| replay.source == state.lane().source);
    let mut due = state.due_checks();
    due.retain(|check| check.origin != CheckOrigin::FailingSuite);
    if due.is_empty() {
        return Some("the runner had no check to execute".to_owned());
    }
    due.retain(|check| !replay.and_then(|replay| replay.receipt(&check.command)).is_some_and(|r| r.passed()));
    let commands = list(due.iter().map(|check| format!("`{}`", check.command)));
    (!due.is_empty()).then(|| format!("the runner has not seen these pass: {commands}"))
}

/// The gate of a run that ends with its analysis. A review is of no use without its proof.
pub fn conclude(state: &RunState, seen: Inspection) -> Option<Completion> {
    let is_proven = state.round().proof.is_some() || !state.start.workflow.steps().contains(&Step::Verify);
    let holds = state.is_analysing() && state.analysis.statement.is_some() && is_proven && seen.damaged.is_empty();
    holds.then(|| Completion {
        plan_token: state.plan_token(),
        source: seen.source,
        changes: seen.changes,
        left_out: Vec::new(),
    })
}

/// The completion gate.
pub fn complete(state: &RunState, seen: Inspection) -> Result<Completion, Vec<String>> {
    let decision = state.round().review.as_ref().map(|review| review.decision);
    let is_asked_for = decision == Some(CompletionDecision::Complete) || state.round().completion_accepted;
    let conditions = [
        (state.contract().is_some(), "no plan is approved"),
        (state.remaining().is_empty(), "milestones remain"),
        (seen.source == state.lane().source, "the source changed after it was validated"),
        (seen.damaged.is_empty(), "a check's log no longer matches its receipt"),
        (state.pending_human_reviews().is_empty(), "a person's review is missing"),
        (is_asked_for, "the Completion Reviewer did not ask for completion"),
    ];
    let unmet = conditions.into_iter().filter(|(holds, _)| !holds).map(|(_, reason)| reason.to_owned());
    let reasons: Vec<_> = unmet.chain(objections(state).into_iter().map(Objection::into_text)).collect();
    if reasons.is_empty() {
        Ok(Completion {
            plan_token: state.plan_token(),
            source: seen.source,
            changes: seen.changes,
            left_out: seen.left_out,
        })
    } else {
        Err(reasons)
    }
}
