//! Git: snapshots, worktrees, scratch copies and merging.

mod caches;
pub mod compose;
pub mod confinement;
pub mod dependencies;
pub mod diffs;
mod git;
mod guarded;
mod holds;
pub mod integration;
mod keepsakes;
pub mod merge;
pub mod mirror;
mod overwrite;
mod patch;
pub mod pool;
pub mod public_branch;
pub mod publish;
pub mod raw;
pub mod repository;
mod revisions;
pub mod shipping;
mod sweep;
pub mod test_data;
pub mod tree;
mod undo;
mod without_mounts;
pub mod workspace;
