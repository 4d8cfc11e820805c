//! The committed files that may hold secrets, which a sandbox hides.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Which of a project's files a launch must not read. A submitter sends this to its workers.
#[derive(Clone, Serialize, Deserialize)]
pub struct SecretFiles {
    /// The secret files of the base revision.
    pub committed: Vec<PathBuf>,
    /// The paths that a person has let launches read all the same.
    pub listed: Vec<PathBuf>,
}
