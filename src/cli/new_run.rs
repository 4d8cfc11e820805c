//! The request for a new run, which `run` and `demo` make and a dry run shows.

use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::Revision;
use crate::model::settings::Settings;

/// What a new run is to do, and how.
#[derive(Default)]
pub struct NewRunRequest {
    pub request: String,
    /// The URL of the issue that the request quotes.
    pub issue: Option<String>,
    pub workflow: Workflow,
    /// The base and the candidate of a review.
    pub change: Option<[Revision; 2]>,
    pub in_place: bool,
    pub is_uncontained: bool,
    pub settings: Settings,
}
