//! `autocode farm run`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::job_file::{self, JobFileEntry, ListedJobsOfRevision, MAX_JOBS};
use super::junit::JunitWriter;
use super::results::{FarmResultReporter, ListedJobIndex};
use crate::actors::farm_run;
use crate::checks::job::{CheckJob, CheckLimits, ListedJobName};
use crate::checks::{CheckRunner, MAX_AT_ONCE};
use crate::cli::detach::{self, DetachRequest};
use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::invocation::{self, JobInvocation};
use crate::cli::job::folder::JobFolder;
use crate::cli::job::interface::Job;
use crate::cli::options::check_flags::CheckFlags;
use crate::cli::options::{RunOptions, config};
use crate::cli::output::terminal;
use crate::git::repository::{Repository, state_folder};
use crate::git::workspace::{self, Workspace};
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;
use crate::host::sandbox;
use crate::jobs::farm::folders;
use crate::jobs::farm::rules::{FarmRunEvent, FarmRunStart, FarmRunState};
use crate::journal::database::{self, Journal, WriterLock};
use crate::journal::folders::id_of;
use crate::journal::inbox::Inbox;
use crate::model::check_config::CheckConfig;
use crate::model::ids::{Revision, RunId, digest};
use crate::model::settings::Settings;

const MAX_OUTPUT_MIB: usize = 16;

