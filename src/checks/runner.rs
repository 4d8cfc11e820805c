//! The check runner, with its folders and its logs. The modules beside this one add the methods that run a job.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Result;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::job::spec::{CheckJob, CheckLimits};
use super::local::base_policy::BaseSandboxPolicy;
use super::local::setup_cache::DependencySetupCache;
use super::local::slot_pool::{SlotLease, SlotPool};
use super::remote::submitter::FarmSubmitter;
use super::secret_files::SecretFiles;
use crate::git::dependencies::DependencyPaths;
use crate::git::history_cache::HistoryCache;
use crate::git::repository::Repository;
use crate::git::workspace::Workspace;
use crate::host::fs::files;
use crate::host::image::UnpackedImage;
use crate::host::process;
use crate::host::process::cancel::CancelToken;
use crate::model::check_config::CheckConfig;
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::{Revision, TreeId};
use crate::model::limits::LimitKind;
use crate::model::service::Service;
use crate::model::settings::Settings;

/// What a check runner does with the results of earlier runs.
#[derive(Clone, Copy, PartialEq)]
pub enum ResultReuse {
    /// It neither takes nor keeps any.
    None,
    /// It runs everything, and keeps the results for others.
    OnlyKeep,
    Full,
}

/// Runs the checks of one project, here or on a farm, and builds the sandbox of each check and agent.
pub struct CheckRunner {
    pub repository: Repository,
    pub workspace: Workspace,
    pub run_dir: PathBuf,
    /// The project's folder within the state folder.
    pub(super) home: PathBuf,
    pub(super) base: TreeId,
    pub(super) history: HistoryCache,
    /// The source that the change is made to, which the change's author cannot have written.
    pub(super) trusted: Revision,
    pub(super) is_uncontained: bool,
    pub(super) base_policy: OnceCell<BaseSandboxPolicy>,
    /// The files that the submitter hides. Only a worker's check runner has them.
    pub(super) given_secrets: Option<SecretFiles>,
    pub(super) slots: SlotPool,
    pub(super) submitter: OnceCell<FarmSubmitter>,
    pub(super) resolved_services: OnceCell<Vec<Service>>,
    pub(super) in_place: bool,
    pub settings: Settings,
    /// Whether agents find the source read-only, and each process of a job has a limit on its memory.
    pub is_sealed: bool,
    /// What launches see in place of this machine.
    pub image: Option<UnpackedImage>,
    pub(super) concealed: Vec<PathBuf>,
    pub(super) reuse: ResultReuse,
    pub(super) setup_cache: Mutex<DependencySetupCache>,
    /// The threads that are removing discarded folders.
    removals: Mutex<Vec<JoinHandle<Result<()>>>>,
}

impl Drop for CheckRunner {
    fn drop(&mut self) {
        for removal in self.removals.get_mut().drain(..) {
            removal.join().ok();
        }
    }
}

impl CheckRunner {
    pub fn new(repository: &Repository, run_dir: &Path, config: CheckConfig) -> CheckRunner {
        let workspace = Workspace::of(repository, &config.workspace);
        let home = PathBuf::from(config.workspace.home);
        let held_out = config.settings.held_out.clone();
        let mut check_runner = CheckRunner {
            repository: workspace.repository().clone(),
            slots: SlotPool::new(workspace.repository(), home.clone(), !config.is_uncontained),
            history: HistoryCache::new(repository, &home, config.workspace.base.commit),
            workspace,
            run_dir: run_dir.into(),
            home,
            base: config.workspace.base.tree,
            trusted: config.trusted,
            is_uncontained: config.is_uncontained,
            base_policy: OnceCell::new(),
            given_secrets: None,
            submitter: OnceCell::new(),
            resolved_services: OnceCell::new(),
            in_place: config.workspace.in_place,
            settings: config.settings,
            is_sealed: false,
            image: None,
            concealed: Vec::new(),
            reuse: ResultReuse::None,
            setup_cache: Mutex::default(),
            removals: Mutex::default(),
        };
        check_runner.conceal(held_out.into_iter().map(PathBuf::from).collect());
        check_runner
    }

