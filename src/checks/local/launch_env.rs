//! Puts a launch's sandbox together: the machine, what a person has allowed, the tree, and the runner's own state.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::base_policy::BaseSandboxPolicy;
use crate::checks::remote::address;
use crate::checks::runner::CheckRunner;
use crate::checks::secret_files::SecretFiles;
use crate::git::dependencies::DependencyPaths;
use crate::git::launch_view::VisibleHistory;
use crate::git::tree::Tree;
use crate::git::{mirror, sandbox_policy};
use crate::host::fs::files::{self, TailBuffer};
use crate::host::process::cancel::CancelToken;
use crate::host::process::quota::ResourceQuota;
use crate::host::process::self_exec;
use crate::host::process::{LaunchEnv, OutputReaderDecision, ProcessLaunch};
use crate::host::sandbox::bridge::SandboxBridgeConfig;
use crate::host::sandbox::machine::{HostSandboxPolicy, PackageCache, files_named_in};
use crate::host::sandbox::policy::{NetworkAccess, SandboxPathRule, SandboxPolicy};
use crate::host::sandbox::{self, denials};
use crate::host::secrets::environment::ProcessEnvironment;
use crate::host::secrets::redaction;
use crate::journal::database;
use crate::model::fault::Fault;
use crate::model::ids::{CommitId, TreeId, digest};
use crate::model::sandbox::{SandboxBackend, SandboxDenial};
use crate::model::scope;
use crate::model::service::Service;

/// A larger package cache is not copied for a set-up, which then downloads what it needs.
const MAX_CACHE_COPY: u64 = 1 << 30;
const PROBE_LIMIT: Duration = Duration::from_secs(60);

pub const IN_PLACE_NEEDS_MOUNTS: &str = "--in-place needs bubblewrap, since Landlock cannot keep a Builder in your checkout \
    from its Git folder and its ignored files.";

impl CheckRunner {
    /// `None` for a run without containment.
    pub(super) fn base_policy(&self) -> Result<Option<&BaseSandboxPolicy>, Fault> {
        if self.is_uncontained {
            return Ok(None);
        }
        self.base_policy.get_or_try_init(|| self.build_base_policy()).map(Some)
    }

    fn build_base_policy(&self) -> Result<BaseSandboxPolicy, Fault> {
        let backend = sandbox::backend().map_err(Fault::sandbox)?;
        if self.in_place && !sandbox::can_mount() {
            return Err(Fault::sandbox(IN_PLACE_NEEDS_MOUNTS.to_owned()));
        }
        let settings = &self.settings;
        let mut machine = match &self.image {
            Some(image) => HostSandboxPolicy {
                policy: image.policy(&[&self.repository.root, &self.home])?,
                caches: Vec::new(),
            },
            None => HostSandboxPolicy::detect(&self.workspace.place().join("settings"))?,
        };
        machine.policy.show(&self_exec::path_on_disk()?);
        // On a worker the commands are someone else's, and an image has programs of its own.
        if self.given_secrets.is_none() && self.image.is_none() {
            for command in settings
                .setup_command
                .iter()
                .chain(&settings.test_command)
                .chain(&settings.checks)
                .chain(settings.services.iter().filter_map(Service::command))
            {
                for file in files_named_in(command) {
                    machine.policy.show_program(&file);
                }
            }
        }
        for path in &settings.allow_read {
            machine.policy.reach(Path::new(path), SandboxPathRule::Read);
        }
        for path in &settings.allow_write {
            machine.policy.reach(Path::new(path), SandboxPathRule::Write);
        }
        for file in address::credential_files() {
            machine.policy.reach(&file, |_| SandboxPathRule::Secret);
        }
        Ok(BaseSandboxPolicy {
            backend,
            machine,
            secrets: self.secret_files()?,
        })
    }

