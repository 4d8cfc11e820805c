//! `autocode investigate`

pub mod demo;
mod export;
mod lookup;
mod policy;
mod process;
mod show;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;

use crate::cli::global_options::GlobalOptions;
use crate::cli::job::control::stop_and_wait;
use crate::cli::job::folder::JobFolder;
use crate::cli::output;
use crate::jobs::investigate::rules::machine::Investigation;
use crate::jobs::investigate::work::service::{InvestigationService, LOCAL_OWNER};
use crate::model::control::Control;
use lookup::{JobArgument, find_workflow};
pub use process::resume;
use show::show;

// The arguments of `autocode investigate`.
#[derive(Args)]
pub struct Arguments {
    /// Whose policies, runs and jobs these are
    #[arg(long, global = true, value_name = "NAME", default_value = LOCAL_OWNER)]
    owner: String,
    #[command(subcommand)]
    command: Command,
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
    Show(JobArgument),
    /// Stop a job once its step is saved
    Pause(JobArgument),
    /// Continue a job that is paused, interrupted or queued
    Resume(JobArgument),
    /// End a job for good, and keep its record
    Cancel(JobArgument),
    /// Write a job's reports and its archive, or verify an archive
    Export(export::Arguments),
    /// Print the verified bytes of one of a job's artifacts
    Artifact { job: String, path: String },
    /// Remove a job that has ended, or a run that no job depends on
    Delete { id: String },
}

pub fn main(global: &GlobalOptions, Arguments { owner, command }: Arguments) -> Result<ExitCode> {
    let drives = matches!(command, Command::Run(_) | Command::Start(_) | Command::Resume(_));
    ensure!(
        drives || !global.detach,
        "--detach goes with investigate run, start or resume."
    );
    let service = InvestigationService::open(&global.project_or_folder()?, &owner)?;
    match command {
        Command::Demo => return demo::main(global),
        Command::Run(arguments) => return process::run(global, service, arguments),
        Command::Start(arguments) => return process::start(global, service, arguments),
        Command::Resume(named) => {
            let id = named.find(&service)?.id;
            return process::resume_job(global, service, &id);
        }
        Command::Policy(arguments) => policy::main(global, &service, arguments)?,
        Command::Export(arguments) => export::main(global, &service, arguments)?,
        Command::Show(named) => show(global, &named.find(&service)?)?,
        Command::Pause(named) => stop(global, &service, &named, Control::Pause)?,
        Command::Cancel(named) => stop(global, &service, &named, Control::Cancel)?,
        Command::Artifact { job, path } => {
            std::io::stdout().write_all(&service.artifact(&service.get(&job)?, &path)?)?
        }
        Command::Delete { id } => {
            service.delete(&id)?;
            global.tell(&json!({"deleted": id}), || format!("Deleted {id}."))?;
        }
        Command::List { workflow } => {
            let id = match workflow {
                Some(name) => Some(find_workflow(&service, &name)?.id),
                None => None,
            };
            let jobs = service.list(id.as_deref())?;
            global.tell(&json!({"jobs": jobs}), || output::investigation::list(&jobs))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Pauses or cancels a job, and shows it once it has stopped.
fn stop(global: &GlobalOptions, service: &InvestigationService, named: &JobArgument, control: Control) -> Result<()> {
    let id = named.find(service)?.id;
    let mut job = JobFolder::<Investigation>::at(global, service.job_folder(&id)?);
    stop_and_wait(&mut job, control)?;
    show(global, &job.read()?.job)
}
