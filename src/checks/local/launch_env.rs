//! Puts a launch's sandbox together: the machine, what a person has allowed, the tree, and the runner's own state.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::checks::CheckRunner;
use crate::checks::remote::address;
use crate::git::dependencies::Dependencies;
use crate::git::tree::Tree;
use crate::git::{mirror, sandbox_policy};
use crate::host::fs::files::{self, Tail};
use crate::host::process::cancel::CancelToken;
use crate::host::process::quota::Quota;
use crate::host::process::{Flow, LaunchEnv, ProcessLaunch};
use crate::host::sandbox::bridge::BridgeConfig;
use crate::host::sandbox::machine::{MachinePolicy, PackageCache, files_named_in};
use crate::host::sandbox::policy::{Network, PathRule, SandboxPolicy};
use crate::host::sandbox::{self, denials};
use crate::host::secrets::environment::Environment;
use crate::host::secrets::redaction;
use crate::journal::database;
use crate::model::fault::Fault;
use crate::model::ids::{TreeId, digest};
use crate::model::sandbox::{Denial, SandboxBackend};
use crate::model::scope;

/// A larger package cache is not copied for a set-up, which then downloads what it needs.
const MAX_CACHE_COPY: u64 = 1 << 30;

pub const IN_PLACE_NEEDS_MOUNTS: &str = "--in-place needs bubblewrap, since Landlock cannot keep a Builder in your checkout \
    from its Git folder and its ignored files.";

/// What is the same for every launch of one supervisor.
pub struct BasePolicy {
    backend: SandboxBackend,
    machine: MachinePolicy,
    secrets: Secrets,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Secrets {
    /// The base's secret files.
    committed: Vec<PathBuf>,
    /// What a person has let launches read all the same.
    listed: Vec<PathBuf>,
}

impl CheckRunner {
    /// `None` for a run without containment.
    fn base_policy(&self) -> Result<Option<&BasePolicy>, Fault> {
        if self.is_uncontained {
            return Ok(None);
        }
        self.base_policy.get_or_try_init(|| self.survey()).map(Some)
    }

    fn survey(&self) -> Result<BasePolicy, Fault> {
        let backend = sandbox::backend().map_err(Fault::sandbox)?;
        if self.in_place && !sandbox::can_mount() {
            return Err(Fault::sandbox(IN_PLACE_NEEDS_MOUNTS.to_owned()));
        }
        let settings = &self.settings;
        let mut machine = match &self.image {
            Some(image) => {
                MachinePolicy { policy: image.policy(&[&self.repository.root, &self.home])?, caches: Vec::new() }
            }
            None => MachinePolicy::survey(&self.workspace.place().join("settings"))?,
        };
        machine.policy.show(&own_program()?);
        let commands = settings.setup_command.iter().chain(&settings.test_command).chain(&settings.checks);
        // On a worker they are someone else's, and an image has programs of its own.
        let commands = commands.filter(|_| self.given_secrets.is_none() && self.image.is_none());
        commands.flat_map(|command| files_named_in(command)).for_each(|file| machine.policy.show_program(&file));
        for (paths, rule) in
            [(&settings.allow_read, PathRule::Read as fn(_) -> _), (&settings.allow_write, PathRule::Write)]
        {
            for path in paths {
                machine.policy.reach(Path::new(path), rule);
            }
        }
        for file in address::credential_files() {
            machine.policy.reach(&file, |_| PathRule::Secret);
        }
        Ok(BasePolicy { backend, machine, secrets: self.secrets()? })
    }

    pub fn secrets(&self) -> Result<Secrets> {
        if let Some(given) = &self.given_secrets {
            return Ok(given.clone());
        }
        let listed = sandbox_policy::listed(&self.repository, &self.settings)?;
        let (paths, files): (Vec<_>, Vec<_>) =
            self.repository.files(&self.base)?.filter(|(path, _)| scope::is_secret(path)).unzip();
        // A check may print them, and an agent is shown what a check prints.
        for text in self.repository.contents(&files.iter().collect::<Vec<_>>())? {
            redaction::remember_assignments(&String::from_utf8_lossy(&text));
        }
        Ok(Secrets { committed: paths.into_iter().map(PathBuf::from).collect(), listed })
    }

    pub fn is_contained(&self) -> bool {
        !self.is_uncontained
    }

