//! `autocode merge`

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::session::Session;
use super::{Common, terminal};
use crate::run::event::Step;
use crate::run::evidence::is_unproven;
use crate::run::input::Input;
use crate::run::status;
use crate::source::merge::{Landed, land};
use crate::source::workspace::Workspace;

pub fn main(common: &Common) -> Result<ExitCode> {
    let session = Session::find(common)?;
    let mut journal = session.open()?;
    let state = journal.state().clone();
    let (name, see) = (status::name(&state), session.command("status"));
    ensure!(state.step == Step::Complete, "Only a complete run can be merged, and this one is {name}.\nSee: {see}");
    ensure!(!state.is_studying(), "This run changed nothing, so there is nothing to merge.\nSee: {see}");
    let message = if state.merged {
        "This run is merged already.".to_owned()
    } else {
        let resume = session.command("resume");
        ensure!(
            session.is_unchanged(&state)?,
            "The result is stale: its source or evidence changed after it was checked.\nCheck it again: {resume}"
        );
        let label = if is_unproven(&state) { " (unproven)" } else { "" };
        match state.start.branch() {
            None => format!("This run worked in place, so its result{label} is in your checkout already."),
            Some(branch) => {
                let (commit, message) = match land(&session.repository, &state.start, &state.source)? {
                    Landed::Commit(commit) => {
                        (Some(commit.clone()), format!("Merged {branch}{label} as {commit:.12}."))
                    }
                    Landed::WorkingTree => (None, format!("Applied the run's change{label} to your working tree.")),
                };
                journal.submit(Input::Merged(commit))?;
                if state.completion.as_ref().is_some_and(|completion| completion.left_out().is_empty()) {
                    Workspace::of(&session.repository, &state.start).remove()?;
                }
                message
            }
        }
    };
    let state = journal.state().clone();
    drop(journal);
    if common.json {
        session.show(&state)?;
    } else {
        terminal::print(&message);
    }
    Ok(ExitCode::SUCCESS)
}
