//! Puts a launch's boundary together: the machine, what a person has allowed, the tree, and the runner's own state.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Farm;
use super::remote::address;
use crate::host::boundary::bridge::Orders;
use crate::host::boundary::machine::{Cache, Machine, files_named_in};
use crate::host::boundary::policy::{Network, Policy, Rule};
use crate::host::boundary::{self, denials};
use crate::host::environment::Environment;
use crate::host::files::{self, Tail};
use crate::host::leash::Leash;
use crate::host::process::{Flow, Launch, Site};
use crate::host::quota::Quota;
use crate::host::redaction;
use crate::run::containment::{Backend, Denial};
use crate::run::ids::{TreeId, digest};
use crate::run::pause::Pause;
use crate::run::scope;
use crate::source::dependencies::Dependencies;
use crate::source::tree::Tree;
use crate::source::{confinement, mirror};
use crate::store::journal;

/// A larger package cache is not copied for a set-up, which then downloads what it needs.
const MAX_CACHE_COPY: u64 = 1 << 30;

pub const IN_PLACE_NEEDS_MOUNTS: &str = "--in-place needs bubblewrap, since Landlock cannot keep a Builder in your checkout \
    from its Git folder and its ignored files.";

/// What is the same for every launch of one supervisor.
pub(super) struct Ground {
    backend: Backend,
    machine: Machine,
    secrets: Secrets,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Secrets {
    /// The base's secret files.
    committed: Vec<PathBuf>,
    /// What a person has let launches read all the same.
    listed: Vec<PathBuf>,
}

impl Farm {
    /// `None` for a run without containment. The error may be a [`Pause`].
    fn ground(&self) -> Result<Option<&Ground>> {
        if self.is_uncontained {
            return Ok(None);
        }
        self.ground.get_or_try_init(|| self.survey()).map(Some)
    }

    fn survey(&self) -> Result<Ground> {
        let backend = boundary::backend().map_err(Pause::Containment)?;
        if self.in_place && !boundary::can_mount() {
            return Err(Pause::Containment(IN_PLACE_NEEDS_MOUNTS.to_owned()).into());
        }
        let settings = &self.settings;
        let mut machine = match &self.image {
            Some(image) => Machine { policy: image.policy(&[&self.repository.root, &self.home])?, caches: Vec::new() },
            None => Machine::survey(&self.workspace.place().join("settings"))?,
        };
        machine.policy.show(&own_program()?);
        let commands = settings.setup_command.iter().chain(&settings.test_command).chain(&settings.checks);
        // On a worker they are someone else's, and an image has programs of its own.
        let commands = commands.filter(|_| self.given_secrets.is_none() && self.image.is_none());
        commands.flat_map(|command| files_named_in(command)).for_each(|file| machine.policy.show_program(&file));
        for (paths, rule) in [(&settings.allow_read, Rule::Read as fn(_) -> _), (&settings.allow_write, Rule::Write)] {
            for path in paths {
                machine.policy.reach(Path::new(path), rule);
            }
        }
        for file in address::credential_files() {
            machine.policy.reach(&file, |_| Rule::Secret);
        }
        Ok(Ground { backend, machine, secrets: self.secrets()? })
    }

    pub(super) fn secrets(&self) -> Result<Secrets> {
        if let Some(given) = &self.given_secrets {
            return Ok(given.clone());
        }
        let listed = confinement::listed(&self.repository, &self.settings)?;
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
        self.is_contained() && boundary::can_mount()
    }

    pub fn backend(&self) -> Option<Backend> {
        self.ground.get().map(|ground| ground.backend.clone())
    }

    /// Where a launch in `tree` runs. It has no network but its own loopback.
    pub fn site(&self, tree: &Tree, with: &Dependencies) -> Result<Site> {
        self.site_with(tree, with, |_| {})
    }

    /// The same, with every committed file readable. Tests may need them, and could read them through Git anyway.
    pub fn site_of_a_check(&self, tree: &Tree, with: &Dependencies) -> Result<Site> {
        self.build_site(tree, with, |_| {}, |_| false)
    }

    /// Nothing that `widen` shows takes the place of the tree, or uncovers the runner's state.
    pub fn site_with(&self, tree: &Tree, with: &Dependencies, widen: impl FnOnce(&mut Policy)) -> Result<Site> {
        // An agent runs the tests too, and must not stumble on a real key and send it to its model.
        self.build_site(tree, with, widen, |path| !scope::is_for_tests(&path.to_string_lossy()))
    }

    /// `hides` chooses among the committed secret files.
    fn build_site(
        &self,
        tree: &Tree,
        with: &Dependencies,
        widen: impl FnOnce(&mut Policy),
        hides: fn(&Path) -> bool,
    ) -> Result<Site> {
        let quota = Quota { memory_mib: self.settings.max_memory_mib, disk_mib: self.settings.max_disk_mib };
        let Some(ground) = self.ground()? else {
            return Ok(Site { dir: tree.dir.clone(), boundary: None, guard: tree.guard(), quota });
        };
        let mut policy = ground.machine.policy.clone();
        widen(&mut policy);
        with.interpreter.iter().filter(|_| self.image.is_none()).for_each(|python| policy.show_program(python));
        for (cache, own) in caches_in(&ground.machine, with.caches.as_deref()) {
            // An empty one would only hide the user's, which was too large to copy.
            if cache.shared && fs::read_dir(&own).is_ok_and(|mut entries| entries.next().is_some()) {
                place(&mut policy, cache, Rule::Read(own));
            }
        }
        self.concealed.iter().for_each(|folder| policy.set(folder, Rule::Concealed));
        let state = self.home.parent().unwrap_or(&self.home);
        policy.clear(state);
        policy.set(state, Rule::Concealed);
        if self.workspace.tree.dir != tree.inside() && boundary::can_mount() {
            policy.set(&self.workspace.tree.dir, Rule::Link(tree.inside().into()));
        }
        let mut secrets = tree.loose_secrets()?;
        secrets.extend(ground.secrets.committed.iter().filter(|path| hides(path)).cloned());
        secrets.retain(|path| !ground.secrets.listed.iter().any(|listed| path.starts_with(listed)));
        tree.confine(&mut policy, &secrets)?;
        if !boundary::can_mount() {
            with.aim_at(tree)?;
        }
        Ok(Site { dir: tree.inside().into(), boundary: Some(policy), guard: tree.guard(), quota })
    }

