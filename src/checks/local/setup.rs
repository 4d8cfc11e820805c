//! Provides a revision's dependencies: from the user's checkout, from the `setup-command`, or from a detected set-up.

use std::fs::{self, File};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use parking_lot::MutexGuard;

use super::setup_cache::{DependencySetupCache, DependencySetupResult};
use crate::checks::runner::CheckRunner;
use crate::git::dependencies::DependencyPaths;
use crate::git::scratch_copies;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, digest};
use crate::model::scope::declares_dependencies;

/// Marks a finished set-up, and names the tree that it ran on.
const READY: &str = "ready";

impl CheckRunner {
    /// Like `dependencies_for`, for a base or a candidate. The variants of a candidate then share its set-up.
    pub fn dependencies_of_a_source(
        &self,
        source: &Revision,
        cancel_token: &CancelToken,
    ) -> Result<DependencySetupResult, Fault> {
        self.begin_source(source);
        self.dependencies_for(source, cancel_token)
    }

    /// Keeps a new candidate from being given what the install scripts of an earlier one have made.
    pub fn begin_source(&self, source: &Revision) {
        self.setup_cache().begin_source(&source.tree);
    }

    /// Gives a revision's dependencies, and runs the set-up if they have not been made yet.
    ///
    /// The set-up runs once for each set of manifests and lock files, which is how a task adds a dependency.
    /// A set-up that also builds the project runs for each revision.
    pub fn dependencies_for(
        &self,
        revision: &Revision,
        cancel_token: &CancelToken,
    ) -> Result<DependencySetupResult, Fault> {
        let known = self.setup_cache().by_tree.get(&revision.tree).cloned();
        if let Some(setup_result) = known {
            return Ok(setup_result);
        }
        let command = self.setup_command();
        let mut manifests = Vec::new();
        if command.is_some() {
            let files = self
                .repository
                .files(&revision.tree)?
                .filter(|(path, _)| declares_dependencies(path));
            manifests.extend(files.map(|(path, file)| format!("{} {path}", file.object)));
        }
        let key = digest(
            &(
                command,
                manifests,
                &self.settings.allow_read,
                self.repository.root.as_os_str(),
            ),
            12,
        );
        let mut setup_result = self.once(&key, || self.set_up(&key, revision, cancel_token))?;

        let ready_file = self.workspace.setup_folder().join(key).join(READY);
        let ran_on_this_revision = fs::read(ready_file).is_ok_and(|tree| tree == revision.tree.0.as_bytes());
        if command.is_some() && !ran_on_this_revision && setup_result.as_ref().is_ok_and(|made| made.hold_a_build()) {
            let key_of_revision = digest(&(command, &revision.tree), 12);
            setup_result = self.once(&key_of_revision, || {
                self.set_up(&key_of_revision, revision, cancel_token)
            })?;
        }
        if self.detects_setup()
            && let Ok(of_checkout) = &setup_result
        {
            setup_result = self.detected_dependencies(revision, of_checkout, cancel_token)?;
        }
        self.setup_cache()
            .by_tree
            .insert(revision.tree.clone(), setup_result.clone());
        Ok(setup_result)
    }

    /// What the user's checkout has installed, as it was found when this was first asked.
    pub(super) fn dependencies_of_the_checkout(&self) -> Result<Arc<DependencyPaths>> {
        let mut cache = self.setup_cache();
        if let Some(known) = &cache.of_the_checkout {
            return Ok(known.clone());
        }
        let found = DependencyPaths::of_checkout(&self.repository, self.workspace.place(), &self.settings.allow_read)?;
        Ok(cache.of_the_checkout.insert(Arc::new(found)).clone())
    }

    /// The `setup-command`, unless it is blank.
    pub fn setup_command(&self) -> Option<&str> {
        self.settings
            .setup_command
            .as_deref()
            .filter(|command| !command.trim().is_empty())
    }

