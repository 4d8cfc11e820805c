//! Puts a candidate through the verifier, beside the tree that it was made from.

use super::draft::FixDraft;
use super::error::FixError;
use super::settling::FixBatch;
use super::suite_runs::FixCandidateCheck;
use super::{execution, repair_proof};
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::contract::FixerKind;
use crate::jobs::fix::rules::finding::{FixGrade, ScanFinding};
use crate::jobs::fix::rules::record::{FixRejectionCause, FixVerification};
use crate::jobs::fix::rules::stop::FixStopReason;
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;
use crate::proof::fix_check::{FixCheck, SuiteResult};

/// So many broken tests are run again and again, in search of the fix that breaks them.
const MAX_BROKEN_TESTS: usize = 10;

/// A candidate that its scan has passed.
pub struct CandidateUnderTest<'a> {
    pub revision: &'a Revision,
    pub draft: &'a FixDraft,
    pub class: RiskClass,
    /// The findings that it closes.
    pub fixed: &'a [&'a ScanFinding],
}

/// What the verifier has seen of one candidate, whether or not it passed.
#[derive(Default)]
pub struct VerifierObservations {
    pub record: FixVerification,
    pub broken: Option<BrokenTests>,
}

/// Some of the tests that pass in `baseline` and not on a candidate.
pub struct BrokenTests {
    pub baseline: SuiteResult,
    pub tests: Vec<TestId>,
    /// Whether they fail only in the form that they had before any fix.
    pub are_the_first_tests: bool,
}

impl BrokenTests {
    fn between(baseline: &SuiteResult, candidate: &SuiteResult, are_the_first_tests: bool) -> Option<BrokenTests> {
        let tests: Vec<_> = baseline.lost_in(candidate).take(MAX_BROKEN_TESTS).cloned().collect();
        (!tests.is_empty()).then(|| BrokenTests {
            baseline: baseline.clone(),
            tests,
            are_the_first_tests,
        })
    }
}

