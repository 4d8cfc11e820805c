//! The program's entry: it hands the command line to a subcommand, and turns an error into an exit code.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{CommandFactory, FromArgMatches};

use super::commands::continuation::ContinuationFlags;
use super::commands::{
    action_flags, analyze, bundle, cancel, clean, compare_baseline, dashboard, demo, diff, doctor, farm, fix,
    follow_up, init, investigate, logs, manual, mcp, merge, models, pause, pr, queue, replay, restore, resume, review,
    revise, run, runs, scan, status, supervise, sync, verify, watch,
};
use super::exit_code::STOPPED;
use super::global_options::GlobalOptions;
use super::options::schema;
use super::output::terminal;
use super::parser::{Cli, CliCommand};
use super::session::RunSession;
use super::{detach, notify, typed_command};
use crate::agents::adapters::acp;
use crate::host::process::{reaper, trusted_tool};
use crate::host::sandbox::{bridge, service_starter};
use crate::jobs::queue::turn;
use crate::jobs::run::rules::types::action::PersonAction;

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let outcome = match arguments.get(1).and_then(|word| word.to_str()) {
        Some(reaper::SUBCOMMAND) => return exit_as(reaper::main(&arguments[2..])),
        Some(bridge::SUBCOMMAND) => return exit_as(bridge::main(&arguments[2..])),
        Some(service_starter::SUBCOMMAND) => return exit_as(service_starter::main(&arguments[2..], terminal::note)),
        #[cfg(target_os = "linux")]
        Some(crate::host::sandbox::landlock::SUBCOMMAND) => {
            return exit_as(crate::host::sandbox::landlock::main(&arguments[2..]));
        }
        #[cfg(target_os = "linux")]
        Some(crate::host::sandbox::renewal::RESIDENT_SUBCOMMAND) => {
            return exit_as(crate::host::sandbox::resident::main(&arguments[2..]));
        }
        Some(acp::client::SUBCOMMAND) => return exit_as(acp::client::main(&arguments[2..], terminal::relay)),
        Some(demo::engine::SUBCOMMAND) => demo::engine::main(),
        Some(detach::SUBCOMMAND) => Ok(supervise::main(&arguments[2..])),
        Some(turn::SUBCOMMAND) => Ok(queue::turn::main(&arguments[2..])),
        Some(investigate::demo::SUBCOMMAND) => investigate::demo::engine(),
        _ => dispatch(arguments),
    };
    trusted_tool::dismiss_sentinel();
    let outcome = outcome.and_then(|code| {
        terminal::ensure_all_was_written()?;
        Ok(code)
    });
    outcome.unwrap_or_else(|error| {
        terminal::error(&error);
        ExitCode::from(STOPPED)
    })
}

/// Passes on the exit code of the program that this copy stands in front of.
fn exit_as(outcome: std::io::Result<u8>) -> ExitCode {
    match outcome {
        Ok(code) => ExitCode::from(code),
        Err(error) => {
            terminal::note(&error.to_string());
            ExitCode::from(127)
        }
    }
}

fn dispatch(arguments: Vec<OsString>) -> Result<ExitCode> {
    terminal::start_logging();
    let mut parser = action_flags::hide(Cli::command());
    let matches = parser
        .try_get_matches_from_mut(arguments)
        .unwrap_or_else(|error| error.exit());
    let Cli {
        command,
        mut global,
        flags,
    } = Cli::from_arg_matches(&matches)?;
    global.typed = typed_command::without_values(&parser, &matches);
    global.own_arguments = typed_command::own_arguments(&parser, &matches);
    let outcome = match command {
        Some(command) => {
            action_flags::refuse_beside_a_subcommand(&parser, &matches).and_then(|()| execute(&global, command))
        }
        None => action_flags::main(&global, flags),
    };
    if global.json
        && let Err(error) = &outcome
    {
        terminal::json(&serde_json::json!({"error": format!("{error:#}")}))?;
    }
    outcome
}

