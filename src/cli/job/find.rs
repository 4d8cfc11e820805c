//! Finds the job that a command means, whatever its kind.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::fix_result::FixBranchResult;
use super::folder::{JobFolder, has_a_supervisor};
use super::interface::Job;
use super::run::RunJob;
use crate::cli::global_options::GlobalOptions;
use crate::cli::invocation;
use crate::cli::session::RunSession;
use crate::host::fs::records;
use crate::jobs::farm;
use crate::jobs::farm::rules::FarmRunState;
use crate::jobs::fix::rules::machine::FixState;
use crate::jobs::investigate::rules::machine::InvestigationState;
use crate::jobs::investigate::work::service::{InvestigationService, LOCAL_OWNER};
use crate::jobs::run::store::run_list;
use crate::journal::database;
use crate::model::ids::some_of;

/// A job, with its kind.
pub enum FoundJob {
    Run(Box<RunJob>),
    Fix(Box<JobFolder<FixState>>),
    Investigation(Box<JobFolder<InvestigationState>>),
    Farm(Box<JobFolder<FarmRunState>>),
}

/// A job whose result can be merged or published.
pub enum JobWithAResult {
    Run(Box<RunSession>),
    Fix(Box<FixBranchResult>),
}

impl JobWithAResult {
    pub fn find(global: &GlobalOptions) -> Result<JobWithAResult> {
        Ok(match FoundJob::find(global)? {
            FoundJob::Run(job) => JobWithAResult::Run(job.session.into()),
            FoundJob::Fix(job) => JobWithAResult::Fix(FixBranchResult::of(*job)?.into()),
            mut other => bail!(
                "Only a run or a fix has a change to take. See: {}",
                other.job().command("status")
            ),
        })
    }
}

impl FoundJob {
    /// The job that `--run-dir` names. Without that it is the default run, and only in a project with no run another job.
    pub fn find(global: &GlobalOptions) -> Result<FoundJob> {
        find_with(global, || Ok(RunJob::new(RunSession::find(global)?, None)))
    }

    /// The same, for a command that cannot be undone. It guesses among no jobs but runs.
    pub fn find_for_certain(global: &GlobalOptions) -> Result<FoundJob> {
        let mut found = FoundJob::find(global)?;
        if global.run_dir.is_some() || matches!(found, FoundJob::Run(_)) {
            return Ok(found);
        }
        let mut candidates = other_folders(global);
        if has_a_supervisor(found.job().folder()) {
            candidates.retain(|folder| has_a_supervisor(folder));
        }
        let names: Vec<_> = candidates.iter().map(|folder| folder.display().to_string()).collect();
        ensure!(
            names.len() <= 1,
            "Nothing was changed, since this could mean several jobs: {}\nName one with --run-dir.",
            some_of(&names)
        );
        Ok(found)
    }

    /// The same as `find`, for a command that changes nothing. It reads a run's journal only once.
    pub fn find_to_read(global: &GlobalOptions) -> Result<FoundJob> {
        find_with(global, || {
            let (session, state) = RunSession::look(global)?;
            Ok(RunJob::new(session, Some(state)))
        })
    }

    pub fn job(&mut self) -> &mut dyn Job {
        match self {
            FoundJob::Run(job) => job.as_mut(),
            FoundJob::Fix(job) => job.as_mut(),
            FoundJob::Investigation(job) => job.as_mut(),
            FoundJob::Farm(job) => job.as_mut(),
        }
    }

    /// The job in this folder, if there is one and it is not a run.
    pub fn other_than_a_run(global: &GlobalOptions, folder: &Path) -> Option<FoundJob> {
        let folder = folder.canonicalize().ok()?;
        if !database::file(&folder).exists() || is_among_runs(&folder) {
            return None;
        }
        if let Some(job) = JobFolder::recognise(global, &folder) {
            return Some(FoundJob::Fix(Box::new(job)));
        }
        if let Some(job) = JobFolder::recognise(global, &folder) {
            return Some(FoundJob::Investigation(Box::new(job)));
        }
        JobFolder::recognise(global, &folder).map(|job| FoundJob::Farm(Box::new(job)))
    }
}

fn find_with(global: &GlobalOptions, find_run: impl FnOnce() -> Result<RunJob>) -> Result<FoundJob> {
    if let Some(folder) = &global.run_dir
        && let Some(job) = FoundJob::other_than_a_run(global, folder)
    {
        return Ok(job);
    }
    let no_run = match find_run() {
        Ok(run) => return Ok(FoundJob::Run(Box::new(run))),
        Err(error) => error,
    };
    let folder = match &global.run_dir {
        Some(id) => other_folders(global)
            .into_iter()
            .find(|folder| folder.file_name() == Some(id.as_os_str())),
        None if has_runs(global) => None,
        None => default_folder(other_folders(global)),
    };
    folder
        .and_then(|folder| FoundJob::other_than_a_run(global, &folder))
        .ok_or(no_run)
}

/// The place tells a run from the other kinds without a look at its journal.
fn is_among_runs(folder: &Path) -> bool {
    folder.parent().is_some_and(|parent| parent.ends_with("runs")) && records::checkout_of(folder).is_some()
}

fn has_runs(global: &GlobalOptions) -> bool {
    global
        .project()
        .is_ok_and(|project| run_list::all(&project.runs()).next().is_some())
}

/// The folders of the project's fixes, farm runs and investigations, the one that was written to last first.
fn other_folders(global: &GlobalOptions) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Ok(project) = global.project()
        && let Ok(home) = project.home()
    {
        folders.extend(farm::folders::all(&home));
        folders.extend(invocation::job_folders(Path::new(&home)));
    }
    if let Ok(root) = global.project_or_folder()
        && let Ok(service) = InvestigationService::open(&root, LOCAL_OWNER)
    {
        folders.extend(service.job_folders());
    }
    folders.retain(|folder| database::file(folder).exists());
    folders.sort();
    folders.dedup();
    folders.sort_by_cached_key(|folder| {
        let written = folder
            .join(database::LENGTH)
            .metadata()
            .or_else(|_| database::file(folder).metadata());
        std::cmp::Reverse(written.and_then(|file| file.modified()).ok())
    });
    folders
}

/// The newest job that is alive, or else the newest.
fn default_folder(newest_first: Vec<PathBuf>) -> Option<PathBuf> {
    newest_first
        .iter()
        .find(|folder| has_a_supervisor(folder))
        .or(newest_first.first())
        .cloned()
}
