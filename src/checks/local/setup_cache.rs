//! What a check runner remembers of the set-ups that it has run.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::git::dependencies::DependencyPaths;
use crate::model::ids::TreeId;
use crate::model::receipt::Receipt;

/// A revision's dependencies, or the receipt of the `setup-command` that failed to make them.
pub type DependencySetupResult = Result<Arc<DependencyPaths>, Receipt>;

/// The provisions that have been made so far.
#[derive(Default)]
pub struct DependencySetupCache {
    /// The key is a digest of everything that a set-up depends on.
    pub by_key: HashMap<String, DependencySetupResult>,
    pub by_tree: BTreeMap<TreeId, DependencySetupResult>,
    /// One set-up runs at a time. A job whose set-up is done does not wait for this lock.
    pub setup_lock: Arc<Mutex<()>>,
}
