//! One command on one revision, and the seat that it runs in: a slot here, or a place in a queue for workers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::CheckRunner;
use super::local::slot_pool::SlotLease;
use super::remote::submitter::Submitter;
use crate::host::process::cancel::CancelToken;
use crate::host::sandbox::policy::PathRule;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::limits::LimitKind;
use crate::model::receipt::Receipt;

const CACHE: &str = "/run/autocode/cache";
/// For each process of a sealed check runner's job.
const SEALED_MEMORY_KIB: u64 = 8 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckJob {
    pub revision: Revision,
    pub command: String,
    pub limits: CheckLimits,
    /// A folder outside the tree that it may read and write, for probes and reports.
    pub files: Option<PathBuf>,
    pub build: Option<BuildCache>,
    #[serde(skip)]
    pub ticket: Option<Ticket>,
}

/// A listed job's name, which it keeps when it is submitted again after a crash, so that no worker's result is lost.
///
/// Such a job may fail for a fault of the farm's. From any other, a verdict is drawn, so there the fault is a pause.
#[derive(Clone)]
pub struct Ticket {
    pub name: String,
    pub may_be_known: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CheckLimits {
    pub time: Option<Duration>,
    /// With this, the log is whole, and a command that prints more MiB is stopped.
    pub output_mib: Option<usize>,
    pub processes: Option<usize>,
}

/// Which of its slot's build caches a job compiles with.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum BuildCache {
    /// The one that lasts.
    Base,
    /// A copy of that, shared by the jobs of the proof with this id alone.
    Candidate(String),
}

/// The job's receipt, or that of the `setup-command` which failed ahead of it.
pub type CheckOutcome = Result<Receipt, Receipt>;

/// The place for one job.
pub enum JobPlacement<'a> {
    Here(&'a CheckRunner, SlotLease<'a>),
    Away(&'a CheckRunner, &'a Submitter),
}

impl CheckRunner {
    pub fn limits(&self) -> CheckLimits {
        let (time, processes) = (self.settings.duration(LimitKind::CheckSeconds), self.settings.check_processes());
        CheckLimits { time, output_mib: None, processes }
    }

    /// A plain check.
    pub fn job(&self, revision: &Revision, command: &str) -> CheckJob {
        let (revision, command) = (revision.clone(), command.to_owned());
        CheckJob { revision, command, limits: self.limits(), files: None, build: None, ticket: None }
    }

    /// `log` is a path below the run's folder.
    pub fn run(&self, job: &CheckJob, log: &str, cancel_token: &CancelToken) -> Result<CheckOutcome, Fault> {
        self.seat(&job.revision, job.build.as_ref(), cancel_token)?.run(job, log, cancel_token)
    }

    /// Runs a job on this machine. Also gives the top of the tree as it saw that, and the tracked files that it changed.
    pub fn run_watched(
        &self,
        job: &CheckJob,
        log: &str,
        cancel_token: &CancelToken,
    ) -> Result<(CheckOutcome, PathBuf, Vec<String>), Fault> {
        let mut slot = self.slots.lease(&job.revision, job.build.as_ref(), cancel_token)?;
        let outcome = self.run_in(&mut slot, job, job.files.as_deref(), log, cancel_token)?;
        let edited = if outcome.is_ok() { slot.edited()? } else { Vec::new() };
        Ok((outcome, JobPlacement::Here(self, slot).root().to_owned(), edited))
    }

    /// For a job whose command depends on where its tree will be.
    pub fn seat(
        &self,
        revision: &Revision,
        build: Option<&BuildCache>,
        cancel_token: &CancelToken,
    ) -> Result<JobPlacement<'_>, Fault> {
        Ok(match self.submitter(cancel_token)? {
            Some(submitter) => JobPlacement::Away(self, submitter),
            None => JobPlacement::Here(self, self.slots.lease(revision, build, cancel_token)?),
        })
    }

    /// `files` holds what the job finds in its folder of that name.
    pub(super) fn run_in(
        &self,
        slot: &mut SlotLease,
        job: &CheckJob,
        files: Option<&Path>,
        log: &str,
        cancel_token: &CancelToken,
    ) -> Result<CheckOutcome, Fault> {
        let dependencies = match self.provide(&job.revision, cancel_token)? {
            Ok(dependencies) => dependencies,
            Err(setup) => return Ok(Err(setup)),
        };
        let cache = job.build.as_ref().map(|build| slot.cache_for(build)).transpose()?;
        slot.load(&job.revision, &dependencies)?;
        let started = std::time::Instant::now();
        let mut launch_env = slot.launch_env(|tree| self.launch_env_of_a_check(tree, &dependencies))?;
        let is_mounted = launch_env.has_namespaces();
        let mut show = |at: &Path, folder: &Path| {
            launch_env.sandbox.iter_mut().for_each(|policy| policy.set(at, PathRule::Write(folder.into())));
        };
        job.files.iter().zip(files).for_each(|(at, folder)| show(at, folder));
        let mut command = job.command.clone();
        if let Some(cache) = &cache {
            // At one path for every copy, since a build records it.
            let at = if is_mounted { Path::new(CACHE) } else { cache };
            show(at, cache);
            let at = shlex::try_quote(at.to_str().unwrap_or_default())?;
            command = format!("export CARGO_TARGET_DIR={at}/cargo GOCACHE={at}/go; {command}");
        }
        if self.is_sealed {
            command = format!("ulimit -d {SEALED_MEMORY_KIB} 2>&-; {command}");
        }
        let receipt = self.execute(&launch_env, &dependencies, &command, log, job.limits, cancel_token)?;
        tracing::debug!(micros = started.elapsed().as_micros(), "check");
        Ok(Ok(receipt))
    }
}

impl JobPlacement<'_> {
    /// The top of the tree, as the job will see it.
    pub fn root(&self) -> &Path {
        match self {
            JobPlacement::Here(check_runner, slot) if check_runner.is_contained() => slot.tree.inside(),
            JobPlacement::Here(_, slot) => &slot.tree.dir,
            JobPlacement::Away(_, submitter) => submitter.root(),
        }
    }

    pub fn run(self, job: &CheckJob, log: &str, cancel_token: &CancelToken) -> Result<CheckOutcome, Fault> {
        match self {
            JobPlacement::Here(check_runner, mut slot) => {
                check_runner.run_in(&mut slot, job, job.files.as_deref(), log, cancel_token)
            }
            JobPlacement::Away(check_runner, submitter) => {
                let sent = CheckJob { command: check_runner.redirect(&job.command, submitter.root()), ..job.clone() };
                let outcome = submitter.run(sent, &check_runner.run_dir, log, cancel_token)?;
                if let (Err(setup), None) = (&outcome, &job.ticket)
                    && check_runner.provide(&job.revision, cancel_token)?.is_ok()
                {
                    let worker = setup.worker.as_deref().unwrap_or_default();
                    let why = format!("The setup-command passes here, but on the worker {worker} {}", setup.failure());
                    return Err(Fault::farm(why));
                }
                Ok(outcome.map(|receipt| Receipt { command: job.command.clone(), ..receipt }))
            }
        }
    }
}
