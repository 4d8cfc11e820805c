//! Git: snapshots, worktrees, scratch copies and merging.

pub mod dependencies;
mod git;
mod keepsakes;
pub mod merge;
mod mirror;
pub mod pool;
pub mod repository;
pub mod tree;
pub mod workspace;
