//! The machine: processes, the sandbox, the environment and files.

mod descendants;
pub mod environment;
pub mod faults;
pub mod files;
pub mod leash;
pub mod lock;
pub mod process;
pub mod reaper;
pub mod sandbox;
pub mod signals;
