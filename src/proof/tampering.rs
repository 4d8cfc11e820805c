//! Sees that the proving tests can fail at all, and that the product is what makes them pass.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::layout::{self, FileRole};
use super::naming::{self, Outline, is_at_home};
use super::pipeline::ProofContext;
use super::rewrites::Rewrites;
use super::suite_runner::SuiteRun;
use super::syntax::Splice;
use crate::model::fault::Fault;
use crate::model::ids::{list, some_of};
use crate::model::proof_record::{TestId, TestOutcome, TestStatus};
use crate::model::reason::ReasonCode;

/// With no proving test, this many others stand in.
const CANARIES: usize = 3;

impl ProofContext<'_, '_> {
    /// Puts a failure into each test on the candidate. Whatever still reports a pass is lying.
    pub(super) fn plant_failures(&mut self) -> Result<(), Fault> {
        let counted =
            self.record.tests.iter().filter(|test| {
                test.result == TestStatus::Proven || test.guard && test.result == TestStatus::PassesOnBase
            });
        let mut tests: Vec<_> = counted.map(|test| test.id.clone()).collect();
        let are_canaries = tests.is_empty();
        if are_canaries && self.record.reasons.is_empty() {
            tests.extend(self.candidate.tests.keys().filter(|id| self.candidate.passes(id)).take(CANARIES).cloned());
        }
        let cases: Vec<_> = tests.iter().map(|id| (id, &self.candidate.tests[id])).collect();
        let may_hold = |path: &&String| {
            (self.change.candidate.part(path) != FileRole::Product || layout::may_hold_tests(path))
                && cases.iter().any(|(_, case)| is_at_home(case, path))
        };
        let sources =
            self.change.candidate.parse(self.change.candidate.entries.keys().filter(may_hold).map(String::as_str))?;
        let outline = Outline(sources.iter().map(|(file, source)| (file.clone(), source.tests())).collect());
        let (mut splices, mut planted, mut bare) = (BTreeMap::<&String, Vec<Splice>>::new(), Vec::new(), Vec::new());
        for (id, case) in cases {
            let found: Vec<_> =
                outline.find(case).filter_map(|(file, test)| Some((file, test.planted.clone()?))).collect();
            if found.is_empty() {
                bare.push(id.name.clone())
            } else {
                planted.push(id.clone())
            }
            for (file, splice) in found {
                let known = splices.entry(file).or_default();
                known.extend((!known.contains(&splice)).then_some(splice));
            }
        }
        if !bare.is_empty() && !are_canaries {
            self.record
                .notes
                .push(format!("No failure could be planted in {}: no definition was found.", some_of(&bare)));
        }
        if planted.is_empty() {
            return Ok(());
        }
        let revision = self
            .change
            .candidate
            .rewritten(splices.into_iter().map(|(file, all)| (file.clone(), sources[file].spliced(all))))?;
        let trial = SuiteRun {
            limit: Some(self.patience),
            ..SuiteRun::of("the proving tests with a failure planted in each", self.suite, &planted)
        };
        let results = self.suite_runner.run(&revision, trial)?;
        // A Go subtest that runs ahead of the failure in its parent passes honestly.
        let parent_fails = |id: &TestId| {
            let parent = id.name.split_once('/').filter(|_| id.suite.starts_with("go"));
            parent.is_some_and(|(name, _)| results.fails(&TestId { name: name.to_owned(), ..id.clone() }))
        };
        for id in planted.iter().filter(|id| results.passes(id) && !parent_fails(id)) {
            self.record.object(
                ReasonCode::ForcedPass,
                format!("{} is reported as passing even with a failure planted in it.", id.name),
                "",
            );
        }
        Ok(())
    }

    /// A proving test may need a new fixture. It may not need one in order to get another answer from the product.
    pub(super) fn try_without_support(&mut self) -> Result<(), Fault> {
        let allowed = &self.claim.allowed;
        let changed: Vec<_> =
            self.change.paths(FileRole::Support).filter(|file| !naming::allows_file(allowed, file)).collect();
        let proven = self.record.proven().map(|test| test.id.clone());
        let proven: Vec<_> = proven.filter(|id| !self.leave.covers(id, &self.candidate.tests[id])).collect();
        if changed.is_empty() || proven.is_empty() {
            return Ok(());
        }
        let trial = SuiteRun {
            limit: Some(self.patience),
            ..SuiteRun::of("the proving tests without their new support files", self.suite, &proven)
        };
        let results =
            self.suite_runner.run_what_loads(&self.change.with_old_support()?, trial, &BTreeSet::new())?.results;
        let is_refuted = |id: &&TestId| {
            let is_a_stub = ["NotImplementedError", "not implemented", "not yet implemented"]
                .iter()
                .any(|sign| results.detail(id).contains(sign));
            results.outcome(id) == Some(TestOutcome::Failed) || results.fails(id) && is_a_stub
        };
        // A test that is defined in a support file has gone back to its old form.
        let is_itself =
            |id: &&TestId| !self.new.find(&self.candidate.tests[*id]).any(|(file, _)| changed.contains(&file.as_str()));
        let rewrites = Rewrites::of(self.change);
        for id in proven.iter().filter(is_itself).filter(is_refuted) {
            if rewrites.needs_a_changed_helper(&self.candidate.tests[id]) {
                continue;
            }
            let message = format!("{} fails on the candidate without the changes to {}.", id.name, list(&changed));
            self.record.object_with(
                ReasonCode::SupportDoesTheWork,
                message,
                &results.detail(id),
                vec![self.leave.flag_for(id)],
            );
        }
        Ok(())
    }
}
