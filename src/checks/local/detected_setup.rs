//! Installs the dependencies that a revision's manifests ask for, where the user's checkout does not have them.
//!
//! An install runs the project's own scripts. So whatever has the manifests of the trusted revision is installed from
//! that revision, and never from a candidate. Any other set-up serves only the tree that it ran on, and the variants
//! that a proof makes of that tree.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::kept_setups::{self, KeptSetup};
use super::setup_cache::DependencySetupResult;
use super::setup_detection::install::Install;
use super::setup_detection::manifests::{ListedTree, ProjectManifests, path_in};
use super::setup_detection::need::{InstallComparison, InstallNeed};
use super::setup_detection::package_managers::ManifestReader;
use super::setup_detection::projects;
use crate::checks::runner::CheckRunner;
use crate::git::dependencies::{DependencyPaths, DetectedSetup};
use crate::git::scratch_copies;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, TreeId, digest};
use crate::model::receipt::Receipt;

/// The file that holds a `SetupRecord`. It is written last, so it also marks the set-up as whole.
const RECORD: &str = "record.json";

/// What a finished set-up has made in its folder.
#[derive(Serialize, Deserialize)]
struct SetupRecord {
    tree: TreeId,
    descriptions: Vec<String>,
    entries: Vec<String>,
    updated_locks: Vec<String>,
    homes: Vec<(String, String)>,
    holds_a_build: bool,
}

/// One install that may have to be made.
#[derive(Serialize)]
struct DueInstall<'a> {
    install: &'a Install,
    need: InstallNeed,
    virtualenv: String,
}

/// The installs of one revision, and what they start from.
struct SetupPlan<'a> {
    revision: &'a Revision,
    /// A digest of all that the revision gives its installs.
    inputs: &'a str,
    due: Vec<DueInstall<'a>>,
    /// The dependencies of the user's checkout.
    given: &'a Arc<DependencyPaths>,
    /// The installs of the revision that the change is made to.
    trusted: &'a [Install],
}

impl CheckRunner {
    /// Whether the set-up is left to detection. A worker or an image has packages that nothing here can see.
    pub fn detects_setup(&self) -> bool {
        let runs_here = self.settings.farm.is_none() && self.given_secrets.is_none() && self.image.is_none();
        runs_here && self.settings.setup_command.is_none()
    }

    /// Whether asking for this revision's dependencies could start a detected set-up.
    pub fn may_install(&self, revision: &Revision) -> Result<bool> {
        let is_known = self.setup_cache().by_tree.contains_key(&revision.tree);
        Ok(!is_known && self.detects_setup() && !self.installs_of(&revision.tree)?.is_empty())
    }

    /// A revision's dependencies: those that are `given` by the checkout, and whatever else its manifests ask for.
    pub(super) fn detected_dependencies(
        &self,
        revision: &Revision,
        given: &Arc<DependencyPaths>,
        cancel_token: &CancelToken,
    ) -> Result<DependencySetupResult, Fault> {
        let installs = self.installs_of(&revision.tree)?;
        if installs.is_empty() {
            return Ok(Ok(given.clone()));
        }
        let trusted = self.installs_of(&self.trusted.tree)?;
        let key = self.digest_of(&installs, &revision.tree)?;
        let is_as_trusted = key == self.digest_of(&trusted, &self.trusted.tree)?;
        let plan = |revision| -> Result<SetupPlan> {
            Ok(SetupPlan {
                revision,
                inputs: &key,
                due: self.due_among(&installs, &trusted, &given.root)?,
                given,
                trusted: &trusted,
            })
        };
        let made = self.once(&key, || {
            let source = if is_as_trusted { &self.trusted } else { revision };
            self.kept_setup(plan(source)?, is_as_trusted, cancel_token)
        })?;
        if !is_as_trusted {
            self.setup_cache().keys_of_candidates.insert(key.clone());
        }
        let build = made
            .as_ref()
            .ok()
            .and_then(|made| made.detected.as_ref()?.built_from.as_ref());
        if build.is_none_or(|tree| *tree == revision.tree) {
            return Ok(made);
        }
        let own_key = digest(&(&key, &revision.tree), 16);
        self.once(&own_key, || {
            let mut plan = plan(revision)?;
            if let Some(dependencies) = self.leave_out_needless(&mut plan, cancel_token)? {
                return Ok(Ok(dependencies));
            }
            self.install_once(&self.workspace.setup_folder().join(&own_key), &plan, cancel_token)
        })
    }