// The arguments of `autocode farm run`.
#[derive(Args)]
pub struct FarmRunArguments {
    /// A line for each job: {"id", "command", "revision"?, "timeout_seconds"?}. - is stdin
    #[arg(value_name = "JOBS.jsonl")]
    file: PathBuf,
    /// Jobs at once [default: one for each core, or enough to keep the workers busy]
    #[arg(long, short, value_name = "N", value_parser = super::concurrency::parser())]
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

/// A list that has its journal, and all that is needed to run it.
struct PreparedFarmRun {
    journal: Journal<FarmRunState>,
    index: Arc<ListedJobIndex>,
    /// A digest of the content of each group's revision.
    sources: Vec<String>,
    check_runner: CheckRunner,
    width: usize,
    junit: Option<JunitWriter>,
}

pub fn main(global: &GlobalOptions, arguments: FarmRunArguments) -> Result<ExitCode> {
    work(global, arguments, None)
}

/// Continues a list by repeating `invocation`, or else the one that is on record.
pub fn resume(
    global: &GlobalOptions,
    mut job: JobFolder<FarmRunState>,
    invocation: Option<JobInvocation>,
) -> Result<ExitCode> {
    let list = job.read()?;
    if list.is_finished() {
        return job.show_stop();
    }
    ensure!(
        !list.is_cancelled(),
        "This farm run was cancelled. Its command, given again, starts a new one."
    );
    let invocation = invocation
        .or_else(|| JobInvocation::load(home_of(job.folder())?, job.folder()))
        .with_context(|| invocation::missing("autocode farm run"))?;
    let (global, arguments) = invocation.restore::<FarmRunArguments>(global)?;
    ensure!(
        arguments.file.is_file(),
        "Its jobs came from {}, which cannot be read again.\nTo continue, give the same command again.",
        arguments.file.display()
    );
    work(&global, arguments, Some(job.folder()))
}

/// The project's state folder that a list is in. A list anywhere else is not ours, and no record beside it is believed.
fn home_of(folder: &Path) -> Option<&Path> {
    let home = folder.parent()?.parent()?;
    let state_folder = state_folder().ok()?.canonicalize().ok()?;
    (home.parent()? == state_folder).then_some(home)
}

/// `resumed` is the folder of the list that `resume` has named.
fn work(global: &GlobalOptions, arguments: FarmRunArguments, resumed: Option<&Path>) -> Result<ExitCode> {
    let FarmRunArguments {
        file,
        jobs: at_once,
        repeat,
        junit,
        fresh,
        checks,
    } = arguments;
    let started = Instant::now();
    let repeat = repeat as usize;
    let groups = job_file::read(&file).with_context(|| file.display().to_string())?;
    let group_sizes: Vec<_> = groups.iter().map(|group| group.jobs.len() * repeat).collect();
    ensure!(
        group_sizes.iter().sum::<usize>() <= MAX_JOBS,
        "With --repeat {repeat}, that is more than {MAX_JOBS} runs."
    );
    let repository = global.project()?;
    let (settings, is_uncontained) = settings(&repository, checks.into())?;
    let invocation = JobInvocation::of(global, &repository.root)?;
    if global.detach {
        ensure!(
            invocation.is_some(),
            "--detach needs arguments and folders whose names are UTF-8."
        );
        ensure!(
            file.is_file(),
            "--detach needs the jobs in a file that can be read again."
        );
    }
    let home = repository.home()?;

    // Where the jobs run is left out, so that a list can be continued on another farm.
    let conditions = (
        &settings.setup_command,
        settings.allowances(),
        &settings.limits,
        settings.max_check_processes,
    );
    let key = digest(&(&groups, repeat, conditions, is_uncontained), 12);
    let earlier = list_to_continue(&home, &key, fresh, resumed)?;
    let folder = earlier.clone().unwrap_or_else(|| folders::fresh(&home, &key));
    let id = id_of(&folder);
    files::make_folder(&folder)?;
    let lock = WriterLock::try_take(&folder)?
        .context("Another autocode is running these jobs.\nWait for it, or stop it: autocode pause")?;
    Inbox::of(&folder).clear()?;
    let cleanup = FarmRunCleanup::claim(workspace::place(&home, &id), &folder)?;
    // In the project it is part of the snapshot, which is the same in each invocation only if it is empty by then.
    let junit = junit.as_deref().map(JunitWriter::create).transpose()?;

    let (_, checkout) = Workspace::capture(&repository, &home, &id, false)?;
    let (revisions, jobs) = resolve(&repository, &checkout, groups, &file)?;
    let sources = revisions
        .iter()
        .map(|revision| repository.content_of(revision))
        .collect::<Result<Vec<_>>>()?;
    // No set-up is detected, as none is on a worker. The jobs need not be the project's tests.
    let settings = Settings {
        setup_command: Some(settings.setup_command.unwrap_or_default()),
        ..settings
    };
    let config = CheckConfig {
        is_uncontained,
        ..CheckConfig::scratch(id, home.clone(), checkout, settings)
    };
    let mut check_runner = CheckRunner::new(&repository, &folder, config);
    let width = width(&mut check_runner, at_once)?;

    let index = Arc::new(ListedJobIndex {
        jobs,
        revisions,
        repeat,
        folder: folder.clone(),
    });
    let journal = match earlier {
        Some(_) => Journal::open(lock, None)?,
        None => Journal::create(lock, FarmRunStart { group_sizes }, None)?,
    };
    invocation::save(Path::new(&home), &folder, invocation.as_ref())?;
    let list = PreparedFarmRun {
        journal,
        index,
        sources,
        check_runner,
        width,
        junit,
    };
    if !global.detach {
        return drive(global, list, started);
    }
    drop(list);
    drop(cleanup);
    let mut job = JobFolder::<FarmRunState>::at(global, folder.clone());
    DetachRequest::new(global, &repository.root, &folder, invocation)
        .start_copy(job.noun(), || job.command("resume"))?;
    job.show_detached()
}

/// The folder of the list that this command continues, if there is one. A new command also clears old lists away.
fn list_to_continue(home: &str, key: &str, fresh: bool, resumed: Option<&Path>) -> Result<Option<PathBuf>> {
    if let Some(folder) = resumed {
        ensure!(
            folder.to_string_lossy().ends_with(key),
            "The jobs or the settings have changed since this farm run began.\nIts command, given again, starts a new one."
        );
        return Ok(Some(folder.to_owned()));
    }
    for old in folders::remove_old(home) {
        files::remove(&workspace::place(home, &RunId(old))).ok();
    }
    Ok(if fresh { None } else { folders::unfinished(home, key) })
}

/// The revision of each group, and the jobs of all groups in one list.
fn resolve(
    repository: &Repository,
    checkout: &Revision,
    groups: Vec<ListedJobsOfRevision>,
    file: &Path,
) -> Result<(Vec<Revision>, Vec<JobFileEntry>)> {
    let mut revisions = Vec::new();
    let mut jobs = Vec::new();
    for mut group in groups {
        revisions.push(match &group.revision {
            Some(name) => repository
                .revision(name, checkout)
                .with_context(|| format!("{}: line {}", file.display(), group.jobs[0].line))?,
            None => checkout.clone(),
        });
        // The first group is moved and not copied, since it is often the only one and may be very long.
        if jobs.is_empty() {
            jobs = group.jobs;
        } else {
            jobs.append(&mut group.jobs);
        }
    }
    Ok((revisions, jobs))
}

/// Runs the open jobs, and tells of every result.
fn drive(global: &GlobalOptions, list: PreparedFarmRun, started: Instant) -> Result<ExitCode> {
    let PreparedFarmRun {
        mut journal,
        index,
        sources,
        check_runner,
        width,
        junit,
    } = list;
    journal.submit(FarmRunEvent::Began {
        width,
        sources: sources.clone(),
    })?;
    let results = FarmResultReporter::new(index.clone(), journal.state(), global.json, junit)?;
    journal.follow_from_start(Box::new(results.clone()))?;
    let limits = CheckLimits {
        output_mib: Some(MAX_OUTPUT_MIB),
        ..check_runner.limits()
    };
    let is_continued = journal.state().invocations() > 1;
    let job = move |list: &FarmRunState, number: usize| {
        // The supervisor has emptied the inbox by now, so a pause that follows `--detach` at once is not lost.
        detach::release_starter();
        let listed = index.job(number);
        let group = list.group_of(number);
        let time = match listed.timeout {
            Some(own) if own.is_zero() => None,
            Some(own) => Some(own),
            None => limits.time,
        };
        CheckJob {
            revision: index.revisions[group].clone(),
            command: listed.command.to_string(),
            limits: CheckLimits { time, ..limits },
            files: None,
            build: None,
            ticket: Some(ListedJobName {
                name: format!("{number}-{}", sources[group]),
                may_be_known: is_continued,
            }),
        }
    };
    let outcome = farm_run::supervise(journal, check_runner, width, Arc::new(job));
    detach::release_starter();
    let all_passed = results.finish(started.elapsed())?;
    let advice = " To continue, give the same command again.";
    let (why, advice) = match outcome {
        Ok(list) if list.is_finished() => {
            return Ok(if all_passed {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            });
        }
        Ok(list) if list.is_cancelled() => (list.stop.unwrap_or_default(), ""),
        Ok(list) => (list.stop.unwrap_or_default(), advice),
        Err(error) => (format!("{error:#}"), advice),
    };
    terminal::note(&format!(
        "{}\nThe results so far are kept.{advice}",
        terminal::plain(&why)
    ));
    Ok(STOPPED.into())
}

fn settings(repository: &Repository, flags: RunOptions) -> Result<(Settings, bool)> {
    let is_uncontained = flags.allow_uncontained_tools;
    let settings = flags.apply_over(config::saved(&repository.root)?, &repository.root)?;
    if settings.farm.is_none()
        && !is_uncontained
        && let Err(obstacle) = sandbox::backend()
    {
        bail!(
            "Jobs cannot be contained, so none was run: {obstacle}\nTo run with no sandbox at all, add --allow-uncontained-tools."
        );
    }
    Ok((settings, is_uncontained))
}

/// How many jobs are under way at once. Some more than can run are kept waiting, so that no slot waits for the journal.
fn width(check_runner: &mut CheckRunner, at_once: Option<usize>) -> Result<usize> {
    if let Some(slots) = at_once {
        check_runner.resize(slots);
    }
    let capacity = check_runner
        .capacity(&CancelToken::default())
        .map_err(|fault| anyhow::anyhow!(fault.message))?;
    Ok(match check_runner.settings.farm {
        Some(_) => at_once.unwrap_or((2 * capacity).clamp(32, MAX_AT_ONCE)),
        None => capacity + (12 * (capacity - 1)).min(256),
    })
}

/// Removes the list's snapshot and set-ups, and its folder too if it was refused before it began.
struct FarmRunCleanup<'a> {
    trees: PathBuf,
    folder: &'a Path,
    /// The journal's lock is given up before the removal, so this one keeps the next invocation waiting.
    _lock: FileLock,
}

impl<'a> FarmRunCleanup<'a> {
    /// An earlier invocation may have been killed half way through removing them.
    fn claim(trees: PathBuf, folder: &'a Path) -> Result<Self> {
        let _lock = FileLock::wait(&folder.join("trees.lock"))?;
        files::remove(&trees)?;
        Ok(FarmRunCleanup { trees, folder, _lock })
    }
}

impl Drop for FarmRunCleanup<'_> {
    fn drop(&mut self) {
        files::remove(&self.trees).ok();
        if !database::file(self.folder).exists() {
            files::remove(self.folder).ok();
        }
    }
}
