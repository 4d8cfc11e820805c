//! What a check runner remembers of the set-ups that it has run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::kept_setups::KeptSetup;
use super::setup_detection::install::Install;
use crate::git::dependencies::DependencyPaths;
use crate::model::ids::TreeId;
use crate::model::receipt::Receipt;

/// A revision's dependencies, or the receipt of the set-up that failed to make them.
pub type DependencySetupResult = Result<Arc<DependencyPaths>, Receipt>;

/// The provisions that have been made so far.
#[derive(Default)]
pub struct DependencySetupCache {
    pub of_the_checkout: Option<Arc<DependencyPaths>>,
    /// A digest of those, as they were when a result was first looked for.
    pub first_installed: Option<String>,
    /// The key is a digest of everything that a set-up depends on.
    pub by_key: HashMap<String, DependencySetupResult>,
    pub by_tree: BTreeMap<TreeId, DependencySetupResult>,
    /// The keys of the set-ups that ran on a candidate's code.
    pub keys_of_candidates: BTreeSet<String>,
    /// The trees that have been asked for as sources of their own.
    pub sources: BTreeSet<TreeId>,
    /// The installs that have been detected, by a tree's id and by the digest of its manifests.
    pub installs: HashMap<String, Arc<[Install]>>,
    /// The project's kept set-ups that are in use here.
    pub kept: Vec<KeptSetup>,
    /// One set-up runs at a time. A job whose set-up is done does not wait for this lock.
    pub setup_lock: Arc<Mutex<()>>,
}

impl DependencySetupCache {
    /// Forgets the set-ups of earlier candidates, unless this source has been seen before.
    pub fn begin_source(&mut self, tree: &TreeId) {
        if self.sources.insert(tree.clone()) {
            self.by_tree.remove(tree);
            for key in std::mem::take(&mut self.keys_of_candidates) {
                self.by_key.remove(&key);
            }
        }
    }
}
