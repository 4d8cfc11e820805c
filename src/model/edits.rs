//! Changes to the source: those of one attempt, and those of several Builders together.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::{CommitId, MilestoneId, Revision};
use super::independent_tests::TestDraft;

/// One file that differs between two trees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Change")]
pub struct FileChange {
    pub path: String,
    /// Git's letter: `A`, `M`, `D` or `T`.
    pub status: char,
}

/// What an attempt did to its tree.
#[derive(Clone, Debug)]
pub enum AttemptEdits {
    /// Its scratch copy is thrown away, with the tracked files that it `edited`. Only its tests may be kept.
    Discarded {
        edited: Vec<String>,
        test_draft: Option<TestDraft>,
    },
    /// A Builder's or a Reproducer's work. `source` holds only what was within its scope.
    Kept {
        source: Revision,
        changes: Vec<FileChange>,
        scope_violation: Option<ScopeViolation>,
    },
}

impl AttemptEdits {
    pub fn none() -> AttemptEdits {
        AttemptEdits::Discarded {
            edited: Vec::new(),
            test_draft: None,
        }
    }
}

/// Changes outside a Builder's scope, now undone.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ScopeViolation {
    pub paths: Vec<String>,
    /// Where they are kept, below the run's folder.
    pub kept_in: String,
}

/// What a milestone's Builder made of one commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedBuilderWork {
    pub milestone: MilestoneId,
    pub from: CommitId,
    pub to: CommitId,
}

/// The members' patches as commits, which are on no branch yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CombinedBatchCommits {
    /// The baseline, with any edit that a person has accepted.
    pub onto: Revision,
    pub source: Revision,
    pub steps: Vec<SavedBuilderWork>,
    /// The work of the members that were deferred.
    pub unused: Vec<SavedBuilderWork>,
}

/// A member that changed what another did, or what a person did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchEditOverlap {
    pub milestone: MilestoneId,
    pub with: Option<MilestoneId>,
    pub paths: Vec<String>,
}
