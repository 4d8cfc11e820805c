//! The command line: the only code that prints, prompts or exits.

mod commands;
mod conversation;
mod detach;
#[cfg(test)]
#[path = "../../tests/fuzz/cli.rs"]
mod fuzz;
mod notify;
mod one_off;
mod options;
mod output;
#[cfg(test)]
mod reference;
mod refusals;
mod session;
#[cfg(test)]
#[path = "../../tests/simulation/mod.rs"]
mod simulation;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::agents::adapters::acp;
use crate::host::process::{reaper, trusted_tool};
use crate::host::sandbox::bridge;
use crate::jobs::run::rules::types::action::Action;
use commands::{
    analyze, answer, bundle, cancel, clean, compare_baseline, dashboard, demo, doctor, farm, fix, init, investigate,
    logs, manual, mcp, merge, models, pause, pr, replay, resume, review, revise, run, runs, scan, status, verify,
    watch,
};
use options::{action_flags, schema};
use output::terminal;
use session::RunSession;

/// The run waits, is paused, or the call was wrong.
const STOPPED: u8 = 2;

/// Hand a task to coding agents, approve the plan, and come back to work that the runner has checked itself.
#[derive(Parser)]
#[command(
    name = "autocode",
    version,
    arg_required_else_help = true,
    after_help = "Try `autocode demo`: it needs no key."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    flags: action_flags::ActionFlags,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Common options")]
struct Common {
    /// The project [default: the repository around the current folder]
    #[arg(long, global = true, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// A run's folder or id [default: the one unfinished run, else the newest]
    #[arg(long, global = true, value_name = "DIR")]
    run_dir: Option<PathBuf>,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    json: bool,
    /// A name to record beside your Git identity
    #[arg(long = "as", global = true, value_name = "NAME")]
    claimed: Option<String>,
    /// Pause once the next attempt has ended
    #[arg(long, global = true)]
    pause_after_stage: bool,
    /// Leave the run going in the background, and return at once
    #[arg(long, global = true)]
    detach: bool,
    /// It only goes on the record, as every option's name does.
    #[arg(long, global = true, hide = true)]
    from_dashboard: bool,
    /// The subcommand and the names of the options that were typed.
    #[arg(skip)]
    typed: String,
}

impl Common {
    /// Prints a command's result.
    fn tell(&self, document: &impl serde::Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.json {
            return terminal::json(document);
        }
        terminal::print(&text());
        Ok(())
    }
}

