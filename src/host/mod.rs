//! The machine: processes, the sandbox, the environment and files.

pub mod environment;
pub mod files;
pub mod lock;
pub mod process;
pub mod reaper;
pub mod sandbox;
pub mod signals;