    /// Whether a launch finds its tree at the project's own path.
    pub fn can_mount(&self) -> bool {
        self.is_contained() && sandbox::can_mount()
    }

    pub fn backend(&self) -> Option<SandboxBackend> {
        self.base_policy.get().map(|base_policy| base_policy.backend.clone())
    }

    /// Where a launch in `tree` runs. It has no network but its own loopback.
    pub fn launch_env(&self, tree: &Tree, with: &Dependencies) -> Result<LaunchEnv, Fault> {
        self.launch_env_with(tree, with, |_| {})
    }

    /// The same, with every committed file readable. Tests may need them, and could read them through Git anyway.
    pub fn launch_env_of_a_check(&self, tree: &Tree, with: &Dependencies) -> Result<LaunchEnv, Fault> {
        self.build_launch_env(tree, with, |_| {}, |_| false)
    }

    /// Nothing that `widen` shows takes the place of the tree, or uncovers the runner's state.
    pub fn launch_env_with(
        &self,
        tree: &Tree,
        with: &Dependencies,
        widen: impl FnOnce(&mut SandboxPolicy),
    ) -> Result<LaunchEnv, Fault> {
        // An agent runs the tests too, and must not stumble on a real key and send it to its model.
        self.build_launch_env(tree, with, widen, |path| !scope::is_for_tests(&path.to_string_lossy()))
    }

    /// `hides` chooses among the committed secret files.
    fn build_launch_env(
        &self,
        tree: &Tree,
        with: &Dependencies,
        widen: impl FnOnce(&mut SandboxPolicy),
        hides: fn(&Path) -> bool,
    ) -> Result<LaunchEnv, Fault> {
        let quota = Quota { memory_mib: self.settings.max_memory_mib, disk_mib: self.settings.max_disk_mib };
        let Some(base_policy) = self.base_policy()? else {
            return Ok(LaunchEnv { dir: tree.dir.clone(), sandbox: None, guard: tree.guard(), quota });
        };
        let mut policy = base_policy.machine.policy.clone();
        widen(&mut policy);
        with.interpreter.iter().filter(|_| self.image.is_none()).for_each(|python| policy.show_program(python));
        for (cache, own) in caches_in(&base_policy.machine, with.caches.as_deref()) {
            // An empty one would only hide the user's, which was too large to copy.
            if cache.shared && fs::read_dir(&own).is_ok_and(|mut entries| entries.next().is_some()) {
                place(&mut policy, cache, PathRule::Read(own));
            }
        }
        self.concealed.iter().for_each(|folder| policy.set(folder, PathRule::Concealed));
        let state = self.home.parent().unwrap_or(&self.home);
        policy.clear(state);
        policy.set(state, PathRule::Concealed);
        if self.workspace.tree.dir != tree.inside() && sandbox::can_mount() {
            policy.set(&self.workspace.tree.dir, PathRule::Link(tree.inside().into()));
        }
        let mut secrets = tree.loose_secrets()?;
        secrets.extend(base_policy.secrets.committed.iter().filter(|path| hides(path)).cloned());
        secrets.retain(|path| !base_policy.secrets.listed.iter().any(|listed| path.starts_with(listed)));
        tree.confine(&mut policy, &secrets)?;
        if !sandbox::can_mount() {
            with.aim_at(tree)?;
        }
        Ok(LaunchEnv { dir: tree.inside().into(), sandbox: Some(policy), guard: tree.guard(), quota })
    }

    /// Makes a sealed check runner's source read-only. Tools keep caches among the dependencies, so those copies stay writable.
    pub fn seal(&self, launch_env: &mut LaunchEnv, tree: &Tree, with: &Dependencies) {
        let Some(policy) = launch_env.sandbox.as_mut().filter(|_| self.is_sealed) else { return };
        policy.set(&launch_env.dir, PathRule::Read(tree.dir.clone()));
        for entry in &with.entries {
            let copy = tree.dir.join(entry);
            if copy.canonicalize().is_ok_and(|real| real == copy) {
                policy.set(launch_env.dir.join(entry), PathRule::Write(copy));
            }
        }
    }

