//! Runs a check on this machine, in a sandboxed scratch copy.

pub(super) mod base_policy;
mod environment;
mod execute;
pub(super) mod launch_env;
mod network;
mod setup;
pub(super) mod setup_cache;
mod slot_job;
pub mod slot_pool;