    /// The result of the set-up that `key` names, which `set_up` makes if this is the first time.
    pub(super) fn once(
        &self,
        key: &str,
        set_up: impl FnOnce() -> Result<DependencySetupResult, Fault>,
    ) -> Result<DependencySetupResult, Fault> {
        let known = || self.setup_cache().by_key.get(key).cloned();
        if let Some(setup_result) = known() {
            return Ok(setup_result);
        }
        let setup_lock = self.setup_cache().setup_lock.clone();
        let _guard = setup_lock.lock();
        // Another job may have run this set-up while this one waited for the lock.
        if let Some(setup_result) = known() {
            return Ok(setup_result);
        }
        let setup_result = set_up()?;
        self.setup_cache().by_key.insert(key.to_owned(), setup_result.clone());
        Ok(setup_result)
    }

    pub(super) fn setup_cache(&self) -> MutexGuard<'_, DependencySetupCache> {
        self.setup_cache.lock()
    }

    /// Runs the set-up in the folder that `key` names, unless an earlier process has finished it there.
    fn set_up(
        &self,
        key: &str,
        revision: &Revision,
        cancel_token: &CancelToken,
    ) -> Result<DependencySetupResult, Fault> {
        let command = self.setup_command();
        // An in-place Builder can write to the checkout, so checks get a copy that was made before it ran.
        if command.is_none() && !self.in_place {
            return Ok(Ok(self.dependencies_of_the_checkout()?));
        }
        let place = self.workspace.setup_folder().join(key);
        let tree = Tree::within(&self.repository, place.clone());
        let ready = place.join(READY);
        let caches = place.join("caches");
        let programs = place.join("programs");
        // On a worker, the set-ups of a project are shared by all who send its jobs.
        files::make_folder(&self.workspace.setup_folder())?;
        let _lock = FileLock::wait(&place.with_added_extension("lock"))?;
        if !ready.exists() {
            let given = self.dependencies_of_the_checkout()?;
            given.keep_interpreter(&programs)?;
            if command.is_some() || !given.entries.is_empty() {
                scratch_copies::fill(&tree, revision, &given)?;
            }
            if let Some(command) = command {
                let log = self.fresh_log("setup")?;
                let mut launch_env = self.launch_env(&tree, &given)?;
                self.open_for_setup(&mut launch_env, &revision.tree, &caches)?;
                let receipt = self.execute(&launch_env, &given, command, &log, self.limits(), cancel_token)?;
                // The receipt of a cancelled set-up must not be kept, or other jobs would be given it as their own.
                cancel_token.ensure_not_cancelled()?;
                if !receipt.passed() {
                    return Ok(Err(receipt));
                }
            }
            files::replace(&ready, &revision.tree.0)?;
        }
        // A worker removes the set-ups that have not been used for a while.
        File::open(&place)?.set_modified(SystemTime::now())?;
        let made = if tree.dir.exists() {
            DependencyPaths::left_in(&tree)?
        } else {
            DependencyPaths::none(&tree.dir)
        };
        Ok(Ok(Arc::new(DependencyPaths {
            caches: Some(caches),
            interpreter: Some(programs.join("python")),
            ..made
        })))
    }

    /// Whether each revision needs a set-up of its own.
    pub fn builds_each_revision(&self, dependencies: &DependencyPaths) -> bool {
        match &dependencies.detected {
            Some(detected) => detected.built_from.is_some(),
            None => self.setup_command().is_some() && dependencies.hold_a_build(),
        }
    }

    /// Frees the room of a set-up that has built `variant` alone, which will not be run again.
    pub fn discard_setup_of(&self, variant: &Revision) -> Result<()> {
        let mut cache = self.setup_cache();
        let Some(Ok(made)) = cache.by_tree.get(&variant.tree).cloned() else {
            return Ok(());
        };
        let is_it = |result: &DependencySetupResult| result.as_ref().is_ok_and(|other| Arc::ptr_eq(other, &made));
        let is_its_own = cache.by_tree.values().filter(|result| is_it(result)).count() == 1
            && made.root.starts_with(self.workspace.setup_folder())
            && self.builds_each_revision(&made);
        if let Some(place) = made.root.parent().filter(|_| is_its_own) {
            cache.by_tree.remove(&variant.tree);
            cache.by_key.retain(|_, result| !is_it(result));
            self.discard(place)?;
        }
        Ok(())
    }

    /// Drops what earlier set-ups made, so that what a person has installed since is seen.
    pub fn clear_setup_cache(&self) -> Result<()> {
        *self.setup_cache() = DependencySetupCache::default();
        files::remove(&self.workspace.setup_folder())
    }
}
