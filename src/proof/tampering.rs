//! Sees that the proving tests can fail at all, and that the product is what makes them pass.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::change::ChangeSide;
use super::context::ProofContext;
use super::doctests::ChangedDoctests;
use super::layout::{self, FileRole};
use super::naming::{self, ChangedTestsOutline, is_at_home};
use super::rewrites::OldTestEdits;
use super::suite::Suite;
use super::suite_runner::SuiteRun;
use super::syntax::TextSplice;
use crate::model::fault::Fault;
use crate::model::ids::{list, some_of};
use crate::model::proof_record::{ProvingTest, TestId, TestOutcome, TestStatus};
use crate::model::reason::{ProofReasonCode, ProofVerdict};

/// With no proving test, this many others stand in.
const CANARIES: usize = 3;
/// The names through which product code could reach a test runner or its assertions.
pub(super) const RUNNER_NAMES: [&str; 16] = [
    "unittest",
    "pytest",
    "_pytest",
    "TestCase",
    "node:assert",
    "node:assert/strict",
    "node:test",
    "vitest",
    "jest",
    "mocha",
    "chai",
    "tape",
    "bun:test",
    "testing",
    "junit",
    "testng",
];

/// The candidate's test files, with a failure planted in some of their tests.
#[derive(Default)]
struct PlantedFailures {
    /// The path and the new text of each file.
    texts: Vec<(String, String)>,
    /// The tests that got a failure.
    tests: Vec<TestId>,
    /// The names of the tests whose definitions were not found.
    not_found: Vec<String>,
}

impl ProofContext<'_, '_> {
    /// Puts a failure into each test on the candidate. Whatever still reports a pass is lying.
    pub(super) fn plant_failures(&mut self) -> Result<(), Fault> {
        let counts = |test: &&ProvingTest| {
            test.result == TestStatus::Proven || test.guard && test.result == TestStatus::PassesOnBase
        };
        let mut tests: Vec<_> = self
            .record
            .tests
            .iter()
            .filter(counts)
            .map(|test| test.id.clone())
            .collect();
        let are_canaries = tests.is_empty();
        if are_canaries && self.record.reasons.is_empty() {
            tests.extend(
                self.candidate
                    .tests
                    .keys()
                    .filter(|id| self.candidate.passes(id))
                    .take(CANARIES)
                    .cloned(),
            );
        }
        let planted = self.plant_in(&self.change.candidate, &tests)?;
        if !planted.not_found.is_empty() && !are_canaries {
            let note = format!(
                "No failure could be planted in {}: no definition was found.",
                some_of(&planted.not_found)
            );
            self.record.notes.push(note);
        }
        let purpose = "the proving tests with a failure planted in each";
        let forced = self.passing_with(&self.change.candidate, self.suite.clone(), planted, purpose)?;
        self.report_forced_passes(&forced);
        self.plant_failures_in_old_tests()
    }

    /// Code that can reach the test runner could force one old test alone. A failure that is planted where a test never
    /// gets is no sign of that, so it has to show on the base.
    fn plant_failures_in_old_tests(&mut self) -> Result<(), Fault> {
        const PURPOSE: &str = "the old tests with a failure planted in each";
        let is_steady = |id: &&TestId| self.base.results.passes(id) && self.candidate.passes(id);
        let old_tests: Vec<_> = self.candidate.tests.keys().filter(is_steady).cloned().collect();
        let titles: BTreeSet<_> = old_tests.iter().map(|id| &*self.candidate.tests[id].title).collect();
        let reaches_the_runner = self.change.edited.iter().any(|file| {
            let terms = file.new.terms_on(&file.product_lines);
            let is_telling = |term: &&str| {
                RUNNER_NAMES.contains(term) || titles.contains(term) && term.to_lowercase().starts_with("test")
            };
            terms.iter().any(is_telling)
        });
        if !reaches_the_runner || self.record.verdict() == ProofVerdict::Fail {
            return Ok(());
        }
        let planted = self.plant_in(&self.change.candidate, &old_tests)?;
        let passing = self.passing_with(&self.change.candidate, self.suite.clone(), planted, PURPOSE)?;
        let planted = self.plant_in(&self.change.base, &passing)?;
        let mut forced = planted.tests.clone();
        let purpose = format!("{PURPOSE}, on the base");
        let passing_anyway = self.passing_with(&self.change.base, self.old_suite.clone(), planted, &purpose)?;
        forced.retain(|id| !passing_anyway.contains(id));
        self.report_forced_passes(&forced);
        Ok(())
    }

    fn report_forced_passes(&mut self, tests: &[TestId]) {
        for id in tests {
            let message = format!("{} is reported as passing even with a failure planted in it.", id.name);
            self.record.add_reason(ProofReasonCode::ForcedPass, message, "");
        }
    }

