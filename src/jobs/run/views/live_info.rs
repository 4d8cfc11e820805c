//! What a run's journal cannot say: where it is, what is alive, and whether its source is still as it was checked.

use std::path::Path;

use anyhow::Result;

use super::likely_cost;
use crate::git::repository::Repository;
use crate::git::workspace::Workspace;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::types::event::{AttemptOutcome, RunStart};
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::work::check_replay;
use crate::journal::live_file;

/// Looks at the run from outside. The result has no selector, so its commands mean the default run.
pub fn of(repository: &Repository, run_dir: &Path, state: &RunState, supervisor_alive: bool) -> Result<LiveRunInfo> {
    let mut active_stages = if supervisor_alive {
        live_file::read(run_dir)
    } else {
        Vec::new()
    };
    active_stages.retain(|stage| {
        state
            .attempt(&stage.attempt_id)
            .is_some_and(|attempt| attempt.outcome == AttemptOutcome::Running)
    });
    let workspace = state.start.workspace();
    let lacks_a_branch = match workspace.branch() {
        Some(branch) if workspace.is_dirty() => repository.resolve(&format!("refs/heads/{branch}"))?.is_none(),
        _ => false,
    };
    let waits_for_approval = state.step() == RunStep::Approval;
    Ok(LiveRunInfo {
        likely_cost: waits_for_approval.then(|| likely_cost::of(repository, state)).flatten(),
        supervisor_alive,
        lacks_a_branch,
        active_stages,
        completion_current: state.step() == RunStep::Complete && is_unchanged(repository, run_dir, state)?,
        ..places(repository, run_dir, &state.start)
    })
}

pub fn places(repository: &Repository, run_dir: &Path, start: &RunStart) -> LiveRunInfo {
    let workspace = Workspace::of(repository, &start.workspace()).tree.dir;
    LiveRunInfo {
        project: repository.root.display().to_string(),
        run_dir: run_dir.display().to_string(),
        workspace: workspace.display().to_string(),
        ..LiveRunInfo::default()
    }
}

/// Whether the source and the evidence are as the journal has them.
pub fn is_unchanged(repository: &Repository, run_dir: &Path, state: &RunState) -> Result<bool> {
    if !check_replay::damaged(run_dir, state).is_empty() {
        return Ok(false);
    }
    if state.is_about_a_commit() {
        return Ok(true);
    }
    Workspace::of(repository, &state.start.workspace()).is_at(state.source())
}
