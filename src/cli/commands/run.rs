//! `autocode run`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;

use crate::checks::IN_PLACE_NEEDS_MOUNTS;
use crate::cli::conversation;
use crate::cli::global_options::GlobalOptions;
use crate::cli::new_run::{NewRunRequest, StartingPoint};
use crate::cli::options::RunOptions;
use crate::cli::options::issue::{self, TaskText};
use crate::cli::options::workflow::{self, WorkflowFlags};
use crate::cli::output::{self, terminal};
use crate::cli::session::RunSession;
use crate::git::repository::Repository;
use crate::git::workspace::{self, Workspace};
use crate::host::fs::files;
use crate::host::sandbox;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::RunStart;
use crate::jobs::run::rules::types::origin::AdoptedWork;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::journal::database::Journal;
use crate::journal::folders;
use crate::model::ids::RunId;
use crate::model::settings::Settings;
use crate::proof::suite_detection::checkout::CheckoutSuite;

// The arguments of `autocode run`.
#[derive(Args)]
pub struct RunArguments {
    /// What you want done. A review needs none
    #[arg(conflicts_with = "task_file")]
    task: Option<String>,
    /// Read the task from a file, or from stdin with -
    #[arg(long, value_name = "FILE")]
    task_file: Option<PathBuf>,
    /// Take the task from a GitHub issue, by its number or URL. A task of your own is added to it
    #[arg(long, value_name = "N", value_parser = issue::parse)]
    issue: Option<String>,
    /// For a small change: call only a Builder and a Tester, with no plan to approve, and prove it all the same
    #[arg(long)]
    quick: bool,
    /// Build in your checkout, not in a worktree of the run's own
    #[arg(long, conflicts_with = "from")]
    in_place: bool,
    /// Show what would be used, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    choice: WorkflowFlags,
    #[command(flatten)]
    options: RunOptions,
}

pub fn main(global: &GlobalOptions, arguments: RunArguments) -> Result<ExitCode> {
    ensure!(
        global.run_dir.is_none(),
        "A new run makes its own folder. To continue one: autocode resume --run-dir DIR"
    );
    let workflow = arguments.choice.workflow;
    let in_place = arguments.in_place;
    ensure!(
        workflow.builds() || !in_place,
        "A {} run changes nothing, so leave out --in-place.",
        workflow.name()
    );
    ensure!(
        !(in_place && workflow == Workflow::Bugfix && arguments.issue.is_some()),
        "A bug's tests land before you approve anything, and anyone may have written the issue. Leave out --in-place."
    );
    ensure!(
        workflow == Workflow::Build || !arguments.quick,
        "--quick goes with no other --workflow."
    );
    let usual_task = (workflow == Workflow::Review).then(|| "Review this change.".to_owned());
    let request = issue::own_text(arguments.task.or(usual_task), arguments.task_file.as_deref())?;
    let TaskText { mut request, issue } = issue::task(global, request, arguments.issue.as_deref(), workflow)?;
    ensure!(
        !request.is_empty(),
        "The task is empty. Say what you want done: autocode run 'Fix ...'"
    );
    let repository = global.project()?;
    repository.head()?;
    let is_uncontained = arguments.options.allow_uncontained_tools;
    let says_yes = arguments.options.yes;
    let pull_request = arguments.choice.pull_request(&repository)?;
    let mut posts_on = None;
    if let Some(pull_request) = &pull_request {
        request = pull_request.request(&request);
        if arguments.choice.post {
            if let Some(reason) = pull_request.reason_not_to_post(&repository)? {
                global.tell(&json!({"already_posted": true}), || terminal::plain(&reason))?;
                return Ok(ExitCode::SUCCESS);
            }
            posts_on = Some(pull_request.address.clone());
        }
    }
    let starting_point = arguments.choice.starting_point(&repository, pull_request.as_ref())?;
    let mut settings = workflow::settings(&repository, starting_point.change(), arguments.options)?;
    // A standing yes is for the user's own tasks.
    settings.approve_by_policy &= says_yes || issue.is_none();
    let new_run = NewRunRequest {
        request,
        issue,
        workflow,
        starting_point,
        posts_on,
        is_quick: arguments.quick,
        in_place,
        is_uncontained,
        settings,
        ..NewRunRequest::default()
    };
    if arguments.dry_run {
        return preview(global, &repository, &new_run);
    }
    start(global, repository, new_run)
}

/// Records a new run, and drives it to its first stop.
pub fn start(global: &GlobalOptions, repository: Repository, new_run: NewRunRequest) -> Result<ExitCode> {
    ensure_it_can_start(&new_run)?;
    let home = repository.home()?;
    let (session, journal) = begin(global, repository, home, new_run)?;
    session.resume_job(journal)
}

