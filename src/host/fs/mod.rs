//! Files, locks and folders.

pub mod archive;
pub mod files;
pub mod lock;
pub mod records;
pub mod write_watcher;
