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
use crate::jobs::investigate::rules::machine::InvestigationState;
use crate::jobs::investigate::work::service::{InvestigationService, LOCAL_OWNER};
use crate::model::control::ControlRequest;
use lookup::{InvestigationIdArgument, find_workflow};
pub use process::resume;
use show::show;

// The arguments of `autocode investigate`.
#[derive(Args)]
pub struct InvestigateArguments {
    /// Whose policies, runs and jobs these are
    #[arg(long, global = true, value_name = "NAME", default_value = LOCAL_OWNER)]
    owner: String,
    #[command(subcommand)]
    command: InvestigateCommand,
}

#[derive(Subcommand)]
enum InvestigateCommand {
    /// Watch an investigation offline, with a scripted engine and real calculations
    Demo,
    /// Show or change a workflow's standing policy
    Policy(policy::InvestigatePolicyArguments),
    /// Execute a workflow, and investigate its result if its policy says so
    Run(process::InvestigateRunArguments),
    /// Investigate a run that is already sealed
    Start(process::InvestigateStartArguments),
    /// List the jobs, of one workflow or of all
    List { workflow: Option<String> },
    /// Show a job
    Show(InvestigationIdArgument),
    /// Stop a job once its step is saved
    Pause(InvestigationIdArgument),
    /// Continue a job that is paused, interrupted or queued
    Resume(InvestigationIdArgument),
    /// End a job for good, and keep its record
    Cancel(InvestigationIdArgument),
    /// Write a job's reports and its archive, or verify an archive
    Export(export::InvestigateExportArguments),
    /// Print the verified bytes of one of a job's artifacts
    Artifact { job: String, path: String },
    /// Remove a job that has ended, or a run that no job depends on
    Delete { id: String },
}

pub fn main(global: &GlobalOptions, InvestigateArguments { owner, command }: InvestigateArguments) -> Result<ExitCode> {
    let drives = matches!(
        command,
        InvestigateCommand::Run(_) | InvestigateCommand::Start(_) | InvestigateCommand::Resume(_)
    );
    ensure!(
        drives || !global.detach,
        "--detach goes with investigate run, start or resume."
    );
    let service = InvestigationService::open(&global.project_or_folder()?, &owner)?;
    match command {
        InvestigateCommand::Demo => return demo::main(global),
        InvestigateCommand::Run(arguments) => return process::run(global, service, arguments),
        InvestigateCommand::Start(arguments) => return process::start(global, service, arguments),
        InvestigateCommand::Resume(named) => {
            let id = named.find(&service)?.id;
            return process::resume_job(global, service, &id);
        }
        InvestigateCommand::Policy(arguments) => policy::main(global, &service, arguments)?,
        InvestigateCommand::Export(arguments) => export::main(global, &service, arguments)?,
        InvestigateCommand::Show(named) => show(global, &named.find(&service)?)?,
        InvestigateCommand::Pause(named) => stop(global, &service, &named, ControlRequest::Pause)?,
        InvestigateCommand::Cancel(named) => stop(global, &service, &named, ControlRequest::Cancel)?,
        InvestigateCommand::Artifact { job, path } => {
            std::io::stdout().write_all(&service.artifact(&service.get(&job)?, &path)?)?
        }
        InvestigateCommand::Delete { id } => {
            service.delete(&id)?;
            global.tell(&json!({"deleted": id}), || format!("Deleted {id}."))?;
        }
        InvestigateCommand::List { workflow } => {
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
fn stop(
    global: &GlobalOptions,
    service: &InvestigationService,
    named: &InvestigationIdArgument,
    control: ControlRequest,
) -> Result<()> {
    let id = named.find(service)?.id;
    let mut job = JobFolder::<InvestigationState>::at(global, service.job_folder(&id)?);
    stop_and_wait(&mut job, control)?;
    show(global, &job.read()?.job)
}
