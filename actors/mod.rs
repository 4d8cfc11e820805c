//! The actors that do the running. They hold no rules: they carry work out, and carry results back.

mod orchestrator;
mod proof;
pub mod root;
mod stage;
mod worker;
