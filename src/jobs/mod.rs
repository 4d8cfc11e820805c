//! The four kinds of job. Each has pure rules, and the work that those rules ask for.

pub mod farm;
pub mod fix;
pub mod investigate;
pub mod queue;
pub mod run;