    /// Gives a set-up the registries, and copies of the project's package caches in `folder` to fill.
    pub fn open_for_setup(&self, launch_env: &mut LaunchEnv, tree: &TreeId, folder: &Path) -> Result<(), Fault> {
        let (Some(base_policy), Some(policy)) = (self.base_policy()?, &mut launch_env.sandbox) else { return Ok(()) };
        policy.network = Network::Registries;
        let names: HashSet<_> =
            self.repository.files(tree)?.map(|(path, _)| scope::split(&path).1.to_owned()).collect();
        for (cache, own) in caches_in(&base_policy.machine, Some(folder)) {
            if !cache.manifests.iter().any(|name| names.contains(name)) {
                // It may still install a tool with that package manager.
                place(policy, cache, PathRule::Empty);
                continue;
            }
            files::make_folder(&own)?;
            if let Some(users) =
                cache.path().and_then(|path| path.canonicalize().ok()).filter(|path| files::fits(path, MAX_CACHE_COPY))
            {
                mirror::copy(&users, &own)?;
            }
            place(policy, cache, PathRule::Write(own));
        }
        Ok(())
    }

    /// The start of a command line that sees, from inside, that the sandbox holds before it runs what follows.
    pub fn probe(&self, launch_env: &LaunchEnv, mut orders: BridgeConfig) -> Result<Vec<OsString>> {
        orders.unseen = vec![self.run_dir.join(database::LOCK).into(), launch_env.guard.clone().into()];
        orders.unwritable = vec!["/".into(), "/usr/bin".into()];
        orders.unwritable.push(
            if launch_env.has_namespaces() { launch_env.dir.join(".git") } else { self.repository.root.clone() }.into(),
        );
        Ok(orders.argv(&own_program()?)?)
    }

    /// Fails unless agents can be contained, and checks have somewhere to run.
    pub fn conform(&self, cancel_token: &CancelToken) -> Result<(), Fault> {
        if let Some(hazard) = self.workspace.tree.hazard()? {
            return Err(Fault::unsafe_in_place(hazard));
        }
        self.try_sandbox(cancel_token).and_then(|()| self.submitter(cancel_token).map(drop))
    }

    /// Fails unless a sandbox can be made, and passes its probe.
    pub fn try_sandbox(&self, cancel_token: &CancelToken) -> Result<(), Fault> {
        static TURN: Mutex<()> = Mutex::new(());
        let (tree, _turn) = (&self.workspace.tree, TURN.lock());
        tree.found()?;
        let launch_env = self.launch_env(tree, &Dependencies::none(&tree.dir))?;
        if launch_env.sandbox.is_none() {
            return Ok(());
        }
        let argv =
            [self.probe(&launch_env, BridgeConfig::default())?, ["/bin/sh", "-c", ":"].map(Into::into).into()].concat();
        let (limit, mut said) = (Some(std::time::Duration::from_secs(60)), Tail::new(2000));
        let launch =
            ProcessLaunch { limit, ..ProcessLaunch::of(argv, &launch_env, Environment::inherited(), cancel_token) };
        let exit = launch.run(|_, chunk| {
            said.push(chunk);
            Ok(Flow::Continue)
        });
        match exit.context("cannot probe the boundary")?.code {
            Some(0) => Ok(()),
            _ => Err(Fault::sandbox(said.excerpt())),
        }
    }

    /// The paths that `output` complains of, and that the sandbox did keep from its launch.
    pub fn denials(&self, launch_env: &LaunchEnv, output: &str) -> Vec<Denial> {
        let protected = self.workspace.tree.protected();
        let never: Vec<_> = protected.iter().map(PathBuf::as_path).chain(self.home.parent()).collect();
        launch_env
            .sandbox
            .as_ref()
            .map_or(Vec::new(), |policy| denials::in_output(output, policy, &launch_env.dir, &never))
    }
}

/// After an upgrade the kernel marks the old file's name, and the new file stands in.
pub fn own_program() -> Result<PathBuf> {
    let path = env::current_exe()?;
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.clone(), Into::into))
}

fn caches_in<'a>(
    machine: &'a MachinePolicy,
    folder: Option<&'a Path>,
) -> impl Iterator<Item = (&'a PackageCache, PathBuf)> {
    machine.caches.iter().filter_map(move |cache| Some((cache, folder?.join(digest(&cache.path()?.as_os_str(), 12)))))
}

fn place(policy: &mut SandboxPolicy, cache: &PackageCache, rule: PathRule) {
    if let Some(path) = cache.path().filter(|path| !policy.reach(path, |_| rule.clone())) {
        policy.set(path, rule);
    }
}
