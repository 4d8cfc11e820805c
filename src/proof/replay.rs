//! Executes a round's checks again, each in a clean copy, and later sees that their logs are intact.

use std::path::Path;

use anyhow::{Context, Result};

use super::bench::Bench;
use super::{flaky_check, output};
use crate::farm::Farm;
use crate::host::files;
use crate::host::leash::Leash;
use crate::run::receipt::{Check, Checked, Origin};
use crate::run::state::State;

/// The next check that is due.
///
/// After an interruption a saved receipt stands in for it, but only for a check that the Tester added, that was seen to
/// run tests and pass, and whose log and conditions are as they were. What a person approved is always executed.
pub fn next(farm: &Farm, state: &State, leash: &Leash) -> Result<Checked> {
    let (round, due) = (&state.execution.round, state.due_checks());
    let Check { command, origin } = due.get(round.checked.len()).context("no check is due")?;
    let may_be_reused = *origin == Origin::Cited && round.checked.len() + 1 < due.len();
    // Nothing here shows what a worker has installed.
    let provision = (may_be_reused && farm.settings.farm.is_none()).then(|| farm.provide(&state.source, leash));
    let conditions = provision.transpose()?.and_then(Result::ok).map(|dependencies| farm.conditions(&dependencies));
    let stands = |saved: &&Checked| {
        conditions.is_some()
            && (&saved.receipt.command, &saved.conditions) == (command, &conditions)
            && is_intact(&farm.run_dir, &saved.receipt.log, &saved.receipt.log_sha256)
    };
    if let Some(saved) = round.saved.iter().find(stands) {
        return Ok(Checked { reused: true, ..saved.clone() });
    }
    let receipt = match farm.run(&farm.job(&state.source, command), &farm.fresh_log("check-replay")?, leash)? {
        Ok(receipt) => receipt,
        Err(receipt) => {
            return Ok(Checked { origin: Origin::Setup, receipt, conditions: None, reused: false, flaky: Vec::new() });
        }
    };
    if !receipt.passed() && *origin != Origin::FailingSuite {
        let mut bench = Bench::open(farm, &state.source, leash, &|_| {})?;
        if let Some(excuse) = flaky_check::excuse(&mut bench, [&state.start.base, &state.source], &receipt)? {
            let (receipt, flaky) = (excuse.receipt, excuse.flaky);
            return Ok(Checked { origin: *origin, receipt, conditions: None, reused: false, flaky });
        }
    }
    let conditions = conditions.filter(|_| receipt.passed() && output::ran_a_passing_test(&receipt.tail));
    Ok(Checked { origin: *origin, receipt, conditions, reused: false, flaky: Vec::new() })
}

/// The current round's logs that are missing, or no longer what their receipts hashed.
pub fn damaged(run_dir: &Path, state: &State) -> Vec<String> {
    let logs = state.execution.round.logs();
    logs.filter(|(log, hash)| !is_intact(run_dir, log, hash)).map(|(log, _)| log.clone()).collect()
}

pub(super) fn is_intact(run_dir: &Path, log: &str, sha256: &str) -> bool {
    files::sha256(&run_dir.join(log)).is_ok_and(|hash| hash == sha256)
}
