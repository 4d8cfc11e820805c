//! What the analysis before a plan means for the rest of the run.

use super::RunState;
use crate::jobs::run::rules::types::contract::{Contract, ProofKind};
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::scope;

impl RunState {
    /// True until the run comes to its Planner, and so for good in one that never does.
    pub fn is_analysing(&self) -> bool {
        self.start.workflow != Workflow::Build && self.analysis.reproduction.is_none()
    }

    /// Whether what it says is about one commit, whatever has become of any tree since.
    pub fn is_about_a_commit(&self) -> bool {
        if !self.is_analysing() {
            return false;
        }
        !self.start.workflow.builds() || matches!(self.step(), RunStep::Gate | RunStep::Complete)
    }
}

/// The reproduction fails until the whole fix is there, so no part of one could be accepted alone.
pub fn plan_problem(state: &RunState, contract: &Contract) -> Option<String> {
    let is_one_change = contract.milestones.len() <= 1 && contract.proof == ProofKind::Change;
    if state.analysis.reproduction.is_some() && !is_one_change {
        return Some("a bug fix is one milestone, and its proof is change".to_owned());
    }
    None
}

/// A first plan that may change nothing but the reproduction's tests and a few files that its cause was found in.
pub fn is_a_small_fix(state: &RunState) -> bool {
    let planning = &state.planning;
    let Some(contract) = &planning.contract else {
        return false;
    };
    let Some(reproduction) = &state.analysis.reproduction else {
        return false;
    };
    let Some(statement) = &state.analysis.statement else {
        return false;
    };
    let paths = contract
        .milestones
        .iter()
        .flat_map(|milestone| &milestone.affected_paths);
    let product: Vec<_> = paths.filter(|path| !reproduction.test_files.contains(path)).collect();
    let is_the_cause = |path: &&String| {
        statement.citations.iter().any(|citation| citation.file == **path) && !scope::declares_dependencies(path)
    };
    // A suite that failed anyway, and names no test, may fail for any reason.
    let is_doubtful =
        reproduction.tests().next().is_none() && state.baseline.as_ref().is_some_and(|suite| !suite.passed());
    let needs_a_person = is_doubtful
        || state.start.in_place
        || state.start.issue.is_some()
        || !state.settings.approves_small_fixes()
        || planning.last_approved.is_some()
        || planning.last_shown.is_some()
        || contract
            .acceptance_criteria
            .iter()
            .any(|criterion| criterion.human_review);
    !needs_a_person
        && (1..=state.settings.small_fix_files()).contains(&product.len())
        && product.iter().all(is_the_cause)
}
