//! `autocode status`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::cli::global_options::GlobalOptions;
use crate::cli::job::find::FoundJob;

// The arguments of `autocode status`.
#[derive(Args)]
pub struct StatusArguments {
    /// Show the plan
    #[arg(long)]
    pub plan: bool,
}

pub fn main(global: &GlobalOptions, arguments: &StatusArguments) -> Result<ExitCode> {
    match FoundJob::find_to_read(global)? {
        FoundJob::Run(mut run) if arguments.plan && !global.json => run.show_plan()?,
        mut found => found.job().show_status()?,
    }
    Ok(ExitCode::SUCCESS)
}
