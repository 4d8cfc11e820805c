//! Whose tests each criterion rests on.

use schemars::JsonSchema;
use serde::Serialize;

use super::review_summary::named_tests;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::analysis::ReproductionResult;
use crate::jobs::run::rules::types::contract::Criterion;
use crate::jobs::run::rules::types::round::Round;
use crate::model::ids::{CriterionId, list};
use crate::model::independent_tests::IndependentResult;
use crate::model::proof_record::{ProvingTest, TestStatus};

/// Where some of a criterion's proof comes from. The one that owes least to the Builder comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProofSource {
    /// A person's held-out tests. They are bound to no one criterion, and count for each.
    HeldOut,
    /// A person has accepted the criterion.
    Review,
    /// A test that the project had, and that failed before the change.
    Project,
    Tester,
    Reproducer,
    Builder,
}

/// How strong the proof of a run is.
#[derive(Serialize, JsonSchema)]
pub struct ProofStrength {
    /// All of it in one line.
    pub summary: String,
    pub criteria: Vec<CriterionStrength>,
}

/// What one criterion rests on.
#[derive(Serialize, JsonSchema)]
pub struct CriterionStrength {
    pub id: CriterionId,
    /// Empty if it has only the Tester's word and the checks.
    pub rests_on: Vec<ProofSource>,
}

impl ProofSource {
    fn words(self) -> &'static str {
        match self {
            ProofSource::HeldOut => "a person's held-out tests",
            ProofSource::Review => "a person's review",
            ProofSource::Project => "the project's old tests",
            ProofSource::Tester => "the Tester's tests",
            ProofSource::Reproducer => "the Reproducer's tests",
            ProofSource::Builder => "the Builder's tests",
        }
    }
}

impl ProofStrength {
    /// The strength of the latest round that a Tester has judged, if there is one.
    pub fn of(state: &RunState) -> Option<ProofStrength> {
        let rounds = [state.round(), &state.execution.previous];
        let round = rounds.into_iter().find(|round| round.validation.is_some())?;
        let all = &state.contract()?.acceptance_criteria;
        let criteria: Vec<_> = all
            .iter()
            .map(|criterion| CriterionStrength {
                id: criterion.id.clone(),
                rests_on: sources(state, round, criterion, all),
            })
            .collect();
        Some(ProofStrength {
            summary: summary(&criteria),
            criteria,
        })
    }
}

fn sources(state: &RunState, round: &Round, criterion: &Criterion, all: &[Criterion]) -> Vec<ProofSource> {
    let is_proven = |test: &&ProvingTest| test.result == TestStatus::Proven && !test.guard;
    let mut proving: Vec<_> = named_tests(state, round, criterion)
        .into_iter()
        .filter(is_proven)
        .collect();
    // Tests that are named for no criterion prove the change as a whole.
    if state.tests_of(criterion).is_empty() {
        let named: Vec<_> = all.iter().flat_map(|other| named_tests(state, round, other)).collect();
        proving.extend(
            round
                .proof
                .iter()
                .flat_map(|proof| proof.proven())
                .filter(|test| !named.contains(test)),
        );
    }
    let source_of = |test: &ProvingTest| {
        let mut reproducing = state.analysis.reproduction.iter().flat_map(ReproductionResult::tests);
        if reproducing.any(|id| *id == test.id) {
            ProofSource::Reproducer
        } else if test.is_old {
            ProofSource::Project
        } else {
            ProofSource::Builder
        }
    };
    let mut sources: Vec<_> = proving.into_iter().map(source_of).collect();

    let mut testers = state.independent_tests.all.iter();
    if testers.any(|test| test.result == IndependentResult::Proven && test.criterion.as_ref() == Some(&criterion.id)) {
        sources.push(ProofSource::Tester);
    }
    let held_out = round.proof.as_ref().and_then(|proof| proof.held_out.as_ref());
    if held_out.is_some_and(|result| result.passed > 0 && result.failed.is_empty()) {
        sources.push(ProofSource::HeldOut);
    }
    if round.human_accepted.contains(&criterion.id) {
        sources.push(ProofSource::Review);
    }
    sources.sort();
    sources.dedup();
    sources
}

/// One clause for each group of criteria that rest on the same.
fn summary(criteria: &[CriterionStrength]) -> String {
    let mut groups: Vec<(&[ProofSource], Vec<&CriterionId>)> = Vec::new();
    for criterion in criteria {
        match groups.iter_mut().find(|(sources, _)| *sources == criterion.rests_on) {
            Some((_, ids)) => ids.push(&criterion.id),
            None => groups.push((&criterion.rests_on, vec![&criterion.id])),
        }
    }
    let clause = |(sources, ids): &(&[ProofSource], Vec<&CriterionId>)| {
        let basis = match sources {
            [] => "no proven test".to_owned(),
            [ProofSource::Builder] => "the Builder's tests alone".to_owned(),
            _ => sources
                .iter()
                .map(|source| source.words())
                .collect::<Vec<_>>()
                .join(" and "),
        };
        format!(
            "{} {} on {basis}",
            list(ids),
            if ids.len() == 1 { "rests" } else { "rest" }
        )
    };
    groups.iter().map(clause).collect::<Vec<_>>().join("; ") + "."
}
