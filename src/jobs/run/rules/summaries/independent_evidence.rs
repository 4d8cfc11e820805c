//! The part of a run's evidence that the Builder did not write.

use schemars::JsonSchema;
use serde::Serialize;

use crate::jobs::run::rules::state::RunState;
use crate::model::independent_tests::{IndependentResult, IndependentTest};
use crate::model::proof_record::{BehaviourChange, HeldOutResult, ProofRecord};

/// What a Tester's tests, a person's tests and the runner's own inputs have shown.
#[derive(Serialize, JsonSchema)]
pub struct IndependentEvidence<'a> {
    pub independent_tests: &'a [IndependentTest],
    /// Null if no test is held out.
    pub held_out: Option<&'a HeldOutResult>,
    /// Those that an independent test shows come first, and then those that probing found.
    pub behaviour_changes: Vec<BehaviourChange>,
}

impl<'a> IndependentEvidence<'a> {
    pub fn of(state: &'a RunState, proof: Option<&'a ProofRecord>) -> Self {
        let tests = &state.independent_tests.all;
        let probed = proof.into_iter().flat_map(|proof| proof.behaviour_changes.clone());
        IndependentEvidence {
            independent_tests: tests,
            held_out: proof.and_then(|proof| proof.held_out.as_ref()),
            behaviour_changes: tests
                .iter()
                .filter_map(IndependentTest::as_a_behaviour_change)
                .chain(probed)
                .collect(),
        }
    }
}

/// What a reader of a completed run has to know about those tests, each in a sentence.
pub fn gaps(state: &RunState) -> Vec<String> {
    let round = state.round();
    let mut gaps: Vec<_> = round.independent.iter().flat_map(|trial| trial.notes.clone()).collect();
    for test in &state.independent_tests.all {
        match test.result {
            IndependentResult::BehaviourChange if !state.is_analysing() => {
                let who = if round.completion_accepted {
                    "A person"
                } else {
                    "The Completion Reviewer"
                };
                gaps.push(format!("{who} let this change of behaviour stand: {test}"));
            }
            IndependentResult::Withdrawn => gaps.push(format!("A failing test of the Tester's was withdrawn: {test}")),
            _ => {}
        }
    }
    if let Some(held) = state.independent_tests.held.as_ref().filter(|_| state.is_analysing()) {
        gaps.push(format!(
            "The reviewer's tests are on no branch. To see them: git show {:.12}",
            held.with.commit
        ));
    }
    if state.settings.held_out.is_some() && state.is_uncontained {
        gaps.push("With no sandbox, nothing kept the agents from the held-out tests.".to_owned());
    }
    gaps
}
