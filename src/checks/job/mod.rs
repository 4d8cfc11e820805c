//! A job is one command on one revision. `spec` describes it, and `placement` decides where it runs.

mod placement;
pub(super) mod spec;

pub use placement::CheckJobPlacement;
pub use spec::{BuildCache, CheckJob, CheckLimits, ListedJobName};