#[derive(Subcommand)]
enum Command {
    /// Plan a task and, once you approve, build and check it
    Run(Box<run::Arguments>),
    /// Show where a run stands, and the next command
    Status(status::Arguments),
    /// Follow a run live, until it stops
    Watch,
    /// Show what an agent said and ran in one attempt
    Logs(logs::Arguments),
    /// See and steer the project's runs in a browser
    Dashboard(dashboard::Arguments),
    /// Answer a run's questions, and continue
    Answer {
        #[arg(required = true, value_name = "ID=TEXT", value_parser = answer::parse)]
        answers: Vec<(String, String)>,
        /// `needs.token` of `status --json`. With it, an answer to earlier questions is refused
        #[arg(long)]
        token: Option<String>,
    },
    /// Approve the plan, and continue
    Approve {
        /// Shown with the plan
        token: String,
    },
    /// Change the plan, now or at a live run's next boundary. The new plan needs a new approval
    Revise(revise::Arguments),
    /// Accept or reject the criteria that wait for a person. It starts no agent
    Review(review::Arguments),
    /// Continue a paused or interrupted run
    Resume(Box<resume::Arguments>),
    /// Stop a live run once the work under way is saved, or else a live `farm run`
    Pause,
    /// End a run for good, and keep its work
    Cancel,
    /// Merge a complete, still current result into your branch, if the merged tree passes
    Merge(merge::Arguments),
    /// Push a complete, still current result, and open a pull request with its evidence
    Pr(pr::Arguments),
    /// Prove a change with no model: its tests fail before it and pass after it, and nothing else breaks
    Verify(Box<verify::Arguments>),
    /// Serve `verify` and `status` to a coding agent, over the Model Context Protocol
    Mcp(Box<mcp::Arguments>),
    /// Compare the failures in two logs of Vitest, or in two JUnit reports
    CompareBaseline(compare_baseline::Arguments),
    /// Replay many checks on many revisions, here or on workers
    #[command(subcommand)]
    Farm(Box<farm::FarmCommand>),
    /// List the project's findings, from built-in assertions and any SARIF scanner
    Scan(Box<scan::Arguments>),
    /// Fix findings in a copy, and keep only the fixes that close theirs and break nothing
    Fix(Box<fix::Arguments>),
    /// Put one saved proposal through the same acceptance, with no model
    RemediateProposal(Box<fix::ProposalArguments>),
    /// Have a computation's result investigated, with every number traced to an execution
    Investigate(Box<investigate::Arguments>),
    /// List the project's runs
    Runs {
        /// Summarise them, or the one that --run-dir names: time and cost by role, and stops with their causes
        #[arg(long)]
        analyze: bool,
    },
    /// Run a run again from its record, with no model, and show where it differs
    Replay(replay::Arguments),
    /// Write a redacted archive of a run, for a bug report
    Bundle(bundle::Arguments),
    /// Remove scratch copies and the trees of finished runs. Their work stays on their branches
    Clean(clean::Arguments),
    /// Detect the engine, the test command and the set-up, and write .autocode/config.toml
    Init(init::Arguments),
    /// Check Git, the engines, containment, the test runner and the disk, and say how to mend each problem
    Doctor,
    /// List the models that have a price and an effort ladder
    Models(models::Arguments),
    /// Watch the runner refuse a false pass, offline, with a scripted engine
    Demo,
    /// Print the script that completes commands and options in a shell
    Completions { shell: clap_complete::Shell },
    /// Print a manual page, or write them all
    Man(manual::Arguments),
    /// Print the JSON Schema of .autocode/config.toml
    Schema,
}

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let outcome = match arguments.get(1).and_then(|word| word.to_str()) {
        Some(reaper::SUBCOMMAND) => return exit_as(reaper::main(&arguments[2..])),
        Some(bridge::SUBCOMMAND) => return exit_as(bridge::main(&arguments[2..])),
        #[cfg(target_os = "linux")]
        Some(crate::host::sandbox::landlock::SUBCOMMAND) => {
            return exit_as(crate::host::sandbox::landlock::main(&arguments[2..]));
        }
        Some(acp::client::SUBCOMMAND) => return exit_as(acp::client::main(&arguments[2..], terminal::relay)),
        Some(demo::engine::SUBCOMMAND) => demo::engine::main(),
        Some(detach::SUBCOMMAND) => Ok(detach::main(&arguments[2..])),
        Some(investigate::SUBCOMMAND) => Ok(investigate::supervise(&arguments[2..])),
        Some(investigate::demo::SUBCOMMAND) => investigate::demo::engine(),
        _ => dispatch(arguments),
    };
    trusted_tool::dismiss_sentinel();
    outcome.and_then(|code| terminal::ensure_all_was_written().map(|()| code)).unwrap_or_else(|error| {
        terminal::error(&error);
        ExitCode::from(STOPPED)
    })
}

/// For a copy of this program that stands in front of another, and passes its exit code on.
fn exit_as(outcome: std::io::Result<u8>) -> ExitCode {
    ExitCode::from(outcome.inspect_err(|error| terminal::note(&error.to_string())).unwrap_or(127))
}

fn dispatch(arguments: Vec<OsString>) -> Result<ExitCode> {
    terminal::start_logging();
    let mut parser = action_flags::hide(Cli::command());
    let matches = parser.try_get_matches_from_mut(arguments).unwrap_or_else(|error| error.exit());
    let Cli { command, mut common, flags } = Cli::from_arg_matches(&matches)?;
    common.typed = typed(&parser, &matches);
    let outcome = match command {
        Some(command) => {
            action_flags::refuse_beside_a_subcommand(&parser, &matches).and_then(|()| execute(&common, command))
        }
        None => action_flags::main(&common, flags),
    };
    if let (Err(error), true) = (&outcome, common.json) {
        terminal::json(&serde_json::json!({"error": format!("{error:#}")}))?;
    }
    outcome
}

