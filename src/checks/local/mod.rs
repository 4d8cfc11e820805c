//! Runs a check on this machine, in a sandboxed scratch copy.

pub(super) mod base_policy;
mod environment;
mod execute;
pub(super) mod launch_env;
mod network;
pub(super) mod provisions;
mod setup;
mod slot_job;
pub mod slot_pool;
