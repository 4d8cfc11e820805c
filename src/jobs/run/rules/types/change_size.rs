//! How large a change is, which decides whether it can do without a plan.

use serde::{Deserialize, Serialize};

use crate::model::ids::Revision;

/// What the runner saw when it compared one source with the run's base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeSize {
    pub source: Revision,
    /// The files that changed, apart from tests and their data.
    pub files: usize,
    /// The lines that those files gained or lost.
    pub lines: usize,
    /// The changed files that only a plan can give a Builder.
    pub protected: Vec<String>,
}