    pub fn reusing(mut self, reuse: ResultReuse) -> CheckRunner {
        self.reuse = reuse;
        self
    }

    /// Whether `revision` is the source that the change is made to, which the change's author cannot have written.
    pub fn trusts(&self, revision: &Revision) -> bool {
        revision.tree == self.trusted.tree && revision.submodules == self.trusted.submodules
    }

    /// Lets this many jobs run here at once, in place of one for each core.
    pub fn resize(&mut self, slots: usize) {
        process::make_room_for(slots);
        self.slots.size = slots;
    }

    /// No launch sees these folders. An allowance within one would be the deeper rule and win, so it is dropped.
    pub fn conceal(&mut self, folders: Vec<PathBuf>) {
        let real = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
        let is_outside = |path: &String| {
            folders
                .iter()
                .all(|folder| !real(path.as_ref()).starts_with(real(folder)))
        };
        self.settings.allow_read.retain(is_outside);
        self.settings.allow_write.retain(is_outside);
        self.concealed.extend(folders);
    }

    /// The limits that the settings give a check.
    pub fn limits(&self) -> CheckLimits {
        CheckLimits {
            time: self.settings.duration(LimitKind::CheckSeconds),
            output_mib: None,
            processes: self.settings.check_processes(),
        }
    }

    /// A plain check, with no files, and with a build cache that it shares with no other.
    pub fn job(&self, revision: &Revision, command: &str) -> CheckJob {
        CheckJob {
            revision: revision.clone(),
            command: command.to_owned(),
            limits: self.limits(),
            files: None,
            build: None,
            ticket: None,
        }
    }

    /// A clean copy on this machine, for an agent or for a look at the files.
    pub fn slot(
        &self,
        revision: &Revision,
        dependencies: &Arc<DependencyPaths>,
        cancel_token: &CancelToken,
    ) -> Result<SlotLease<'_>, Fault> {
        let mut lease = self.slots.lease(revision, None, cancel_token)?;
        lease.load(revision, dependencies)?;
        Ok(lease)
    }

    /// An empty folder for a job's probes and reports.
    pub fn fresh_files(&self) -> Result<TempDir> {
        files::make_folder(&self.workspace.trash())?;
        Ok(tempfile::tempdir_in(self.workspace.trash())?)
    }

    /// Takes a folder of the run's away at once, and frees its space while the run goes on.
    pub fn discard(&self, folder: &Path) -> Result<()> {
        if folder.exists() {
            let mut removals = self.removals.lock();
            let place = self.fresh_files()?.keep();
            fs::rename(folder, &place)?;
            removals.retain(|removal| !removal.is_finished());
            removals.push(thread::spawn(move || files::remove(&place)));
        }
        Ok(())
    }

    /// A new log's path below the run's folder, so that no later check overwrites an earlier one's.
    pub fn fresh_log(&self, kind: &str) -> Result<String> {
        let folder = self.run_dir.join(kind);
        files::make_folder(&folder)?;
        let mut number = 1 + fs::read_dir(folder)?.count();
        loop {
            let log = format!("{kind}/{number:03}.log");
            match File::create_new(self.run_dir.join(&log)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                _ => return Ok(log),
            }
        }
    }

    /// Work that fails for no known cause while a disk is nearly full has most likely failed for that.
    pub fn explain(&self, fault: Fault) -> Fault {
        match fault.kind {
            FaultKind::Other => self.lack_of_room().unwrap_or(fault),
            _ => fault,
        }
    }

    /// The fault of a disk that is nearly full, if one is.
    pub fn lack_of_room(&self) -> Option<Fault> {
        [&self.run_dir, &self.home].into_iter().find_map(|path| {
            let free_mib = files::low_disk_space(path)?;
            Some(Fault::disk_full(path.to_string_lossy().into_owned(), free_mib))
        })
    }
}
