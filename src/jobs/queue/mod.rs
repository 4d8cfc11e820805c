//! The queue: many tasks, each of which becomes a run. It plans them all, builds several at once, and lands them.

pub mod folder;
pub mod overview;
pub mod rules;
pub mod run_report;
pub mod store;
pub mod task_base;
pub mod turn;
