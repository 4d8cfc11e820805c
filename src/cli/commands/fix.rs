//! `autocode fix` and `autocode remediate-proposal`

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use crate::actors;
use crate::cli::options::check_flags::LocalFlags;
use crate::cli::options::engine_flags::EngineFlags;
use crate::cli::options::fix_options::{FixOptions, ScanOptions};
use crate::cli::options::settle;
use crate::cli::refusals::recorded;
use crate::cli::{Common, STOPPED, output, session};
use crate::jobs::fix::rules::machine::{FixLoop, Input, Start};
use crate::jobs::fix::rules::policy::FixPolicy;
use crate::jobs::fix::work::attempt::FixContext;
use crate::jobs::fix::work::proposal::SavedProposal;
use crate::jobs::fix::work::result::{self, FixReport};
use crate::journal::database::{self, Journal, WriterLock};
use crate::model::ids::digest;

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
    checks: LocalFlags,
}

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    terms: FixFlags,
    #[command(flatten)]
    agent: EngineFlags,
    /// Fix nothing: validate the report, the attempt chain and the tree that are in --out
    #[arg(long)]
    validate: bool,
}

#[derive(Args)]
pub struct ProposalArguments {
    /// {"finding_id", "fingerprint", "edits": [{"path", "replace"?, "content"}]}
    #[arg(value_name = "PROPOSAL.json")]
    file: PathBuf,
    #[command(flatten)]
    terms: FixFlags,
}

pub fn main(common: &Common, arguments: Arguments) -> Result<ExitCode> {
    if !arguments.validate {
        return work(common, arguments.terms, arguments.agent, None);
    }
    let out = &arguments.terms.out;
    let report = result::check(out).with_context(|| format!("The result in {} is refused", out.display()))?;
    common.tell(&report, || format!("Its {} attempt(s) lead from the baseline to its tree.", report.attempts.len()))?;
    Ok(ExitCode::SUCCESS)
}

pub fn proposal(common: &Common, arguments: ProposalArguments) -> Result<ExitCode> {
    work(common, arguments.terms, EngineFlags::default(), Some(&arguments.file))
}

fn work(common: &Common, terms: FixFlags, agent: EngineFlags, proposal: Option<&Path>) -> Result<ExitCode> {
    recorded(common, |repository, progress| {
        let saved =
            proposal.map(|file| SavedProposal::read(file).with_context(|| file.display().to_string())).transpose()?;
        let has_an_agent = agent.name_one();
        let mut flags = agent.onto(terms.checks.into());
        (flags.max_seconds, flags.test_command) = (terms.max_seconds, terms.test_command);
        let usual = if saved.as_ref().is_some_and(|saved| saved.proposal.adds_a_test(&repository.root)) {
            "all"
        } else {
            "default"
        };
        repository.head()?;
        let mut setup = terms.scan.setup(repository, flags, usual, progress)?;
        let mut route = has_an_agent.then(|| setup.settings.fixer_route());
        route.iter_mut().try_for_each(|route| settle(route, "--effort"))?;
        let by = Some(session::person(common, &setup.repository));
        let policy = FixPolicy { route, by, tokens: terms.authorize, ..terms.fix.policy(&mut setup)? };

        let start = Start {
            project: setup.repository.root.to_string_lossy().into_owned(),
            inputs: digest(&(&setup.profile, &saved), 32),
            only: saved.as_ref().map(|saved| (saved.finding_id.clone(), saved.fingerprint.clone())),
        };
        let (out, lock) = claim(&terms.out, &setup.repository.root)?;
        let job_context = Arc::new(FixContext::new(setup, out, saved.map(|saved| saved.proposal)));
        let mut journal = open(lock, start, &job_context)?;
        result::withdraw(job_context.out())?;
        journal.follow(Box::new(progress.clone()));
        journal.submit(Input::Begin(policy.into()))?;
        let state = actors::fix_loop::supervise(journal, job_context.clone())?;
        let _lock = WriterLock::wait(job_context.out())?;
        let report = result::publish(&job_context, &state)?;
        progress.finish();
        show(common, &report, &job_context.setup.repository.root)
    })
}

fn show(common: &Common, report: &FixReport, project: &Path) -> Result<ExitCode> {
    common.tell(report, || output::findings::result(report, project))?;
    Ok(match report.stop_reason.is_a_verdict() {
        true if report.unresolved.is_empty() && report.result.is_some() => ExitCode::SUCCESS,
        true => ExitCode::FAILURE,
        false => STOPPED.into(),
    })
}

/// Makes the folder, which is its owner's alone since the copy holds whatever secrets the checkout does.
fn claim(out: &Path, project: &Path) -> Result<(PathBuf, WriterLock)> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(out)?.components() {
        if part == Component::ParentDir {
            _ = real.pop()
        } else {
            real.push(part)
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
    let is_empty = fs::read_dir(&real)?.flatten().all(|entry| is_ours(&entry.file_name().to_string_lossy()));
    ensure!(is_empty || database::file(&real).exists(), "--out {} is not empty. Name a new folder.", out.display());
    let lock =
        WriterLock::try_take(&real)?.with_context(|| format!("Another autocode is at work in {}.", out.display()))?;
    Ok((real, lock))
}

fn open(lock: WriterLock, start: Start, job_context: &FixContext) -> Result<Journal<FixLoop>> {
    if !database::file(job_context.out()).exists() {
        return Journal::create(lock, start, None);
    }
    let journal = Journal::<FixLoop>::open(lock, None)?;
    let state = journal.state();
    let why = if state.start != start {
        "of another project, profile, scanner or proposal"
    } else if state.baseline.is_some() && !job_context.is_current(state)? {
        "that began before the checkout was last changed"
    } else {
        return job_context.ensure_result_is_whole(state).map(|()| journal);
    };
    bail!("--out {} is not empty: it holds a loop {why}. Name a new folder.", job_context.out().display())
}
