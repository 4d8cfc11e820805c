//! `autocode investigate`

pub mod demo;
mod export;
mod policy;
mod process;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;

use crate::cli::output::{self, terminal};
use crate::cli::{Common, STOPPED};
use crate::git::repository::Repository;
use crate::jobs::investigate::rules::job::{InvestigationJob, JobStatus};
use crate::jobs::investigate::work::service::{InvestigationService, LOCAL_OWNER, NotFound};
use crate::jobs::investigate::work::workflow::{self, ScienceWorkflow};
pub use process::{SUBCOMMAND, supervise};

#[derive(Args)]
pub struct Arguments {
    /// Whose policies, runs and jobs these are
    #[arg(long, global = true, value_name = "NAME", default_value = LOCAL_OWNER)]
    owner: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct Which {
    /// [default: the newest]
    #[arg(value_name = "JOB")]
    id: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Watch an investigation offline, with a scripted engine and real calculations
    Demo,
    /// Show or change a workflow's standing policy
    Policy(policy::Arguments),
    /// Execute a workflow, and investigate its result if its policy says so
    Run(process::RunArguments),
    /// Investigate a run that is already sealed
    Start(process::StartArguments),
    /// List the jobs, of one workflow or of all
    List { workflow: Option<String> },
    /// Show a job
    Show(Which),
    /// Stop a job once its step is saved
    Pause(Which),
    /// Continue a job that is paused, interrupted or queued
    Resume(Which),
    /// End a job for good, and keep its record
    Cancel(Which),
    /// Write a job's reports and its archive, or verify an archive
    Export(export::Arguments),
    /// Print the verified bytes of one of a job's artifacts
    Artifact { job: String, path: String },
    /// Remove a job that has ended, or a run that no job depends on
    Delete { id: String },
}

pub fn main(common: &Common, Arguments { owner, command }: Arguments) -> Result<ExitCode> {
    let drives = matches!(command, Command::Run(_) | Command::Start(_) | Command::Resume(_));
    ensure!(drives || !common.detach, "--detach goes with investigate run, start or resume.");
    // A workflow needs no repository.
    let here = common.workspace.clone().map_or_else(std::env::current_dir, Ok)?;
    let root = Repository::around(&here).map_or(here, |repository| repository.root);
    let service = InvestigationService::open(&root, &owner)?;
    match command {
        Command::Demo => return demo::main(common),
        Command::Run(arguments) => return process::run(common, service, arguments),
        Command::Start(arguments) => return process::start(common, service, arguments),
        Command::Resume(which) => {
            return which.find(&service).and_then(|job| process::carry_on(common, service, &job.id));
        }
        Command::Policy(arguments) => policy::main(common, &service, arguments)?,
        Command::Export(arguments) => export::main(common, &service, arguments)?,
        Command::Show(which) => show(common, &which.find(&service)?)?,
        Command::Pause(which) => show(common, &service.stop(&which.find(&service)?.id, JobStatus::Paused)?)?,
        Command::Cancel(which) => show(common, &service.stop(&which.find(&service)?.id, JobStatus::Cancelled)?)?,
        Command::Artifact { job, path } => {
            std::io::stdout().write_all(&service.artifact(&service.get(&job)?, &path)?)?
        }
        Command::Delete { id } => {
            service.delete(&id)?;
            common.tell(&json!({"deleted": id}), || format!("Deleted {id}."))?;
        }
        Command::List { workflow } => {
            let id = workflow.map(|name| find_workflow(&service, &name).map(|found| found.id)).transpose()?;
            let jobs = service.list(id.as_deref())?;
            common.tell(&json!({"jobs": jobs}), || output::investigation::list(&jobs))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Which {
    fn find(&self, service: &InvestigationService) -> Result<InvestigationJob> {
        match &self.id {
            Some(id) => service.get(id),
            None => {
                service.list(None)?.into_iter().next().context("There is no job yet. Try: autocode investigate demo")
            }
        }
    }
}

/// A folder, or the id of one of the project's own.
fn find_workflow(service: &InvestigationService, name: &str) -> Result<ScienceWorkflow> {
    let own = || service.workflows().into_iter().find(|(id, _)| id == name).map(|(_, folder)| folder);
    let folder = Some(PathBuf::from(name))
        .filter(|folder: &PathBuf| Path::new(folder).join(workflow::FILE).exists())
        .or_else(own);
    ScienceWorkflow::read(
        &folder.ok_or(NotFound("workflow")).with_context(|| format!("{name} has no {}", workflow::FILE))?,
    )
}

fn show(common: &Common, job: &InvestigationJob) -> Result<()> {
    if common.json {
        return terminal::json(job);
    }
    let workspace = common
        .workspace
        .as_ref()
        .map(|root| format!(" --workspace {}", shlex::try_quote(&root.to_string_lossy()).unwrap_or_default()));
    let owner = (job.owner != LOCAL_OWNER).then(|| format!(" --owner {}", job.owner));
    terminal::print(&output::investigation::job(job, &[workspace, owner].into_iter().flatten().collect::<String>()));
    Ok(())
}

fn exit_code(job: &InvestigationJob) -> ExitCode {
    if job.status == JobStatus::Complete { ExitCode::SUCCESS } else { STOPPED.into() }
}
