//! The rules of a run. Nothing here reads a clock, a file or a random number.

pub mod action;
pub mod activity;
mod apply;
pub mod budget;
pub mod citation;
pub mod contract;
mod decide;
pub mod event;
pub mod evidence;
pub mod findings;
pub mod gate;
pub mod handoff;
pub mod ids;
pub mod input;
pub mod machine;
pub mod pause;
pub mod plan_check;
pub mod receipt;
pub mod report;
pub mod schema;
pub mod scope;
pub mod settings;
pub mod state;
pub mod status;
pub mod usage;