    /// The tests that pass on `side` though a failure is planted in them.
    fn passing_with(
        &mut self,
        side: &ChangeSide,
        suite: Suite,
        planted: PlantedFailures,
        purpose: &str,
    ) -> Result<Vec<TestId>, Fault> {
        if planted.tests.is_empty() {
            return Ok(Vec::new());
        }
        let revision = side.rewritten(planted.texts)?;
        let suite_run = SuiteRun::of(purpose, &suite, &planted.tests).limited_to(self.time_limit);
        let results = self.suite_runner.run(&revision, suite_run)?;
        if planted.tests.iter().all(|id| results.outcome(id).is_none()) {
            let note = format!("Nothing was learned from {purpose}: none of them ran.");
            self.record.notes.push(note);
        }
        // A Go subtest that runs ahead of the failure in its parent passes honestly.
        let parent_fails = |id: &TestId| {
            let Some((parent, _)) = id.name.split_once('/') else {
                return false;
            };
            id.suite.starts_with("go")
                && results.fails(&TestId {
                    name: parent.to_owned(),
                    ..id.clone()
                })
        };
        let mut passing = planted.tests;
        passing.retain(|id| results.passes(id) && !parent_fails(id));
        Ok(passing)
    }

    fn plant_in(&self, side: &ChangeSide, tests: &[TestId]) -> Result<PlantedFailures> {
        let cases: Vec<_> = tests.iter().map(|id| (id, &self.candidate.tests[id])).collect();
        let has_a_doctest = cases.iter().any(|(_, case)| case.title.is_empty());
        let may_define_one = |path: &&String| {
            (side.part(path) != FileRole::Product || layout::may_hold_tests(path) || has_a_doctest)
                && cases.iter().any(|(_, case)| is_at_home(case, path))
        };
        let sources = side.parse(side.entries.keys().filter(may_define_one).map(String::as_str))?;
        let outline = ChangedTestsOutline(
            sources
                .iter()
                .map(|(file, source)| (file.clone(), source.tests()))
                .collect(),
        );
        let mut planted = PlantedFailures::default();
        let mut splices = BTreeMap::<&String, Vec<TextSplice>>::new();
        let doctests = ChangedDoctests::of(self.change);
        for (id, case) in cases {
            let definitions = outline.find(case);
            let mut own: Vec<_> = definitions
                .filter_map(|(file, definition)| Some((file, definition.planted.clone()?)))
                .collect();
            if side.revision == self.claim.candidate
                && let Some((file, in_examples)) = doctests.planted(id, self.candidate)
                && sources.contains_key(&file.path)
            {
                own.extend(in_examples.into_iter().map(|splice| (&file.path, splice)));
            }
            let is_planted = !own.is_empty();
            for (file, splice) in own {
                let in_file = splices.entry(file).or_default();
                if !in_file.contains(&splice) {
                    in_file.push(splice);
                }
            }
            if is_planted {
                planted.tests.push(id.clone());
            } else {
                planted.not_found.push(id.name.clone());
            }
        }
        for (file, in_file) in splices {
            planted.texts.push((file.clone(), sources[file].spliced(in_file)));
        }
        Ok(planted)
    }

    /// A proving test may need a new fixture. It may not need one in order to get another answer from the product.
    pub(super) fn try_without_support(&mut self) -> Result<(), Fault> {
        let allowed = &self.claim.allowed;
        let changed: Vec<_> = self
            .change
            .paths(FileRole::Support)
            .filter(|file| !naming::allows_file(allowed, file))
            .collect();
        let proven = self.record.proven().map(|test| test.id.clone());
        let proven: Vec<_> = proven
            .filter(|id| !self.allowed_changes.covers(id, &self.candidate.tests[id]))
            .collect();
        if changed.is_empty() || proven.is_empty() {
            return Ok(());
        }
        let purpose = "the proving tests without their new support files";
        let suite_run = SuiteRun::of(purpose, self.suite, &proven).limited_to(self.time_limit);
        let revision = self.change.with_old_support()?;
        let results = self
            .suite_runner
            .run_what_loads(&revision, suite_run, &BTreeSet::new())?
            .results;
        let is_refuted = |id: &&TestId| {
            let is_a_stub = ["NotImplementedError", "not implemented", "not yet implemented"]
                .iter()
                .any(|sign| results.detail(id).contains(sign));
            results.outcome(id) == Some(TestOutcome::Failed) || results.fails(id) && is_a_stub
        };
        // A test that is defined in a support file has gone back to its old form.
        let is_itself = |id: &&TestId| {
            !self
                .new
                .find(&self.candidate.tests[*id])
                .any(|(file, _)| changed.contains(&file.as_str()))
        };
        let rewrites = OldTestEdits::of(self.change);
        for id in proven.iter().filter(is_itself).filter(is_refuted) {
            if rewrites.needs_a_changed_helper(&self.candidate.tests[id]) {
                continue;
            }
            let message = format!(
                "{} fails on the candidate without the changes to {}.",
                id.name,
                list(&changed)
            );
            self.record.add_reason_with_flags(
                ProofReasonCode::SupportDoesTheWork,
                message,
                &results.detail(id),
                vec![self.allowed_changes.flag_for(id)],
            );
        }
        Ok(())
    }
}