fn execute(global: &GlobalOptions, command: CliCommand) -> Result<ExitCode> {
    let act = |action, flags: ContinuationFlags| flags.continue_run(&RunSession::find(global)?, action);
    let drives = matches!(
        command,
        CliCommand::Run(_)
            | CliCommand::FollowUp(_)
            | CliCommand::Answer { .. }
            | CliCommand::Approve { .. }
            | CliCommand::Revise { .. }
            | CliCommand::Resume(_)
            | CliCommand::Sync(_)
    );
    let may_detach = match &command {
        CliCommand::Fix(arguments) => !arguments.validate,
        CliCommand::Farm(command) => matches!(**command, farm::FarmCommand::Run(_)),
        CliCommand::Queue(subcommand) => matches!(subcommand, queue::QueueSubcommand::Run(_)),
        CliCommand::RemediateProposal(_) | CliCommand::Investigate(_) => true,
        _ => drives,
    };
    ensure!(
        may_detach || !global.detach,
        "--detach goes with run, follow-up, answer, approve, revise, resume, sync, queue run, fix, remediate-proposal, farm run or investigate."
    );
    if drives {
        notify::ensure_outside()?;
    }
    match command {
        CliCommand::Run(arguments) => run::main(global, *arguments),
        CliCommand::Diff(arguments) => diff::main(global, &arguments),
        CliCommand::FollowUp(arguments) => follow_up::main(global, *arguments),
        CliCommand::Watch => watch::main(global),
        CliCommand::Logs(arguments) => logs::main(global, &arguments),
        CliCommand::Dashboard(arguments) => dashboard::main(global, &arguments),
        CliCommand::Status(arguments) => status::main(global, &arguments),
        CliCommand::Answer { answers, token, flags } => act(PersonAction::Answer { answers, token }, flags),
        CliCommand::Approve { token, flags } => act(PersonAction::Approve { token }, flags),
        CliCommand::Revise { revision, flags } => revise::main(global, revision, flags),
        CliCommand::Review(arguments) => review::main(global, &arguments),
        CliCommand::Resume(arguments) => resume::main(global, *arguments),
        CliCommand::Restore(arguments) => restore::main(global, arguments),
        CliCommand::Pause => pause::main(global),
        CliCommand::Clean(arguments) => clean::main(global, &arguments),
        CliCommand::Models(arguments) => models::main(global, &arguments),
        CliCommand::Cancel => cancel::main(global),
        CliCommand::Sync(arguments) => sync::main(global, arguments),
        CliCommand::Queue(subcommand) => queue::main(global, subcommand),
        CliCommand::Merge(arguments) => merge::main(global, &arguments),
        CliCommand::Pr(arguments) => pr::main(global, &arguments),
        CliCommand::Mcp(arguments) => mcp::main(global, *arguments),
        CliCommand::Verify(arguments) => verify::main(global, *arguments),
        CliCommand::CompareBaseline(arguments) => compare_baseline::main(global, &arguments),
        CliCommand::Farm(command) => farm::main(global, *command),
        CliCommand::Scan(arguments) => scan::main(global, *arguments),
        CliCommand::Fix(arguments) => fix::main(global, *arguments),
        CliCommand::RemediateProposal(arguments) => fix::proposal(global, *arguments),
        CliCommand::Investigate(arguments) => investigate::main(global, *arguments),
        CliCommand::Doctor(arguments) => doctor::main(global, *arguments),
        CliCommand::Runs { analyze: false } => runs::main(global),
        CliCommand::Runs { analyze: true } => analyze::main(global),
        CliCommand::Replay(arguments) => replay::main(global, &arguments),
        CliCommand::Bundle(arguments) => bundle::main(global, &arguments),
        CliCommand::Demo => demo::main(global),
        CliCommand::Init(arguments) => init::main(global, arguments),
        CliCommand::Completions { shell } => manual::completions(global, &Cli::command(), shell),
        CliCommand::Man(arguments) => manual::man(global, &Cli::command(), &arguments),
        CliCommand::Schema => {
            terminal::json(schema::document())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
