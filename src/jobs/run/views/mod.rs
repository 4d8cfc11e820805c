//! Looks at runs from outside, for `status`, `watch` and the dashboard. It writes to none of them.

pub mod artifacts;
pub mod bundle;
pub mod diff;
pub mod evidence_view;
mod likely_cost;
pub mod live_info;
pub mod live_run;
pub mod overview;
pub mod posted_review;
pub mod run_index;
pub mod secrets;
pub mod summary;
pub mod timeline;
