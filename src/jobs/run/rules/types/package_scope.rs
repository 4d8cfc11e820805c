//! Where a source differs from the base outside the run's package.

use serde::{Deserialize, Serialize};

use crate::model::ids::Revision;

/// What the runner saw when it compared one source with the run's base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackageScopeCheck {
    pub source: Revision,
    pub strays: Vec<String>,
}
