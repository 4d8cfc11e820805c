//! The names of things, each a type of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

macro_rules! names {
    ($($name:ident),*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.to_owned())
            }
        }
    )*};
}

// The ids of a run, an attempt, a criterion, a milestone, a finding, an incident, and Git's trees and commits.
// They have no doc comments, since those would reach the agents in their report schemas.
names!(
    RunId,
    AttemptId,
    CriterionId,
    MilestoneId,
    FindingId,
    IncidentId,
    TreeId,
    CommitId
);

/// A task of the queue, such as `T7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct TaskId(pub u32);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("T{}", self.0))
    }
}

impl FromStr for TaskId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<TaskId, Self::Err> {
        let number = text
            .trim()
            .strip_prefix(['T', 't'])
            .and_then(|digits| digits.parse().ok());
        number
            .map(TaskId)
            .ok_or("there is no such task; an id looks like T1, and `autocode queue status` lists them")
    }
}

impl From<TaskId> for String {
    fn from(id: TaskId) -> String {
        id.to_string()
    }
}

impl TryFrom<String> for TaskId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<TaskId, Self::Error> {
        text.parse()
    }
}

impl RunId {
    /// Ids sort by age.
    pub fn made_at(now: Timestamp) -> RunId {
        RunId(format!(
            "{}-{:03}",
            now.strftime("%Y%m%d-%H%M%S"),
            now.subsec_millisecond()
        ))
    }
}

impl MilestoneId {
    /// The id as part of a ref's name, where dots are not always allowed. No id holds a plus.
    pub fn in_a_name(&self) -> String {
        self.0.replace('.', "+")
    }
}

impl CriterionId {
    /// Tells the Planner that a person rejected this criterion, and gives their note.
    pub fn rejected(&self, note: &str) -> String {
        format!("{self} was rejected in review: {note}")
    }
}

/// One exact state of the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub commit: CommitId,
    pub tree: TreeId,
    /// A commit for each initialised submodule, its uncommitted changes included.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub submodules: BTreeMap<String, CommitId>,
}

/// What an agent is asked to be in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Reproducer,
    CodeReviewer,
    Analyst,
    Planner,
    PlanReviewer,
    Builder,
    Tester,
    CompletionReviewer,
    Resolver,
}

impl Role {
    /// The roles that have a route of their own.
    pub const ALL: [Role; 6] = [
        Role::Planner,
        Role::PlanReviewer,
        Role::Builder,
        Role::Tester,
        Role::CompletionReviewer,
        Role::Resolver,
    ];

    /// The spelling in JSON and in attempt ids.
    pub fn key(self) -> &'static str {
        match self {
            Role::Reproducer => "reproducer",
            Role::CodeReviewer => "code_reviewer",
            Role::Analyst => "analyst",
            Role::Planner => "planner",
            Role::PlanReviewer => "plan_reviewer",
            Role::Builder => "builder",
            Role::Tester => "tester",
            Role::CompletionReviewer => "completion_reviewer",
            Role::Resolver => "resolver",
        }
    }

    /// The spelling in flags and settings.
    pub fn flag(self) -> String {
        self.routed_as().key().replace('_', "-")
    }

    /// The role whose engine, model and effort this one takes.
    pub fn routed_as(self) -> Role {
        match self {
            Role::Reproducer => Role::Tester,
            Role::CodeReviewer => Role::CompletionReviewer,
            Role::Analyst => Role::Planner,
            own => own,
        }
    }

    /// Whether its edits outlast its attempt.
    /// Whether the runner takes the tests that it writes in its scratch copy.
    pub fn writes_tests(self) -> bool {
        matches!(self, Role::Tester | Role::CodeReviewer)
    }

    pub fn edits(self) -> bool {
        matches!(self, Role::Builder | Role::Reproducer)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Role::Reproducer => "Reproducer",
            Role::CodeReviewer => "Code Reviewer",
            Role::Analyst => "Analyst",
            Role::Planner => "Planner",
            Role::PlanReviewer => "Plan Reviewer",
            Role::Builder => "Builder",
            Role::Tester => "Tester",
            Role::CompletionReviewer => "Completion Reviewer",
            Role::Resolver => "Resolver",
        })
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The first `digits` hex digits of the SHA-256 of `value` as JSON.
pub fn digest(value: &impl Serialize, digits: usize) -> String {
    let json = serde_json::to_vec(value).expect("our own types serialise");
    let mut text = sha256(&json);
    text.truncate(digits);
    text
}

/// Joins the items as `a, b, c`.
pub fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// How many items [`some_of`] names before it counts the rest.
pub const SHOWN: usize = 10;

/// A list that stays readable however long it is.
pub fn some_of(items: &[String]) -> String {
    match items.len().saturating_sub(SHOWN) {
        0 => list(items),
        more => format!("{} and {more} more", list(&items[..SHOWN])),
    }
}
