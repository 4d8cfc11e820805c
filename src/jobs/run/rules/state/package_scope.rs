//! What a run makes of a change that leaves its `--package`.

use super::RunState;
use crate::jobs::run::rules::types::report::{Finding, FindingSeverity};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{Role, some_of};

/// No reviewer is paid for a source until the runner has seen where it differs.
pub fn is_due_a_check(state: &RunState) -> bool {
    state.settings.package.is_some()
        && matches!(state.step(), RunStep::Stage(Role::Tester | Role::CompletionReviewer))
        && state
            .package_check
            .as_ref()
            .is_none_or(|check| check.source != state.lane().source)
}

/// The paths outside the package in which the current source differs, as far as the runner has looked.
pub fn known_paths_outside(state: &RunState) -> &[String] {
    match &state.package_check {
        Some(check) if check.source == state.lane().source => &check.strays,
        _ => &[],
    }
}

/// The runner's finding on a change that leaves the package. Its text names no path, so that it keeps one id.
pub fn finding(package: &str, strays: &[String]) -> Finding {
    Finding {
        severity: FindingSeverity::High,
        finding: format!("The change leaves the package {package}."),
        evidence: format!("Put these back as they were before the run: {}", some_of(strays)),
        blocking: true,
    }
}

/// The gate's objection to such a change. It stands even if a person has closed the finding.
pub fn objection(state: &RunState) -> Option<String> {
    let package = state.settings.package.as_ref()?;
    let strays = known_paths_outside(state);
    if strays.is_empty() {
        return None;
    }
    Some(format!(
        "the change leaves the package {package} with {}",
        some_of(strays)
    ))
}
