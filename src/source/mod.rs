//! Git: snapshots, worktrees, scratch copies and merging.

mod confinement;
pub mod dependencies;
mod git;
mod keepsakes;
pub mod merge;
pub mod mirror;
pub mod pool;
pub mod repository;
pub mod tree;
mod undo;
pub mod workspace;
