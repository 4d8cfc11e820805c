//! What a run's journal cannot say: where it is, what is alive, and whether its source is still as it was checked.

use std::path::Path;

use anyhow::Result;

use crate::git::repository::Repository;
use crate::git::workspace::Workspace;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::types::event::{AttemptOutcome, Start};
use crate::jobs::run::rules::types::step::Step;
use crate::jobs::run::work::check_replay;
use crate::journal::live_file;

/// With no selector, so its commands mean the default run.
pub fn of(repository: &Repository, run_dir: &Path, state: &RunState, supervisor_alive: bool) -> Result<LiveRunInfo> {
    let mut active_stages = if supervisor_alive { live_file::read(run_dir) } else { Vec::new() };
    active_stages
        .retain(|stage| state.attempt(&stage.attempt_id).is_some_and(|one| one.outcome == AttemptOutcome::Running));
    let lacks_a_branch = match state.start.workspace().branch().filter(|_| state.start.workspace().is_dirty()) {
        Some(branch) => repository.resolve(&format!("refs/heads/{branch}"))?.is_none(),
        None => false,
    };
    Ok(LiveRunInfo {
        supervisor_alive,
        lacks_a_branch,
        active_stages,
        completion_current: state.step() == Step::Complete && is_unchanged(repository, run_dir, state)?,
        ..places(repository, run_dir, &state.start)
    })
}

pub fn places(repository: &Repository, run_dir: &Path, start: &Start) -> LiveRunInfo {
    let workspace = Workspace::of(repository, &start.workspace()).tree.dir;
    let [project, run_dir, workspace] = [&repository.root, run_dir, &workspace].map(|path| path.display().to_string());
    LiveRunInfo { project, run_dir, workspace, ..LiveRunInfo::default() }
}

/// Whether the source and the evidence are as the journal has them.
pub fn is_unchanged(repository: &Repository, run_dir: &Path, state: &RunState) -> Result<bool> {
    let is_at_source = || Workspace::of(repository, &state.start.workspace()).is_at(state.source());
    Ok(check_replay::damaged(run_dir, state).is_empty() && (state.is_about_a_commit() || is_at_source()?))
}
