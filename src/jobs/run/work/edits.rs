//! Keeps what has been edited in a run's trees, before they are removed.

use anyhow::Result;

use crate::git::repository::Repository;
use crate::git::workspace::Workspace;
use crate::jobs::run::rules::state::RunState;

/// Puts whatever has been edited in any of the run's trees on a ref.
pub fn keep(repository: &Repository, state: &RunState) -> Result<()> {
    if !state.start.workflow.builds() {
        return Ok(());
    }
    let config = state.start.workspace();
    let workspace = Workspace::of(repository, &config);
    let open_batch = state.batch.as_ref().map(|batch| batch.record("", state));
    for batch in state.past_batches.iter().chain(&open_batch) {
        for worker in &batch.workers {
            let member = workspace.of_member(&config, batch.id, &worker.milestone_id);
            if member.tree.has_index() {
                member.observe(&workspace.repository().revision(&worker.commit.0, state.source())?)?;
            }
        }
    }
    workspace.observe(state.source())?;
    Ok(())
}
