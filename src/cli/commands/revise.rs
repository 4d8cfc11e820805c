//! `autocode revise`

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use jiff::Timestamp;

use crate::cli::Common;
use crate::cli::options::goal_file;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::host::fs::files;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{Action, RevisionRequest};
use crate::jobs::run::rules::types::input::Input;
use crate::journal::database::WriterLock;
use crate::journal::inbox::Inbox;
use crate::model::machine::Machine;

#[derive(Args)]
#[group(id = "revision", required = true, multiple = false)]
pub struct Arguments {
    /// What the Planner should change
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub feedback: Option<String>,
    /// A whole plan, in the form of `contract` in `status --json`
    #[arg(long, value_name = "FILE")]
    pub goal_file: Option<PathBuf>,
}

impl Arguments {
    pub fn into_action(self, state: &RunState) -> Result<Option<Action>> {
        let goal = self.goal_file.map(|path| goal_file::read(&path, state)).transpose()?;
        Ok(self
            .feedback
            .map(RevisionRequest::Feedback)
            .or(goal.map(|goal| RevisionRequest::Goal(goal.into())))
            .map(Action::Revise))
    }
}

pub fn main(common: &Common, arguments: Arguments) -> Result<ExitCode> {
    let session = RunSession::find(common)?;
    match arguments.into_action(&session.read()?)? {
        Some(action) if !send_if_live(&session, &action)? => session.act_and_continue(action),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// True once a live run has journalled the revision. False if there is no such run to take it.
pub fn send_if_live(session: &RunSession, action: &Action) -> Result<bool> {
    let (state, is_live) = (session.read()?, || WriterLock::is_held(&session.run_dir));
    if !state.driven || !is_live() {
        return Ok(false);
    }
    // The supervisor has nobody to tell of a refusal.
    let refusal = state.decide(Timestamp::now(), Input::Act(action.clone(), session.person())).err();
    refusal.map_or(Ok(()), |refusal| Err(anyhow!("{refusal}\nNothing was changed.")))?;
    let letter = Inbox::of(&session.run_dir).send(&(action, session.person()))?;
    while letter.exists() && is_live() {
        sleep(Duration::from_millis(10));
    }
    if letter.exists() {
        return files::remove(&letter).map(|()| false);
    }
    terminal::note("The run will take this up when the work under way is saved.");
    if session.common.json {
        session.show(&session.read()?)?;
    }
    Ok(true)
}
