//! Sees whether the source and the evidence are still as the journal has them.

use anyhow::Result;

use super::check_replay;
use crate::checks::CheckRunner;
use crate::git::repository::Repository;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::{RunState, quick};
use crate::jobs::run::rules::types::change_size::ChangeSize;
use crate::jobs::run::rules::types::input::{RunInput, SourceInspection};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::proof::layout::{self, FileRole};

pub fn run(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> Result<RunInput, Fault> {
    let source = if state.is_about_a_commit() {
        state.source().clone()
    } else {
        check_runner.workspace.observe(state.source())?
    };
    if state.uninspected && !state.is_finished() {
        check_runner.ensure_ready(cancel_token)?;
    }
    let mut changes = Vec::new();
    let mut left_out = Vec::new();
    if state.step() == RunStep::Gate && state.start.against.is_some() {
        changes = check_runner
            .repository
            .changes(&state.start.origin().tree, &source.tree)?;
    } else if !state.is_analysing() && (state.step() == RunStep::Gate || state.settings.package.is_some()) {
        changes = check_runner.repository.changes(&state.start.base.tree, &source.tree)?;
    }
    if state.step() == RunStep::Gate && !state.is_analysing() {
        left_out = check_runner.workspace.left_out()?;
    }
    let mut size = None;
    if state.is_quick() && state.step() != RunStep::Gate && state.contract().is_some() {
        size = Some(measure(&check_runner.repository, &state.start.base, &source)?);
    }
    Ok(RunInput::Inspected(SourceInspection {
        source,
        size,
        damaged: check_replay::damaged(&check_runner.run_dir, state),
        changes,
        left_out,
    }))
}

fn measure(repository: &Repository, base: &Revision, source: &Revision) -> Result<ChangeSize> {
    let mut size = ChangeSize {
        source: source.clone(),
        files: 0,
        lines: 0,
        protected: Vec::new(),
    };
    for (path, lines) in repository.changed_line_counts(&base.tree, &source.tree)? {
        if layout::role_in(&repository.package, &path) == FileRole::Product {
            size.files += 1;
            size.lines += lines;
        }
        if quick::is_protected(&path) {
            size.protected.push(path);
        }
    }
    Ok(size)
}
