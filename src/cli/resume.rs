//! `autocode resume`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Common;
use super::options::{Options, settle_engines};
use super::session::Session;
use crate::run::action::{Action, Resume};
use crate::run::state::State;

#[derive(Args)]
#[group(id = "resume_arguments")]
pub struct Arguments {
    /// Let the current milestone's Builder change this path too (repeatable)
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    grant_path: Vec<String>,
    #[command(flatten)]
    options: Options,
}

impl Arguments {
    /// The run's saved settings with these flags over them. The config file is not read again.
    pub fn into_resume(self, state: &State) -> Result<Resume> {
        let mut settings = state.settings.clone();
        self.options.apply(&mut settings)?;
        if settings.routes != state.settings.routes {
            settle_engines(&mut settings)?;
        }
        Ok(Resume { settings, grant_paths: self.grant_path })
    }
}

pub fn main(common: &Common, arguments: Arguments) -> Result<ExitCode> {
    let session = Session::find(common)?;
    let mut journal = session.open()?;
    let resume = arguments.into_resume(journal.state())?;
    session.act(&mut journal, Action::Resume(Box::new(resume)))?;
    session.carry_on(journal)
}
