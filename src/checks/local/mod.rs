//! Runs a check on this machine, in a sandboxed scratch copy.

pub mod execute;
pub mod launch_env;
pub mod network;
pub mod setup;
pub mod slot_pool;
