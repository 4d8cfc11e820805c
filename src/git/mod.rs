//! Git: snapshots, worktrees, scratch copies and merging.

mod caches;
mod command;
pub mod compose;
pub mod dependencies;
pub mod diffs;
mod guarded_paths;
mod ignored_backup;
pub mod integration;
pub mod merge;
pub mod mirror;
mod overwrite;
pub mod pack_transfer;
mod patch;
pub mod public_branch;
pub mod publish;
pub mod raw_files;
pub mod repository;
mod revisions;
pub mod sandbox_policy;
mod sanitize;
pub mod scratch_copies;
mod temporary_refs;
pub mod test_data;
pub mod tree;
mod undo;
mod without_mounts;
pub mod workspace;