fn execute(common: &Common, command: Command) -> Result<ExitCode> {
    let act = |action| RunSession::find(common)?.act_and_continue(action);
    let drives = matches!(
        command,
        Command::Run(_) | Command::Answer { .. } | Command::Approve { .. } | Command::Revise(_) | Command::Resume(_)
    );
    let may_detach = drives || matches!(command, Command::Investigate(_));
    ensure!(may_detach || !common.detach, "--detach goes with run, answer, approve, revise, resume or investigate.");
    if drives {
        notify::ensure_outside()?;
    }
    match command {
        Command::Run(arguments) => run::main(common, *arguments),
        Command::Watch => watch::main(common),
        Command::Logs(arguments) => logs::main(common, &arguments),
        Command::Dashboard(arguments) => dashboard::main(common, &arguments),
        Command::Status(arguments) => status::main(common, &arguments),
        Command::Answer { answers, token } => act(Action::Answer { answers, token }),
        Command::Approve { token } => act(Action::Approve { token }),
        Command::Revise(arguments) => revise::main(common, arguments),
        Command::Review(arguments) => review::main(common, &arguments),
        Command::Resume(arguments) => resume::main(common, *arguments),
        Command::Pause => pause::main(common),
        Command::Clean(arguments) => clean::main(common, &arguments),
        Command::Models(arguments) => models::main(common, &arguments),
        Command::Cancel => cancel::main(common),
        Command::Merge(arguments) => merge::main(common, &arguments),
        Command::Pr(arguments) => pr::main(common, &arguments),
        Command::Mcp(arguments) => mcp::main(common, *arguments),
        Command::Verify(arguments) => verify::main(common, *arguments),
        Command::CompareBaseline(arguments) => compare_baseline::main(common, &arguments),
        Command::Farm(command) => farm::main(common, *command),
        Command::Scan(arguments) => scan::main(common, *arguments),
        Command::Fix(arguments) => fix::main(common, *arguments),
        Command::RemediateProposal(arguments) => fix::proposal(common, *arguments),
        Command::Investigate(arguments) => investigate::main(common, *arguments),
        Command::Doctor => doctor::main(common),
        Command::Runs { analyze: false } => runs::main(common),
        Command::Runs { analyze: true } => analyze::main(common),
        Command::Replay(arguments) => replay::main(common, &arguments),
        Command::Bundle(arguments) => bundle::main(common, &arguments),
        Command::Demo => demo::main(common),
        Command::Init(arguments) => init::main(common, arguments),
        Command::Completions { shell } => manual::completions(common, shell),
        Command::Man(arguments) => manual::man(common, &arguments),
        Command::Schema => terminal::json(schema::document()).map(|()| ExitCode::SUCCESS),
    }
}

/// The command as it is recorded: its words and option names, never a value.
fn typed(parser: &clap::Command, matches: &ArgMatches) -> String {
    if let Some((name, inner)) = matches.subcommand()
        && let Some(subcommand) = parser.find_subcommand(name)
    {
        return format!("autocode {}", typed(subcommand, inner));
    }
    let options = given(parser, matches).filter_map(|option| option.get_long()).map(|name| format!(" --{name}"));
    options.fold(parser.get_name().to_owned(), |line, option| line + &option)
}

fn given<'a>(parser: &'a clap::Command, matches: &'a ArgMatches) -> impl Iterator<Item = &'a clap::Arg> {
    let is_typed =
        |id: &str| matches.try_contains_id(id).is_ok() && matches.value_source(id) == Some(ValueSource::CommandLine);
    parser.get_arguments().filter(move |option| is_typed(option.get_id().as_str()))
}
