//! `autocode farm`

pub(super) mod job_file;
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

use super::{Common, session, terminal};
use crate::farm::MAX_AT_ONCE;
use crate::store::inbox::Inbox;
use crate::store::job_lists;
use crate::store::journal::WriterLock;

#[derive(Subcommand)]
pub enum Command {
    /// Run each job of a JSON Lines file in a clean, contained copy of its revision
    Run(run::Arguments),
    /// Run the jobs that others send to a NATS server
    Worker(worker::Arguments),
    /// Show a farm's workers and queue, or this machine's slots and job lists
    Status(status::Arguments),
}

pub fn main(common: &Common, command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(arguments) => run::main(common, arguments),
        Command::Worker(arguments) => worker::main(arguments),
        Command::Status(arguments) => status::main(common, arguments),
    }
}

/// Stops the project's live `farm run`s. False if it has none.
pub fn pause(common: &Common) -> Result<bool> {
    let mut live = job_lists::all(&session::project(common)?.home()?);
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
