//! The secrets that a later command must know, if it is to redact a run's texts as their supervisor did.

use std::fs;
use std::path::Path;

use crate::git::repository::Repository;
use crate::git::sandbox_policy;
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::jobs::run::store::secret_index;
use crate::model::scope;
use crate::model::settings::Settings;

/// Remembers the secrets that the run's supervisors saw, and those in the project's own secret files.
pub fn load_secrets(repository: &Repository, run_dir: &Path, settings: &Settings) {
    secret_index::load_secrets(run_dir);
    sandbox_policy::listed(repository, settings).ok();
    for path in files::paths_in(&repository.root) {
        if scope::is_secret(&path.to_string_lossy())
            && path.is_file()
            && let Ok(bytes) = fs::read(&path)
        {
            redaction::remember_assignments(&String::from_utf8_lossy(&bytes));
        }
    }
}
