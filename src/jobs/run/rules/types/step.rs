//! What is due in a run.

use serde::{Deserialize, Serialize};

use crate::model::ids::Role;

/// The step that is due in a lane: an agent's stage, the runner's own work, a wait for a person, or the end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStep {
    Preflight,
    Stage(Role),
    /// The runner tries a Reproducer's tests.
    Reproduce,
    /// The runner proves a change that is under review.
    Verify,
    Answers,
    Approval,
    /// The next milestones are chosen, once the runner has looked at the source.
    Schedule,
    Batch,
    Combine,
    Land,
    Replay,
    Proof,
    /// The runner tries the tests that a Tester or a Code Reviewer has written.
    IndependentTests,
    HumanReview,
    Gate,
    Complete,
    Cancelled,
}
