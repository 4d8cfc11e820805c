//! What a person can do to a run. Subcommands, flags and the conversation all come down to these.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::contract::Contract;
use super::person_request::ResolverQuestionResponse;
use super::queueing::TurnGrant;
use super::reopening::{PullRequestFeedback, SyncRequest};
use crate::model::ids::{AttemptId, CriterionId, FindingId, MilestoneId, list};
use crate::model::settings::Settings;

/// One thing that a person asks of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PersonAction {
    Answer {
        /// Question ids, each with its answer.
        answers: Vec<(String, String)>,
        /// Without it, the answers are to whatever is asked now.
        token: Option<String>,
    },
    Approve {
        token: String,
    },
    Revise(PlanRevisionRequest),
    AcceptReview {
        criteria: Vec<CriterionId>,
        token: String,
    },
    /// Each criterion with a note on what is wrong.
    RejectReview {
        notes: Vec<(CriterionId, String)>,
        token: String,
    },
    CloseFindings(Vec<FindingId>),
    AcceptCompletion,
    /// From now on, agents and checks run with no sandbox.
    AllowUncontained,
    Abandon(AttemptId),
    Respond {
        request: String,
        token: String,
        response: ResolverQuestionResponse,
    },
    Resume(Box<ResumeRequest>),
    Pause,
    /// Go back to the checkpoint that has this name.
    Restore(String),
    Sync(Box<SyncRequest>),
    AnswerPullRequest(PullRequestFeedback),
    /// The queue does this for the person who has started it.
    GrantTurn(TurnGrant),
    /// The run goes on as an ordinary one.
    LeaveTheQueue,
    Cancel,
}

impl PersonAction {
    /// Whether `require-approver` limits who may do it.
    pub fn needs_an_approver(&self) -> bool {
        match self {
            PersonAction::Approve { .. } | PersonAction::AcceptReview { .. } | PersonAction::AcceptCompletion => true,
            PersonAction::Resume(resume) => !resume.allow_test_changes.is_empty(),
            _ => false,
        }
    }
}

/// A person's change to the plan: feedback for the Planner, or a whole plan of their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanRevisionRequest {
    Feedback(String),
    Goal(Box<Contract>),
}

/// The settings and grants with which a person resumes a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResumeRequest {
    pub settings: Settings,
    pub grant_paths: Vec<String>,
    #[serde(default)]
    pub allow_test_changes: Vec<String>,
    pub grant_recoveries: Option<u32>,
    pub retry_report: Option<AttemptId>,
    pub retry_failed_stage: bool,
    pub retry_builders: Vec<MilestoneId>,
    pub accept_source_edit: bool,
    pub accept_transport_change: bool,
}

/// A decision that the run keeps a record of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Approval {
    Plan {
        token: String,
        /// No person and no `--yes` approved it, but the policy for small bug fixes.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        small_fix: bool,
        /// It is the plan that the runner makes under `--quick`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        quick: bool,
    },
    Review {
        criterion: CriterionId,
        token: String,
    },
    Rejection {
        criterion: CriterionId,
        token: String,
    },
    GoalEdit {
        revision: u32,
    },
    FindingClosed {
        finding: FindingId,
    },
    Paths {
        paths: Vec<String>,
    },
    TestChange {
        tests: Vec<String>,
    },
    TestChangeRefused,
    Recoveries {
        count: u32,
    },
    Retry,
    SourceEdit,
    Transport {
        engine: String,
    },
    Abandon {
        attempt: AttemptId,
    },
    Completion,
    UncontainedToolsAccepted,
    Resume {
        pause: String,
    },
}

impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Approval::Plan { token, .. } => write!(f, "plan {token} approved"),
            Approval::Review { criterion, .. } => write!(f, "{criterion} accepted"),
            Approval::Rejection { criterion, .. } => write!(f, "{criterion} rejected"),
            Approval::GoalEdit { revision } => write!(f, "draft r{revision} written by hand"),
            Approval::FindingClosed { finding } => write!(f, "finding {finding} closed"),
            Approval::Paths { paths } => write!(f, "{} granted", list(paths)),
            Approval::TestChange { tests } => write!(f, "the change to {} accepted", list(tests)),
            Approval::TestChangeRefused => f.write_str("a change to old tests refused"),
            Approval::Recoveries { count } => write!(f, "further recoveries ({count}) granted"),
            Approval::Retry => f.write_str("a retry of a failed stage allowed"),
            Approval::SourceEdit => f.write_str("an edit to the source accepted"),
            Approval::Transport { engine } => write!(f, "a change to {engine} accepted"),
            Approval::Abandon { attempt } => write!(f, "{attempt} abandoned"),
            Approval::Completion => f.write_str("completion asked for in the Completion Reviewer's place"),
            Approval::UncontainedToolsAccepted => f.write_str("running without containment accepted"),
            Approval::Resume { pause } => write!(f, "resumed from {pause}"),
        }
    }
}
