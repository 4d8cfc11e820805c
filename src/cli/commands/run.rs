//! `autocode run`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;

use crate::checks::IN_PLACE_NEEDS_MOUNTS;
use crate::cli::Common;
use crate::cli::options::Options;
use crate::cli::options::issue::{self, TaskText};
use crate::cli::options::workflow::{self, WorkflowFlags};
use crate::cli::output::{self, terminal};
use crate::cli::session::{self, RunSession};
use crate::git::repository::Repository;
use crate::git::workspace::{self, Workspace};
use crate::host::fs::files;
use crate::host::sandbox;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::Start;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::journal::database::Journal;
use crate::journal::folders;
use crate::model::ids::Revision;
use crate::model::settings::Settings;
use crate::proof::suite;

const MAX_TASK_MIB: u64 = 4;

#[derive(Args)]
pub struct Arguments {
    /// What you want done. A review needs none
    #[arg(conflicts_with = "task_file")]
    task: Option<String>,
    /// Read the task from a file, or from stdin with -
    #[arg(long, value_name = "FILE")]
    task_file: Option<PathBuf>,
    /// Take the task from a GitHub issue, by its number or URL. A task of your own is added to it
    #[arg(long, value_name = "N", value_parser = issue::parse)]
    issue: Option<String>,
    /// Build in your checkout, not in a worktree of the run's own
    #[arg(long)]
    in_place: bool,
    /// Show what would be used, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    choice: WorkflowFlags,
    #[command(flatten)]
    options: Options,
}

/// What a new run is to do, and how.
#[derive(Default)]
pub struct NewRunRequest {
    pub request: String,
    /// The URL of the issue that the request quotes.
    pub issue: Option<String>,
    pub workflow: Workflow,
    /// The base and the candidate of a review.
    pub change: Option<[Revision; 2]>,
    pub in_place: bool,
    pub is_uncontained: bool,
    pub settings: Settings,
}

pub fn main(common: &Common, arguments: Arguments) -> Result<ExitCode> {
    ensure!(common.run_dir.is_none(), "A new run makes its own folder. To continue one: autocode resume --run-dir DIR");
    let (workflow, in_place) = (arguments.choice.workflow, arguments.in_place);
    ensure!(workflow.builds() || !in_place, "A {} run changes nothing, so leave out --in-place.", workflow.name());
    ensure!(
        !(in_place && workflow == Workflow::Bugfix && arguments.issue.is_some()),
        "A bug's tests land before you approve anything, and anyone may have written the issue. Leave out --in-place."
    );
    let request = match &arguments.task_file {
        Some(path) => read_task(path).with_context(|| format!("cannot read the task from {}", path.display()))?,
        None if workflow == Workflow::Review => arguments.task.unwrap_or("Review this change.".to_owned()),
        None => arguments.task.unwrap_or_default(),
    };
    let request = request.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().to_owned();
    let TaskText { request, issue } = issue::task(common, request, arguments.issue.as_deref(), workflow)?;
    ensure!(!request.is_empty(), "The task is empty. Say what you want done: autocode run 'Fix ...'");
    let repository = session::project(common)?;
    repository.head()?;
    let (is_uncontained, says_yes) = (arguments.options.allow_uncontained_tools, arguments.options.yes);
    let change = arguments.choice.change(&repository)?;
    let mut settings = workflow::settings(&repository, change.as_ref(), arguments.options)?;
    // A standing yes is for the user's own tasks.
    settings.approve_by_policy &= says_yes || issue.is_none();
    let order = NewRunRequest { request, issue, workflow, change, in_place, is_uncontained, settings };
    if arguments.dry_run {
        return preview(common, &repository, &order);
    }
    if !is_uncontained && let Err(obstacle) = sandbox::backend() {
        bail!(
            "Agents cannot be contained, so nothing was started: {obstacle}\nTo run with no boundary at all, add --allow-uncontained-tools."
        );
    }
    ensure!(
        is_uncontained || !in_place || sandbox::can_mount(),
        "{IN_PLACE_NEEDS_MOUNTS}\nLeave out --in-place, or see `autocode doctor`."
    );
    let home = repository.home()?;
    let (session, journal) = begin(common, repository, home, order)?;
    session.carry_on(journal)
}

fn read_task(path: &Path) -> Result<String> {
    files::read_text(files::open_or_stdin(path)?, MAX_TASK_MIB)
}

/// Records a new run. If that fails, nothing of it is left.
pub fn begin(
    common: &Common,
    repository: Repository,
    home: String,
    order: NewRunRequest,
) -> Result<(RunSession, Journal<RunState>)> {
    let NewRunRequest { request, issue, workflow, change, in_place, is_uncontained, settings } = order;
    let (run_id, run_dir) = folders::create(&repository.runs())?;
    let leftovers = [run_dir.clone(), workspace::place(&home, &run_id)];
    let record = || {
        let session = RunSession::at(common, repository, run_dir);
        let lock = session.lock()?;
        if in_place {
            session.claim_checkout()?;
        }
        let (head, base, against) = match change {
            Some([against, candidate]) => (candidate.commit.clone(), candidate, Some(against)),
            None => {
                Workspace::capture(&session.repository, &home, &run_id, true).map(|(head, base)| (head, base, None))?
            }
        };
        let command = common.typed.clone();
        let uncontained_by = is_uncontained.then(|| session.person());
        let start = Start {
            run_id,
            request,
            command,
            head,
            checked_out: Some(session.repository.checked_out()?),
            base,
            in_place,
            home,
            settings,
            uncontained_by,
            workflow,
            against,
            issue,
        };
        if let Some(against) = &start.against {
            let workspace = Workspace::of(&session.repository, &start.workspace());
            [against, &start.base].iter().try_for_each(|side| workspace.keep(&side.commit))?;
        }
        terminal::note(&output::opening(&start));
        let journal = Journal::create(lock, start.clone(), Some(session.derived(&start)))?;
        session.repository.runs().refresh_links();
        anyhow::Ok((session, journal))
    };
    record().inspect_err(|_| leftovers.iter().for_each(|folder| drop(files::remove(folder))))
}

fn preview(common: &Common, repository: &Repository, order: &NewRunRequest) -> Result<ExitCode> {
    let NewRunRequest { request, workflow, in_place, is_uncontained, settings, .. } = order;
    let suite = suite::of_checkout(repository, settings)?;
    let obstacle =
        if *is_uncontained { Some("none (--allow-uncontained-tools)".to_owned()) } else { sandbox::backend().err() };
    common.tell(&json!({
            "dry_run": true, "project": repository.root.to_string_lossy(), "request": request, "in_place": in_place,
            "workflow": workflow, "suite": suite, "sandbox_problem": obstacle, "settings": Settings { models: Default::default(), ..settings.clone() },
        }), || output::preview(&repository.root, order, suite.as_deref(), obstacle.as_deref()))?;
    Ok(ExitCode::SUCCESS)
}
