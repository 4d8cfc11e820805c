//! Provides a revision's dependencies: from the user's checkout, or from the `setup-command`.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};

use crate::checks::{CheckRunner, Provision};
use crate::git::dependencies::Dependencies;
use crate::git::scratch_copies;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, TreeId, digest};
use crate::model::scope::declares_dependencies;

/// Marks a finished set-up, and names the tree that it ran on.
const READY: &str = "ready";

#[derive(Default)]
pub struct Provisions {
    of_keys: HashMap<String, Provision>,
    of_trees: BTreeMap<TreeId, Provision>,
    /// One set-up runs at a time. Jobs that have theirs do not wait for it.
    turn: Arc<Mutex<()>>,
}

impl CheckRunner {
    /// The set-up runs once for each set of manifests and lock files, which is how a task adds a dependency.
    /// One that also builds the project runs for each revision.
    pub fn provide(&self, revision: &Revision, cancel_token: &CancelToken) -> Result<Provision, Fault> {
        let command = self.settings.setup_command.as_deref().filter(|command| !command.trim().is_empty());
        let known = self.provisions().of_trees.get(&revision.tree).cloned();
        if let Some(provision) = known {
            return Ok(provision);
        }
        let mut manifests = Vec::new();
        if command.is_some() {
            let files = self.repository.files(&revision.tree)?.filter(|(path, _)| declares_dependencies(path));
            manifests.extend(files.map(|(path, file)| format!("{} {path}", file.object)));
        }
        let provide = |key: String| -> Result<Provision, Fault> {
            let known = || self.provisions().of_keys.get(&key).cloned();
            let turn = self.provisions().turn.clone();
            let _turn = known().is_none().then(|| turn.lock());
            let provision = known().map_or_else(|| self.make(revision, command, &key, cancel_token), Ok)?;
            self.provisions().of_keys.insert(key, provision.clone());
            Ok(provision)
        };
        let key = digest(&(command, manifests, &self.settings.allow_read, self.repository.root.as_os_str()), 12);
        let provision = provide(key.clone())?;
        let is_of_this_revision =
            fs::read(self.workspace.depots().join(key).join(READY)).is_ok_and(|of| of == revision.tree.0.as_bytes());
        let provision = match &provision {
            Ok(made) if command.is_some() && !is_of_this_revision && made.hold_a_build() => {
                provide(digest(&(command, &revision.tree), 12))?
            }
            _ => provision,
        };
        self.provisions().of_trees.insert(revision.tree.clone(), provision.clone());
        Ok(provision)
    }

    fn provisions(&self) -> MutexGuard<'_, Provisions> {
        self.provisions.lock()
    }

    fn make(
        &self,
        revision: &Revision,
        command: Option<&str>,
        key: &str,
        cancel_token: &CancelToken,
    ) -> Result<Provision, Fault> {
        let from_checkout =
            || Dependencies::of_checkout(&self.repository, self.workspace.place(), &self.settings.allow_read);
        // An in-place Builder can write to the checkout, so checks get a copy that was made before it ran.
        if command.is_none() && !self.in_place {
            return Ok(Ok(Arc::new(from_checkout()?)));
        }
        let place = self.workspace.depots().join(key);
        let (tree, ready) = (Tree::within(&self.repository, place.clone()), place.join(READY));
        let (caches, programs) = (place.join("caches"), place.join("programs"));
        // On a worker, the set-ups of a project are shared by all who send its jobs.
        files::make_folder(&self.workspace.depots())?;
        let _turn = Lock::wait(&place.with_added_extension("lock"))?;
        if !ready.exists() {
            let given = from_checkout()?;
            given.keep_interpreter(&programs)?;
            if command.is_some() || !given.entries.is_empty() {
                scratch_copies::fill(&tree, revision, &given)?;
            }
            if let Some(command) = command {
                let log = self.fresh_log("setup")?;
                let mut launch_env = self.launch_env(&tree, &given)?;
                self.open_for_setup(&mut launch_env, &revision.tree, &caches)?;
                let receipt = self.execute(&launch_env, &given, command, &log, self.limits(), cancel_token)?;
                // Other jobs would be given this receipt as their own.
                cancel_token.ensure_not_cancelled()?;
                if !receipt.passed() {
                    return Ok(Err(receipt));
                }
            }
            files::replace(&ready, &revision.tree.0)?;
        }
        // A worker removes those that have not been used for a while.
        File::open(&place)?.set_modified(SystemTime::now())?;
        let made = if tree.dir.exists() { Dependencies::left_in(&tree)? } else { Dependencies::none(&tree.dir) };
        Ok(Ok(Arc::new(Dependencies { caches: Some(caches), interpreter: Some(programs.join("python")), ..made })))
    }

    /// Whether each revision needs a set-up of its own.
    pub fn builds_each_revision(&self, dependencies: &Dependencies) -> bool {
        self.settings.setup_command.is_some() && dependencies.hold_a_build()
    }

    /// Drops what earlier set-ups made, so that what a person has installed since is seen.
    pub fn forget_provisions(&self) -> Result<()> {
        *self.provisions() = Provisions::default();
        files::remove(&self.workspace.depots())
    }
}
