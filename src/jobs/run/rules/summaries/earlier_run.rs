//! What a complete run passes on to its follow-up.

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::origin::EarlierRun;
use crate::model::independent_tests::IndependentResult;
use crate::model::proof_record::TestStatus;

pub fn of(state: &RunState) -> EarlierRun {
    let outcome = state.contract().map(|contract| &contract.outcome);
    let statement = state.analysis.statement.as_ref().map(|statement| &statement.text);
    EarlierRun {
        run_id: state.start.run_id.clone(),
        request: state.start.request.clone(),
        result: outcome.or(statement).cloned().unwrap_or_default(),
        findings: findings(state),
        guards: guards(state),
        tree: state.source().tree.clone(),
    }
}

fn findings(state: &RunState) -> Vec<String> {
    let mut findings = Vec::new();
    for entry in state.ledger.open() {
        findings.push(format!("{}\n{}", entry.finding.finding, entry.finding.evidence));
    }
    if !state.is_analysing() {
        return findings;
    }
    for comment in state.analysis.statement.iter().flat_map(|review| &review.findings) {
        findings.push(format!("{}: {}", comment.at, comment.finding));
    }
    for reason in state.round().proof.iter().flat_map(|proof| &proof.reasons) {
        findings.push(format!("{}\n{}", reason.message, reason.detail));
    }
    for test in state.independent_tests.failing() {
        let code = test.definition.as_ref().map_or("", |definition| &definition.code);
        findings.push(format!(
            "This test of the reviewer's fails, and is not in the tree:\n{code}"
        ));
    }
    findings
}

/// The tests that it proved, with those that it was itself held to.
fn guards(state: &RunState) -> Vec<String> {
    let tests = state.round().proof.iter().flat_map(|proof| &proof.tests);
    let own_guards = tests.filter(|test| test.guard).map(|test| test.name.clone());
    let mut guards = proven_tests(state);
    guards.extend(own_guards);
    guards
}

/// The Builder's and the Tester's tests that the run has proven, and that are in its source.
pub fn proven_tests(state: &RunState) -> Vec<String> {
    let tests = state.round().proof.iter().flat_map(|proof| &proof.tests);
    let proven = tests.filter(|test| test.result == TestStatus::Proven && !test.guard);
    let mut names: Vec<_> = proven.map(|test| test.name.clone()).collect();
    // A review commits none of its tests.
    if !state.is_analysing() && state.independent_tests.held.is_none() {
        let testers = state.independent_tests.all.iter();
        let proven = testers.filter(|test| test.result == IndependentResult::Proven);
        names.extend(proven.map(|test| test.name.clone()));
    }
    names.sort();
    names.dedup();
    names
}
