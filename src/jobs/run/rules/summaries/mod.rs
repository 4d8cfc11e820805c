//! What people and agents are told about a run, worked out from its state.

pub mod activity;
pub mod analysis_report;
pub mod cost;
pub mod earlier_run;
pub mod evidence;
pub mod fallbacks;
pub mod handoff;
pub mod independent_evidence;
pub mod live_run_info;
pub mod messages;
pub mod plan_summary;
pub mod proof_strength;
pub mod required_action;
pub mod review_summary;
pub mod sandbox_gaps;
pub mod second_opinion;
pub mod stats;
pub mod status;
mod stop;
