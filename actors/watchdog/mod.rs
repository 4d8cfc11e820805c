//! The Watchdog stops each attempt whose time or money has run out.

mod actor;
mod attempt_watcher;
mod handle;
mod messages;
mod thread;

pub use attempt_watcher::AttemptWatcher;
pub use handle::WatchdogHandle;
pub use messages::ClocksChanged;
pub use thread::start_thread;
