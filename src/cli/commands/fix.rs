//! `autocode fix` and `autocode remediate-proposal`

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use crate::actors;
use crate::cli::detach::{DetachHandshake, DetachRequest};
use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::invocation::{self, JobInvocation};
use crate::cli::job::folder::{JobFolder, RESULT_LOCK};
use crate::cli::job::interface::Job;
use crate::cli::options::check_flags::LocalCheckFlags;
use crate::cli::options::engine_flags::EngineFlags;
use crate::cli::options::fix_options::{FixOptions, ScanOptions};
use crate::cli::options::settle;
use crate::cli::output;
use crate::cli::output::progress::ProgressDisplay;
use crate::cli::refusals::recorded;
use crate::git::repository::Repository;
use crate::host::fs::lock::FileLock;
use crate::host::secrets::redaction;
use crate::jobs::fix::rules::machine::{FixInput, FixStart, FixState};
use crate::jobs::fix::rules::policy::FixPolicy;
use crate::jobs::fix::work::attempt::FixContext;
use crate::jobs::fix::work::proposal::SavedFixProposal;
use crate::jobs::fix::work::result::{self, FixReport};
use crate::jobs::fix::work::runners::FixConfig;
use crate::journal::database::{self, Journal, WriterLock};
use crate::journal::inbox::Inbox;
use crate::model::flag::quoted;
use crate::model::ids::digest;
use crate::model::settings::{Engine, Route};

#[derive(Args)]
struct FixFlags {
    /// A new or empty folder outside the repository, for the result. One that a loop has used continues that loop
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    scan: ScanOptions,
    /// The token that lets fixes change one workflow or deployment file (repeatable). Never a key of the config file
    #[arg(long, value_name = "TOKEN")]
    authorize: Vec<String>,
    #[command(flatten)]
    fix: FixOptions,
    /// Seconds for the whole loop [default: 43200]
    #[arg(long, value_name = "N")]
    max_seconds: Option<f64>,
    /// The project's suite, or '' for none [default: detected]
    #[arg(long, value_name = "CMD")]
    test_command: Option<String>,
    #[command(flatten)]
    checks: LocalCheckFlags,
}

// The arguments of `autocode fix`.
#[derive(Args)]
pub struct FixArguments {
    #[command(flatten)]
    flags: FixFlags,
    #[command(flatten)]
    agent: EngineFlags,
    /// Fix nothing: validate the report, the attempt chain and the tree that are in --out
    #[arg(long)]
    pub validate: bool,
}

// The arguments of `autocode remediate-proposal`.
#[derive(Args)]
pub struct ProposalArguments {
    /// {"finding_id", "fingerprint", "edits": [{"path", "replace"?, "content"}]}
    #[arg(value_name = "PROPOSAL.json")]
    file: PathBuf,
    #[command(flatten)]
    flags: FixFlags,
}

