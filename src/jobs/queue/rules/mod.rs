//! The queue's rules. They read no clock, file or run, and know a run only by its latest report.

mod decide;
mod machine;
mod schedule;
pub mod state;
pub mod turn_order;
pub mod types;
