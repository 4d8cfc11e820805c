//! Works out what a run's work becomes on another base. Nothing of the run changes yet.

use anyhow::Result;

use super::commit_messages::message_for_one_commit;
use crate::git::repository::Repository;
use crate::git::workspace::Workspace;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::reopening::{Guards, SyncRequest};
use crate::model::ids::{CommitId, Revision};

/// With more changed files than this on the branch, a Builder asks for those that it needs.
const MAX_INCOMING: usize = 100;

/// `base` is `head`, or else the user's uncommitted changes on top of that.
pub fn prepare(repository: &Repository, state: &RunState, head: CommitId, base: Revision) -> Result<SyncRequest> {
    let start = &state.start;
    let workspace = Workspace::of(repository, &start.workspace());
    let message = message_for_one_commit(repository, state)?;
    let moved = repository.move_change([&start.base, state.source()], &base, &message)?;
    let mut reproduction = None;
    if let Some(seen) = &state.analysis.reproduction {
        let tests = repository.move_change([&start.base, &seen.source], &base, "The bug's reproduction\n")?;
        reproduction = tests.conflicts.is_empty().then_some(tests.source);
    }
    for revision in [state.source(), &base, &moved.source].into_iter().chain(&reproduction) {
        workspace.keep(&revision.commit)?;
    }
    let mut incoming = repository.changed_files(&start.base.commit, &base.commit)?;
    if incoming.len() > MAX_INCOMING || state.source().tree == start.base.tree {
        incoming.clear();
    }
    let marked = repository.with_conflict_markers(&moved.source, &moved.conflicts)?;
    Ok(SyncRequest {
        unmarked: moved
            .conflicts
            .iter()
            .filter(|path| !marked.contains(path))
            .cloned()
            .collect(),
        changes: repository.changes(&base.tree, &moved.source.tree)?,
        head,
        base,
        source: moved.source,
        conflicts: moved.conflicts,
        incoming,
        guards: Guards::default(),
        reproduction,
    })
}
