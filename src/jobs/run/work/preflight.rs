//! Before the first paid call: can the project be set up, can its suite run, and could a change be proven with it?

use anyhow::Result;

use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::host::process::trusted_tool::TrustedTool;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::RunInput;
use crate::model::fault::Fault;
use crate::model::proof_record::ProofRecord;
use crate::model::reason::ProofReasonCode;
use crate::model::suite_trial::PreflightedSuite;
use crate::proof::change::ChangeSide;
use crate::proof::held_out::HeldOutTests;
use crate::proof::pipeline::NO_RUNNER;
use crate::proof::pipeline::suite_trial::{self, TriedSuite};
use crate::proof::suite::Suite;
use crate::proof::suite_runner::SuiteRunner;

pub fn run(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> Result<RunInput, Fault> {
    check_runner.clear_setup_cache()?;
    let has_a_new_base = state.reopening.interrupted_step.is_some();
    let untouched = if has_a_new_base {
        &state.start.base
    } else {
        state.source()
    };
    let mut suite_runner = SuiteRunner::open(check_runner, untouched, cancel_token, &|_| {})?;
    suite_runner.log_folder = "preflight";
    let side = ChangeSide::of(&check_runner.repository, untouched)?;
    let TriedSuite { trial, receipt, suite } = suite_trial::run(&mut suite_runner, &side, &state.start.request)?;
    let Some(receipt) = receipt else {
        check_runner.try_services(untouched, cancel_token)?;
        return Ok(RunInput::Preflighted(None));
    };
    if let Some(folder) = &state.settings.held_out {
        try_held_out_tests(&mut suite_runner, &side, &suite, folder)?;
    }
    let trial = Some(trial);
    Ok(RunInput::Preflighted(Some(Box::new(PreflightedSuite {
        receipt,
        trial,
    }))))
}

/// Fails if the held-out tests could not run on any result. That they fail, or cannot load yet, is to be expected.
fn try_held_out_tests(
    suite_runner: &mut SuiteRunner,
    side: &ChangeSide,
    suite: &Suite,
    folder: &str,
) -> Result<(), Fault> {
    if suite.calls.is_empty() {
        return Err(Fault::other(format!(
            "The held-out tests cannot be run. {NO_RUNNER}\n{}",
            ProofReasonCode::NoRunner.advice()
        )));
    }
    suite_runner.log_folder = "proof";
    let stop = HeldOutTests::read(folder)?.prove(suite_runner, side, suite, &mut ProofRecord::default())?;
    stop.map_or(Ok(()), Err)
}

/// What the shell has against a command, which it reads and does not run.
pub fn syntax_error(command: &str) -> Result<Option<String>> {
    let output = TrustedTool::new("/bin/sh")
        .args(["-n"])
        .input(command.into())
        .output()?;
    if output.status.success() {
        return Ok(None);
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Ok(Some(format!("sh -n rejects `{command}`: {}", complaint.trim())))
}
