//! One command on one revision, and the seat that it runs in: a slot here, or a place in a queue for workers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Farm;
use super::remote::submitter::Submitter;
use super::slots::Lease;
use crate::host::boundary::policy::Rule;
use crate::host::leash::Leash;
use crate::run::budget::Bound;
use crate::run::ids::Revision;
use crate::run::pause::Pause;
use crate::run::receipt::Receipt;

const CACHE: &str = "/run/autocode/cache";
/// For each process of a sealed farm's job.
const SEALED_MEMORY_KIB: u64 = 8 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub revision: Revision,
    pub command: String,
    pub limits: Limits,
    /// A folder outside the tree that it may read and write, for probes and reports.
    pub files: Option<PathBuf>,
    pub build: Option<Build>,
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
pub struct Limits {
    pub time: Option<Duration>,
    /// With this, the log is whole, and a command that prints more MiB is stopped.
    pub output_mib: Option<usize>,
    pub processes: Option<usize>,
}

/// Which of its slot's build caches a job compiles with.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Build {
    /// The one that lasts.
    Base,
    /// A copy of that, shared by the jobs of the proof with this id alone.
    Candidate(String),
}

/// The job's receipt, or that of the `setup-command` which failed ahead of it.
pub type Outcome = Result<Receipt, Receipt>;

/// The place for one job.
pub enum Seat<'a> {
    Here(&'a Farm, Lease<'a>),
    Away(&'a Farm, &'a Submitter),
}

impl Farm {
    pub fn limits(&self) -> Limits {
        let (time, processes) = (self.settings.duration(Bound::CheckSeconds), self.settings.check_processes());
        Limits { time, output_mib: None, processes }
    }

    /// A plain check.
    pub fn job(&self, revision: &Revision, command: &str) -> Job {
        let (revision, command) = (revision.clone(), command.to_owned());
        Job { revision, command, limits: self.limits(), files: None, build: None, ticket: None }
    }

    /// `log` is a path below the run's folder. The error may be a `Pause`.
    pub fn run(&self, job: &Job, log: &str, leash: &Leash) -> Result<Outcome> {
        self.seat(&job.revision, job.build.as_ref(), leash)?.run(job, log, leash)
    }

    /// Runs a job on this machine. Also gives the top of the tree as it saw that, and the tracked files that it changed.
    pub fn run_watched(&self, job: &Job, log: &str, leash: &Leash) -> Result<(Outcome, PathBuf, Vec<String>)> {
        let mut slot = self.slots.lease(&job.revision, job.build.as_ref(), leash)?;
        let outcome = self.run_in(&mut slot, job, job.files.as_deref(), log, leash)?;
        let edited = if outcome.is_ok() { slot.edited()? } else { Vec::new() };
        Ok((outcome, Seat::Here(self, slot).root().to_owned(), edited))
    }

    /// For a job whose command depends on where its tree will be.
    pub fn seat(&self, revision: &Revision, build: Option<&Build>, leash: &Leash) -> Result<Seat<'_>> {
        Ok(match self.submitter(leash)? {
            Some(submitter) => Seat::Away(self, submitter),
            None => Seat::Here(self, self.slots.lease(revision, build, leash)?),
        })
    }

    /// `files` holds what the job finds in its folder of that name.
    pub(super) fn run_in(
        &self,
        slot: &mut Lease,
        job: &Job,
        files: Option<&Path>,
        log: &str,
        leash: &Leash,
    ) -> Result<Outcome> {
        let dependencies = match self.provide(&job.revision, leash)? {
            Ok(dependencies) => dependencies,
            Err(setup) => return Ok(Err(setup)),
        };
        let cache = job.build.as_ref().map(|build| slot.cache_for(build)).transpose()?;
        slot.load(&job.revision, &dependencies)?;
        let started = std::time::Instant::now();
        let mut site = slot.site(|tree| self.site_of_a_check(tree, &dependencies))?;
        let is_mounted = site.has_namespaces();
        let mut show = |at: &Path, folder: &Path| {
            site.boundary.iter_mut().for_each(|policy| policy.set(at, Rule::Write(folder.into())));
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
        let receipt = self.execute(&site, &dependencies, &command, log, job.limits, leash)?;
        tracing::debug!(micros = started.elapsed().as_micros(), "check");
        Ok(Ok(receipt))
    }
}

impl Seat<'_> {
    /// The top of the tree, as the job will see it.
    pub fn root(&self) -> &Path {
        match self {
            Seat::Here(farm, slot) if farm.is_contained() => slot.tree.inside(),
            Seat::Here(_, slot) => &slot.tree.dir,
            Seat::Away(_, submitter) => submitter.root(),
        }
    }

    pub fn run(self, job: &Job, log: &str, leash: &Leash) -> Result<Outcome> {
        match self {
            Seat::Here(farm, mut slot) => farm.run_in(&mut slot, job, job.files.as_deref(), log, leash),
            Seat::Away(farm, submitter) => {
                let sent = Job { command: farm.redirect(&job.command, submitter.root()), ..job.clone() };
                let outcome = submitter.run(sent, &farm.run_dir, log, leash)?;
                if let (Err(setup), None) = (&outcome, &job.ticket)
                    && farm.provide(&job.revision, leash)?.is_ok()
                {
                    let worker = setup.worker.as_deref().unwrap_or_default();
                    let why = format!("The setup-command passes here, but on the worker {worker} {}", setup.failure());
                    return Err(Pause::Farm(why).into());
                }
                Ok(outcome.map(|receipt| Receipt { command: job.command.clone(), ..receipt }))
            }
        }
    }
}