    /// A digest of the installs, and of the files of `tree` that their scripts may read.
    fn digest_of(&self, installs: &[Install], tree: &TreeId) -> Result<String> {
        let mut read = Vec::new();
        if installs.iter().any(|install| !install.wants.scripts.is_empty()) {
            let files = self.repository.files(tree)?;
            let files = files.filter(|(path, _)| installs.iter().any(|install| install.may_read(path)));
            read.extend(files.map(|(path, file)| (path, file.object)));
        }
        Ok(digest(&(installs, read), 16))
    }

    fn installs_of(&self, tree: &TreeId) -> Result<Arc<[Install]>> {
        let known = |key: &str| self.setup_cache().installs.get(key).cloned();
        if let Some(installs) = known(&tree.0) {
            return Ok(installs);
        }
        let listed = ListedTree::of(&self.repository, tree)?;
        let key = listed.digest();
        let installs = match known(&key) {
            Some(installs) => installs,
            None => projects::installs(&listed.read()?, &self.settings).into(),
        };
        let remembered = [key, tree.0.clone()].map(|key| (key, installs.clone()));
        self.setup_cache().installs.extend(remembered);
        Ok(installs)
    }

    fn due_among<'a>(&self, installs: &'a [Install], trusted: &[Install], root: &Path) -> Result<Vec<DueInstall<'a>>> {
        // The manifests in the checkout say nothing of what is installed there once a Builder can edit them.
        let of_checkout = if self.in_place {
            None
        } else {
            let files = ProjectManifests::of_checkout(self.repository.users_repository())?;
            Some(projects::installs(&files, &self.settings))
        };
        let mut due = Vec::new();
        for install in installs {
            let comparison = InstallComparison {
                install,
                trusted,
                checkout: of_checkout.as_deref().unwrap_or(trusted),
                root,
            };
            due.push(DueInstall {
                install,
                need: comparison.need(),
                virtualenv: comparison.virtualenv(),
            });
        }
        due.retain(|due| due.need != InstallNeed::Nothing);
        Ok(due)
    }

    /// Finds the plan's set-up among those of earlier commands, or makes it there.
    fn kept_setup(
        &self,
        mut plan: SetupPlan,
        is_as_trusted: bool,
        cancel_token: &CancelToken,
    ) -> Result<DependencySetupResult, Fault> {
        if plan.due.is_empty() {
            return Ok(Ok(plan.given.clone()));
        }
        let key = self.key_of(&plan, is_as_trusted);
        let mut kept = None;
        if KeptSetup::exists(&self.home, &key) {
            kept = Some(KeptSetup::open(&self.home, &key)?);
        }
        let is_made = kept
            .as_ref()
            .is_some_and(|kept| kept.place.join("made").join(RECORD).exists());
        if !is_made && let Some(dependencies) = self.leave_out_needless(&mut plan, cancel_token)? {
            return Ok(Ok(dependencies));
        }
        let kept = kept.map_or_else(|| KeptSetup::open(&self.home, &key), Ok)?;
        let made = self.install_once(&kept.place.join("made"), &plan, cancel_token)?;
        kept_setups::trim(&self.home)?;
        self.setup_cache().kept.push(kept);
        Ok(made)
    }

    /// A digest of everything that the result of a set-up rests on.
    fn key_of(&self, plan: &SetupPlan, is_as_trusted: bool) -> String {
        let given = plan.given.entries.iter().map(|entry| {
            let changed = files::last_change(&plan.given.root.join(entry), usize::MAX);
            (entry.as_os_str(), changed)
        });
        let programs = plan.due.iter().flat_map(|due| {
            let names = [&due.install.manager.program, &due.install.ecosystem.runtime];
            names.map(|name| files::last_change(&which::which(name).ok()?.canonicalize().ok()?, 0))
        });
        let tree = (!is_as_trusted).then_some(&plan.revision.tree);
        let sandbox = (self.is_contained(), self.can_mount(), &self.settings.allow_read);
        digest(
            &(
                plan.inputs,
                &plan.due,
                tree,
                Vec::from_iter(given),
                Vec::from_iter(programs),
                sandbox,
            ),
            24,
        )
    }

    /// Runs the plan's probes, and drops each install whose packages this machine has.
    /// If that leaves none, it returns the checkout's dependencies.
    fn leave_out_needless(
        &self,
        plan: &mut SetupPlan,
        cancel_token: &CancelToken,
    ) -> Result<Option<Arc<DependencyPaths>>, Fault> {
        let tree = Tree::within(&self.repository, self.workspace.setup_folder().join("probes"));
        // No probe looks into these, and they are slow to copy.
        let mut given = DependencyPaths::clone(plan.given);
        given.entries.retain(|entry| !entry.ends_with("node_modules"));
        let mut due = Vec::new();
        for install in plan.due.drain(..) {
            if let InstallNeed::Probe(probe) = &install.need {
                scratch_copies::fill(&tree, plan.revision, &given)?;
                let log = self.fresh_log("setup")?;
                let launch_env = self.launch_env_of_a_check(&tree, &given)?;
                let receipt = self.execute(&launch_env, &given, probe, &log, self.limits(), cancel_token)?;
                cancel_token.ensure_not_cancelled()?;
                let output = files::text_or_empty(&self.run_dir.join(&log));
                let mut signs = install.install.ecosystem.lacks.iter();
                // A probe that was stopped has shown nothing.
                if receipt.passed() || receipt.exit_code.is_some() && !signs.any(|sign| output.contains(sign)) {
                    continue;
                }
            }
            due.push(install);
        }
        plan.due = due;
        Ok(plan.due.is_empty().then(|| plan.given.clone()))
    }

    /// Makes the plan's installs in `place`, unless another process has finished them there.
    fn install_once(
        &self,
        place: &Path,
        plan: &SetupPlan,
        cancel_token: &CancelToken,
    ) -> Result<DependencySetupResult, Fault> {
        files::make_folder_for(place)?;
        let _lock = FileLock::wait(&place.with_added_extension("lock"))?;
        let tree = Tree::within(&self.repository, place.into());
        let record = match serde_json::from_slice(&fs::read(place.join(RECORD)).unwrap_or_default()) {
            Ok(record) => record,
            Err(_) => {
                files::remove(place)?;
                if let Some(receipt) = self.install(&tree, plan, cancel_token)? {
                    files::remove(place)?;
                    return Ok(Err(receipt));
                }
                let record = self.record_of(&tree, plan)?;
                files::replace(&place.join(RECORD), serde_json::to_vec(&record)?)?;
                record
            }
        };
        Ok(Ok(Arc::new(dependencies_in(&tree, record))))
    }

    /// Runs each install in `tree`. Returns the receipt of the one that fails, if one does.
    fn install(&self, tree: &Tree, plan: &SetupPlan, cancel_token: &CancelToken) -> Result<Option<Receipt>, Fault> {
        plan.given.keep_interpreter(&tree.place.join("programs"))?;
        scratch_copies::fill(tree, plan.revision, plan.given)?;
        let mut launch_env = self.launch_env(tree, plan.given)?;
        let caches = tree.place.join("caches");
        self.open_for_setup(&mut launch_env, &plan.revision.tree, &caches)?;
        for DueInstall {
            install, virtualenv, ..
        } in &plan.due
        {
            let log = self.fresh_log("setup")?;
            let script = install.script(virtualenv);
            let receipt = self.execute(&launch_env, plan.given, &script, &log, self.limits(), cancel_token)?;
            // The receipt of a cancelled set-up must not be kept, or other jobs would be given it as their own.
            cancel_token.ensure_not_cancelled()?;
            if !receipt.passed() {
                let command = install.command(virtualenv);
                return Ok(Some(Receipt { command, ..receipt }));
            }
        }
        self.remove_download_caches(&caches)?;
        Ok(None)
    }

    /// Notes what the installs have made in `tree`, and removes the rest. A build would stand in for every revision.
    fn record_of(&self, tree: &Tree, plan: &SetupPlan) -> Result<SetupRecord> {
        let made = DependencyPaths::installed_in(tree)?;
        let updated_locks = self.save_updated_locks(tree, plan)?;
        let homes: Vec<_> = plan.due.iter().filter_map(|due| due.install.home()).collect();
        let mut entries = plan.given.entries.clone();
        // An install could put a link on the way, which would have each copy made from somewhere else.
        let is_real = |path: &Path| {
            tree.dir
                .join(path)
                .canonicalize()
                .is_ok_and(|real| real == tree.dir.join(path))
        };
        entries.extend(homes.iter().map(|(_, folder)| PathBuf::from(folder)));
        entries.retain(|entry| entry.parent().is_some_and(is_real));
        entries.extend_from_slice(&made.entries);
        tree.reset(plan.revision, &entries)?;
        let installs_python = plan
            .due
            .iter()
            .any(|due| due.install.ecosystem.reader == ManifestReader::Python);
        Ok(SetupRecord {
            tree: plan.revision.tree.clone(),
            descriptions: plan
                .due
                .iter()
                .map(|due| due.install.description(&due.virtualenv))
                .collect(),
            entries: entries
                .iter()
                .filter_map(|entry| entry.to_str())
                .map(str::to_owned)
                .collect(),
            updated_locks,
            homes,
            holds_a_build: installs_python && made.hold_a_build(),
        })
    }

    /// Puts aside each lock file that an install has brought up to date with a changed manifest.
    fn save_updated_locks(&self, tree: &Tree, plan: &SetupPlan) -> Result<Vec<String>> {
        let edited = tree.edited()?;
        let tracked = self.repository.entries(&plan.revision.tree)?;
        let mut saved = Vec::new();
        for DueInstall { install, .. } in &plan.due {
            let trusted = install.counterpart_in(plan.trusted);
            if trusted.is_some_and(|trusted| trusted.wants.requirements == install.wants.requirements) {
                continue;
            }
            for path in install.manager.locks.iter().map(|name| path_in(&install.dir, name)) {
                let file = tree.dir.join(&path);
                let is_updated = edited.contains(&path) || install.manager.needs_lock && !tracked.contains_key(&path);
                // A link could lead to any file of the user's.
                if is_updated && file.is_file() && file.canonicalize()? == file {
                    files::put(&tree.place.join("locks").join(&path), fs::read(file)?)?;
                    saved.push(path);
                }
            }
        }
        Ok(saved)
    }
}

fn dependencies_in(tree: &Tree, record: SetupRecord) -> DependencyPaths {
    let entries = record.entries.into_iter().map(PathBuf::from).collect();
    DependencyPaths {
        caches: Some(tree.place.join("caches")),
        interpreter: Some(tree.place.join("programs/python")),
        detected: Some(DetectedSetup {
            descriptions: record.descriptions,
            updated_locks: record.updated_locks,
            homes: record.homes,
            locks_folder: tree.place.join("locks"),
            built_from: record.holds_a_build.then_some(record.tree),
        }),
        ..DependencyPaths::among(tree, entries)
    }
}
