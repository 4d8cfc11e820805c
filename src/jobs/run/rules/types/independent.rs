//! The independent tests of a run, which outlast its rounds, and the Builder's disputes of them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::report::{Finding, FindingSeverity};
use crate::model::ids::FindingId;
use crate::model::independent_tests::{IndependentProof, IndependentResult, IndependentTest, TestDraft};

/// Every test that a Tester or a Code Reviewer of this run has written, each with its latest result.
#[derive(Clone, Debug, Default)]
pub struct IndependentTests {
    pub all: Vec<IndependentTest>,
    /// The files of those that still count, until they are committed.
    pub held: Option<TestDraft>,
    /// The names of the tests that a Builder has disputed. A second dispute goes straight to a person.
    pub disputed: BTreeSet<String>,
}

/// A dispute that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnsettledDispute {
    pub test: String,
    pub reason: String,
    /// Closing this finding withdraws the test.
    pub finding: FindingId,
}

impl IndependentTests {
    pub fn still_held(&self) -> impl Iterator<Item = &IndependentTest> + Clone {
        self.all.iter().filter(|test| test.is_held())
    }

    pub fn failing(&self) -> impl Iterator<Item = &IndependentTest> {
        self.all.iter().filter(|test| test.is_failing())
    }

    /// Records a ruling on each change of behaviour that has none, and that `is_meant` picks by its test's name.
    pub fn rule(&mut self, is_asked_for: bool, is_meant: impl Fn(&String) -> bool) {
        for test in &mut self.all {
            if test.result == IndependentResult::BehaviourChange && is_meant(&test.name) {
                test.is_asked_for.get_or_insert(is_asked_for);
            }
        }
    }

    pub fn is_withdrawn(&self, name: &str) -> bool {
        self.all
            .iter()
            .any(|test| test.name == name && test.result == IndependentResult::Withdrawn)
    }

    /// Takes in a trial. What an earlier one dropped stays on record, unless it has been written again.
    pub fn record(&mut self, proof: &IndependentProof) {
        let is_superseded = |old: &IndependentTest| old.is_held() || proof.tests.iter().any(|new| new.name == old.name);
        self.all.retain(|old| !is_superseded(old));
        self.all.splice(..0, proof.tests.iter().cloned());
        self.held = proof.held.clone();
    }
}

/// The finding of a test that fails. Its sentence is the same from round to round, so that its id is too.
pub fn finding_of(test: &IndependentTest) -> Finding {
    let evidence = if test.output.is_empty() {
        test.note.clone().unwrap_or_default()
    } else {
        test.output.clone()
    };
    Finding {
        severity: FindingSeverity::High,
        finding: format!("The Tester's test {} fails.", test.name),
        evidence,
        blocking: true,
    }
}
