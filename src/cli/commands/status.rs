//! `autocode status`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::cli::Common;
use crate::cli::output::{self, terminal};
use crate::cli::session::RunSession;
use crate::jobs::run::rules::summaries::status::Status;

#[derive(Args)]
pub struct Arguments {
    /// Show the plan
    #[arg(long)]
    pub plan: bool,
}

pub fn main(common: &Common, arguments: &Arguments) -> Result<ExitCode> {
    let (session, state) = RunSession::look(common)?;
    let around = session.live_info(&state)?;
    if common.json {
        terminal::json(&Status::new(&state, &around))?;
    } else if arguments.plan {
        terminal::print(&output::plan(&state, &around));
    } else {
        terminal::print(&output::status(&state, &around));
    }
    Ok(ExitCode::SUCCESS)
}
