//! Sees whether the source and the evidence are still as the journal has them.

use anyhow::Result;

use super::replay;
use crate::farm::Farm;
use crate::host::leash::Leash;
use crate::run::event::Step;
use crate::run::input::{Input, Inspection};
use crate::run::state::State;

pub fn run(farm: &Farm, state: &State, leash: &Leash) -> Result<Input> {
    let source =
        if state.is_about_a_commit() { state.source.clone() } else { farm.workspace.observe(&state.source)? };
    if state.uninspected && !state.is_finished() {
        farm.conform(leash)?;
    }
    let (mut changes, mut left_out) = (Vec::new(), Vec::new());
    if state.step == Step::Gate && state.start.against.is_some() {
        changes = farm.repository.changes(&state.start.origin().tree, &source.tree)?;
    } else if !state.is_studying() && (state.step == Step::Gate || state.settings.package.is_some()) {
        changes = farm.repository.changes(&state.start.base.tree, &source.tree)?;
    }
    if state.step == Step::Gate && !state.is_studying() {
        left_out = farm.workspace.left_out()?;
    }
    Ok(Input::Inspected(Inspection { source, damaged: replay::damaged(&farm.run_dir, state), changes, left_out }))
}
