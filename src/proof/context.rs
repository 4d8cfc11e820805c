//! The state that the parts of a proof share once both suites have run.

use std::collections::BTreeSet;
use std::time::Duration;

use super::change::SourceChange;
use super::judge::SuiteComparison;
use super::loading::LoadedTests;
use super::naming::{AllowedTestChanges, ChangedTestsOutline};
use super::runners::results::TestResults;
use super::suite::Suite;
use super::suite_runner::{SuiteRun, SuiteRunner};
use super::touched_tests::TouchedTests;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::{ProofClaim, ProofRecord, TestId};

/// What the parts of a proof share.
pub(super) struct ProofContext<'a, 'b> {
    pub suite_runner: &'a mut SuiteRunner<'b>,
    pub claim: &'a ProofClaim,
    pub change: &'a SourceChange<'a>,
    pub old_suite: &'a Suite,
    pub suite: &'a mut Suite,
    /// The results of the whole suite on the base.
    pub base: &'a LoadedTests,
    /// The results of the whole suite on the candidate.
    pub candidate: &'a TestResults,
    /// `None` if the change to the tests may bear on any of them.
    pub touched: Option<&'a TouchedTests>,
    /// Whether every one of the base's results was seen. If not, a test that passes on the candidate may fail there.
    pub is_base_whole: bool,
    pub comparison: &'a SuiteComparison,
    /// The tests that the changed files define on the base.
    pub old: &'a ChangedTestsOutline,
    /// The tests that the changed files define on the candidate.
    pub new: &'a ChangedTestsOutline,
    pub allowed_changes: &'a AllowedTestChanges<'a>,
    /// The names of the tests that already have a reason, for what the copy kept from them.
    pub out_of_reach: BTreeSet<String>,
    /// Whether every doctest is as it was, though one may have moved.
    pub keeps_examples: bool,
    /// The time limit for tests on code that they were not written for, where they may never end.
    pub time_limit: Duration,
    pub record: &'a mut ProofRecord,
}

impl<'b> ProofContext<'_, 'b> {
    /// Carries two parts of the proof out at the same time. The record gains the reasons and the notes of `first`, and
    /// then those of `second`.
    pub fn together<First, Second: Send>(
        &mut self,
        first: impl FnOnce(&mut ProofContext<'_, 'b>) -> Result<First, Fault>,
        second: impl FnOnce(&mut ProofContext<'_, 'b>) -> Result<Second, Fault> + Send,
    ) -> Result<(First, Second), Fault> {
        let mut record = self.record.clone();
        let earlier = record.clone();
        let mut suite = self.suite.clone();
        let out_of_reach = self.out_of_reach.clone();
        let outputs = self.suite_runner.together(
            |suite_runner| {
                first(&mut ProofContext {
                    suite_runner,
                    suite: self.suite,
                    record: self.record,
                    out_of_reach: self.out_of_reach.clone(),
                    ..*self
                })
            },
            |suite_runner| {
                second(&mut ProofContext {
                    suite_runner,
                    suite: &mut suite,
                    record: &mut record,
                    out_of_reach,
                    ..*self
                })
            },
        )?;
        self.record
            .reasons
            .extend(record.reasons.drain(earlier.reasons.len()..));
        self.record.notes.extend(record.notes.drain(earlier.notes.len()..));
        debug_assert!(record == earlier, "the second part may add only reasons and notes");
        Ok(outputs)
    }

    /// Runs the candidate's suite on `revision`. An empty `only` stands for every test.
    pub fn run(&mut self, revision: &Revision, purpose: &str, only: &[TestId]) -> Result<TestResults, Fault> {
        let suite_run = SuiteRun::of(purpose, self.suite, only).limited_to(self.time_limit);
        self.suite_runner
            .run_through(revision, suite_run, &only.iter().collect())
    }
}
