//! A Tester's pass, which stands for as long as its tree and its criteria do.

use super::RunState;
use crate::jobs::run::rules::types::contract::Criterion;
use crate::jobs::run::rules::types::report::{TaskKind, TesterJudgement, TesterVerdict};
use crate::jobs::run::rules::types::round::StandingVerdict;

impl StandingVerdict {
    /// The round's verdict, if it leaves nothing that a Tester would have to look at again.
    pub fn of(state: &RunState) -> Option<StandingVerdict> {
        let validation = state.round().validation.as_ref()?;
        let report = &validation.report;
        let criteria = judged_criteria(state);
        let passes = |criterion: &Criterion| match report.result(&criterion.id) {
            Some(found) if found.result == TesterJudgement::Pass => true,
            _ => criterion.human_review,
        };
        let is_a_clean_pass = report.verdict == TesterVerdict::Pass
            && report.flow.result == TesterJudgement::Pass
            && criteria.iter().all(passes)
            && report.findings.iter().all(|finding| !finding.blocking);
        let mut validation = validation.clone();
        // The runner holds the tests that it wrote, so they are not new to a later round.
        validation.report.tests.clear();
        is_a_clean_pass.then_some(StandingVerdict { validation, criteria })
    }
}

/// Whether a Tester that was called now would judge the same tree, by no criterion that has not passed on it.
pub fn stands(state: &RunState) -> bool {
    let Some((verdict, task)) = state.standing_verdict.as_ref().zip(state.assignment().task.as_ref()) else {
        return false;
    };
    let asks_for_more_evidence = task.kind == TaskKind::Validate && !task.requirements.is_empty();
    let judged = &verdict.validation.source;
    !asks_for_more_evidence
        && judged.tree == state.source().tree
        && judged.submodules == state.source().submodules
        && judged_criteria(state)
            .iter()
            .all(|criterion| verdict.criteria.contains(criterion))
}

fn judged_criteria(state: &RunState) -> Vec<Criterion> {
    let judged = state.judged_criteria();
    let all = state.contract().into_iter().flat_map(|plan| &plan.acceptance_criteria);
    all.filter(|criterion| judged.contains(&criterion.id))
        .cloned()
        .collect()
}
