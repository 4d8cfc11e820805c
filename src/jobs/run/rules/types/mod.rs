//! The data of a run: its inputs, events, reports and pauses. Nothing here knows the run's state.

pub mod action;
pub mod analysis;
pub mod batch;
pub mod batch_status;
pub mod checkpoint;
pub mod cited_checks;
pub mod completion;
pub mod contract;
pub mod event;
pub mod findings;
pub mod incident;
pub mod independent;
pub mod input;
pub mod lane;
pub mod package_scope;
pub mod pause;
pub mod person_request;
pub mod plan_revision;
pub mod proof_part;
pub mod recovery;
pub mod report;
pub mod report_schema;
pub mod round;
pub mod step;
pub mod workflow;
