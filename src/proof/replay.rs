//! Executes a round's checks again, each in a clean copy, and later sees that their logs are intact.

use std::path::Path;

use anyhow::Result;

use crate::farm::Farm;
use crate::host::files;
use crate::host::process::Leash;
use crate::run::receipt::{Check, Checked, Origin, Replay};
use crate::run::state::State;

pub fn run(farm: &Farm, state: &State, leash: &Leash) -> Result<Replay> {
    let source = state.source.clone();
    let dependencies = match farm.provide(&source, leash)? {
        Ok(dependencies) => dependencies,
        Err(receipt) => return Ok(Replay { source, checks: vec![Checked { origin: Origin::Setup, receipt }] }),
    };
    let folder = farm.fresh_folder("check-replay")?;
    let mut checks = Vec::new();
    for (index, Check { command, origin }) in state.due_checks().into_iter().enumerate() {
        let receipt = farm.check(&source, &dependencies, &command, &format!("{folder}/{:02}.log", index + 1), leash)?;
        checks.push(Checked { origin, receipt });
        anyhow::ensure!(!leash.is_cut(), "the replay was stopped");
    }
    Ok(Replay { source, checks })
}

/// The current round's logs that are missing, or no longer what their receipts hashed.
pub fn damaged(run_dir: &Path, state: &State) -> Vec<String> {
    let receipts = state.execution.round.replay.iter().flat_map(|replay| &replay.checks).map(|check| &check.receipt);
    receipts
        .filter(|receipt| !files::sha256(&run_dir.join(&receipt.log)).is_ok_and(|hash| hash == receipt.log_sha256))
        .map(|receipt| receipt.log.clone())
        .collect()
}
