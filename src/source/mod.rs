//! Git: snapshots, worktrees, scratch copies and merging.

mod caches;
pub mod compose;
pub mod confinement;
pub mod dependencies;
mod git;
mod guarded;
pub mod integration;
mod keepsakes;
pub mod merge;
pub mod mirror;
mod patch;
pub mod pool;
pub mod publish;
pub mod raw;
pub mod repository;
pub mod shipping;
mod sweep;
pub mod tree;
mod undo;
pub mod workspace;
