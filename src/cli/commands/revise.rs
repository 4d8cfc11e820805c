//! `autocode revise`

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use jiff::Timestamp;

use super::continuation::ContinuationFlags;
use crate::cli::global_options::GlobalOptions;
use crate::cli::options::goal_file;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::host::fs::files;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{PersonAction, PlanRevisionRequest};
use crate::jobs::run::rules::types::input::RunInput;
use crate::journal::database::WriterLock;
use crate::journal::inbox::Inbox;
use crate::model::machine::Machine;

// The arguments of `autocode revise`.
#[derive(Args)]
#[group(id = "revision", required = true, multiple = false)]
pub struct ReviseArguments {
    /// What the Planner should change
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub feedback: Option<String>,
    /// A whole plan, in the form of `contract` in `status --json`
    #[arg(long, value_name = "FILE")]
    pub goal_file: Option<PathBuf>,
}

impl ReviseArguments {
    pub fn into_action(self, state: &RunState) -> Result<Option<PersonAction>> {
        let request = match (self.feedback, self.goal_file) {
            (Some(feedback), _) => PlanRevisionRequest::Feedback(feedback),
            (None, Some(path)) => PlanRevisionRequest::Goal(goal_file::read(&path, state)?.into()),
            (None, None) => return Ok(None),
        };
        Ok(Some(PersonAction::Revise(request)))
    }
}

pub fn main(global: &GlobalOptions, arguments: ReviseArguments, flags: ContinuationFlags) -> Result<ExitCode> {
    let session = RunSession::find(global)?;
    let state = session.read()?;
    let Some(action) = arguments.into_action(&state)? else {
        return Ok(ExitCode::SUCCESS);
    };
    // The revision is one argument, and any other is an option of `resume`.
    let has_options = global.own_arguments.len() > 1;
    ensure!(
        !(has_options && state.driven && WriterLock::is_held(&session.run_dir)),
        "A live run takes a revision, and no other option. Nothing was changed.\nPause it first: {}",
        session.command("pause")
    );
    if send_if_live(&session, &action)? {
        return Ok(ExitCode::SUCCESS);
    }
    flags.continue_run(&session, action)
}

/// Returns true once a live run has journalled the revision, and false if there is no such run to take it.
pub fn send_if_live(session: &RunSession, action: &PersonAction) -> Result<bool> {
    let state = session.read()?;
    let is_live = || WriterLock::is_held(&session.run_dir);
    if !state.driven || !is_live() {
        return Ok(false);
    }
    // The supervisor has nobody to tell of a refusal.
    if let Err(refusal) = state.decide(Timestamp::now(), RunInput::Act(action.clone(), session.person())) {
        bail!("{refusal}\nNothing was changed.");
    }
    let message_file = Inbox::of(&session.run_dir).send(&(action, session.person()))?;
    while message_file.exists() && is_live() {
        sleep(Duration::from_millis(10));
    }
    if message_file.exists() {
        files::remove(&message_file)?;
        return Ok(false);
    }
    terminal::note("The run will take this up when the work under way is saved.");
    if session.global.json {
        session.show(&session.read()?)?;
    }
    Ok(true)
}
