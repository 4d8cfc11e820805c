//! The plan that a person approves. Doc comments on these fields reach the Planner, in its report schema.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::ids::{CriterionId, MilestoneId};

// The plan that a person approves: its outcome, its criteria and its milestones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contract {
    /// What will be true when the work is done, in a sentence or two.
    pub outcome: String,
    #[serde(default)]
    pub constraints: Vec<String>,
    /// What this work deliberately leaves alone.
    #[serde(default)]
    pub scope_exclusions: Vec<String>,
    /// change: behaviour changes and a test shows it. preserve: a refactoring. none: nothing testable, such as prose.
    #[serde(default)]
    pub proof: ProofKind,
    /// Existing tests, or their files, that assert the old behaviour, and that the work may therefore change or remove.
    #[serde(default)]
    pub may_change_tests: Vec<String>,
    #[serde(default)]
    pub acceptance_criteria: Vec<Criterion>,
    #[serde(default)]
    pub milestones: Vec<Milestone>,
}

// What the tests are to show about the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Proof")]
pub enum ProofKind {
    #[default]
    Change,
    Preserve,
    None,
}

// One thing that must be true of the result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Criterion {
    /// C1, C2, ...
    pub id: CriterionId,
    /// One observable behaviour.
    pub criterion: String,
    /// How a Tester can see that it holds.
    #[serde(default)]
    pub verification_method: String,
    /// True only if no command can judge it, so that a person must.
    #[serde(default)]
    pub human_review: bool,
    /// Tests that fail now and pass afterwards, by the test runner's own names. May be empty.
    #[serde(default)]
    pub tests: Vec<String>,
    /// Existing tests that pass now and must keep passing.
    #[serde(default)]
    pub guards: Vec<String>,
}

// A part of the plan, with its own paths and checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Milestone {
    /// M1, M2, ...
    pub id: MilestoneId,
    /// A short imperative line, which becomes the commit's subject.
    pub outcome: String,
    #[serde(default)]
    pub criteria: Vec<CriterionId>,
    #[serde(default)]
    pub depends_on: Vec<MilestoneId>,
    /// The files and folders that the Builder may change, tests included: relative to the repository, no globs.
    #[serde(default)]
    pub affected_paths: Vec<String>,
    /// Shell commands, run by /bin/sh from the repository root, that exit 0 only if the milestone works.
    #[serde(default)]
    pub validation_plan: Vec<String>,
}

impl Contract {
    pub fn milestone(&self, id: &MilestoneId) -> Option<&Milestone> {
        self.milestones.iter().find(|milestone| milestone.id == *id)
    }

    pub fn criterion(&self, id: &CriterionId) -> Option<&Criterion> {
        self.acceptance_criteria.iter().find(|criterion| criterion.id == *id)
    }

    /// A milestone that `among` takes, and that depends on one that `on` takes.
    pub fn dependant(
        &self,
        on: impl Fn(&MilestoneId) -> bool,
        among: impl Fn(&MilestoneId) -> bool,
    ) -> Option<&MilestoneId> {
        let is_dependant = |milestone: &&Milestone| among(&milestone.id) && milestone.depends_on.iter().any(&on);
        self.milestones.iter().find(is_dependant).map(|milestone| &milestone.id)
    }

    pub fn criterion_ids(&self) -> Vec<CriterionId> {
        self.acceptance_criteria
            .iter()
            .map(|criterion| criterion.id.clone())
            .collect()
    }

    /// The milestones outside `done` whose dependencies are all in it, in the plan's order.
    pub fn ready<'a>(&'a self, done: &'a BTreeSet<MilestoneId>) -> impl Iterator<Item = &'a Milestone> {
        self.milestones
            .iter()
            .filter(|milestone| !done.contains(&milestone.id))
            .filter(|milestone| milestone.depends_on.iter().all(|id| done.contains(id)))
    }

    pub fn commands(&self) -> impl Iterator<Item = &String> {
        self.milestones.iter().flat_map(|milestone| &milestone.validation_plan)
    }
}
