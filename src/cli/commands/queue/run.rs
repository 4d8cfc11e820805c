//! `autocode queue run`

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{flags, sitting};
use crate::actors;
use crate::cli::commands::run::ensure_it_can_start;
use crate::cli::detach::{DetachHandshake, DetachRequest};
use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::invocation::JobInvocation;
use crate::cli::new_run::NewRunRequest;
use crate::cli::options::{RunOptions, config};
use crate::cli::output::queue::QueueProgress;
use crate::cli::output::{self, terminal};
use crate::cli::{conversation, notify};
use crate::git::merge::target_name;
use crate::git::repository::Repository;
use crate::host::fs::lock::FileLock;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::queue::rules::state::QueueState;
use crate::jobs::queue::rules::types::{QueueInput, QueueOrders};
use crate::jobs::queue::turn::QueueCommand;
use crate::jobs::queue::{run_report, store};
use crate::journal::database::{Journal, WriterLock};
use crate::journal::folders;

const USUAL_JOBS: usize = 2;

// The arguments of `autocode queue run`.
#[derive(Args)]
#[command(
    after_help = "Here --max-cost-usd caps the whole queue. It and the other flags hold for later commands too, \
                        except for --yes, --merge and --allow-uncontained-tools."
)]
pub struct QueueRunArguments {
    /// Runs that may work at once [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: Option<u8>,
    /// Land each finished run on your branch, after proving it on that branch's head
    #[arg(long)]
    merge: bool,
    #[command(flatten)]
    options: RunOptions,
}

pub fn main(global: &GlobalOptions, repository: &Repository, arguments: QueueRunArguments) -> Result<ExitCode> {
    notify::ensure_outside()?;
    let folder = QueueFolder::of(repository);
    folder.prepare()?;
    let supervisor_lock = FileLock::try_take(&folder.supervisor_lock())?.context(
        "The queue is running already.\nSee it with `autocode queue status`, or stop it with `autocode queue pause`.",
    )?;
    let state = store::read(&folder)?;
    if state.tasks.is_empty() {
        output::queue::show(global, repository)?;
        return Ok(ExitCode::SUCCESS);
    }
    let orders = orders(global, repository, &state, &arguments)?;
    let command = command(global, repository, &state, &orders, &arguments.options)?;
    if global.detach {
        drop(supervisor_lock);
        return detach(global, repository, &folder);
    }
    terminal::note(&output::queue::opening(&orders, &command.settings));

    let mut is_stopped = false;
    let mut asked = BTreeSet::new();
    // A task that comes after one with a question is planned when that is answered.
    while conversation::is_possible(global) {
        let planning = QueueOrders {
            plans_only: true,
            ..orders.clone()
        };
        let planned = work(repository, &command, planning)?;
        is_stopped = planned.stop.is_some();
        if is_stopped || !sitting::hold(global, repository, &planned, &mut asked) {
            break;
        }
    }
    if !is_stopped {
        work(repository, &command, orders)?;
    }
    drop(supervisor_lock);
    let overview = output::queue::show(global, repository)?;
    notify::tell_of_the_queue(&command.settings, &repository.root, &overview);
    Ok(if overview.status == "COMPLETE" {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(STOPPED)
    })
}

/// The side of the copy that `--detach` leaves running.
pub fn in_the_background(global: &GlobalOptions, invocation: &JobInvocation) -> Result<ExitCode> {
    let (global, arguments) = invocation.restore(global)?;
    main(&global, &global.project()?, arguments)
}

fn detach(global: &GlobalOptions, repository: &Repository, folder: &QueueFolder) -> Result<ExitCode> {
    let invocation = JobInvocation::of(global, &repository.root)?.context("--detach needs paths that are UTF-8")?;
    let request = DetachRequest::new(global, &repository.root, folder.path(), Some(invocation));
    request.start_copy("queue", || "autocode queue run".to_owned())?;
    terminal::note("The queue is going on in the background.");
    output::queue::show(global, repository)?;
    Ok(ExitCode::SUCCESS)
}

