//! The inputs and events of the queue. The events are its stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::ids::{CommitId, Role, RunId, TaskId};
use crate::model::restart::ActorFailure;

pub const MAX_TASKS: usize = 2000;

/// The first record of the queue's journal. A queue begins empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QueueStart {}

/// What a person has asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub id: TaskId,
    pub request: String,
    /// The URL of the issue that the request quotes.
    pub issue: Option<String>,
    /// The tasks whose results it starts from. Each was added before it, so no cycle can form.
    pub after: Vec<TaskId>,
    pub is_quick: bool,
}

/// What one `queue run` is to do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueOrders {
    pub jobs: usize,
    pub cap_usd: Option<f64>,
    pub merges: bool,
    /// A person has given `--yes`.
    pub approves: bool,
    /// Nothing is built yet, since a person waits to answer and approve.
    pub plans_only: bool,
    /// The branch that new runs start from, or `HEAD` for none.
    pub target: String,
    /// The flags that this command has for the runs, if it has any.
    pub flags: Option<RunFlags>,
}

/// A run's flags as they were typed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunFlags {
    /// The folder that relative paths among them start from.
    pub folder: String,
    pub words: Vec<String>,
}

/// All that the queue knows of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunReport {
    pub standing: RunStanding,
    /// Its status, for a person who follows the queue.
    pub status: String,
    pub is_approved: bool,
    /// What its attempts count as against a cap.
    pub usd: f64,
    /// It has an attempt that the cap cannot count.
    pub escapes_the_cap: bool,
    /// What each role's latest attempt has cost.
    pub usd_by_role: BTreeMap<Role, f64>,
    pub landing: Option<Landing>,
}

/// What a run is waiting for, if anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStanding {
    /// It has work to do, and no supervisor.
    #[default]
    Unfinished,
    /// A person's own command is driving it.
    Busy,
    AwaitsApproval,
    /// Its plan is approved, and nothing is built.
    AwaitsItsTurn,
    /// It has used up its share of the cap.
    OutOfMoney,
    /// Something outside the work has stopped it, so each `queue run` tries it once.
    Paused,
    NeedsADecision,
    Complete,
    Landed,
    Cancelled,
}

/// What a merged run has brought to its branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    /// The commit that it was proven on.
    pub base: CommitId,
    /// The commit that the branch was moved to.
    pub commit: CommitId,
    pub proven_tests: Vec<String>,
    /// The commands of its own plan.
    pub checks: Vec<String>,
    /// Those of other plans, which have passed on its tree too.
    pub guarding_checks: Vec<String>,
    /// It had leave to change or remove old tests.
    pub may_have_changed_tests: bool,
}

/// A stretch of a run's work, for which the queue starts a supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub kind: TurnKind,
    /// How much it may spend, if the queue has a cap.
    pub share_usd: Option<f64>,
}

/// How far a turn takes its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnKind {
    Plan,
    Build,
    /// The run is moved onto the branch's head, proven there, and merged.
    Land,
}

/// How a turn's supervisor has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEnding {
    Done,
    /// It could not do its work, for this reason. Another try would fail in the same way.
    Refused(String),
    /// It was killed, or has crashed.
    Died,
}

/// When a queue that is to stop does so.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueStop {
    /// No turn begins, and each run pauses once its paid work is saved.
    Gently,
    Now,
}

/// Something that the queue's rules decide on. Other commands leave these in its inbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueInput {
    Add(Vec<TaskSpec>),
    Remove(TaskId),
    /// Forgets the tasks that have landed or were cancelled, and what has been spent on all that are gone.
    Clear,
    Begin(QueueOrders),
    /// The run is as this says, outside any turn.
    Seen(TaskId, RunReport),
    /// The report is `None` if the run was never made.
    TurnEnded(TaskId, TurnEnding, Option<RunReport>),
    Crashed(ActorFailure),
    Stop(QueueStop),
    /// The queue has no supervisor any more.
    End,
}

/// One thing that has happened to the queue, as its journal records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueEvent {
    Added(TaskSpec),
    Removed(TaskId),
    /// What removed tasks have cost no longer counts.
    CostForgotten,
    Began(QueueOrders),
    Seen {
        task: TaskId,
        report: RunReport,
    },
    /// The run's id is chosen here, so that no crash can leave a task with two runs.
    TurnStarted {
        task: TaskId,
        run_id: RunId,
        turn: Turn,
    },
    TurnEnded {
        task: TaskId,
        ending: TurnEnding,
        report: Option<RunReport>,
    },
    /// The task has no more turns until the next `queue run`, or until a person moves its run on.
    Troubled {
        task: TaskId,
        why: String,
    },
    Crashed(ActorFailure),
    StopAsked(QueueStop),
    /// The queue's own actors have failed too often, last in this way.
    Failed(String),
    Ended,
}
