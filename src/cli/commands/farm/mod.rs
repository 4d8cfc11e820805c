//! `autocode farm`

mod concurrency;
pub mod job_file;
mod job_runs;
mod junit;
mod results;
mod run;
mod status;
mod worker;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::cli::global_options::GlobalOptions;
pub use run::resume;

// The subcommands of `autocode farm`.
#[derive(Subcommand)]
pub enum FarmCommand {
    /// Run each job of a JSON Lines file in a clean, contained copy of its revision
    Run(run::FarmRunArguments),
    /// Run the jobs that others send to a NATS server
    Worker(worker::FarmWorkerArguments),
    /// Show a farm's workers and queue, or this machine's slots and job lists
    Status(status::FarmStatusArguments),
}

pub fn main(global: &GlobalOptions, command: FarmCommand) -> Result<ExitCode> {
    match command {
        FarmCommand::Run(arguments) => run::main(global, arguments),
        FarmCommand::Worker(arguments) => worker::main(arguments),
        FarmCommand::Status(arguments) => status::main(global, arguments),
    }
}