    pub fn secret_files(&self) -> Result<SecretFiles> {
        if let Some(given) = &self.given_secrets {
            return Ok(given.clone());
        }
        let listed = sandbox_policy::listed(&self.repository, &self.settings)?;
        let (paths, files): (Vec<_>, Vec<_>) = self
            .repository
            .files(&self.base)?
            .filter(|(path, _)| scope::is_secret(path))
            .unzip();
        // A check may print the values in these files, and an agent is shown what a check prints.
        for text in self.repository.contents(&files.iter().collect::<Vec<_>>())? {
            redaction::remember_assignments(&String::from_utf8_lossy(&text));
        }
        Ok(SecretFiles {
            committed: paths.into_iter().map(PathBuf::from).collect(),
            listed,
        })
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
    pub fn launch_env(&self, tree: &Tree, dependencies: &DependencyPaths) -> Result<LaunchEnv, Fault> {
        self.launch_env_with(tree, dependencies, &[], |_| {})
    }

    /// Like `launch_env`, but with every committed file readable.
    /// Tests may need them, and could read them through Git anyway.
    pub fn launch_env_of_a_check(&self, tree: &Tree, dependencies: &DependencyPaths) -> Result<LaunchEnv, Fault> {
        self.build_launch_env(tree, dependencies, Some(&[]), |_| {}, |_| false)
    }

    /// Like `launch_env`, with the history of the `named` commits and with what `widen` adds.
    /// Nothing that it shows takes the place of the tree, or uncovers the runner's state.
    pub fn launch_env_with(
        &self,
        tree: &Tree,
        dependencies: &DependencyPaths,
        named: &[CommitId],
        widen: impl FnOnce(&mut SandboxPolicy),
    ) -> Result<LaunchEnv, Fault> {
        // An agent runs the tests too, and must not stumble on a real key and send it to its model.
        self.build_launch_env(tree, dependencies, Some(named), widen, |path| {
            !scope::is_for_tests(&path.to_string_lossy())
        })
    }

    /// `hides` chooses among the committed secret files. `named` is `None` for a launch that needs no Git.
    fn build_launch_env(
        &self,
        tree: &Tree,
        dependencies: &DependencyPaths,
        named: Option<&[CommitId]>,
        widen: impl FnOnce(&mut SandboxPolicy),
        hides: fn(&Path) -> bool,
    ) -> Result<LaunchEnv, Fault> {
        let quota = ResourceQuota {
            memory_mib: self.settings.max_memory_mib,
            disk_mib: self.settings.max_disk_mib,
        };
        let Some(base_policy) = self.base_policy()? else {
            if dependencies.detected.is_some() && !tree.is_checkout() {
                dependencies.relocate_virtualenv(tree)?;
            }
            return Ok(LaunchEnv {
                dir: tree.dir.clone(),
                sandbox: None,
                guard: tree.guard(),
                quota,
            });
        };
        let mut policy = base_policy.machine.policy.clone();
        widen(&mut policy);
        if self.image.is_none()
            && let Some(python) = &dependencies.interpreter
        {
            policy.show_program(python);
        }
        for (cache, own_copy) in caches_in(&base_policy.machine, dependencies.caches.as_deref()) {
            // An empty copy would only hide the user's cache, which was too large to copy.
            if cache.shared && fs::read_dir(&own_copy).is_ok_and(|mut entries| entries.next().is_some()) {
                set_cache_rule(&mut policy, cache, SandboxPathRule::Read(own_copy));
            }
        }
        for folder in &self.concealed {
            policy.set(folder, SandboxPathRule::Concealed);
        }
        let state = self.home.parent().unwrap_or(&self.home);
        policy.clear(state);
        policy.set(state, SandboxPathRule::Concealed);
        if self.workspace.tree.dir != tree.inside() && sandbox::can_mount() {
            policy.set(&self.workspace.tree.dir, SandboxPathRule::Link(tree.inside().into()));
        }
        let mut secrets = tree.loose_secrets()?;
        secrets.extend(base_policy.secrets.committed.iter().filter(|path| hides(path)).cloned());
        secrets.retain(|path| !base_policy.secrets.listed.iter().any(|listed| path.starts_with(listed)));
        let history = named.map(|named| VisibleHistory {
            of_the_base: &self.history,
            named,
        });
        tree.confine(&mut policy, &secrets, history)?;
        if tree.is_checkout() {
            // The tree's rules have replaced all others in the project. A copy has its own files at those paths.
            for folder in self.concealed.iter().filter(|folder| folder.starts_with(&tree.dir)) {
                policy.clear(folder);
                policy.set(folder, SandboxPathRule::Concealed);
            }
        }
        if !sandbox::can_mount() {
            dependencies.relocate_virtualenv(tree)?;
        }
        Ok(LaunchEnv {
            dir: tree.inside().into(),
            sandbox: Some(policy),
            guard: tree.guard(),
            quota,
        })
    }

    /// Makes a sealed check runner's source read-only.
    /// Tools keep caches among the dependencies, so those copies stay writable.
    pub fn seal(&self, launch_env: &mut LaunchEnv, tree: &Tree, dependencies: &DependencyPaths) {
        if !self.is_sealed {
            return;
        }
        let Some(policy) = &mut launch_env.sandbox else { return };
        policy.set(&launch_env.dir, SandboxPathRule::Read(tree.dir.clone()));
        for entry in &dependencies.entries {
            let copy = tree.dir.join(entry);
            if copy.canonicalize().is_ok_and(|real| real == copy) {
                policy.set(launch_env.dir.join(entry), SandboxPathRule::Write(copy));
            }
        }
    }

    /// Gives a set-up the registries, and copies of the project's package caches in `folder` to fill.
    pub(super) fn open_for_setup(&self, launch_env: &mut LaunchEnv, tree: &TreeId, folder: &Path) -> Result<(), Fault> {
        let Some(base_policy) = self.base_policy()? else {
            return Ok(());
        };
        let Some(policy) = &mut launch_env.sandbox else {
            return Ok(());
        };
        policy.network = NetworkAccess::Registries;
        let names: HashSet<_> = self
            .repository
            .files(tree)?
            .map(|(path, _)| scope::split(&path).1.to_owned())
            .collect();
        for (cache, own_copy) in caches_in(&base_policy.machine, Some(folder)) {
            if !cache.manifests.iter().any(|name| names.contains(name)) {
                // The set-up may still install a tool with that package manager.
                set_cache_rule(policy, cache, SandboxPathRule::Empty);
                continue;
            }
            files::make_folder(&own_copy)?;
            if let Some(path) = cache.path()
                && let Ok(users_cache) = path.canonicalize()
                && files::fits(&users_cache, MAX_CACHE_COPY)
            {
                mirror::copy(&users_cache, &own_copy)?;
            }
            set_cache_rule(policy, cache, SandboxPathRule::Write(own_copy));
        }
        Ok(())
    }

    /// Removes the copies of those caches in `folder` that only a set-up reads.
    pub(super) fn remove_download_caches(&self, folder: &Path) -> Result<(), Fault> {
        if let Some(base_policy) = self.base_policy()? {
            for (_, own_copy) in caches_in(&base_policy.machine, Some(folder)).filter(|(cache, _)| !cache.shared) {
                files::remove(&own_copy)?;
            }
        }
        Ok(())
    }

    /// The start of a command line that sees, from inside, that the sandbox holds before it runs what follows.
    pub fn probe(&self, launch_env: &LaunchEnv, mut bridge: SandboxBridgeConfig) -> Result<Vec<OsString>> {
        let protected = if launch_env.has_namespaces() {
            launch_env.dir.join(".git")
        } else {
            self.repository.root.clone()
        };
        bridge.unseen = vec![
            self.run_dir.join(database::LOCK).into(),
            launch_env.guard.clone().into(),
        ];
        bridge.unwritable = vec!["/".into(), "/usr/bin".into(), protected.into()];
        Ok(bridge.argv(&self_exec::path_on_disk()?)?)
    }

    /// Fails unless a sandbox can be made, and passes its probe.
    pub fn try_sandbox(&self, cancel_token: &CancelToken) -> Result<(), Fault> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _guard = ONE_AT_A_TIME.lock();
        let tree = &self.workspace.tree;
        tree.ensure_exists()?;
        let launch_env = self.build_launch_env(tree, &DependencyPaths::none(&tree.dir), None, |_| {}, |_| true)?;
        if launch_env.sandbox.is_none() {
            return Ok(());
        }
        let mut argv = self.probe(&launch_env, SandboxBridgeConfig::default())?;
        argv.extend(["/bin/sh", "-c", ":"].map(Into::into));
        let launch = ProcessLaunch {
            limit: Some(PROBE_LIMIT),
            ..ProcessLaunch::of(argv, &launch_env, ProcessEnvironment::inherited(), cancel_token)
        };
        let mut output = TailBuffer::new(2000);
        let exit = launch.run(|_, chunk| {
            output.push(chunk);
            Ok(OutputReaderDecision::Continue)
        });
        match exit.context("cannot probe the sandbox")?.code {
            Some(0) => Ok(()),
            _ => Err(Fault::sandbox(output.excerpt())),
        }
    }

    /// The paths that `output` complains of, and that the sandbox did keep from its launch.
    pub fn denials(&self, launch_env: &LaunchEnv, output: &str) -> Vec<SandboxDenial> {
        let protected = self.workspace.tree.protected();
        let never: Vec<_> = protected
            .iter()
            .map(PathBuf::as_path)
            .chain(self.home.parent())
            .collect();
        match &launch_env.sandbox {
            Some(policy) => denials::in_output(output, policy, &launch_env.dir, &never),
            None => Vec::new(),
        }
    }
}

/// Each of the machine's package caches, with the path of the project's own copy of it in `folder`.
fn caches_in<'a>(
    machine: &'a HostSandboxPolicy,
    folder: Option<&'a Path>,
) -> impl Iterator<Item = (&'a PackageCache, PathBuf)> {
    machine.caches.iter().filter_map(move |cache| {
        let folder = folder?;
        let name = digest(&cache.path()?.as_os_str(), 12);
        Some((cache, folder.join(name)))
    })
}

fn set_cache_rule(policy: &mut SandboxPolicy, cache: &PackageCache, rule: SandboxPathRule) {
    let Some(path) = cache.path() else { return };
    if !policy.reach(&path, |_| rule.clone()) {
        policy.set(path, rule);
    }
}
