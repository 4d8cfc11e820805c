//! Where a pull request is.

use serde::{Deserialize, Serialize};

/// One pull request on GitHub, or on a server of its kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequestAddress {
    pub host: String,
    /// `OWNER/NAME`
    pub repository: String,
    pub number: u64,
}
