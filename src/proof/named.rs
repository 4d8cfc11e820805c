//! Named proof: which tests fail on the base's product code and pass on the candidate, every time.

use std::collections::{BTreeMap, BTreeSet};

use super::context::ProofContext;
use super::doctests::ChangedDoctests;
use super::layout::FileRole;
use super::loading::LoadedTests;
use super::naming::{self, is_at_home};
use super::proving_trial::{ClaimedTestName, ProvingTrial, RUNS, unreported};
use super::runners::results::TestResult;
use super::suite::TestSelectionMethod;
use super::syntax::Language;
use crate::model::fault::Fault;
use crate::model::flag::CommandLineFlag;
use crate::model::ids::some_of;
use crate::model::proof_record::{ProvingTest, TestId, TestOutcome, TestStatus};
use crate::model::reason::{ProofReasonCode, guard_fails_on_the_base};

/// What is known of one test, beside its own runs, when it is judged.
struct TestJudgingContext {
    /// Whether the claim names the test.
    is_named: bool,
    /// Whether it also failed when the whole suite was run again.
    fails_in_the_suite: bool,
    /// Whether any test proves the change.
    change_has_proof: bool,
}

impl ProofContext<'_, '_> {
    /// Judges each test that the claim names or the change touches. Returns the proving tests and the guards.
    pub(super) fn prove_tests(&mut self) -> Result<Vec<TestId>, Fault> {
        let doctests = ChangedDoctests::of(self.change);
        let ProvingTrial {
            before,
            tests,
            claimed,
            selection,
        } = self.run_proving_trial(&doctests)?;
        let before = before.as_ref().unwrap_or(self.base);
        for ClaimedTestName {
            name,
            is_a_guard,
            members,
        } in &claimed
        {
            if *is_a_guard || members.is_empty() {
                continue;
            }
            if members.iter().all(|id| tests[*id].result == TestStatus::PassesOnBase) {
                self.record.add_reason(
                    ProofReasonCode::PassesOnBase,
                    format!("{name} passes without the change."),
                    "",
                );
            }
        }
        let named: BTreeSet<_> = claimed
            .iter()
            .flat_map(|claimed| claimed.members.iter().copied())
            .collect();
        let unstable = self.find_unstable_in_the_suite(&tests)?;
        let change_has_proof = tests
            .values()
            .any(|test| test.result == TestStatus::Proven && !test.guard);
        for (id, test) in tests {
            let circumstances = TestJudgingContext {
                is_named: named.contains(&id),
                fails_in_the_suite: unstable.contains(&id),
                change_has_proof,
            };
            self.judge(test, circumstances, before);
        }
        self.find_unreported();
        self.record.tests.sort_by_key(|test| test.result);
        self.require_one(&doctests);
        Ok(selection)
    }

    /// Of the tests that failed a repeat on the candidate, those that also fail there as their user runs them.
    fn find_unstable_in_the_suite(&mut self, tests: &BTreeMap<TestId, ProvingTest>) -> Result<BTreeSet<TestId>, Fault> {
        const PURPOSE: &str = "the suite again, to see whether a test fails only by itself";
        let has_failed =
            |test: &&ProvingTest| test.result == TestStatus::Unstable && test.after.iter().any(|run| run.is_failure());
        let mut doubted: Vec<_> = tests.values().filter(has_failed).map(|test| test.id.clone()).collect();
        if self.suite.route == TestSelectionMethod::WholeSuite {
            return Ok(doubted.into_iter().collect());
        }
        let mut unstable = BTreeSet::new();
        for _ in 1..RUNS {
            if doubted.is_empty() {
                break;
            }
            let results = self.run(&self.claim.candidate, PURPOSE, &[])?;
            unstable.extend(doubted.extract_if(.., |id| !results.passes(id)));
        }
        Ok(unstable)
    }

