//! `autocode farm run`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::job_file::{self, ListedJob, MAX_JOBS};
use super::junit::JunitWriter;
use super::results::{JobIndex, ResultReporter};
use crate::actors;
use crate::checks::job::{CheckJob, CheckLimits, Ticket};
use crate::checks::{CheckRunner, MAX_AT_ONCE};
use crate::cli::options::check_flags::CheckFlags;
use crate::cli::options::{Options, config};
use crate::cli::output::terminal;
use crate::cli::{Common, STOPPED, session};
use crate::git::repository::Repository;
use crate::git::workspace::{self, Workspace};
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::process::cancel::CancelToken;
use crate::host::sandbox;
use crate::jobs::farm::folders;
use crate::jobs::farm::rules::{Event, JobList, Start};
use crate::journal::database::{self, Journal, WriterLock};
use crate::journal::folders::id_of;
use crate::model::check_config::CheckConfig;
use crate::model::ids::{Revision, RunId, digest};
use crate::model::settings::Settings;

const MAX_OUTPUT_MIB: usize = 16;

#[derive(Args)]
pub struct Arguments {
    /// A line for each job: {"id", "command", "revision"?, "timeout_seconds"?}. - is stdin
    #[arg(value_name = "JOBS.jsonl")]
    file: PathBuf,
    /// Jobs at once [default: one for each core, or enough to keep the workers busy]
    #[arg(long, short, value_name = "N", value_parser = super::at_once())]
    jobs: Option<usize>,
    /// Run each job this many times, to find the flaky ones
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Write the results as JUnit XML too
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Start again, although these jobs were interrupted before
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    checks: CheckFlags,
}

