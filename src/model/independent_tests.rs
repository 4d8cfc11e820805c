//! Tests that a reviewing agent has written, and what the runner has made of each.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::{CriterionId, Revision};
use super::proof_record::BehaviourChange;
use super::receipt::CommandLogFile;

/// The most tests that one report may name.
pub const MAX_WRITTEN_TESTS: usize = 100;

// A test that a report says its agent has written. The doc comments on the fields reach that agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WrittenTest {
    /// The test runner's own name for it.
    pub name: String,
    /// The criterion that it checks. Null if there is no contract.
    #[serde(default)]
    pub criterion: Option<CriterionId>,
}

/// Tests that are in no branch, as the difference between two revisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestDraft {
    pub without: Revision,
    pub with: Revision,
    /// The files that only `with` has.
    pub new_files: Vec<String>,
}

/// What an independent test has shown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IndependentResult {
    /// It fails on the base and passes on the candidate.
    Proven,
    /// It passes on the base and fails on the candidate.
    BehaviourChange,
    /// It fails on both sides, or the candidate keeps it from running as it was written.
    Fails,
    /// It passes on both sides, and fails on a mutant that the change's own tests missed.
    CatchesMutant,
    /// It shows nothing, and its note says why.
    Dropped,
    /// The Resolver or a person has ruled that the test is wrong.
    Withdrawn,
}

/// One test that a reviewing agent wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IndependentTest {
    pub name: String,
    pub criterion: Option<CriterionId>,
    pub result: IndependentResult,
    pub note: Option<String>,
    /// Null if no definition of it was found.
    pub definition: Option<IndependentTestSource>,
    /// What its failure on the candidate says.
    pub output: String,
    /// How many cases it had that passed or failed, when it was first tried.
    pub cases: usize,
    /// For a change of behaviour, whether it was asked for. Null until that is ruled on.
    pub is_asked_for: Option<bool>,
}

/// Where an independent test is defined, and how it reads. Tests of one title in one file count as one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IndependentTestSource {
    pub file: String,
    pub title: String,
    pub digest: String,
    pub code: String,
}

/// One trial of all the independent tests of a run, on one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IndependentProof {
    pub tests: Vec<IndependentTest>,
    /// The tests that still count, to be laid over the next source.
    pub held: Option<TestDraft>,
    /// The source with the tests that are to be part of the result. The run's checks have passed on it.
    pub to_commit: Option<Revision>,
    pub notes: Vec<String>,
    pub logs: Vec<CommandLogFile>,
}

impl IndependentTest {
    pub fn dropped(written: &WrittenTest, why: impl Into<String>) -> IndependentTest {
        IndependentTest {
            name: written.name.clone(),
            criterion: written.criterion.clone(),
            result: IndependentResult::Dropped,
            note: Some(why.into()),
            definition: None,
            output: String::new(),
            cases: 0,
            is_asked_for: None,
        }
    }

    pub fn set_result(&mut self, result: IndependentResult, why: impl Into<String>) {
        self.result = result;
        self.note = Some(why.into());
    }

    /// Whether it is run again on each later source.
    pub fn is_held(&self) -> bool {
        match self.result {
            IndependentResult::Dropped | IndependentResult::Withdrawn => false,
            IndependentResult::BehaviourChange => self.is_asked_for != Some(true),
            _ => true,
        }
    }

    /// Whether the code has to be mended for it.
    pub fn is_failing(&self) -> bool {
        let is_unasked = self.result == IndependentResult::BehaviourChange && self.is_asked_for == Some(false);
        self.result == IndependentResult::Fails || is_unasked
    }

    /// Whether it belongs in the result.
    pub fn is_kept(&self) -> bool {
        matches!(
            self.result,
            IndependentResult::Proven | IndependentResult::CatchesMutant
        )
    }

    pub fn as_a_behaviour_change(&self) -> Option<BehaviourChange> {
        (self.result == IndependentResult::BehaviourChange).then(|| BehaviourChange {
            call: self.name.clone(),
            base: "It passes".to_owned(),
            candidate: self.note.clone().unwrap_or_default(),
        })
    }
}

impl fmt::Display for IndependentTest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.name)?;
        if let Some(criterion) = &self.criterion {
            write!(f, " ({criterion})")?;
        }
        match &self.note {
            Some(note) => write!(f, ". {note}"),
            None => Ok(()),
        }
    }
}