    /// Adds a test to the record, with the objection that its result calls for.
    fn judge(&mut self, mut test: ProvingTest, circumstances: TestJudgingContext, before: &LoadedTests) {
        let TestJudgingContext {
            is_named,
            fails_in_the_suite,
            change_has_proof,
        } = circumstances;
        let ProvingTest { name, id, .. } = &test;
        let [was, is] = test.sides();
        let case = &self.candidate.tests[id];
        match test.result {
            TestStatus::Unstable if !is_named && !self.is_new_or_edited(id, case) => {
                self.record.flaky.push(name.clone());
                return;
            }
            TestStatus::Unstable => {
                let detail = format!("On the base: {was}. On the candidate: {is}.");
                if fails_in_the_suite {
                    self.record
                        .add_reason(ProofReasonCode::Unstable, format!("{name} is unstable."), &detail);
                } else {
                    let message = format!("{name} passes with the suite, and its repeats do not agree.");
                    self.record.add_reason(ProofReasonCode::NotRepeatable, message, &detail);
                }
            }
            TestStatus::Fails if self.out_of_reach.contains(&id.name) => {}
            TestStatus::Fails => {
                let message = format!("{name} fails on the candidate.");
                self.record
                    .add_reason(ProofReasonCode::TestFails, message, &self.candidate.detail(id));
            }
            TestStatus::Proven if test.guard => {
                let message = guard_fails_on_the_base(name);
                self.record
                    .add_reason(ProofReasonCode::TestFails, message, &before.results.detail(id));
                test.result = TestStatus::Fails;
            }
            TestStatus::NotRun if is_named || !change_has_proof && self.is_new_and_skipped(id, case) => {
                let message = format!("{name} did not run. On the base: {was}. On the candidate: {is}.");
                self.record.add_reason(ProofReasonCode::NotRun, message, "");
            }
            _ => {}
        }
        self.record.tests.push(test);
    }

    /// Whether a new test is skipped, and no person has allowed that. An old test that is now skipped is reported as
    /// weakened.
    fn is_new_and_skipped(&self, id: &TestId, case: &TestResult) -> bool {
        case.outcome == TestOutcome::Skipped
            && !case.title.is_empty()
            && !self.base.results.tests.contains_key(id)
            && !self.allowed_changes.covers(id, case)
    }

    /// Reports each test that the change defines and that no run reported, such as one behind a feature flag.
    fn find_unreported(&mut self) {
        let new_outline = self.new;
        for (file, definitions) in &new_outline.0 {
            let role = self.change.parts[file];
            let is_only_product = role == FileRole::Product && !file.ends_with(".rs");
            if role == FileRole::Support || is_only_product || !self.suite.runs(Language::of(file)) {
                continue;
            }
            for definition in definitions.iter().filter(|definition| definition.has_a_fixed_title()) {
                let title = &definition.title;
                if self.old.0.values().flatten().any(|old| old.title == *title) {
                    continue;
                }
                let is_reported = self
                    .candidate
                    .tests
                    .values()
                    .any(|case| case.title == *title && is_at_home(case, file));
                if !is_reported {
                    self.report_unreported(file, title);
                }
            }
        }
    }

    fn report_unreported(&mut self, file: &str, title: &str) {
        let id = TestId {
            unit: file.to_owned(),
            name: title.to_owned(),
            ..TestId::default()
        };
        let means_it = |name: &String| !naming::select(name, [&id].into_iter()).is_empty() || name.ends_with(title);
        // The claim's own names have been judged already.
        if self.claim.tests.iter().any(means_it) {
            return;
        }
        if !self.claim.allowed.iter().any(means_it) && !naming::allows_file(&self.claim.allowed, file) {
            let message = format!("{file} adds the test {title}, and no run reported it.");
            let flags = vec![CommandLineFlag::with("allow-test-change", file)];
            self.record
                .add_reason_with_flags(ProofReasonCode::NotRun, message, "", flags);
        }
        self.record.tests.push(ProvingTest {
            id,
            ..unreported(title)
        });
    }

    /// Objects if no test proves the change, unless another reason already says why.
    fn require_one(&mut self, doctests: &ChangedDoctests) {
        let record = &mut self.record;
        if !self.claim.needs_a_proven_test {
            if record.counts.candidate.passed == 0 {
                record.add_reason(ProofReasonCode::NoTests, "No test passes on the candidate.", "");
            }
            return;
        }
        let is_explained = record.tests.iter().any(|test| test.result < TestStatus::Proven)
            || !self.out_of_reach.is_empty()
            || !self.claim.tests.is_empty() && !record.reasons.is_empty();
        if record.proven().next().is_some() || is_explained {
            return;
        }
        let mut detail = String::new();
        if self.change.paths(FileRole::Product).next().is_none() {
            let files: Vec<_> = self.change.parts.keys().cloned().collect();
            detail = format!(
                "No product code changes. By their paths, these belong to the tests: {}.",
                some_of(&files)
            );
        } else if let Some(file) = doctests.first_file()
            && self.candidate.tests.values().all(|case| !case.title.is_empty())
        {
            detail = format!("{file} has a new example, and the test command runs no doctest.");
        }
        if record
            .tests
            .iter()
            .any(|test| !test.guard && test.result == TestStatus::PassesOnBase)
        {
            let message = "Every new or edited test passes without the change.";
            record.add_reason_with_flags(
                ProofReasonCode::PassesOnBase,
                message,
                &detail,
                vec![CommandLineFlag::bare("preserve")],
            );
        } else {
            record.add_reason(
                ProofReasonCode::NoTests,
                "No test fails before the change and passes after it.",
                &detail,
            );
        }
    }
}
