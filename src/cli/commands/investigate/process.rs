//! `autocode investigate run`, `start` and `resume`: the commands that drive a job.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::lookup::find_workflow;
use super::show::{exit_code, show};
use crate::actors;
use crate::cli::detach::{DetachHandshake, DetachRequest};
use crate::cli::global_options::GlobalOptions;
use crate::cli::job::folder::JobFolder;
use crate::cli::job::interface::Job;
use crate::cli::options::engine_flags::EngineFlags;
use crate::cli::options::sandbox_flags::{EngineSandboxHelp, SandboxFlags};
use crate::cli::options::{RunOptions, config, settle};
use crate::cli::output;
use crate::cli::output::terminal::{self, BAD, DIM, line, styled};
use crate::host::fs::records;
use crate::host::process::signals;
use crate::jobs::investigate::rules::job::{InvestigationRecord, ScienceWorkflowRun};
use crate::jobs::investigate::rules::machine::{InvestigationEvent, InvestigationState};
use crate::jobs::investigate::work::context::InvestigationContext;
use crate::jobs::investigate::work::service::InvestigationService;
use crate::jobs::investigate::work::workflow::ScienceWorkflow;
use crate::journal::database::{Journal, JournalFollower, WriterLock};
use crate::model::machine::Machine;
use crate::model::settings::Settings;

#[derive(Args)]
struct InvestigatorFlags {
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    sandbox: SandboxFlags<EngineSandboxHelp>,
}

// The arguments of `autocode investigate run`.
#[derive(Args)]
pub struct InvestigateRunArguments {
    /// Its folder, or its id
    workflow: String,
    /// Another value for one of its parameters (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    param: Vec<(String, String)>,
    #[command(flatten)]
    engine: InvestigatorFlags,
}

// The arguments of `autocode investigate start`.
#[derive(Args)]
pub struct InvestigateStartArguments {
    run_id: String,
    #[command(flatten)]
    engine: InvestigatorFlags,
}

pub fn pair(text: &str) -> Result<(String, String)> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().to_owned(), value.to_owned()))
        .context("write it as NAME=VALUE")
}

impl InvestigatorFlags {
    fn settings(self, root: &Path) -> Result<Settings> {
        let mut flags = self.engine.onto(RunOptions::default());
        flags.sandbox = self.sandbox.into_run_flags();
        let mut settings = flags.apply_over(config::saved(root)?, root)?;
        let mut route = settings.investigator_route();
        settle(&mut route, "--effort")?;
        settings.set_investigator_route(route);
        // An investigator runs none of the project's code.
        settings.services.clear();
        Ok(settings)
    }
}

pub fn execute(
    service: &InvestigationService,
    workflow: &ScienceWorkflow,
    parameters: Vec<(String, String)>,
) -> Result<ScienceWorkflowRun> {
    let (cancel_token, _listening) = signals::cancel_token()?;
    terminal::note(&output::said(
        "runner",
        &styled(DIM, format!("executing {}", workflow.id)),
    ));
    let changes = parameters
        .into_iter()
        .map(|(name, text)| (name, serde_json::from_str(&text).unwrap_or(text.into())));
    service.execute(workflow, changes.collect(), &cancel_token)
}

pub fn run(
    global: &GlobalOptions,
    service: InvestigationService,
    arguments: InvestigateRunArguments,
) -> Result<ExitCode> {
    let workflow = find_workflow(&service, &arguments.workflow)?;
    let delegates = service.policy(&workflow.id)?.policy.delegates();
    // A missing engine is named before a long computation, and not after it.
    let settings = if delegates {
        Some(arguments.engine.settings(&service.root)?)
    } else {
        None
    };
    let run = execute(&service, &workflow, arguments.param)?;
    let still_delegates = service.policy(&workflow.id)?.policy.delegates();
    if still_delegates && let Some(settings) = settings {
        let job = service.enqueue(&run.report_id, settings, None)?;
        return resume_job(global, service, &job.id);
    }
    global.tell(&json!({"id": null, "run_id": run.report_id, "context": run}), || {
        output::investigation::uninvestigated(&arguments.workflow, &run)
    })?;
    Ok(ExitCode::SUCCESS)
}

pub fn start(
    global: &GlobalOptions,
    service: InvestigationService,
    arguments: InvestigateStartArguments,
) -> Result<ExitCode> {
    service.run(&arguments.run_id)?;
    let job = service.enqueue(&arguments.run_id, arguments.engine.settings(&service.root)?, None)?;
    resume_job(global, service, &job.id)
}

/// Continues the job in a folder, for whichever owner and project it belongs to.
pub fn resume(global: &GlobalOptions, mut job: JobFolder<InvestigationState>) -> Result<ExitCode> {
    let root = project_of(job.folder()).context("This investigation is not among the records of a project.")?;
    let record = &job.read()?.job;
    resume_job(global, InvestigationService::open(&root, &record.owner)?, &record.id)
}

/// A project that is no repository keeps its records in its own `.autocode`.
fn project_of(job_folder: &Path) -> Option<PathBuf> {
    let records = job_folder
        .ancestors()
        .find(|folder| folder.ends_with(".autocode/investigations"));
    match records {
        Some(records) => Some(records.parent()?.parent()?.to_owned()),
        None => records::checkout_of(job_folder),
    }
}

pub fn resume_job(global: &GlobalOptions, service: InvestigationService, id: &str) -> Result<ExitCode> {
    if !global.detach {
        let job = drive(service, id)?;
        show(global, &job)?;
        return Ok(exit_code(&job));
    }
    // A job that is running or has ended is refused here, where the refusal needs no advice to try again.
    open(&service, id)?
        .state()
        .decide(Timestamp::now(), InvestigationEvent::Began)?;
    let job = JobFolder::<InvestigationState>::at(global, service.job_folder(id)?);
    DetachRequest::new(global, &service.root, job.folder(), None).start_copy(job.noun(), || job.command("resume"))?;
    show(global, &service.get(id)?)?;
    Ok(ExitCode::SUCCESS)
}

fn open(service: &InvestigationService, id: &str) -> Result<Journal<InvestigationState>> {
    let lock = WriterLock::try_take(&service.job_folder(id)?)?.context("This job is running already.")?;
    Journal::open(lock, None)
}

/// Takes the job to its next stop.
pub fn drive(service: InvestigationService, id: &str) -> Result<InvestigationRecord> {
    let mut journal = open(&service, id)?;
    let context = InvestigationContext::open(service, &journal.state().job)?;
    journal.follow(Box::new(DetachHandshake));
    journal.submit(InvestigationEvent::Began)?;
    journal.follow(Box::new(InvestigationStepPrinter));
    Ok(actors::investigation::supervise(journal, context)?.job)
}

/// Prints a line for each step, on stderr.
struct InvestigationStepPrinter;

impl JournalFollower<InvestigationState> for InvestigationStepPrinter {
    fn applied(&mut self, _: Timestamp, event: &InvestigationEvent, state: &InvestigationState) {
        let (who, what, error) = match (event, state.job.decisions.last()) {
            (InvestigationEvent::Executed(_), Some(step)) => {
                (step.tool.as_str(), step.arguments.as_str(), step.error.as_ref())
            }
            (InvestigationEvent::Asked { calls: Err(why), .. }, _) => ("Investigator", "", Some(why)),
            _ => return,
        };
        let text = match error {
            Some(why) => styled(BAD, line(why, 200)),
            None => styled(DIM, line(what, 76)),
        };
        terminal::note(&output::said(who, &text));
    }
}
