//! Where a check runs: a clean scratch copy of one revision, with the project's dependencies.

pub mod job;
pub mod local;
pub mod remote;

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Result;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::git::dependencies::Dependencies;
use crate::git::repository::Repository;
use crate::git::workspace::Workspace;
use crate::host::fs::files;
use crate::host::image::Image;
use crate::host::process::cancel::CancelToken;
use crate::host::process::{self, LaunchEnv};
use crate::host::sandbox::policy::Network;
use crate::host::secrets::environment::Environment;
use crate::model::check_config::CheckConfig;
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::{Revision, TreeId, digest};
use crate::model::receipt::Receipt;
use crate::model::settings::Settings;
use local::slot_pool::{SlotLease, SlotPool};
use local::{launch_env, setup};
use remote::submitter::Submitter;

pub use local::launch_env::IN_PLACE_NEEDS_MOUNTS;

/// Each job that is under way has a thread, here or as it waits for a worker.
pub const MAX_AT_ONCE: usize = 4096;

/// A revision's dependencies, or the receipt of the `setup-command` that failed to make them.
pub type Provision = Result<Arc<Dependencies>, Receipt>;

pub struct CheckRunner {
    pub repository: Repository,
    pub workspace: Workspace,
    pub run_dir: PathBuf,
    home: PathBuf,
    base: TreeId,
    /// What the change is made to, which its author cannot have written.
    trusted: TreeId,
    is_uncontained: bool,
    base_policy: OnceCell<launch_env::BasePolicy>,
    /// On a worker, what the submitter hides.
    given_secrets: Option<launch_env::Secrets>,
    slots: SlotPool,
    submitter: OnceCell<Submitter>,
    in_place: bool,
    pub settings: Settings,
    /// Whether agents find the source read-only, and each process of a job has a limit on its memory.
    pub is_sealed: bool,
    /// What launches see in place of this machine.
    pub image: Option<Image>,
    concealed: Vec<PathBuf>,
    provisions: Mutex<setup::Provisions>,
    removals: Mutex<Vec<JoinHandle<Result<()>>>>,
}

impl CheckRunner {
    /// No launch sees these folders. An allowance within one would be the deeper rule and win, so it is dropped.
    pub fn conceal(&mut self, folders: Vec<PathBuf>) {
        let real = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
        let is_outside = |path: &String| folders.iter().all(|folder| !real(path.as_ref()).starts_with(real(folder)));
        self.settings.allow_read.retain(is_outside);
        self.settings.allow_write.retain(is_outside);
        self.concealed = folders;
    }
}

impl Drop for CheckRunner {
    fn drop(&mut self) {
        let removals = self.removals.get_mut();
        removals.drain(..).for_each(|removal| drop(removal.join()));
    }
}

impl CheckRunner {
    pub fn new(repository: &Repository, run_dir: &Path, config: CheckConfig) -> CheckRunner {
        let workspace = Workspace::of(repository, &config.workspace);
        let home = PathBuf::from(config.workspace.home);
        CheckRunner {
            repository: workspace.repository().clone(),
            slots: SlotPool::new(workspace.repository(), home.clone(), !config.is_uncontained),
            workspace,
            run_dir: run_dir.into(),
            home,
            base: config.workspace.base.tree,
            trusted: config.trusted,
            is_uncontained: config.is_uncontained,
            base_policy: OnceCell::new(),
            given_secrets: None,
            submitter: OnceCell::new(),
            in_place: config.workspace.in_place,
            settings: config.settings,
            is_sealed: false,
            image: None,
            concealed: Vec::new(),
            provisions: Mutex::default(),
            removals: Mutex::default(),
        }
    }

    /// Lets this many jobs run here at once, in place of one for each core.
    pub fn resize(&mut self, slots: usize) {
        process::make_room_for(slots);
        self.slots.size = slots;
    }

    /// About how many jobs can run at once.
    pub fn capacity(&self, cancel_token: &CancelToken) -> Result<usize, Fault> {
        Ok(self.submitter(cancel_token)?.map_or(self.slots.size, |submitter| submitter.capacity))
    }

    /// A clean copy on this machine, for an agent or for a look at the files.
    pub fn slot(
        &self,
        revision: &Revision,
        dependencies: &Arc<Dependencies>,
        cancel_token: &CancelToken,
    ) -> Result<SlotLease<'_>, Fault> {
        let mut lease = self.slots.lease(revision, None, cancel_token)?;
        Ok(lease.load(revision, dependencies).map(|()| lease)?)
    }

    /// `None` if checks run here.
    fn submitter(&self, cancel_token: &CancelToken) -> Result<Option<&Submitter>, Fault> {
        let Some(url) = &self.settings.farm else { return Ok(None) };
        self.submitter.get_or_try_init(|| Submitter::connect(url, self, cancel_token)).map(Some)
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
            std::fs::rename(folder, &place)?;
            removals.retain(|removal| !removal.is_finished());
            removals.push(thread::spawn(move || files::remove(&place)));
        }
        Ok(())
    }

    /// The user's environment, with the project's virtualenv active.
    pub fn environment(&self, launch_env: &LaunchEnv, dependencies: &Dependencies) -> Environment {
        let mut env = self.image.as_ref().map_or_else(Environment::inherited, Image::environment);
        if let Some(virtualenv) = &dependencies.virtualenv {
            env.activate(&launch_env.dir.join(virtualenv));
        }
        let reaches_no_registry = launch_env.sandbox.as_ref().is_some_and(|policy| match policy.network {
            Network::Loopback => true,
            Network::Proxy(_) => self.settings.allow_hosts.is_empty(),
            Network::Registries | Network::Open => false,
        });
        if reaches_no_registry {
            // Otherwise each would first spend its retries on a network that is not there.
            env.set("CARGO_NET_OFFLINE", "true");
            env.set("GOPROXY", "off");
            env.set("UV_NO_SYNC", "1");
        }
        env
    }

    fn check_environment(&self, launch_env: &LaunchEnv, dependencies: &Dependencies) -> Environment {
        self.environment(launch_env, dependencies).without_credentials(&self.settings.pass_env)
    }

    /// A digest of what a check's result rests on besides the source: its variables, programs and dependencies.
    pub fn conditions(&self, dependencies: &Dependencies) -> String {
        let launch_env = LaunchEnv::uncontained(self.repository.root.clone());
        let env = self.check_environment(&launch_env, dependencies);
        let originals = dependencies.entries.iter().map(|entry| dependencies.root.join(entry));
        let changed: Vec<_> = originals.map(|path| files::last_change(&path, usize::MAX)).collect();
        let programs: Vec<_> = env.search_path().iter().map(|folder| files::last_change(folder, 1)).collect();
        digest(&(env.digest(), programs, changed), 16)
    }

    /// A new log's path below the run's folder, so that no later check overwrites an earlier one's.
    pub fn fresh_log(&self, kind: &str) -> Result<String> {
        files::make_folder(&self.run_dir.join(kind))?;
        let first = 1 + std::fs::read_dir(self.run_dir.join(kind))?.count();
        let mut logs = (first..).map(|number| format!("{kind}/{number:03}.log"));
        let is_taken = |log: &String| {
            File::create_new(self.run_dir.join(log)).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
        };
        Ok(logs.find(|log| !is_taken(log)).unwrap_or_default())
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
            let free_mib = files::scarce_room(path)?;
            Some(Fault::disk_full(path.to_string_lossy().into_owned(), free_mib))
        })
    }
}
