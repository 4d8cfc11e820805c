//! What `status`, `pause`, `cancel`, `watch` and `logs` need of a job, and how each of the four kinds provides it.

pub mod control;
mod farm;
pub mod find;
mod fix;
pub mod fix_result;
pub mod folder;
pub mod interface;
mod investigation;
mod kind;
mod run;
mod summary;
