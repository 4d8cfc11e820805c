//! What gives a run more to do under the plan that it has: a move onto another base, or a pull request's feedback.

use serde::{Deserialize, Serialize};

use crate::model::edits::FileChange;
use crate::model::ids::{CommitId, Revision};

/// A run's work as Git has merged it with another base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyncRequest {
    /// The branch's commit. It is also that of `base`, unless that holds the user's uncommitted changes.
    pub head: CommitId,
    pub base: Revision,
    /// One commit on `base`, or `base` itself if the run has changed nothing.
    pub source: Revision,
    /// These lead from `base` to `source`.
    pub changes: Vec<FileChange>,
    /// The files that Git could not merge. Those that are text hold its markers.
    pub conflicts: Vec<String>,
    /// The files in which the two bases differ, unless they are too many to give to a Builder.
    pub incoming: Vec<String>,
    /// Those of the conflicts that have no markers, since they are binary or one side has removed them.
    pub unmarked: Vec<String>,
    pub guards: Guards,
    /// A bug's reproduction on the new base, if it could be moved there.
    pub reproduction: Option<Revision>,
}

/// What other runs have shown to pass on the way to a base, and what has to keep passing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guards {
    pub tests: Vec<String>,
    /// Commands of their plans. They are all that holds work which no suite can name.
    pub checks: Vec<String>,
}

/// What has been said against a pull request since its last round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequestFeedback {
    /// The failed checks and the comments, each as a quotation.
    pub text: String,
    /// The id of each, so that none is answered twice.
    pub items: Vec<String>,
}
