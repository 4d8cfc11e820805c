//! Brings a lock file up to date for a Builder that has changed a manifest, and has no network to do that itself.

use anyhow::Result;

use crate::checks::CheckRunner;
use crate::git::workspace::BuilderEdits;
use crate::host::process::cancel::CancelToken;
use crate::model::edits::AttemptEdits;
use crate::model::scope;

/// Writes the lock files that the set-up of the Builder's work has updated into the run's tree. False if there is none.
pub fn update(
    check_runner: &CheckRunner,
    builder_edits: &BuilderEdits,
    edits: &AttemptEdits,
    cancel_token: &CancelToken,
) -> Result<bool> {
    let tree = &check_runner.workspace.tree;
    let AttemptEdits::Kept { source, changes, .. } = edits else {
        return Ok(false);
    };
    let mut changed: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
    let changes_a_manifest = changed.iter().any(|path| scope::declares_dependencies(path));
    if tree.is_checkout() || !changes_a_manifest || !check_runner.detects_setup() {
        return Ok(false);
    }
    // The replay of the checks meets the same failure, and reports it.
    let Ok(Ok(dependencies)) = check_runner.dependencies_of_a_source(source, cancel_token) else {
        return Ok(false);
    };
    changed.extend_from_slice(dependencies.updated_locks());
    let outside = scope::violations(builder_edits.owned, &changed);
    let mut is_updated = false;
    for path in dependencies
        .updated_locks()
        .iter()
        .filter(|path| !outside.contains(path))
    {
        dependencies.update_lock_in(tree, path)?;
        is_updated = true;
    }
    Ok(is_updated)
}
