//! Executes a round's checks again, each in a clean copy, and later sees that their logs are intact.

use std::path::Path;

use anyhow::{Context, Result};

use crate::checks::CheckRunner;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::RunState;
use crate::model::fault::Fault;
use crate::model::receipt::{Check, CheckOrigin, CheckResult, Receipt};
use crate::proof::suite_runner::{SuiteRunner, plain_suite_script};
use crate::proof::{flaky_check, output};

/// The next check that is due.
///
/// After an interruption a saved receipt stands in for it, but only for a check that the Tester added, that was seen to
/// run tests and pass, and whose log and conditions are as they were. What a person approved is always executed.
pub fn next(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> Result<CheckResult, Fault> {
    let round = state.round();
    let due = state.due_checks();
    let Check { command, origin } = due.get(round.checked.len()).context("no check is due")?;
    let may_be_reused = *origin == CheckOrigin::Cited && round.checked.len() + 1 < due.len();
    // Nothing here shows what a worker has installed.
    let mut conditions = None;
    if check_runner.settings.farm.is_none()
        && let Ok(dependencies) = check_runner.dependencies_of_a_source(state.source(), cancel_token)?
        && may_be_reused
    {
        conditions = Some(check_runner.conditions(&dependencies));
    }
    let is_reusable = |saved: &&CheckResult| {
        conditions.is_some()
            && saved.receipt.command == *command
            && saved.conditions == conditions
            && is_intact(&check_runner.run_dir, &saved.receipt.log, &saved.receipt.log_sha256)
    };
    if let Some(saved) = round.saved.iter().find(is_reusable) {
        return Ok(CheckResult {
            reused: true,
            ..saved.clone()
        });
    }
    let script = if state.is_the_suite(command) {
        plain_suite_script(check_runner, command)?
    } else {
        command.clone()
    };
    let job = check_runner.job(state.source(), &script);
    let log = check_runner.fresh_log("check-replay")?;
    let mut receipt = match check_runner.run(&job, &log, cancel_token)? {
        Ok(receipt) => Receipt {
            command: command.clone(),
            ..receipt
        },
        Err(receipt) => {
            return Ok(CheckResult {
                origin: CheckOrigin::Setup,
                receipt,
                conditions: None,
                reused: false,
                flaky: Vec::new(),
            });
        }
    };
    if !receipt.passed() && *origin != CheckOrigin::FailingSuite {
        let mut suite_runner = SuiteRunner::open(check_runner, state.source(), cancel_token, &|_| {})?;
        if let Some(excuse) = flaky_check::excuse(&mut suite_runner, [&state.start.base, state.source()], &mut receipt)?
        {
            return Ok(CheckResult {
                origin: *origin,
                receipt: excuse.receipt,
                conditions: None,
                reused: false,
                flaky: excuse.flaky,
            });
        }
    }
    let conditions = conditions.filter(|_| receipt.passed() && output::ran_a_passing_test(&receipt.tail));
    Ok(CheckResult {
        origin: *origin,
        receipt,
        conditions,
        reused: false,
        flaky: Vec::new(),
    })
}

/// The current round's logs that are missing, or no longer what their receipts hashed.
pub fn damaged(run_dir: &Path, state: &RunState) -> Vec<String> {
    let logs = state.round().logs();
    logs.filter(|(log, hash)| !is_intact(run_dir, log, hash))
        .map(|(log, _)| log.clone())
        .collect()
}

pub fn is_intact(run_dir: &Path, log: &str, sha256: &str) -> bool {
    files::sha256(&run_dir.join(log)).is_ok_and(|hash| hash == sha256)
}