    /// Makes a sealed farm's source read-only. Tools keep caches among the dependencies, so those copies stay writable.
    pub fn seal(&self, site: &mut Site, tree: &Tree, with: &Dependencies) {
        let Some(policy) = site.boundary.as_mut().filter(|_| self.is_sealed) else { return };
        policy.set(&site.dir, Rule::Read(tree.dir.clone()));
        for entry in &with.entries {
            let copy = tree.dir.join(entry);
            if copy.canonicalize().is_ok_and(|real| real == copy) {
                policy.set(site.dir.join(entry), Rule::Write(copy));
            }
        }
    }

    /// Gives a set-up the registries, and copies of the project's package caches in `folder` to fill.
    pub(super) fn open_for_setup(&self, site: &mut Site, tree: &TreeId, folder: &Path) -> Result<()> {
        let (Some(ground), Some(policy)) = (self.ground()?, &mut site.boundary) else { return Ok(()) };
        policy.network = Network::Registries;
        let names: HashSet<_> =
            self.repository.files(tree)?.map(|(path, _)| scope::split(&path).1.to_owned()).collect();
        for (cache, own) in caches_in(&ground.machine, Some(folder)) {
            if !cache.manifests.iter().any(|name| names.contains(name)) {
                // It may still install a tool with that package manager.
                place(policy, cache, Rule::Empty);
                continue;
            }
            files::make_folder(&own)?;
            if let Some(users) =
                cache.path().and_then(|path| path.canonicalize().ok()).filter(|path| files::fits(path, MAX_CACHE_COPY))
            {
                mirror::copy(&users, &own)?;
            }
            place(policy, cache, Rule::Write(own));
        }
        Ok(())
    }

    /// The start of a command line that sees, from inside, that the boundary holds before it runs what follows.
    pub fn probe(&self, site: &Site, mut orders: Orders) -> Result<Vec<OsString>> {
        orders.unseen = vec![self.run_dir.join(journal::LOCK).into(), site.guard.clone().into()];
        orders.unwritable = vec!["/".into(), "/usr/bin".into()];
        orders
            .unwritable
            .push(if site.has_namespaces() { site.dir.join(".git") } else { self.repository.root.clone() }.into());
        Ok(orders.argv(&own_program()?)?)
    }

    /// Fails with a [`Pause`] unless agents can be contained, and checks have somewhere to run.
    pub fn conform(&self, leash: &Leash) -> Result<()> {
        if let Some(hazard) = self.workspace.tree.hazard()? {
            return Err(Pause::UnsafeInPlace(hazard).into());
        }
        self.try_boundary(leash).and_then(|()| self.submitter(leash).map(drop))
    }

    /// Fails with a [`Pause`] unless a boundary can be made, and passes its probe.
    pub(super) fn try_boundary(&self, leash: &Leash) -> Result<()> {
        static TURN: Mutex<()> = Mutex::new(());
        let (tree, _turn) = (&self.workspace.tree, TURN.lock());
        tree.found()?;
        let site = self.site(tree, &Dependencies::none(&tree.dir))?;
        if site.boundary.is_none() {
            return Ok(());
        }
        let argv = [self.probe(&site, Orders::default())?, ["/bin/sh", "-c", ":"].map(Into::into).into()].concat();
        let (limit, mut said) = (Some(std::time::Duration::from_secs(60)), Tail::new(2000));
        let launch = Launch { limit, ..Launch::of(argv, &site, Environment::inherited(), leash) };
        let exit = launch.run(|_, chunk| {
            said.push(chunk);
            Ok(Flow::Continue)
        });
        match exit.context("cannot probe the boundary")?.code {
            Some(0) => Ok(()),
            _ => Err(Pause::Containment(said.excerpt()).into()),
        }
    }

    /// The paths that `output` complains of, and that the boundary did keep from its launch.
    pub fn denials(&self, site: &Site, output: &str) -> Vec<Denial> {
        let protected = self.workspace.tree.protected();
        let never: Vec<_> = protected.iter().map(PathBuf::as_path).chain(self.home.parent()).collect();
        site.boundary.as_ref().map_or(Vec::new(), |policy| denials::in_output(output, policy, &site.dir, &never))
    }
}

/// After an upgrade the kernel marks the old file's name, and the new file stands in.
pub(super) fn own_program() -> Result<PathBuf> {
    let path = env::current_exe()?;
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.clone(), Into::into))
}

fn caches_in<'a>(machine: &'a Machine, folder: Option<&'a Path>) -> impl Iterator<Item = (&'a Cache, PathBuf)> {
    machine.caches.iter().filter_map(move |cache| Some((cache, folder?.join(digest(&cache.path()?.as_os_str(), 12)))))
}

fn place(policy: &mut Policy, cache: &Cache, rule: Rule) {
    if let Some(path) = cache.path().filter(|path| !policy.reach(path, |_| rule.clone())) {
        policy.set(path, rule);
    }
}
