//! `autocode restore`

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::git::workspace::Workspace;
use crate::host::fs::files;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::PersonAction;

// The arguments of `autocode restore`.
#[derive(Args)]
pub struct RestoreArguments {
    /// `start`, an accepted milestone such as M1, or a Builder's attempt. With none, the checkpoints are listed
    pub checkpoint: Option<String>,
}

pub fn main(global: &GlobalOptions, arguments: RestoreArguments) -> Result<ExitCode> {
    let session = RunSession::find(global)?;
    let Some(name) = arguments.checkpoint else {
        let state = session.read()?;
        let document = json!({"run_id": state.start.run_id, "checkpoints": state.restore_points});
        global.tell(&document, || listing(&state))?;
        return Ok(ExitCode::SUCCESS);
    };
    let mut journal = session.open()?;
    let before = journal.state().source().clone();
    let workspace = Workspace::of(&session.repository, &journal.state().start.workspace());
    ensure!(
        journal.state().running().is_some() || workspace.is_at(&before)?,
        "The run's source has edits that it has not saved, and going back could lose them.\n\
         Undo them, or have the run take them in first: {}",
        session.command("resume")
    );
    session.act(&mut journal, PersonAction::Restore(name))?;
    // A Builder that went on in its session would remember the work that is being undone.
    files::remove(&workspace.sessions_folder())?;
    let state = session.drive(journal)?;
    let exit_code = session.show(&state)?;
    if state.restoring.is_some() {
        return Ok(exit_code);
    }
    let [now, undone] = [&state.source().commit, &before.commit];
    terminal::note(&format!("What was undone is kept: git diff {now:.12} {undone:.12}"));
    Ok(ExitCode::SUCCESS)
}

fn listing(state: &RunState) -> String {
    if state.restore_points.is_empty() {
        return "This run has no checkpoint until its plan is approved.".to_owned();
    }
    let mut text = String::new();
    for point in &state.restore_points {
        let meaning = match &point.milestone_id {
            None => "before any Builder".to_owned(),
            Some(id) if point.accepted => format!("{id} as it was accepted"),
            Some(id) => format!("{id} as this attempt left it"),
        };
        text += &format!("{:18} {:.12}  {meaning}\n", point.name, point.source.commit);
    }
    terminal::plain(&text)
}
