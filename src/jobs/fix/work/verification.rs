//! Puts a candidate through the verifier, beside the tree that it was made from.

use std::collections::BTreeMap;

use anyhow::Result;
use parking_lot::Mutex;

use super::draft::FixDraft;
use super::error::FixError;
use super::execution::{self, ExecutedFixes};
use super::runners::FixConfig;
use super::settling::FixBatch;
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::contract::{FixContract, FixerKind};
use crate::jobs::fix::rules::finding::ScanFinding;
use crate::jobs::fix::rules::record::{FixRejectionCause, FixVerification};
use crate::jobs::fix::rules::stop::FixStopReason;
use crate::model::ids::{Revision, TreeId};
use crate::model::proof_record::TestId;
use crate::proof::fix_check::{FixCheck, SuiteResult};

/// So many broken tests are run again and again, in search of the fix that breaks them.
const MAX_BROKEN_TESTS: usize = 10;

/// What one invocation has measured, so that an accepted candidate's run is the next attempt's baseline.
#[derive(Default)]
pub struct SuiteResultCache {
    suite_results: Mutex<BTreeMap<TreeId, SuiteResult>>,
    /// The run on the project as it was before any fix.
    first: Mutex<Option<SuiteResult>>,
    executed: ExecutedFixes,
    toolchain: Mutex<Option<Vec<String>>>,
}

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

/// The run of the project's tests on one candidate, and on the tree before it.
pub struct FixCandidateCheck<'a> {
    pub config: &'a FixConfig,
    pub check_runner: &'a CheckRunner,
    pub known: &'a SuiteResultCache,
    pub contract: &'a FixContract,
    /// All the findings of `before`.
    pub findings: &'a [ScanFinding],
    /// The project as it was before any fix.
    pub first: &'a Revision,
    pub before: &'a Revision,
    /// Whether `before` is the user's own code, with no fix in it yet.
    pub is_base: bool,
    pub cancel_token: &'a CancelToken,
}

