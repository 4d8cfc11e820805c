//! The work that the runner does without an agent.

use anyhow::Result;

use crate::farm::Farm;
use crate::host::process::Leash;
use crate::proof::replay;
use crate::run::event::Step;
use crate::run::input::{Input, Inspection};
use crate::run::state::State;

pub fn inspect(farm: &Farm, state: &State) -> Result<Input> {
    let source = farm.workspace.observe(&state.source)?;
    let (mut changes, mut left_out) = (Vec::new(), Vec::new());
    if state.step == Step::Gate {
        changes = farm.repository.changes(&state.start.base.tree, &source.tree)?;
        left_out = farm.workspace.left_out()?;
    }
    Ok(Input::Inspected(Inspection { source, damaged: replay::damaged(&farm.run_dir, state), changes, left_out }))
}

pub fn replay(farm: &Farm, state: &State, leash: &Leash) -> Result<Input> {
    replay::run(farm, state, leash).map(Input::Replayed)
}