fn orders(
    global: &GlobalOptions,
    repository: &Repository,
    state: &QueueState,
    arguments: &QueueRunArguments,
) -> Result<QueueOrders> {
    let earlier = &state.orders;
    let cap_usd = arguments.options.max_cost_usd.or(earlier.cap_usd);
    ensure!(
        cap_usd.is_none_or(|cap| (0.0..=1e10).contains(&cap)),
        "max-cost-usd must be a number from 0 to 10^10."
    );
    repository.head()?;
    let target = repository.checked_out()?;
    // Tasks that have a run are for the branch that it began on, and those that come after them have to be too.
    let is_under_way = state
        .tasks
        .values()
        .any(|task| task.report.is_some() && !task.is_finished());
    ensure!(
        !arguments.merge || !is_under_way || target == earlier.target,
        "The queue's tasks are for {}, and {} is checked out. Switch back, or leave out --merge.",
        target_name(&earlier.target),
        target_name(&target)
    );
    let usual_jobs = if earlier.jobs > 0 { earlier.jobs } else { USUAL_JOBS };
    Ok(QueueOrders {
        jobs: arguments.jobs.map_or(usual_jobs, usize::from),
        cap_usd: cap_usd.filter(|cap| *cap > 0.),
        merges: arguments.merge,
        approves: arguments.options.yes,
        plans_only: false,
        target: if is_under_way && !state.is_drained() {
            earlier.target.clone()
        } else {
            target
        },
        flags: flags::typed(global)?,
    })
}

/// Works out the settings of new runs, and refuses what would stop each of them.
fn command(
    global: &GlobalOptions,
    repository: &Repository,
    state: &QueueState,
    orders: &QueueOrders,
    options: &RunOptions,
) -> Result<QueueCommand> {
    let mut layers = Vec::new();
    for given in state.flags.iter().chain(&orders.flags) {
        layers.push(flags::parse(given)?);
    }
    let settings = config::settings_under(repository, layers)?;
    ensure!(
        !options.yes || settings.require_approver.is_empty(),
        "--yes cannot be used with require-approver."
    );
    let new_run = NewRunRequest {
        is_uncontained: options.allow_uncontained_tools,
        settings,
        ..NewRunRequest::default()
    };
    ensure_it_can_start(&new_run)?;
    Ok(QueueCommand {
        settings: new_run.settings,
        is_uncontained: new_run.is_uncontained,
        typed: global.typed.clone(),
        claimed: global.claimed.clone(),
    })
}

/// Gives turns until no task can take one.
fn work(repository: &Repository, command: &QueueCommand, orders: QueueOrders) -> Result<QueueState> {
    let folder = QueueFolder::of(repository);
    let mut journal = open_when_its_money_is_known(repository, &folder, &orders)?;
    look_at_the_runs(repository, &folder, &mut journal)?;
    journal.follow(Box::new(QueueProgress));
    journal.follow(Box::new(DetachHandshake));
    journal.submit(QueueInput::Begin(orders))?;
    let state = actors::queue::supervise(journal, repository, command)?;
    store::open(&folder, WriterLock::wait(folder.path())?)?;
    Ok(state)
}

/// A person's own command on a run may spend all that the cap has left, so it is waited for.
fn open_when_its_money_is_known(
    repository: &Repository,
    folder: &QueueFolder,
    orders: &QueueOrders,
) -> Result<Journal<QueueState>> {
    loop {
        let journal = store::open(folder, WriterLock::wait(folder.path())?)?;
        let busy = orders
            .cap_usd
            .and_then(|_| store::busy_runs(repository, journal.state()).next());
        let Some(run_dir) = busy else { return Ok(journal) };
        drop(journal);
        terminal::note(&format!(
            "Waiting for the command that is working on run {}.",
            folders::id_of(&run_dir)
        ));
        WriterLock::wait(&run_dir)?;
    }
}

/// A person, or a turn whose end the queue never heard of, may have moved any run on.
fn look_at_the_runs(repository: &Repository, folder: &QueueFolder, journal: &mut Journal<QueueState>) -> Result<()> {
    let runs = repository.runs();
    let mut seen = Vec::new();
    for (id, task) in journal.state().tasks.iter().filter(|(_, task)| !task.is_finished()) {
        let Some(run_id) = &task.run_id else { continue };
        // The turn of a queue that was killed takes a moment to end.
        FileLock::wait(&folder.turn_lock(*id))?;
        // A run that cannot be read says so in its own turn, and holds up no other.
        if let Ok(Some(report)) = run_report::read(&runs.find(&run_id.0)) {
            seen.push(QueueInput::Seen(*id, report));
        }
    }
    journal.submit_all(seen.into_iter())
}
