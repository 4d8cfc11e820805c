//! The kinds of run. Each is a list of steps over the same stages and rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::step::RunStep;
use crate::model::ids::Role;

/// The kind of a run, which decides its first steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Workflow {
    #[default]
    Build,
    Bugfix,
    Review,
    Discuss,
    Design,
}

impl Workflow {
    pub const ALL: [Workflow; 5] = [
        Workflow::Build,
        Workflow::Bugfix,
        Workflow::Review,
        Workflow::Discuss,
        Workflow::Design,
    ];

    /// Its name, what it is for, and its steps. Those that end at the Planner go on to build what it plans.
    pub fn row(self) -> (&'static str, &'static str, &'static [RunStep]) {
        use Role::*;
        use RunStep::*;
        match self {
            Workflow::Build => ("build", "Plan, build and prove a change", &[Preflight, Stage(Planner)]),
            Workflow::Bugfix => (
                "bugfix",
                "Reproduce a bug with a failing test, then fix it",
                &[Preflight, Stage(Reproducer), Reproduce, Land, Stage(Planner)],
            ),
            Workflow::Review => (
                "review",
                "Prove a branch or patch, and comment on its lines",
                &[Verify, Stage(CodeReviewer), IndependentTests, Gate],
            ),
            Workflow::Discuss => ("discuss", "Answer a question about the code", &[Stage(Analyst), Gate]),
            Workflow::Design => ("design", "Write a design document", &[Stage(Analyst), Gate]),
        }
    }

    pub fn name(self) -> &'static str {
        self.row().0
    }

    pub fn steps(self) -> &'static [RunStep] {
        self.row().2
    }

    /// Whether the workflow changes the source. The others only read it.
    pub fn builds(self) -> bool {
        self.steps().last() != Some(&RunStep::Gate)
    }

    /// The first step that an agent takes.
    pub fn first_stage(self) -> RunStep {
        self.steps()
            .iter()
            .copied()
            .find(|step| matches!(step, RunStep::Stage(_)))
            .unwrap_or(RunStep::Gate)
    }

    pub fn after(self, step: RunStep) -> Option<RunStep> {
        self.steps()
            .iter()
            .copied()
            .skip_while(|earlier| *earlier != step)
            .nth(1)
    }
}
