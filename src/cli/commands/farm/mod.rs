//! `autocode farm`

pub mod job_file;
mod junit;
mod results;
mod run;
mod status;
mod worker;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use clap::builder::RangedU64ValueParser;
use serde_json::json;

use crate::checks::MAX_AT_ONCE;
use crate::cli::output::terminal;
use crate::cli::{Common, session};
use crate::jobs::farm::folders;
use crate::journal::database::WriterLock;
use crate::journal::inbox::Inbox;

#[derive(Subcommand)]
pub enum FarmCommand {
    /// Run each job of a JSON Lines file in a clean, contained copy of its revision
    Run(run::Arguments),
    /// Run the jobs that others send to a NATS server
    Worker(worker::Arguments),
    /// Show a farm's workers and queue, or this machine's slots and job lists
    Status(status::Arguments),
}

pub fn main(common: &Common, command: FarmCommand) -> Result<ExitCode> {
    match command {
        FarmCommand::Run(arguments) => run::main(common, arguments),
        FarmCommand::Worker(arguments) => worker::main(arguments),
        FarmCommand::Status(arguments) => status::main(common, arguments),
    }
}

/// Stops the project's live `farm run`s. False if it has none.
pub fn pause(common: &Common) -> Result<bool> {
    let mut live = folders::all(&session::project(common)?.home()?);
    live.retain(|folder| WriterLock::is_held(folder));
    for folder in &live {
        Inbox::of(folder).send(&"pause")?;
    }
    if !live.is_empty() {
        terminal::note("`farm run` is stopping. To continue, give the same command again.");
        common.json.then(|| terminal::json(&json!({"paused_job_lists": live}))).transpose()?;
    }
    Ok(!live.is_empty())
}

fn at_once() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=MAX_AT_ONCE as u64)
}
