//! The request for a new run, which `run`, `follow-up` and `demo` make and a dry run shows.

use crate::jobs::run::rules::types::origin::EarlierRun;
use crate::jobs::run::rules::types::queueing::QueuePlace;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::Revision;
use crate::model::pull_request_address::PullRequestAddress;
use crate::model::settings::Settings;

/// What a new run is to do, and how.
#[derive(Default)]
pub struct NewRunRequest {
    pub request: String,
    /// The URL of the issue that the request quotes.
    pub issue: Option<String>,
    pub workflow: Workflow,
    pub starting_point: StartingPoint,
    pub follows: Option<EarlierRun>,
    pub queued: Option<QueuePlace>,
    /// The branch that it is for, if that need not be the one that is checked out.
    pub target: Option<String>,
    pub posts_on: Option<PullRequestAddress>,
    pub is_quick: bool,
    pub in_place: bool,
    pub is_uncontained: bool,
    pub settings: Settings,
}

/// The source that a new run begins with.
#[derive(Default)]
pub enum StartingPoint {
    /// The checkout as it is, with its uncommitted changes.
    #[default]
    Checkout,
    /// A commit that is not in the checkout, such as the result of an earlier run.
    Commit(Revision),
    /// A base and a change to it, which the run takes as its own work.
    Adopted([Revision; 2]),
    /// A base and a change to it, which the run only reviews.
    Reviewed {
        change: [Revision; 2],
        /// It is a commit or a patch, and not the working tree.
        is_named: bool,
    },
}

impl StartingPoint {
    /// The base and the candidate of a change that someone else may have made.
    pub fn change(&self) -> Option<&[Revision; 2]> {
        match self {
            StartingPoint::Adopted(change) | StartingPoint::Reviewed { change, .. } => Some(change),
            StartingPoint::Checkout | StartingPoint::Commit(_) => None,
        }
    }
}
