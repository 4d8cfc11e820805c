//! The rules of a fix loop. Nothing here reads a clock, a file or a random number.

pub mod chain;
pub mod class;
pub mod contract;
pub mod finding;
pub mod machine;
mod next_contract;
mod plan;
pub mod policy;
pub mod record;
pub mod rescan;
pub mod selection;
#[cfg(test)]
mod simulation;
pub mod state;
pub mod stop;