pub fn ensure_it_can_start(new_run: &NewRunRequest) -> Result<()> {
    ensure!(
        !new_run.is_quick || new_run.settings.require_approver.is_empty(),
        "Nobody approves a quick run, and this project has require-approver. Leave out --quick."
    );
    ensure!(
        new_run.is_quick || !new_run.settings.preserves,
        "--preserve goes with --quick. A plan says by itself whether it keeps the behaviour."
    );
    if new_run.is_uncontained {
        return Ok(());
    }
    if let Err(obstacle) = sandbox::backend() {
        bail!(
            "Agents cannot be contained, so nothing was started: {obstacle}\nTo run with no sandbox at all, add --allow-uncontained-tools."
        );
    }
    ensure!(
        !new_run.in_place || sandbox::can_mount(),
        "{IN_PLACE_NEEDS_MOUNTS}\nLeave out --in-place, or see `autocode doctor`."
    );
    Ok(())
}

/// Records a new run. If that fails, nothing of it is left.
pub fn begin(
    global: &GlobalOptions,
    repository: Repository,
    home: String,
    new_run: NewRunRequest,
) -> Result<(RunSession, Journal<RunState>)> {
    let (run_id, run_dir) = folders::create(&repository.runs())?;
    let created_folders = [run_dir.clone(), workspace::place(&home, &run_id)];
    let recorded = record(RunSession::at(global, repository, run_dir), run_id, home, new_run);
    if recorded.is_err() {
        for folder in &created_folders {
            files::remove(folder).ok();
        }
    }
    recorded
}

/// Captures the source that the run starts from, and writes the first record of its journal.
pub fn record(
    session: RunSession,
    run_id: RunId,
    home: String,
    new_run: NewRunRequest,
) -> Result<(RunSession, Journal<RunState>)> {
    let NewRunRequest {
        request,
        issue,
        workflow,
        starting_point,
        follows,
        queued,
        target,
        posts_on,
        is_quick,
        in_place,
        is_uncontained,
        settings,
    } = new_run;
    let lock = session.lock()?;
    if in_place {
        session.claim_checkout()?;
    }
    let reviews_a_named_change = matches!(starting_point, StartingPoint::Reviewed { is_named: true, .. });
    let mut against = None;
    let mut adopted = None;
    let (head, base) = match starting_point {
        StartingPoint::Checkout => Workspace::capture(&session.repository, &home, &run_id, true)?,
        StartingPoint::Commit(base) => (base.commit.clone(), base),
        StartingPoint::Adopted([base, source]) => {
            let changes = session.repository.changes(&base.tree, &source.tree)?;
            adopted = Some(AdoptedWork { source, changes });
            (base.commit.clone(), base)
        }
        StartingPoint::Reviewed {
            change: [base, candidate],
            ..
        } => {
            against = Some(base);
            (candidate.commit.clone(), candidate)
        }
    };
    let follows = follows.map(|earlier| earlier.for_a_run_on(&base));
    let uncontained_by = is_uncontained.then(|| session.person());
    let start = RunStart {
        run_id,
        request,
        command: session.global.typed.clone(),
        head,
        checked_out: Some(target.map_or_else(|| session.repository.checked_out(), Ok)?),
        base,
        in_place,
        home,
        settings,
        uncontained_by,
        workflow,
        against,
        issue,
        is_attended: conversation::is_possible(&session.global),
        is_quick,
        adopted,
        reviews_a_named_change,
        follows,
        queued,
        posts_on,
    };
    let workspace = Workspace::of(&session.repository, &start.workspace());
    if let Some(against) = &start.against {
        workspace.keep(&against.commit)?;
        workspace.keep(&start.base.commit)?;
    }
    if start.queued.is_some() {
        workspace.keep(&start.base.commit)?;
    }
    if let Some(work) = &start.adopted {
        workspace.keep(&work.source.commit)?;
    }
    terminal::note(&output::opening(&start));
    let journal = Journal::create(lock, start.clone(), Some(session.derived(&start)))?;
    session.repository.runs().refresh_link(&session.run_dir);
    Ok((session, journal))
}

fn preview(global: &GlobalOptions, repository: &Repository, new_run: &NewRunRequest) -> Result<ExitCode> {
    let NewRunRequest {
        request,
        workflow,
        in_place,
        is_uncontained,
        settings,
        ..
    } = new_run;
    let suite = CheckoutSuite::find(repository, settings)?.command;
    let obstacle = if *is_uncontained {
        Some("none (--allow-uncontained-tools)".to_owned())
    } else {
        sandbox::backend().err()
    };
    let document = json!({
        "dry_run": true,
        "project": repository.root.to_string_lossy(),
        "request": request,
        "in_place": in_place,
        "workflow": workflow,
        "suite": suite,
        "sandbox_problem": obstacle,
        "settings": Settings { models: Default::default(), ..settings.clone() },
    });
    global.tell(&document, || {
        output::preview(&repository.root, new_run, suite.as_deref(), obstacle.as_deref())
    })?;
    Ok(ExitCode::SUCCESS)
}
