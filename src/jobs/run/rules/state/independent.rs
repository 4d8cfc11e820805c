//! What a round asks of its independent tests, and what their results mean for it.

use super::RunState;
use crate::jobs::run::rules::types::independent::finding_of;
use crate::jobs::run::rules::types::report::Finding;
use crate::model::ids::Revision;
use crate::model::independent_tests::{IndependentResult, IndependentTest, WrittenTest};

/// The tests that the round's report names, less those that were ruled wrong.
pub fn newly_written(state: &RunState) -> Vec<WrittenTest> {
    let named = match (&state.round().validation, &state.analysis.statement) {
        (Some(validation), _) => &validation.report.tests[..],
        (None, Some(statement)) if state.is_analysing() => &statement.tests,
        _ => &[],
    };
    let is_new = |written: &&WrittenTest| !state.independent_tests.is_withdrawn(&written.name);
    named.iter().filter(is_new).cloned().collect()
}

/// Whether there are tests that the runner has yet to try on this round's source.
pub fn are_due(state: &RunState) -> bool {
    let has_any = state.independent_tests.still_held().next().is_some() || !newly_written(state).is_empty();
    has_any && state.round().independent.is_none()
}

/// The failing tests that hold back the criteria which are being judged.
pub fn blocking(state: &RunState) -> Vec<&IndependentTest> {
    let judged = state.judged_criteria();
    let is_judged = |test: &&IndependentTest| test.criterion.as_ref().is_none_or(|id| judged.contains(id));
    state.independent_tests.failing().filter(is_judged).collect()
}

pub fn findings(state: &RunState) -> Vec<Finding> {
    blocking(state).into_iter().map(finding_of).collect()
}

/// Stops holding the tests that `is_meant` picks, and resolves their findings.
pub fn let_go(state: &mut RunState, is_meant: impl Fn(&IndependentTest) -> bool, result: IndependentResult, why: &str) {
    let held = state.independent_tests.all.iter_mut().filter(|test| test.is_held());
    for test in held.filter(|test| is_meant(test)) {
        state.ledger.resolve(&finding_of(test));
        test.set_result(result, why);
    }
}

/// A test was written for its criterion as that read, so it does not outlast a new wording.
pub fn drop_those_of_revised_criteria(state: &mut RunState) {
    let plans = [state.planning.last_approved.clone(), state.planning.contract.clone()];
    let is_revised = |test: &IndependentTest| {
        let [old, new] = plans
            .each_ref()
            .map(|plan| Some(&plan.as_ref()?.criterion(test.criterion.as_ref()?)?.criterion));
        old != new
    };
    let_go(
        state,
        is_revised,
        IndependentResult::Dropped,
        "Its criterion has been revised.",
    );
}

/// The source with the tests that are kept, if it is time to commit them and that is still to be done.
pub fn to_commit(state: &RunState) -> Option<&Revision> {
    let result = state.round().independent.as_ref()?.to_commit.as_ref()?;
    (state.remaining().is_empty() && result.tree != state.source().tree).then_some(result)
}
