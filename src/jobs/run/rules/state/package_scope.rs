//! What `--package` holds a change to: one folder, and the lock files above it.

use super::RunState;
use crate::jobs::run::rules::types::report::{Finding, Severity};
use crate::jobs::run::rules::types::step::Step;
use crate::model::ids::{Role, some_of};

/// No reviewer is paid for a source until the runner has seen where it differs.
pub fn is_due_a_check(state: &RunState) -> bool {
    state.settings.package.is_some()
        && matches!(state.step(), Step::Stage(Role::Tester | Role::CompletionReviewer))
        && state.look.as_ref().is_none_or(|look| look.source != state.lane().source)
}

/// Those of the current source, as far as the runner has looked.
pub fn known_strays(state: &RunState) -> &[String] {
    state.look.as_ref().filter(|look| look.source == state.lane().source).map_or(&[], |look| &look.strays)
}

/// Its text names no path, so that it keeps one id however the change strays.
pub fn finding(package: &str, strays: &[String]) -> Finding {
    Finding {
        severity: Severity::High,
        finding: format!("The change leaves the package {package}."),
        evidence: format!("Put these back as they were before the run: {}", some_of(strays)),
        blocking: true,
    }
}

/// This stands even if a person has closed the finding.
pub fn objection(state: &RunState) -> Option<String> {
    let (package, strays) = (state.settings.package.as_ref()?, known_strays(state));
    (!strays.is_empty()).then(|| format!("the change leaves the package {package} with {}", some_of(strays)))
}
