//! Starts processes, limits them and ends them. Untrusted code starts in `launch`, always below a reaper.

pub mod cancel;
pub mod cores;
pub mod descendants;
mod launch;
pub mod memory;
mod output;
pub mod piped_child;
pub(super) mod probe;
pub mod quota;
pub mod reaper;
pub mod self_exec;
pub mod signals;
pub mod suspension;
pub mod tied_copy;
pub mod trusted_tool;
pub mod warm_sandbox;
mod watcher;

pub use launch::{LaunchEnv, ProcessLaunch, make_room_for};
pub use output::{OutputReaderDecision, OutputSink, OutputStream};
pub use probe::ask;
pub use watcher::LaunchExit;
