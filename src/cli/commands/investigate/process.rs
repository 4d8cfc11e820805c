//! `autocode investigate run`, `start` and `resume`: the commands that drive a job.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::{exit_code, find_workflow, show};
use crate::actors;
use crate::cli::options::engine_flags::EngineFlags;
use crate::cli::options::{Options, config, settle};
use crate::cli::output::terminal::{self, BAD, DIM, line, styled};
use crate::cli::output::{self};
use crate::cli::{Common, detach};
use crate::host::process::{self_exec, signals};
use crate::jobs::investigate::rules::job::{InvestigationJob, WorkflowRun};
use crate::jobs::investigate::rules::machine::{Event, Investigation};
use crate::jobs::investigate::work::context::InvestigationContext;
use crate::jobs::investigate::work::service::InvestigationService;
use crate::jobs::investigate::work::workflow::ScienceWorkflow;
use crate::journal::database::{Journal, JournalFollower, WriterLock};
use crate::journal::folders;
use crate::model::settings::Settings;

pub const SUBCOMMAND: &str = "__investigate";

#[derive(Args)]
struct Investigator {
    #[command(flatten)]
    engine: EngineFlags,
    /// A variable that the engine may see although it looks like a credential (repeatable)
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<String>,
    /// A file or folder that the engine may read (repeatable)
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// A file or folder that the engine may write to (repeatable)
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<PathBuf>,
}

#[derive(Args)]
pub struct RunArguments {
    /// Its folder, or its id
    workflow: String,
    /// Another value for one of its parameters (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    param: Vec<(String, String)>,
    #[command(flatten)]
    engine: Investigator,
}

#[derive(Args)]
pub struct StartArguments {
    run_id: String,
    #[command(flatten)]
    engine: Investigator,
}

pub fn pair(text: &str) -> Result<(String, String)> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().to_owned(), value.to_owned()))
        .context("write it as NAME=VALUE")
}

impl Investigator {
    fn settings(self, root: &Path) -> Result<Settings> {
        let mut flags = self.engine.onto(Options::default());
        (flags.allow_read, flags.allow_write, flags.pass_env) = (self.allow_read, self.allow_write, self.pass_env);
        let mut settings = flags.lay_over(config::saved(root)?, root)?;
        let mut route = settings.investigator_route();
        settle(&mut route, "--effort")?;
        settings.set_investigator_route(route);
        Ok(settings)
    }
}

pub fn execute(
    service: &InvestigationService,
    workflow: &ScienceWorkflow,
    parameters: Vec<(String, String)>,
) -> Result<WorkflowRun> {
    let (cancel_token, _listening) = signals::cancel_token()?;
    terminal::note(&output::said("runner", &styled(DIM, format!("executing {}", workflow.id))));
    let changes = parameters.into_iter().map(|(name, text)| (name, serde_json::from_str(&text).unwrap_or(text.into())));
    service.execute(workflow, changes.collect(), &cancel_token)
}

pub fn run(common: &Common, service: InvestigationService, arguments: RunArguments) -> Result<ExitCode> {
    let workflow = find_workflow(&service, &arguments.workflow)?;
    let delegates = service.policy(&workflow.id)?.policy.delegates();
    // A missing engine is named before a long computation, and not after it.
    let settings = delegates.then(|| arguments.engine.settings(&service.root)).transpose()?;
    let run = execute(&service, &workflow, arguments.param)?;
    let still_delegates = service.policy(&workflow.id)?.policy.delegates();
    if let Some(settings) = settings.filter(|_| still_delegates) {
        let job = service.enqueue(&run.report_id, settings, None)?;
        return carry_on(common, service, &job.id);
    }
    common.tell(&json!({"id": null, "run_id": run.report_id, "context": run}), || {
        output::investigation::uninvestigated(&arguments.workflow, &run)
    })?;
    Ok(ExitCode::SUCCESS)
}

pub fn start(common: &Common, service: InvestigationService, arguments: StartArguments) -> Result<ExitCode> {
    service.run(&arguments.run_id)?;
    let job = service.enqueue(&arguments.run_id, arguments.engine.settings(&service.root)?, None)?;
    carry_on(common, service, &job.id)
}

pub fn carry_on(common: &Common, service: InvestigationService, id: &str) -> Result<ExitCode> {
    if !common.detach {
        let job = drive(service, id, || {})?;
        return show(common, &job).map(|()| exit_code(&job));
    }
    let arguments = [OsStr::new(SUBCOMMAND), service.root.as_ref(), service.owner.as_ref(), id.as_ref()];
    self_exec::leave_running(&arguments, Vec::new(), &service.job_folder(id)?.join(folders::SUPERVISOR_LOG))?;
    show(common, &service.get(id)?).map(|()| ExitCode::SUCCESS)
}

/// `begun` is called once the job shows as running.
pub fn drive(service: InvestigationService, id: &str, begun: impl FnOnce()) -> Result<InvestigationJob> {
    let lock = WriterLock::try_take(&service.job_folder(id)?)?.context("This job is running already.")?;
    let mut journal = Journal::<Investigation>::open(lock, None)?;
    let job_context = InvestigationContext::open(service, &journal.state().job)?;
    journal.submit(Event::Began)?;
    begun();
    journal.follow(Box::new(Narrator));
    Ok(actors::investigation::supervise(journal, job_context)?.job)
}

/// The side of the copy that `--detach` leaves running.
pub fn supervise(arguments: &[OsString]) -> ExitCode {
    detach::as_the_copy(|| {
        let [root, owner, id] = arguments else { bail!("{SUBCOMMAND} is not for people to run") };
        let service = InvestigationService::open(root.as_ref(), &owner.to_string_lossy())?;
        drive(service, &id.to_string_lossy(), self_exec::settle).map(|job| exit_code(&job))
    })
}

/// A line for each step, on stderr.
struct Narrator;

impl JournalFollower<Investigation> for Narrator {
    fn applied(&mut self, _: Timestamp, event: &Event, state: &Investigation) {
        let (who, what, error) = match (event, state.job.decisions.last()) {
            (Event::Executed(_), Some(step)) => (step.tool.as_str(), step.arguments.as_str(), step.error.as_ref()),
            (Event::Asked { calls: Err(why), .. }, _) => ("Investigator", "", Some(why)),
            _ => return,
        };
        terminal::note(&output::said(
            who,
            &error.map_or(styled(DIM, line(what, 76)), |why| styled(BAD, line(why, 200))),
        ));
    }
}