impl FixCandidateCheck<'_> {
    /// Stops the loop, before anything is paid for, if no test could speak against a fix that is not our own. Leaves the
    /// scanners' fixes out of `batch` that need a test of their own code and have none. Returns whether any test passes.
    pub fn ensure_tests_can_judge(&self, batch: &mut FixBatch) -> Result<bool, FixError> {
        let mut verifier = self.open(self.before)?;
        let offer = verifier.offer(self.before)?;
        let before = self.baseline(&mut verifier, self.before, &offer)?;
        let has_a_suite = before.passed() > 0;
        if self.contract.fixer == FixerKind::BuiltIn {
            return Ok(has_a_suite);
        }
        let foreign = if has_a_suite && self.is_base {
            verifier.foreign_import(self.before)?
        } else {
            None
        };
        if let Some(why) = verifier.why_unreliable(&before)?.or(foreign) {
            return Err(unsafe_verifier(&why));
        }
        if self.contract.fixer.is_a_model() {
            return Ok(has_a_suite);
        }
        for finding in batch.carried.clone() {
            if finding.grade == FixGrade::SafeWithASuite && !has_a_suite {
                batch.leave_out(finding, execution::for_lacking_a_suite());
            }
        }
        let mut doubted = batch.carried.clone();
        doubted.retain(|finding| execution::needs_a_test(finding));
        let executed = &self.known.executed;
        executed.measure(&mut verifier, &before, &doubted, self.findings)?;
        for finding in doubted.into_iter().filter(|finding| !executed.has(finding)) {
            batch.leave_out(finding, execution::for_lacking_a_test());
        }
        Ok(has_a_suite)
    }

    /// Runs the tests on the candidate. It fills `seen` in, even if it then rejects the candidate.
    pub fn run(&self, candidate: &CandidateUnderTest, seen: &mut VerifierObservations) -> Result<(), FixError> {
        let mut verifier = self.open(candidate.revision)?;
        let outcome = self.judge(&mut verifier, candidate, seen);
        seen.record.logs.extend(verifier.into_logs());
        outcome
    }

    fn judge(
        &self,
        verifier: &mut FixCheck,
        candidate: &CandidateUnderTest,
        seen: &mut VerifierObservations,
    ) -> Result<(), FixError> {
        let CandidateUnderTest {
            revision: after, class, ..
        } = *candidate;
        let record = &mut seen.record;
        let adds_a_test = candidate.draft.keys().any(|path| self.contract.is_for_a_new_test(path));
        // A first test may be all that shows which runner a project has.
        let suite_source = if adds_a_test { after } else { self.before };
        let offer = verifier.offer(suite_source)?;
        let mut old = self.baseline(verifier, self.before, &offer)?;
        if class == RiskClass::R3 && old.passed() == 0 {
            return Err(FixRejectionCause::Policy
                .because("R3 needs the whole suite, and no test passes here")
                .into());
        }
        if class == RiskClass::R3 {
            // The set-up has been made from the candidate's build files, and would now serve the baseline too.
            old.forbid_reruns();
        }
        let mut new = self.candidate(verifier, after, &old)?;
        let stale = verifier.stale_code(&old, &new)?;
        if let Some(why) = &stale
            && self.contract.fixer != FixerKind::BuiltIn
        {
            return Err(unsafe_verifier(why));
        }
        let broken = verifier.regressions(&mut old, &mut new, adds_a_test)?;
        self.remember(&old, after, &new);
        record.tests_passed = if stale.is_some() { 0 } else { new.passed() };
        record.toolchain = self.toolchain(verifier, &new)?;
        record.first_failures = old.failures();
        record.failed_before = record.first_failures.len();
        record.first_failures.truncate(5);
        if let Some(broken) = broken {
            seen.broken = BrokenTests::between(&old, &new, false);
            return Err(FixRejectionCause::Regression
                .because(format!("it breaks what passed: {broken}"))
                .into());
        }
        if adds_a_test && let Some(failure) = new.first_failure_that_is_not_in(&old) {
            return Err(FixRejectionCause::WeakTest
                .because(format!("the new test {failure}"))
                .into());
        }
        if let Some(target) = &self.contract.test_for {
            let caught = verifier.catch_a_mutant(after, [&old, &new], target)?;
            record.mutant_caught = Some(caught.map_err(|why| FixRejectionCause::WeakTest.because(why))?);
            record.executed = vec![self.contract.findings[0].id.clone()];
        } else if self.contract.fixer != FixerKind::BuiltIn {
            self.ensure_first_tests_pass(verifier, &new, candidate, &mut seen.broken)?;
            record.executed = self.executed(verifier, [&old, &new], candidate)?;
            let changes_code = adds_a_test || !record.executed.is_empty();
            if self.contract.fixer.is_a_model() && changes_code && !self.contract.permitted_tests.is_empty() {
                repair_proof::ensure_proven(verifier, [self.before, after], adds_a_test, record)?;
            }
        }
        Ok(())
    }

    /// A fix to a test may have weakened it, so the tests as they were before any fix judge the product too.
    fn ensure_first_tests_pass(
        &self,
        verifier: &mut FixCheck,
        new: &SuiteResult,
        candidate: &CandidateUnderTest,
        broken_tests: &mut Option<BrokenTests>,
    ) -> Result<(), FixError> {
        let Some(revision) = self.with_first_tests(verifier, candidate.revision, candidate.draft, Some(new))? else {
            return Ok(());
        };
        let offer = verifier.offer(self.first)?;
        let mut first = self.baseline(verifier, self.first, &offer)?;
        if candidate.class == RiskClass::R3 {
            first.forbid_reruns();
        }
        let mut under_first_tests = self.candidate(verifier, &revision, &first)?;
        let Some(broken) = verifier.regressions(&mut first, &mut under_first_tests, false)? else {
            return Ok(());
        };
        *broken_tests = BrokenTests::between(&first, &under_first_tests, true);
        let reason = format!("it breaks the tests as they were before any fix: {broken}");
        Err(FixRejectionCause::Regression.because(reason).into())
    }

    /// The ids of the candidate's findings whose fixes a passing test executes.
    fn executed(
        &self,
        verifier: &mut FixCheck,
        sides: [&SuiteResult; 2],
        candidate: &CandidateUnderTest,
    ) -> Result<Vec<String>, FixError> {
        let mut own = candidate.fixed.to_vec();
        if !self.contract.fixer.is_a_model() {
            self.known.executed.measure(verifier, sides[0], &own, self.findings)?;
            own.retain(|finding| self.known.executed.has(finding));
            self.known.executed.note_what_is_left(self.findings, candidate.fixed);
        } else if !execution::ensure_repair_is_executed(verifier, sides, candidate.draft, self.contract)? {
            own.clear();
        }
        Ok(own.iter().map(|finding| finding.id.clone()).collect())
    }
}

fn unsafe_verifier(why: &str) -> FixError {
    let detail = format!(
        "The project's tests could miss a regression in the verifier: {why}\nMend that, or name the suite with \
         --test-command. With --test-command '' only fixes that are graded safe go in, untested."
    );
    FixStopReason::UnsafeVerifier.because(detail).into()
}
