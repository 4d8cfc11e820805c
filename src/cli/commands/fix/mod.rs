//! `autocode fix` and `autocode remediate-proposal`

mod folder;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::actors;
use crate::cli::detach::{DetachHandshake, DetachRequest};
use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::invocation::{self, JobInvocation};
use crate::cli::job::folder::{JobFolder, RESULT_LOCK};
use crate::cli::job::interface::Job;
use crate::cli::options::check_flags::LocalCheckFlags;
use crate::cli::options::engine_flags::{ChallengerFlags, EngineFlags};
use crate::cli::options::finding_filter::FindingFilterFlags;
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
use crate::jobs::fix::work::context::FixContext;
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
    /// A new or empty folder outside the repository, for the result. One that a loop has used continues that loop [default: make a branch]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scan: ScanOptions,
    #[command(flatten)]
    filter: FindingFilterFlags,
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

#[derive(Args, Default)]
struct FixAgentFlags {
    #[command(flatten)]
    fixer: EngineFlags,
    #[command(flatten)]
    challenger: ChallengerFlags,
}

// The arguments of `autocode fix`.
#[derive(Args)]
pub struct FixArguments {
    #[command(flatten)]
    flags: FixFlags,
    #[command(flatten)]
    agents: FixAgentFlags,
    /// Fix nothing: validate the report, the attempt chain and the tree that are in --out
    #[arg(long, requires = "out")]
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
    let Some(out) = arguments.flags.out.as_ref().filter(|_| arguments.validate) else {
        return work(global, arguments.flags, arguments.agents, None);
    };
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
    work(global, arguments.flags, FixAgentFlags::default(), Some(&arguments.file))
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
        "This fix was cancelled. To start another, give `autocode fix` again, with a new --out or with none."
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
        arguments.flags.out = Some(out);
        proposal(&global, arguments)
    } else {
        let (global, mut arguments) = invocation.restore::<FixArguments>(global)?;
        arguments.flags.out = Some(out);
        main(&global, arguments)
    }
}

/// What the command on record set for the loop in `folder`.
pub fn saved_config(
    global: &GlobalOptions,
    repository: Repository,
    folder: &Path,
    start: &FixStart,
    progress: &ProgressDisplay,
) -> Result<FixConfig> {
    let invocation = JobInvocation::load(Path::new(&repository.home()?), folder)
        .context("the command that started this fix is not on record, since it held a credential")?;
    let (global, mut flags) = if start.only.is_some() {
        invocation
            .restore::<ProposalArguments>(global)
            .map(|(global, arguments)| (global, arguments.flags))?
    } else {
        invocation
            .restore::<FixArguments>(global)
            .map(|(global, arguments)| (global, arguments.flags))?
    };
    // What they name may be gone by now.
    flags.filter = FindingFilterFlags::default();
    Ok(configure(
        &global,
        repository,
        flags,
        FixAgentFlags::default(),
        None,
        Some(start),
        progress,
    )?
    .0)
}

fn work(global: &GlobalOptions, flags: FixFlags, agents: FixAgentFlags, proposal: Option<&Path>) -> Result<ExitCode> {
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
        // A folder that holds no loop of ours is refused further on, with its reason.
        let earlier = named_out
            .as_ref()
            .and_then(|out| database::read::<FixState>(out).ok()?)
            .map(|state| state.start);
        let (config, policy) = configure(
            global,
            repository,
            flags,
            agents,
            saved.as_ref(),
            earlier.as_ref(),
            progress,
        )?;
        let mut start = FixStart {
            project: project.to_string_lossy().into_owned(),
            inputs: digest(&(&config.profile, &saved), 32),
            only: saved
                .as_ref()
                .map(|saved| (saved.finding_id.clone(), saved.fingerprint.clone())),
            detected: config.profile.detected.clone().unwrap_or_default(),
            origin: earlier.and_then(|earlier| earlier.origin),
        };
        let wanted_out = match named_out {
            Some(out) => out,
            None => folder::for_a_branch(&config.repository, &mut start)?,
        };
        let (out, lock) = folder::claim(&wanted_out, &project)?;
        Inbox::of(&out).clear()?;
        let context = Arc::new(FixContext::new(config, out.clone(), saved.map(|saved| saved.proposal)));
        let journal = folder::open(lock, start, &context)?;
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
        if context.config.profile.commands().is_empty() && context.config.profile.detected.is_some() {
            output::terminal::note(
                "No scanner was run, since the project configures none. Name one with --sarif-command.",
            );
        }
        show(global, &report, &project)
    })
}

/// Lays the flags over the project's settings. A loop that has begun `earlier` keeps the scanners that it detected then.
fn configure(
    global: &GlobalOptions,
    repository: Repository,
    flags: FixFlags,
    agents: FixAgentFlags,
    saved: Option<&SavedFixProposal>,
    earlier: Option<&FixStart>,
    progress: &ProgressDisplay,
) -> Result<(FixConfig, FixPolicy)> {
    let has_an_agent = agents.fixer.names_an_engine();
    let mut options = agents.fixer.onto(flags.checks.into());
    options.max_seconds = flags.max_seconds;
    options.test_command = flags.test_command;
    let adds_a_test = saved.is_some_and(|saved| saved.proposal.adds_a_test(&repository.root));
    let default_profile = if adds_a_test { "all" } else { "default" };
    repository.head()?;
    let mut config = flags
        .scan
        .into_config(repository, options, flags.filter, default_profile, progress)?;
    if let Some((detected, earlier)) = config.profile.detected.as_mut().zip(earlier) {
        detected.clone_from(&earlier.detected);
    }
    let mut route = has_an_agent.then(|| config.settings.fixer_route());
    if let Some(route) = &mut route {
        settle(route, "--effort")?;
    }
    config.challenger_route = agents
        .challenger
        .route(route.as_ref().and_then(|route| route.engine.clone()));
    if let Some(challenger) = &mut config.challenger_route {
        ensure!(
            has_an_agent,
            "A Challenger looks only at an agent's fixes. Name that agent too, with --engine."
        );
        settle(challenger, "--effort")?;
    }
    config.fixer_route = route.clone();
    let by = Some(global.person(&config.repository));
    let policy = FixPolicy {
        route: route.map(without_secrets),
        challenger: config.challenger_route.clone().map(without_secrets),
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
