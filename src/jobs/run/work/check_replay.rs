//! Executes a round's checks again, each in a clean copy, and later sees that their logs are intact.

use std::path::Path;

use anyhow::{Context, Result};

use crate::checks::CheckRunner;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::RunState;
use crate::model::fault::Fault;
use crate::model::receipt::{Check, CheckOrigin, CheckResult, Receipt};
use crate::proof::flaky_check;
use crate::proof::job_scripts::plain_suite_script;
use crate::proof::suite_runner::SuiteRunner;

/// The next check that is due. A pass on the same source and under the same conditions stands in for it.
pub fn next(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> Result<CheckResult, Fault> {
    const LOG_FOLDER: &str = "check-replay";
    let due = state.checks_to_replay();
    let Check { command, origin } = due.get(state.round().checked.len()).context("no check is due")?;
    let result = |origin, receipt| CheckResult {
        origin,
        receipt,
        reused: false,
        flaky: Vec::new(),
    };
    let under_its_own_name = |receipt| Receipt {
        command: command.clone(),
        ..receipt
    };
    let script = if state.is_the_suite(command) {
        plain_suite_script(check_runner, command)?
    } else {
        command.clone()
    };
    let slot = check_runner.receipt_slot(state.source(), &script)?;
    if let Some(receipt) = slot.take(LOG_FOLDER) {
        return Ok(CheckResult {
            reused: true,
            ..result(*origin, under_its_own_name(receipt))
        });
    }
    if check_runner.settings.farm.is_none() {
        // The job finds a set-up that has failed for itself.
        check_runner
            .dependencies_of_a_source(state.source(), cancel_token)?
            .ok();
    }
    let job = check_runner.job(state.source(), &script);
    let mut receipt = match check_runner.run(&job, &check_runner.fresh_log(LOG_FOLDER)?, cancel_token)? {
        Ok(receipt) => under_its_own_name(receipt),
        Err(receipt) => return Ok(result(CheckOrigin::Setup, receipt)),
    };
    slot.keep_if_passed(&receipt);
    if !receipt.passed() && *origin != CheckOrigin::FailingSuite {
        let mut suite_runner = SuiteRunner::open(check_runner, state.source(), cancel_token, &|_| {})?;
        if let Some(excuse) = flaky_check::excuse(&mut suite_runner, [&state.start.base, state.source()], &mut receipt)?
        {
            return Ok(CheckResult {
                flaky: excuse.flaky,
                ..result(*origin, excuse.receipt)
            });
        }
    }
    Ok(result(*origin, receipt))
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
