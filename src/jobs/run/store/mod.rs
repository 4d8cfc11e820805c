//! The files that a run keeps beside its journal, and the pages that are derived from it.

pub mod derived_files;
pub mod disk_reserve;
pub mod markdown;
pub mod pull_request;
pub mod run_list;
pub mod run_watcher;
pub mod secret_index;