pub fn main(common: &Common, arguments: Arguments) -> Result<ExitCode> {
    let Arguments { file, jobs: at_once, repeat, junit, fresh, checks } = arguments;
    let (started, repeat) = (Instant::now(), repeat as usize);
    let groups = job_file::read(&file).with_context(|| file.display().to_string())?;
    let group_sizes: Vec<_> = groups.iter().map(|group| group.jobs.len() * repeat).collect();
    ensure!(
        group_sizes.iter().sum::<usize>() <= MAX_JOBS,
        "With --repeat {repeat}, that is more than {MAX_JOBS} runs."
    );
    let repository = session::project(common)?;
    let (settings, is_uncontained) = settings(&repository, checks.into())?;
    let home = repository.home()?;
    for old in folders::remove_old(&home) {
        files::remove(&workspace::place(&home, &RunId(old))).ok();
    }

    // Where the jobs run is left out, so that a list can be continued on another farm.
    let terms = (&settings.setup_command, settings.allowances(), &settings.limits, settings.max_check_processes);
    let key = digest(&(&groups, repeat, terms, is_uncontained), 12);
    let earlier = folders::unfinished(&home, &key).filter(|_| !fresh);
    let folder = earlier.clone().unwrap_or_else(|| folders::fresh(&home, &key));
    let id = id_of(&folder);
    files::make_folder(&folder)?;
    let lock = WriterLock::try_take(&folder)?
        .context("Another autocode is running these jobs.\nWait for it, or stop it: autocode pause")?;
    let _leftovers = Leftovers::claim(workspace::place(&home, &id), &folder)?;
    // In the project it is part of the snapshot, which is the same in each invocation only if it is empty by then.
    let junit = junit.as_deref().map(JunitWriter::create).transpose()?;

    let (_, checkout) = Workspace::capture(&repository, &home, &id, false)?;
    let (mut revisions, mut jobs) = (Vec::<Revision>::new(), Vec::<ListedJob>::new());
    for mut group in groups {
        let revision = group.revision.map_or(Ok(checkout.clone()), |name| repository.revision(&name, &checkout));
        revisions.push(revision.with_context(|| format!("{}: line {}", file.display(), group.jobs[0].line))?);
        if jobs.is_empty() { jobs = group.jobs } else { jobs.append(&mut group.jobs) }
    }
    let sources = revisions.iter().map(|revision| repository.content_of(revision)).collect::<Result<Vec<_>>>()?;
    let config = CheckConfig { is_uncontained, ..CheckConfig::scratch(id, home, checkout, settings) };
    let mut check_runner = CheckRunner::new(&repository, &folder, config);
    let width = width(&mut check_runner, at_once)?;

    let sheet = Arc::new(JobIndex { jobs, revisions, repeat, folder: folder.clone() });
    let mut journal: Journal<JobList> = match earlier {
        Some(_) => Journal::open(lock, None)?,
        None => Journal::create(lock, Start { group_sizes }, None)?,
    };
    journal.submit(Event::Began { width, sources: sources.clone() })?;
    let results = ResultReporter::new(sheet.clone(), journal.state(), common.json, junit)?;
    journal.follow_from_start(Box::new(results.clone()))?;
    let (limits, is_continued) =
        (CheckLimits { output_mib: Some(MAX_OUTPUT_MIB), ..check_runner.limits() }, journal.state().sittings() > 1);
    let job = move |list: &JobList, number: usize| {
        let (listed, revision) = (sheet.job(number), sheet.revisions[list.group_of(number)].clone());
        let time = listed.timeout.map_or(limits.time, |own| Some(own).filter(|own| !own.is_zero()));
        let ticket =
            Ticket { name: format!("{number}-{}", sources[list.group_of(number)]), may_be_known: is_continued };
        let command = listed.command.to_string();
        CheckJob {
            revision,
            command,
            limits: CheckLimits { time, ..limits },
            files: None,
            build: None,
            ticket: Some(ticket),
        }
    };
    let outcome = actors::job_list::supervise(journal, check_runner, width, Arc::new(job));
    let all_passed = results.finish(started.elapsed())?;
    let why = match outcome {
        Ok(list) if list.is_finished() => return Ok(if all_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        Ok(list) => list.stop.unwrap_or_default(),
        Err(error) => format!("{error:#}"),
    };
    terminal::note(&format!(
        "{}\nThe results so far are kept. To continue, give the same command again.",
        terminal::plain(&why)
    ));
    Ok(STOPPED.into())
}

fn settings(repository: &Repository, flags: Options) -> Result<(Settings, bool)> {
    let is_uncontained = flags.allow_uncontained_tools;
    let settings = flags.lay_over(config::saved(&repository.root)?, &repository.root)?;
    if settings.farm.is_none()
        && !is_uncontained
        && let Err(obstacle) = sandbox::backend()
    {
        bail!(
            "Jobs cannot be contained, so none was run: {obstacle}\nTo run with no boundary at all, add --allow-uncontained-tools."
        );
    }
    Ok((settings, is_uncontained))
}

/// How many jobs are under way at once. Some more than can run are kept waiting, so that no slot waits for the journal.
fn width(check_runner: &mut CheckRunner, at_once: Option<usize>) -> Result<usize> {
    at_once.inspect(|slots| check_runner.resize(*slots));
    let capacity = check_runner.capacity(&CancelToken::default()).map_err(|fault| anyhow::anyhow!(fault.message))?;
    Ok(match check_runner.settings.farm {
        Some(_) => at_once.unwrap_or((2 * capacity).clamp(32, MAX_AT_ONCE)),
        None => capacity + (12 * (capacity - 1)).min(256),
    })
}

/// Removes the list's snapshot and set-ups, and its folder too if it was refused before it began.
struct Leftovers<'a> {
    trees: PathBuf,
    folder: &'a Path,
    /// The journal's lock is given up before the removal.
    _turn: Lock,
}

impl<'a> Leftovers<'a> {
    /// An earlier invocation may have been killed half way through removing them.
    fn claim(trees: PathBuf, folder: &'a Path) -> Result<Self> {
        let _turn = Lock::wait(&folder.join("trees.lock"))?;
        files::remove(&trees).map(|()| Leftovers { trees, folder, _turn })
    }
}

impl Drop for Leftovers<'_> {
    fn drop(&mut self) {
        files::remove(&self.trees).ok();
        if !database::file(self.folder).exists() {
            files::remove(self.folder).ok();
        }
    }
}
