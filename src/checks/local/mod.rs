//! Runs a check on this machine, in a sandboxed scratch copy.

pub(super) mod base_policy;
pub mod build_cache;
mod detected_setup;
mod environment;
mod execute;
mod kept_sandbox;
pub mod kept_setups;
pub(super) mod launch_env;
mod network;
mod setup;
pub(super) mod setup_cache;
pub mod setup_detection;
mod slot_job;
pub mod slot_pool;
mod surroundings;
pub mod warm_build;
