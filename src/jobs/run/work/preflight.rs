//! Before the first paid call: can the project be set up, and can its suite run at all?

use std::fs;

use anyhow::Result;

use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::host::process::trusted_tool::TrustedTool;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::RunInput;
use crate::jobs::run::rules::types::pause::Pause;
use crate::model::fault::Fault;
use crate::model::package::test_command;
use crate::model::proof_record::ProofRecord;
use crate::model::reason::ProofReasonCode;
use crate::proof::change::ChangeSide;
use crate::proof::foreign_import::foreign_import;
use crate::proof::held_out::HeldOutTests;
use crate::proof::measure::SuiteSurvey;
use crate::proof::output;
use crate::proof::pipeline::NO_RUNNER;
use crate::proof::runners::junit;
use crate::proof::suite_detection::ProjectFiles;
use crate::proof::suite_runner::SuiteRunner;

pub fn run(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> Result<RunInput, Fault> {
    check_runner.clear_setup_cache()?;
    let dependencies = match check_runner.dependencies_for(state.source(), cancel_token)? {
        Ok(dependencies) => dependencies,
        Err(receipt) => return Ok(RunInput::Halted(Pause::SetupFailed(receipt.into()))),
    };
    let slot = check_runner.slot(state.source(), &dependencies, cancel_token)?;
    if let Some(fault) = foreign_import(check_runner, &slot.tree, &dependencies, "preflight", cancel_token)? {
        return Err(fault);
    }
    let entries = check_runner.repository.entries(&state.source().tree)?;
    let command = test_command(&state.settings)
        .or_else(|| ProjectFiles::in_copy(&slot.tree, entries.keys(), &dependencies).command());
    drop(slot);
    let Some(command) = command.filter(|command| !command.trim().is_empty()) else {
        check_runner.try_services(state.source(), cancel_token)?;
        return Ok(RunInput::Preflighted(None));
    };
    let log = check_runner.fresh_log("preflight")?;
    let job = check_runner.job(state.source(), &junit::without_report(command.trim()));
    let receipt = check_runner
        .run(&job, &log, cancel_token)?
        .map_err(Fault::setup_failed)?;
    let output = fs::read(check_runner.run_dir.join(&log))?;
    Ok(
        match output::obstacle(&receipt, &String::from_utf8_lossy(&output), &state.start.request) {
            Some(why) if receipt.denials.is_empty() => RunInput::Halted(Pause::SuiteCannotRun {
                receipt: receipt.into(),
                why,
            }),
            _ => {
                try_held_out_tests(check_runner, state, cancel_token)?;
                RunInput::Preflighted(Some(receipt))
            }
        },
    )
}

/// Fails if the held-out tests could not run on any result. That they fail, or cannot load yet, is to be expected.
fn try_held_out_tests(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> Result<(), Fault> {
    let Some(folder) = &state.settings.held_out else {
        return Ok(());
    };
    let mut suite_runner = SuiteRunner::open(check_runner, state.source(), cancel_token, &|_| {})?;
    let side = ChangeSide::of(&check_runner.repository, state.source())?;
    let offer = suite_runner.offer(&side)?;
    let survey = SuiteSurvey {
        side: &side,
        offer: &offer,
        inherited: &[],
        purpose: "the suite, ahead of the held-out tests",
        is_base: true,
    };
    let suite = survey.run(&mut suite_runner)?.suite;
    if suite.calls.is_empty() {
        return Err(Fault::other(format!(
            "The held-out tests cannot be run. {NO_RUNNER}\n{}",
            ProofReasonCode::NoRunner.advice()
        )));
    }
    let stop = HeldOutTests::read(folder)?.prove(&mut suite_runner, &side, &suite, &mut ProofRecord::default())?;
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
