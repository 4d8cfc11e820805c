//! Where a check runs: a clean scratch copy of one revision, with the project's dependencies.

pub mod first_error;
pub mod job;
pub mod kept_results;
pub mod local;
pub mod remote;
mod runner;
mod secret_files;
pub mod services;

pub use job::spec::MAX_AT_ONCE;
pub use local::launch_env::IN_PLACE_NEEDS_MOUNTS;
pub use runner::{CheckRunner, ResultReuse};
