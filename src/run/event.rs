//! What the journal holds. These types are the stored format.

use serde::{Deserialize, Serialize};

use super::action::{Approval, Person};
use super::citation::ToolRun;
use super::contract::Contract;
use super::findings::Listing;
use super::gate::Completion;
use super::ids::{AttemptId, CommitId, FindingId, MilestoneId, Revision, Role, RunId};
use super::input::Trespass;
use super::pause::Pause;
use super::receipt::{Receipt, Replay};
use super::report::{Build, PlanReview, Question, Review, TaskKind, Test};
use super::settings::{Route, Settings};
use super::usage::Usage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub run_id: RunId,
    pub request: String,
    /// The subcommand and the names of its options.
    pub command: String,
    /// The user's `HEAD`. It is also the base's commit, unless the checkout was dirty.
    pub head: CommitId,
    pub base: Revision,
    pub in_place: bool,
    /// The folder outside the checkout that holds the project's worktrees and scratch copies.
    pub home: String,
    pub sandboxed: bool,
    pub settings: Settings,
}

impl Start {
    pub fn branch(&self) -> Option<String> {
        (!self.in_place).then(|| format!("autocode/{}", self.run_id))
    }

    pub fn is_dirty(&self) -> bool {
        self.head != self.base.commit
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Invoked {
        command: String,
    },
    Configured(Settings),
    Proceeded,
    Inspected,
    Moved(Step),
    Paused(Pause),
    Released,
    Preflighted(Option<Receipt>),
    AttemptStarted(Launch),
    AttemptEnded {
        id: AttemptId,
        outcome: Outcome,
        spend: Spend,
    },
    ReportRejected(Rejection),
    Trespassed(Trespass),
    Asked(Vec<Question>),
    Answered {
        id: String,
        answer: String,
    },
    FeedbackGiven(String),
    Drafted(Contract),
    PlanReviewed(PlanReview),
    /// `by` is `None` for an approval by policy.
    Approved {
        approval: Approval,
        by: Option<Person>,
    },
    Assigned(Task),
    /// `changes` lead from the previous source.
    Edited {
        source: Revision,
        changes: Vec<Change>,
    },
    /// Someone other than a Builder changed the source.
    Adopted(Revision),
    Built(Build),
    Validated(Validation),
    Replayed(Replay),
    Reviewed(Review),
    Listed(Listing),
    /// The reviewer asked to go on, and the evidence did not allow it.
    Overruled(Vec<String>),
    MilestoneAccepted(MilestoneId),
    Completed(Completion),
    Merged(Option<CommitId>),
}

/// What is due.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Preflight,
    Stage(Role),
    Answers,
    Approval,
    Replay,
    HumanReview,
    Gate,
    Complete,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub id: AttemptId,
    pub role: Role,
    pub route: Route,
    /// Names the contract, task and source that the attempt is about. Its report must echo it.
    pub binding: String,
    /// It only mends an earlier attempt's report.
    pub is_repair: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Running,
    Accepted,
    Rejected,
    Failed,
    Interrupted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    #[serde(flatten)]
    pub usage: Usage,
    pub seconds: f64,
    pub exit_code: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub attempt: AttemptId,
    /// `None` if it is empty or too large to be repaired.
    pub report: Option<String>,
    pub error: String,
    /// What the agent ran and edited, which a repair cannot add to.
    pub witnessed: Witnessed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Witnessed {
    pub tools: Vec<ToolRun>,
    /// Tracked files that it changed in its scratch copy.
    pub edited: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub kind: TaskKind,
    pub milestone: MilestoneId,
    pub requirements: Vec<String>,
    pub findings: Vec<FindingId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub attempt: AttemptId,
    pub source: Revision,
    pub report: Test,
    pub witnessed: Witnessed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    /// Git's letter: `A`, `M`, `D` or `T`.
    pub status: char,
}
