//! What a check runner remembers of the set-ups that it has run.

use std::collections::{BTreeMap, HashMap};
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
    /// The key is a digest of everything that a set-up depends on.
    pub by_key: HashMap<String, DependencySetupResult>,
    pub by_tree: BTreeMap<TreeId, DependencySetupResult>,
    /// The installs that have been detected, by a tree's id and by the digest of its manifests.
    pub installs: HashMap<String, Arc<[Install]>>,
    /// The project's kept set-ups that are in use here.
    pub kept: Vec<KeptSetup>,
    /// One set-up runs at a time. A job whose set-up is done does not wait for this lock.
    pub setup_lock: Arc<Mutex<()>>,
}