impl<'a> FixCandidateCheck<'a> {
    pub fn open(&self, on: &Revision) -> Result<FixCheck<'a>, FixError> {
        Ok(FixCheck::open(
            self.check_runner,
            on,
            self.cancel_token,
            &self.config.progress,
        )?)
    }

    /// Stops the loop, before anything is paid for, if no test could speak against a fix that is not our own. Leaves the
    /// scanners' fixes out of `batch` that need a test of their own code and have none.
    pub fn ensure_tests_can_judge(&self, batch: &mut FixBatch) -> Result<(), FixError> {
        let mut verifier = self.open(self.before)?;
        let before = self.baseline(&mut verifier, self.before)?;
        if self.contract.fixer == FixerKind::BuiltIn {
            return Ok(());
        }
        let foreign = if before.passed() > 0 && self.is_base {
            verifier.foreign_import(self.before)?
        } else {
            None
        };
        if let Some(why) = verifier.why_unreliable(&before)?.or(foreign) {
            return Err(unsafe_verifier(&why));
        }
        let mut doubted = batch.carried.clone();
        doubted.retain(|finding| self.contract.fixer == FixerKind::Scanner && execution::needs_a_test(finding));
        let executed = &self.known.executed;
        executed.measure(&mut verifier, &before, &doubted, self.findings)?;
        for finding in doubted.into_iter().filter(|finding| !executed.has(finding)) {
            batch.leave_out(finding, execution::for_lacking_a_test());
        }
        Ok(())
    }

    /// Runs the tests on the candidate. It fills `seen` in, even if it then rejects the candidate.
    pub fn run(&self, candidate: &CandidateUnderTest, seen: &mut VerifierObservations) -> Result<(), FixError> {
        let mut verifier = self.open(candidate.revision)?;
        let outcome = self.judge(&mut verifier, candidate, seen);
        seen.record.logs = verifier.into_logs();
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
        // A first test may be all that shows which runner a project has.
        let suite_source = if self.contract.test_for.is_some() {
            after
        } else {
            self.before
        };
        let mut old = self.baseline(verifier, suite_source)?;
        if class == RiskClass::R3 && old.passed() == 0 {
            return Err(FixRejectionCause::Policy
                .because("R3 needs the whole suite, and no test passes here")
                .into());
        }
        if class == RiskClass::R3 {
            // The set-up has been made from the candidate's build files, and would now serve the baseline too.
            old.forbid_reruns();
        }
        let mut new = verifier.candidate(after, &old)?;
        let stale = verifier.stale_code(&old, &new)?;
        if let Some(why) = &stale
            && self.contract.fixer != FixerKind::BuiltIn
        {
            return Err(unsafe_verifier(why));
        }
        let broken = verifier.regressions(&mut old, &mut new, self.contract.test_for.is_some())?;
        *self.known.suite_results.lock() = [
            (self.before.tree.clone(), old.clone()),
            (after.tree.clone(), new.clone()),
        ]
        .into();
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
        if let Some(target) = &self.contract.test_for {
            let caught = verifier.catch_a_mutant(after, [&old, &new], target)?;
            record.mutant_caught = Some(caught.map_err(|why| FixRejectionCause::WeakTest.because(why))?);
            record.executed = vec![self.contract.findings[0].id.clone()];
        } else if self.contract.fixer != FixerKind::BuiltIn {
            self.ensure_first_tests_pass(verifier, &new, candidate, &mut seen.broken)?;
            record.executed = self.executed(verifier, [&old, &new], candidate)?;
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
        let (revision, product) = verifier.with_first_tests(self.first, candidate.revision, new)?;
        let changes_the_product = product.iter().any(|path| candidate.draft.contains_key(path));
        if !changes_the_product || [&candidate.revision.tree, &self.first.tree].contains(&&revision.tree) {
            return Ok(());
        }
        let known = self.known.first.lock().clone();
        let mut first = verifier.baseline(self.first, self.first, known, false)?;
        *self.known.first.lock() = Some(first.clone());
        if candidate.class == RiskClass::R3 {
            first.forbid_reruns();
        }
        let mut under_first_tests = verifier.candidate(&revision, &first)?;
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
        } else if !execution::ensure_repair_is_executed(verifier, sides, candidate.draft)? {
            own.clear();
        }
        Ok(own.iter().map(|finding| finding.id.clone()).collect())
    }

    fn baseline(&self, verifier: &mut FixCheck, suite_source: &Revision) -> Result<SuiteResult, FixError> {
        let known = self.known.suite_results.lock().get(&self.before.tree).cloned();
        let suite_result = verifier.baseline(self.before, suite_source, known, self.is_base)?;
        *self.known.suite_results.lock() = [(self.before.tree.clone(), suite_result.clone())].into();
        if self.before.tree == self.first.tree {
            *self.known.first.lock() = Some(suite_result.clone());
        }
        Ok(suite_result)
    }

    fn toolchain(&self, verifier: &mut FixCheck, suite_result: &SuiteResult) -> Result<Vec<String>, FixError> {
        let mut known = self.known.toolchain.lock();
        // A new test or a new set-up may bring another.
        if known.is_none() || self.contract.test_for.is_some() || self.contract.class == RiskClass::R3 {
            let versions = verifier.toolchain(suite_result)?;
            let mut toolchain = Vec::new();
            if let Some(sandbox) = self.check_runner.backend() {
                toolchain.push(format!("{} {}", sandbox.backend, sandbox.backend_version));
            } else if self.config.is_uncontained {
                toolchain.push("no boundary".to_owned());
            }
            match &self.config.verifier_image {
                Some(image) => toolchain.push(image.clone()),
                None => toolchain.push(format!("this machine, {}", verifier.conditions())),
            }
            toolchain.extend(versions);
            *known = Some(toolchain);
        }
        Ok(known.clone().unwrap_or_default())
    }
}

fn unsafe_verifier(why: &str) -> FixError {
    let detail = format!(
        "The project's tests could miss a regression in the verifier: {why}\nMend that, or name the suite with \
         --test-command. With --test-command '' only fixes that are graded safe go in, untested."
    );
    FixStopReason::UnsafeVerifier.because(detail).into()
}
