//! The part of an investigation that reads files, starts programs and fetches sources.

pub mod agent_turn;
pub mod archive;
pub mod context;
pub mod literature;
pub mod report;
pub mod science;
pub mod script_sandbox;
pub mod service;
pub mod storage;
pub mod usage_meter;
pub mod workflow;
