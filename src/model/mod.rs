//! The types that belong to no one job. Nothing here reads a clock, a file or a random number.

pub mod ids;
pub mod machine;
pub mod prices;
pub mod scope;
pub mod usage;
