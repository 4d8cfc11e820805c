//! `autocode pause`

use std::process::ExitCode;

use anyhow::Result;

use super::farm;
use crate::cli::Common;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::jobs::run::rules::types::action::Action;
use crate::journal::database::WriterLock;
use crate::journal::inbox::Inbox;

pub fn main(common: &Common) -> Result<ExitCode> {
    let session = RunSession::find(common);
    if !session.as_ref().is_ok_and(|session| WriterLock::is_held(&session.run_dir))
        && common.run_dir.is_none()
        && farm::pause(common)?
    {
        return Ok(ExitCode::SUCCESS);
    }
    let session = session?;
    let state = session.read()?;
    if state.driven && WriterLock::is_held(&session.run_dir) {
        Inbox::of(&session.run_dir).send(&(Action::Pause, session.person()))?;
        terminal::note(&format!("It will pause when the work under way is saved. Then: {}", session.command("resume")));
    } else {
        terminal::note("This run is not running, so there is nothing to pause.");
    }
    if common.json {
        session.show(&state)?;
    }
    Ok(ExitCode::SUCCESS)
}