pub fn main(global: &GlobalOptions, arguments: FixArguments) -> Result<ExitCode> {
    if !arguments.validate {
        return work(global, arguments.flags, arguments.agent, None);
    }
    let out = &arguments.flags.out;
    let report = result::check(out).with_context(|| format!("The result in {} is refused", out.display()))?;
    global.tell(&report, || {
        format!(
            "Its {} attempt(s) lead from the baseline to its tree.",
            report.attempts.len()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

pub fn proposal(global: &GlobalOptions, arguments: ProposalArguments) -> Result<ExitCode> {
    work(global, arguments.flags, EngineFlags::default(), Some(&arguments.file))
}

/// Continues a loop by repeating `invocation`, or else the one that is on record.
pub fn resume(
    global: &GlobalOptions,
    mut job: JobFolder<FixState>,
    invocation: Option<JobInvocation>,
) -> Result<ExitCode> {
    let out = job.folder().to_owned();
    let state = job.read()?;
    ensure!(
        !state.is_cancelled(),
        "This fix was cancelled. To start another, give `autocode fix` a new --out."
    );
    let is_of_a_proposal = state.start.only.is_some();
    let invocation = match invocation {
        Some(invocation) => invocation,
        None => {
            let home = Repository::around(Path::new(&state.start.project))?.home()?;
            let subcommand = if is_of_a_proposal { "remediate-proposal" } else { "fix" };
            let command = format!("autocode {subcommand} --out {}", quoted(&out.to_string_lossy()));
            JobInvocation::load(Path::new(&home), &out).with_context(|| invocation::missing(&command))?
        }
    };
    if is_of_a_proposal {
        let (global, mut arguments) = invocation.restore::<ProposalArguments>(global)?;
        arguments.flags.out = out;
        proposal(&global, arguments)
    } else {
        let (global, mut arguments) = invocation.restore::<FixArguments>(global)?;
        arguments.flags.out = out;
        main(&global, arguments)
    }
}

fn work(global: &GlobalOptions, flags: FixFlags, agent: EngineFlags, proposal: Option<&Path>) -> Result<ExitCode> {
    recorded(global, |repository, progress| {
        let saved = match proposal {
            Some(file) => Some(SavedFixProposal::read(file).with_context(|| file.display().to_string())?),
            None => None,
        };
        let project = repository.root.clone();
        let home = repository.home()?;
        let invocation = JobInvocation::of(global, &project)?;
        if global.detach {
            ensure!(
                invocation.is_some(),
                "--detach needs arguments and folders whose names are UTF-8."
            );
            ensure!(
                proposal.is_none_or(Path::is_file),
                "--detach needs the proposal in a file that can be read again."
            );
        }
        let named_out = flags.out.clone();
        let (config, policy) = configure(global, repository, flags, agent, saved.as_ref(), progress)?;
        let start = FixStart {
            project: project.to_string_lossy().into_owned(),
            inputs: digest(&(&config.profile, &saved), 32),
            only: saved
                .as_ref()
                .map(|saved| (saved.finding_id.clone(), saved.fingerprint.clone())),
        };
        let (out, lock) = claim(&named_out, &project)?;
        Inbox::of(&out).clear()?;
        let context = Arc::new(FixContext::new(config, out.clone(), saved.map(|saved| saved.proposal)));
        let journal = open(lock, start, &context)?;
        invocation::save(Path::new(&home), &out, invocation.as_ref())?;
        if global.detach && !journal.state().is_cancelled() {
            drop(journal);
            drop(context);
            let mut job = JobFolder::<FixState>::at(global, out.clone());
            DetachRequest::new(global, &project, &out, invocation).start_copy(job.noun(), || job.command("resume"))?;
            return job.show_detached();
        }
        let report = drive(journal, &context, policy, progress)?;
        progress.finish();
        show(global, &report, &project)
    })
}

/// Lays the flags over the project's settings.
fn configure(
    global: &GlobalOptions,
    repository: Repository,
    flags: FixFlags,
    agent: EngineFlags,
    saved: Option<&SavedFixProposal>,
    progress: &ProgressDisplay,
) -> Result<(FixConfig, FixPolicy)> {
    let has_an_agent = agent.names_an_engine();
    let mut options = agent.onto(flags.checks.into());
    options.max_seconds = flags.max_seconds;
    options.test_command = flags.test_command;
    let adds_a_test = saved.is_some_and(|saved| saved.proposal.adds_a_test(&repository.root));
    let default_profile = if adds_a_test { "all" } else { "default" };
    repository.head()?;
    let mut config = flags.scan.into_config(repository, options, default_profile, progress)?;
    let mut route = has_an_agent.then(|| config.settings.fixer_route());
    if let Some(route) = &mut route {
        settle(route, "--effort")?;
    }
    config.fixer_route = route.clone();
    let by = Some(global.person(&config.repository));
    let policy = FixPolicy {
        route: route.map(without_secrets),
        by,
        tokens: flags.authorize,
        ..flags.fix.policy(&mut config)?
    };
    Ok((config, policy))
}

/// The route as it is stored in `--out`, which people pass on.
fn without_secrets(mut route: Route) -> Route {
    if let Some(Engine::Command(command) | Engine::Acp(command)) = &mut route.engine {
        *command = redaction::redact(command);
    }
    route
}

/// Takes the loop to its next stop, and writes its result. A cancelled loop only has its result written.
fn drive(
    mut journal: Journal<FixState>,
    context: &Arc<FixContext>,
    policy: FixPolicy,
    progress: &ProgressDisplay,
) -> Result<FixReport> {
    let out = context.out();
    let _result_lock = FileLock::try_take(&out.join(RESULT_LOCK))?
        .with_context(|| format!("Another autocode is at work in {}.", out.display()))?;
    result::withdraw(out)?;
    if journal.state().is_cancelled() {
        return result::publish(context, journal.state());
    }
    journal.follow(Box::new(DetachHandshake));
    journal.follow(Box::new(progress.clone()));
    journal.submit(FixInput::Begin(policy.into()))?;
    let state = actors::fix_loop::supervise(journal, context.clone())?;
    let _writer_lock = WriterLock::wait(out)?;
    result::publish(context, &state)
}

fn show(global: &GlobalOptions, report: &FixReport, project: &Path) -> Result<ExitCode> {
    global.tell(report, || output::findings::result(report, project))?;
    Ok(if !report.stop_reason.is_a_verdict() {
        ExitCode::from(STOPPED)
    } else if report.unresolved.is_empty() && report.result.is_some() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Makes the folder, which is its owner's alone since the copy holds whatever secrets the checkout does.
fn claim(out: &Path, project: &Path) -> Result<(PathBuf, WriterLock)> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(out)?.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }
        real = real.canonicalize().unwrap_or(real);
    }
    ensure!(
        !real.starts_with(project) && real.iter().all(|part| part != ".git"),
        "--out {} is inside the repository. Name a folder outside it.",
        out.display()
    );
    ensure!(real.to_str().is_some(), "--out {} is not UTF-8.", out.display());
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&real)
        .with_context(|| format!("cannot create {}", out.display()))?;
    // These are all that a loop has made before its journal is whole.
    let is_ours = |name: &str| name == database::LOCK || name.starts_with("journal.sqlite.new");
    let is_empty = fs::read_dir(&real)?
        .flatten()
        .all(|entry| is_ours(&entry.file_name().to_string_lossy()));
    ensure!(
        is_empty || database::file(&real).exists(),
        "--out {} is not empty. Name a new folder.",
        out.display()
    );
    let lock =
        WriterLock::try_take(&real)?.with_context(|| format!("Another autocode is at work in {}.", out.display()))?;
    Ok((real, lock))
}

fn open(lock: WriterLock, start: FixStart, context: &FixContext) -> Result<Journal<FixState>> {
    if !database::file(context.out()).exists() {
        return Journal::create(lock, start, None);
    }
    let journal = Journal::<FixState>::open(lock, None)?;
    let state = journal.state();
    let why = if state.start != start {
        "of another project, profile, scanner or proposal"
    } else if state.baseline.is_some() && !context.is_current(state)? {
        "that began before the checkout was last changed"
    } else {
        context.ensure_result_is_whole(state)?;
        return Ok(journal);
    };
    bail!(
        "--out {} is not empty: it holds a loop {why}. Name a new folder.",
        context.out().display()
    )
}
