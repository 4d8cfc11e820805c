//! Sees that the proving tests can fail at all, and that the product is what makes them pass.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::context::ProofContext;
use super::layout::{self, FileRole};
use super::naming::{self, ChangedTestsOutline, is_at_home};
use super::rewrites::OldTestEdits;
use super::suite_runner::SuiteRun;
use super::syntax::TextSplice;
use crate::model::fault::Fault;
use crate::model::ids::{list, some_of};
use crate::model::proof_record::{ProvingTest, TestId, TestOutcome, TestStatus};
use crate::model::reason::ProofReasonCode;

/// With no proving test, this many others stand in.
const CANARIES: usize = 3;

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
        let planted = self.plant_in(&tests)?;
        if !planted.not_found.is_empty() && !are_canaries {
            let note = format!(
                "No failure could be planted in {}: no definition was found.",
                some_of(&planted.not_found)
            );
            self.record.notes.push(note);
        }
        if planted.tests.is_empty() {
            return Ok(());
        }
        let revision = self.change.candidate.rewritten(planted.texts)?;
        let purpose = "the proving tests with a failure planted in each";
        let suite_run = SuiteRun::of(purpose, self.suite, &planted.tests).limited_to(self.time_limit);
        let results = self.suite_runner.run(&revision, suite_run)?;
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
        for id in planted
            .tests
            .iter()
            .filter(|id| results.passes(id) && !parent_fails(id))
        {
            let message = format!("{} is reported as passing even with a failure planted in it.", id.name);
            self.record.add_reason(ProofReasonCode::ForcedPass, message, "");
        }
        Ok(())
    }

    fn plant_in(&self, tests: &[TestId]) -> Result<PlantedFailures> {
        let side = &self.change.candidate;
        let cases: Vec<_> = tests.iter().map(|id| (id, &self.candidate.tests[id])).collect();
        let may_define_one = |path: &&String| {
            (side.part(path) != FileRole::Product || layout::may_hold_tests(path))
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
        for (id, case) in cases {
            let mut is_planted = false;
            for (file, definition) in outline.find(case) {
                let Some(splice) = &definition.planted else { continue };
                is_planted = true;
                let in_file = splices.entry(file).or_default();
                if !in_file.contains(splice) {
                    in_file.push(splice.clone());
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
