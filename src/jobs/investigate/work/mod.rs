//! The part of an investigation that reads files, starts programs and fetches sources.

pub mod agent_turn;
pub mod archive;
pub mod context;
mod csv_export;
mod dispatch;
mod literature;
mod names;
pub mod report;
mod science;
pub mod script_sandbox;
pub mod service;
pub mod storage;
mod tool_step;
pub mod usage_meter;
pub mod workflow;
