//! What a job is made of, and what comes of it. These types also travel to workers.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::ids::Revision;
use crate::model::receipt::Receipt;

/// The most jobs that may be under way at once. Each has a thread, whether it runs here or waits for a worker.
pub const MAX_AT_ONCE: usize = 4096;

/// One shell command to run on one revision.
#[derive(Clone, Serialize, Deserialize)]
pub struct CheckJob {
    pub revision: Revision,
    pub command: String,
    pub limits: CheckLimits,
    /// A folder outside the tree that the command may read and write, for probes and reports.
    pub files: Option<PathBuf>,
    /// With `None`, the job has a copy of the warm build to itself.
    pub build: Option<BuildCache>,
    #[serde(skip)]
    pub ticket: Option<ListedJobName>,
}

/// The name of a job of a `farm run`. The job keeps it when it is sent again after a crash, so no result is lost.
///
/// If the farm gives such a job up, the job simply fails. Any other job is evidence for a verdict, so for it the same
/// trouble is a fault.
#[derive(Clone)]
pub struct ListedJobName {
    pub name: String,
    /// Whether an earlier process may have sent the job already.
    pub may_be_known: bool,
}

/// The limits at which a job is stopped. `None` is no limit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CheckLimits {
    pub time: Option<Duration>,
    /// With this limit the log is kept whole, and a command that prints more is stopped.
    pub output_mib: Option<usize>,
    pub processes: Option<usize>,
}

/// Who else has a job's build cache. Each cache starts as a copy of the warm build.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum BuildCache {
    /// The job is on the trusted source. Only such jobs have used its cache, which becomes the warm build.
    Base,
    /// The jobs of the proof with this id share it.
    Candidate(String),
}

/// The job's receipt, or the receipt of the `setup-command` that failed before the job could start.
pub type CheckOutcome = Result<Receipt, Receipt>;
