//! `autocode status`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::session::Session;
use super::{Common, terminal, view};
use crate::run::status::Status;

#[derive(Args)]
pub struct Arguments {
    /// Show the plan
    #[arg(long)]
    pub plan: bool,
}

pub fn main(common: &Common, arguments: &Arguments) -> Result<ExitCode> {
    let (session, state) = Session::look(common)?;
    let around = session.surroundings(&state)?;
    if common.json {
        terminal::json(&Status::new(&state, &around))?;
    } else if arguments.plan {
        terminal::print(&view::plan(&state, &around));
    } else {
        terminal::print(&view::status(&state, &around));
    }
    Ok(ExitCode::SUCCESS)
}
