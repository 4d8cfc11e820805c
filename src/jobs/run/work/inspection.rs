//! Sees whether the source and the evidence are still as the journal has them.

use anyhow::Result;

use super::check_replay;
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{RunInput, SourceInspection};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::fault::Fault;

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
    Ok(RunInput::Inspected(SourceInspection {
        source,
        damaged: check_replay::damaged(&check_runner.run_dir, state),
        changes,
        left_out,
    }))
}
