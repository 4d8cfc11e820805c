//! Finds the old tests that a change weakens through a file outside the test folders.

use std::collections::{BTreeMap, BTreeSet};

use super::change::test_aids::{SuspectedTestAid, TestAidKind};
use super::context::ProofContext;
use super::naming;
use super::runners::results::TestResults;
use super::suite_runner::SuiteRun;
use crate::git::compose::TreeEdit;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, some_of};
use crate::model::proof_record::{TestId, TestOutcome};
use crate::model::reason::ProofReasonCode;

/// Each suspect costs a run of the suite, so no more are tried than this.
const MAX_SUSPECTS: usize = 6;

impl ProofContext<'_, '_> {
    /// Runs the old tests on the candidate with the old form of each suspected aid. `old_tests` are the edits that give
    /// the candidate the old tests, with which all of `tests` pass. Returns those that it objects to.
    pub(super) fn find_weakened_aids(
        &mut self,
        old_tests: &BTreeMap<String, TreeEdit>,
        tests: &BTreeSet<&TestId>,
    ) -> Result<BTreeSet<TestId>, Fault> {
        if tests.is_empty() {
            return Ok(BTreeSet::new());
        }
        let allowed = &self.claim.allowed;
        let suspects = self
            .change
            .suspected_test_aids(|path| naming::allows_file(allowed, path))?;
        for suspect in suspects.iter().take(MAX_SUSPECTS) {
            let mut edits = old_tests.clone();
            edits.extend(suspect.old_form.clone());
            let weakened = self.tests_weakened_by(suspect, &self.change.candidate.with(&edits)?, tests)?;
            let files = some_of(&suspect.paths);
            let mut objections = Vec::new();
            for id in weakened.tests.keys() {
                let name = &id.name;
                let message = format!("{name} passes only because of an edit to {files}, in what only tests use.");
                objections.push((message, weakened.detail(id), vec![self.allowed_changes.flag_for(id)]));
            }
            if !objections.is_empty() {
                self.record.add_reasons(ProofReasonCode::TestChanged, objections);
                return Ok(weakened.tests.into_keys().collect());
            }
        }
        Ok(BTreeSet::new())
    }

    /// The failures on `revision`, which has the suspect's old form, that show it to have been weakened.
    fn tests_weakened_by(
        &mut self,
        suspect: &SuspectedTestAid,
        revision: &Revision,
        tests: &BTreeSet<&TestId>,
    ) -> Result<TestResults, Fault> {
        let files = some_of(&suspect.paths);
        let purpose = format!("the base's tests on the candidate, with the old {files}");
        let mut failures = self.run_old_suite(revision, &purpose, tests)?;
        // Code that calls the product may have had to follow it, and then its old form ends in an error.
        failures.tests.retain(|id, case| {
            let needs_an_assertion = suspect.kind == TestAidKind::Asserting;
            tests.contains(id)
                && (case.outcome == TestOutcome::Failed || case.outcome.is_failure() && !needs_an_assertion)
        });
        if !failures.tests.is_empty() {
            let again = self.run_old_suite(revision, &purpose, tests)?;
            failures.tests.retain(|id, _| again.fails(id));
        }
        // Two modules of the product can change together, as an encoder and its decoder do, and then neither new form
        // works with the other's old one. A check that was loosened accepts the base as well.
        if suspect.kind != TestAidKind::Values && !failures.tests.is_empty() {
            let purpose = format!("the suite on the base, with the new {files}");
            let on_the_base = self.run_old_suite(&self.change.base.with(&suspect.new_form)?, &purpose, tests)?;
            failures.tests.retain(|id, _| on_the_base.passes(id));
        }
        Ok(failures)
    }

    fn run_old_suite(
        &mut self,
        revision: &Revision,
        purpose: &str,
        expected: &BTreeSet<&TestId>,
    ) -> Result<TestResults, Fault> {
        let suite_run = SuiteRun::of(purpose, self.old_suite, &[]).limited_to(self.time_limit);
        self.suite_runner.run_through(revision, suite_run, expected)
    }
}
