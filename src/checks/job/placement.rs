//! Decides where a job runs: in a slot on this machine, or on a worker of the farm.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::spec::{BuildCache, CheckJob, CheckOutcome};
use crate::checks::local::slot_pool::SlotLease;
use crate::checks::remote::submitter::FarmSubmitter;
use crate::checks::remote::wire::FarmSubmitterConfig;
use crate::checks::runner::CheckRunner;
use crate::git::dependencies::DependencyPaths;
use crate::host;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, digest, list};
use crate::model::limits::LimitKind;
use crate::model::receipt::Receipt;
use crate::model::service::Service;

/// The place that has been found for one job.
pub enum CheckJobPlacement<'a> {
    Local(&'a CheckRunner, SlotLease<'a>),
    Remote(&'a CheckRunner, &'a FarmSubmitter),
}

impl CheckRunner {
    /// Runs a job wherever checks run. `log` is a path below the run's folder.
    pub fn run(&self, job: &CheckJob, log: &str, cancel_token: &CancelToken) -> Result<CheckOutcome, Fault> {
        let placement = self.place_job(&job.revision, job.build.as_ref(), cancel_token)?;
        placement.run(job, log, cancel_token)
    }

    /// Runs a job on this machine.
    /// Also gives the top of the tree as the job saw it, and the tracked files that it changed.
    pub fn run_and_list_edits(
        &self,
        job: &CheckJob,
        log: &str,
        cancel_token: &CancelToken,
    ) -> Result<(CheckOutcome, PathBuf, Vec<String>), Fault> {
        let mut slot = self.slots.lease(&job.revision, job.build.as_ref(), cancel_token)?;
        let outcome = self.run_in(&mut slot, job, job.files.as_deref(), log, cancel_token)?;
        let edited = if outcome.is_ok() { slot.edited()? } else { Vec::new() };
        let root = CheckJobPlacement::Local(self, slot).root().to_owned();
        Ok((outcome, root, edited))
    }

    /// Finds a place before the job is written, for a command that depends on where its tree will be.
    pub fn place_job(
        &self,
        revision: &Revision,
        build: Option<&BuildCache>,
        cancel_token: &CancelToken,
    ) -> Result<CheckJobPlacement<'_>, Fault> {
        if let Some(submitter) = self.submitter(cancel_token)? {
            return Ok(CheckJobPlacement::Remote(self, submitter));
        }
        let slot = self.slots.lease(revision, build, cancel_token)?;
        Ok(CheckJobPlacement::Local(self, slot))
    }

    /// About how many jobs can run at once.
    pub fn capacity(&self, cancel_token: &CancelToken) -> Result<usize, Fault> {
        match self.submitter(cancel_token)? {
            Some(submitter) => Ok(submitter.capacity),
            None => Ok(self.slots.size),
        }
    }

    /// Fails unless agents can be contained, and checks have somewhere to run.
    pub fn ensure_ready(&self, cancel_token: &CancelToken) -> Result<(), Fault> {
        if let Some(hazard) = self.workspace.tree.in_place_hazard()? {
            return Err(Fault::unsafe_in_place(hazard));
        }
        self.try_sandbox(cancel_token)?;
        self.ensure_servers_are_installed()?;
        self.submitter(cancel_token)?;
        Ok(())
    }

    /// Connects to the farm at the first call. `None` if checks run on this machine.
    fn submitter(&self, cancel_token: &CancelToken) -> Result<Option<&FarmSubmitter>, Fault> {
        let Some(url) = &self.settings.farm else {
            return Ok(None);
        };
        let connect = || FarmSubmitter::connect(url, &self.repository, self.submitter_config()?, cancel_token);
        self.submitter.get_or_try_init(connect).map(Some)
    }

    fn submitter_config(&self) -> Result<FarmSubmitterConfig> {
        let setup_command = self.setup_command();
        if setup_command.is_none() {
            self.warn_of_ignored_files()?;
        }
        let project_name = self.repository.root.file_name().unwrap_or_default().to_string_lossy();
        let root = Path::new("/run/autocode/project").join(&*project_name);
        let mut services = self.services()?.to_vec();
        for service in &mut services {
            if let Service::Command { command, .. } = service {
                *command = self.redirect(command, &root);
            }
        }
        Ok(FarmSubmitterConfig {
            submitter: digest(&(host::name(), self.run_dir.as_os_str()), 16),
            started_micros: Timestamp::now().as_microsecond(),
            project: digest(&(host::name(), &self.home), 16),
            setup_command: setup_command.map(|command| self.redirect(command, &root)),
            root,
            package: self.settings.package.clone(),
            services,
            setup_seconds: self.settings.limit(LimitKind::CheckSeconds).unwrap_or(0.),
            processes: self.settings.max_check_processes,
            secrets: self.secret_files()?,
        })
    }

    fn warn_of_ignored_files(&self) -> Result<()> {
        let ignored =
            DependencyPaths::of_checkout(&self.repository, self.workspace.place(), &self.settings.allow_read)?.entries;
        if !ignored.is_empty() {
            let names = list(ignored.iter().take(3).map(|path| path.display()));
            tracing::warn!("Workers do not get your ignored files ({names}). Give a --setup-command that makes them.");
        }
        Ok(())
    }

    fn run_on_worker(
        &self,
        submitter: &FarmSubmitter,
        job: &CheckJob,
        log: &str,
        cancel_token: &CancelToken,
    ) -> Result<CheckOutcome, Fault> {
        let redirected = CheckJob {
            command: self.redirect(&job.command, submitter.root()),
            ..job.clone()
        };
        let outcome = submitter.run(redirected, &self.run_dir, log, cancel_token)?;
        // A set-up that fails only on the worker says nothing about the source.
        if let Err(setup) = &outcome
            && job.ticket.is_none()
            && self.dependencies_for(&job.revision, cancel_token)?.is_ok()
        {
            let worker = setup.worker.as_deref().unwrap_or_default();
            let why = format!(
                "The setup-command passes here, but on the worker {worker} {}",
                setup.failure()
            );
            return Err(Fault::farm(why));
        }
        Ok(outcome.map(|receipt| Receipt {
            command: job.command.clone(),
            ..receipt
        }))
    }
}

impl CheckJobPlacement<'_> {
    /// The top of the tree, as the job will see it.
    pub fn root(&self) -> &Path {
        match self {
            CheckJobPlacement::Local(check_runner, slot) if check_runner.is_contained() => slot.tree.inside(),
            CheckJobPlacement::Local(_, slot) => &slot.tree.dir,
            CheckJobPlacement::Remote(_, submitter) => submitter.root(),
        }
    }

    pub fn run(self, job: &CheckJob, log: &str, cancel_token: &CancelToken) -> Result<CheckOutcome, Fault> {
        match self {
            CheckJobPlacement::Local(check_runner, mut slot) => {
                check_runner.run_in(&mut slot, job, job.files.as_deref(), log, cancel_token)
            }
            CheckJobPlacement::Remote(check_runner, submitter) => {
                check_runner.run_on_worker(submitter, job, log, cancel_token)
            }
        }
    }
}
