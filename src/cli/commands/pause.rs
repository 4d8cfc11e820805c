//! `autocode pause`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::queue;
use crate::cli::global_options::GlobalOptions;
use crate::cli::job::find::FoundJob;
use crate::cli::job::folder::JobFolder;
use crate::cli::job::interface::Job;
use crate::cli::output::{self, terminal};
use crate::jobs::farm;
use crate::jobs::farm::rules::FarmRunState;
use crate::journal::database::WriterLock;
use crate::model::control::ControlRequest;

pub fn main(global: &GlobalOptions) -> Result<ExitCode> {
    if let Some(project) = global.project().ok().filter(|_| global.run_dir.is_none())
        && queue::pause(&project)?
    {
        if global.json {
            output::queue::show(global, &project)?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let found = FoundJob::find(global);
    let is_a_live_run = matches!(&found, Ok(FoundJob::Run(run)) if WriterLock::is_held(run.folder()));
    if global.run_dir.is_none() && !is_a_live_run && pause_farm_runs(global)? {
        return Ok(ExitCode::SUCCESS);
    }
    let mut found = found?;
    let job = found.job();
    if job.is_running()? {
        job.send(ControlRequest::Pause)?;
        terminal::note(&format!(
            "It will pause when the work under way is saved. Then: {}",
            job.command("resume")
        ));
    } else {
        terminal::note(&format!(
            "This {} is not running, so there is nothing to pause.",
            job.noun()
        ));
    }
    if global.json {
        job.show_stop()?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Stops all of the project's live farm runs. Returns false if it has none.
fn pause_farm_runs(global: &GlobalOptions) -> Result<bool> {
    let Ok(project) = global.project() else {
        return Ok(false);
    };
    let mut live = farm::folders::all(&project.home()?);
    live.retain(|folder| WriterLock::is_held(folder));
    if live.is_empty() {
        return Ok(false);
    }
    for folder in &live {
        JobFolder::<FarmRunState>::at(global, folder.clone()).send(ControlRequest::Pause)?;
    }
    terminal::note("`farm run` is stopping. To continue, give the same command again.");
    if global.json {
        terminal::json(&json!({"paused_job_lists": live}))?;
    }
    Ok(true)
}
