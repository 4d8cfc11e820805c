//! `autocode queue`

mod add;
mod flags;
pub mod run;
mod sitting;
pub mod turn;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Subcommand;

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::{self, terminal};
use crate::cli::session::RunSession;
use crate::git::repository::Repository;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::queue::rules::types::{QueueInput, QueueStop};
use crate::jobs::queue::store;
use crate::jobs::run::rules::types::action::PersonAction;
use crate::journal::database;
use crate::model::ids::{RunId, TaskId};

// The subcommands of `autocode queue`.
#[derive(Subcommand)]
pub enum QueueSubcommand {
    /// Add a task, or every open issue that has a label
    Add(add::QueueAddArguments),
    /// Plan every task, and then build those that are approved. Giving it again continues
    Run(Box<run::QueueRunArguments>),
    /// Show what has landed, what needs a decision, what waits, and what it has cost
    Status,
    /// Stop the queue, once its runs' paid work is saved
    Pause,
    /// Take a task out. Its run is kept, as an ordinary one
    Remove { id: TaskId },
    /// Take out the tasks that have landed or were cancelled, so that their cost no longer counts
    Clear,
}

pub fn main(global: &GlobalOptions, subcommand: QueueSubcommand) -> Result<ExitCode> {
    ensure!(
        global.run_dir.is_none() && !global.pause_after_stage,
        "--run-dir and --pause-after-stage are for one run. Leave them out."
    );
    let repository = global.project()?;
    match subcommand {
        QueueSubcommand::Add(arguments) => return add::main(global, &repository, arguments),
        QueueSubcommand::Run(arguments) => return run::main(global, &repository, *arguments),
        QueueSubcommand::Status => {}
        QueueSubcommand::Pause => {
            if !pause(&repository)? {
                terminal::note("The queue is not running, so there is nothing to pause.");
            }
        }
        QueueSubcommand::Remove { id } => remove(global, &repository, id)?,
        QueueSubcommand::Clear => store::change(&QueueFolder::of(&repository), |_| Ok(QueueInput::Clear))?,
    }
    output::queue::show(global, &repository)?;
    Ok(ExitCode::SUCCESS)
}

/// Returns false if the queue is not at work.
pub fn pause(repository: &Repository) -> Result<bool> {
    let folder = QueueFolder::of(repository);
    if !folder.has_a_supervisor() {
        return Ok(false);
    }
    store::change(&folder, |_| Ok(QueueInput::Stop(QueueStop::Gently)))?;
    terminal::note("The queue will pause when the work under way is saved. Then: autocode queue run");
    Ok(true)
}

fn remove(global: &GlobalOptions, repository: &Repository, id: TaskId) -> Result<()> {
    let folder = QueueFolder::of(repository);
    let run_id = store::read(&folder)?
        .tasks
        .get(&id)
        .and_then(|task| task.run_id.clone());
    store::change(&folder, |_| Ok(QueueInput::Remove(id)))?;
    // A supervisor may have given it a turn meanwhile.
    ensure!(
        !store::read(&folder)?.tasks.contains_key(&id),
        "{id} is being worked on. Stop that first: autocode queue pause"
    );
    terminal::note(&format!("Removed {id}."));
    if let Some(run_id) = run_id
        && let Err(error) = release(global, repository, &run_id)
    {
        terminal::warn(&format!("{error:#}"));
    }
    Ok(())
}

fn release(global: &GlobalOptions, repository: &Repository, run_id: &RunId) -> Result<()> {
    let run_dir = repository.runs().find(&run_id.0);
    if !database::file(&run_dir).exists() {
        return Ok(());
    }
    let session = RunSession::at(global, repository.clone(), run_dir);
    let mut journal = session.open()?;
    if !journal.state().is_finished() {
        session.act(&mut journal, PersonAction::LeaveTheQueue)?;
        terminal::note(&format!(
            "Its run is kept. To end that too: {}",
            session.command("cancel")
        ));
    }
    Ok(())
}
