//! What a run's journal cannot say: where it is, what is alive, and whether its source is still as it was checked.

use std::path::Path;

use anyhow::Result;

use crate::proof::replay;
use crate::run::event::{Outcome, Start, Step};
use crate::run::state::State;
use crate::run::status::Surroundings;
use crate::source::repository::Repository;
use crate::source::workspace::Workspace;
use crate::store::live;

/// With no selector, so its commands mean the default run.
pub fn of(repository: &Repository, run_dir: &Path, state: &State, supervisor_alive: bool) -> Result<Surroundings> {
    let mut active_stages = if supervisor_alive { live::read(run_dir) } else { Vec::new() };
    active_stages.retain(|stage| state.attempt(&stage.attempt_id).is_some_and(|one| one.outcome == Outcome::Running));
    let lacks_a_branch = match state.start.branch().filter(|_| state.start.is_dirty()) {
        Some(branch) => repository.resolve(&format!("refs/heads/{branch}"))?.is_none(),
        None => false,
    };
    Ok(Surroundings {
        supervisor_alive,
        lacks_a_branch,
        active_stages,
        completion_current: state.step == Step::Complete && is_unchanged(repository, run_dir, state)?,
        ..places(repository, run_dir, &state.start)
    })
}

pub fn places(repository: &Repository, run_dir: &Path, start: &Start) -> Surroundings {
    let workspace = Workspace::of(repository, start).tree.dir;
    let [project, run_dir, workspace] = [&repository.root, run_dir, &workspace].map(|path| path.display().to_string());
    Surroundings { project, run_dir, workspace, ..Surroundings::default() }
}

/// Whether the source and the evidence are as the journal has them.
pub fn is_unchanged(repository: &Repository, run_dir: &Path, state: &State) -> Result<bool> {
    let is_at_source = || Workspace::of(repository, &state.start).is_at(&state.source);
    Ok(replay::damaged(run_dir, state).is_empty() && (state.is_about_a_commit() || is_at_source()?))
}
