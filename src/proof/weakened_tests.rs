//! Finds the old tests that a change removes, skips or rewrites, by running their old form on the candidate.

use std::collections::BTreeSet;

use anyhow::Result;

use super::naming;
use super::pipeline::ProofContext;
use super::rewrites::Rewrites;
use super::runners::results::{TestResult, TestResults};
use super::suite_runner::SuiteRun;
use crate::model::fault::Fault;
use crate::model::ids::some_of;
use crate::model::proof_record::{TestId, TestOutcome};
use crate::model::reason::ReasonCode;

impl ProofContext<'_, '_> {
    pub(super) fn find_weakened_tests(&mut self) -> Result<(), Fault> {
        let (base, candidate) = (&self.base.results, self.candidate);
        let is_dropped = |(id, case): &(&TestId, &TestResult)| {
            let is_gone = candidate.outcome(id).is_none() && !self.was_renamed_from(id, case);
            base.fails(id)
                && (is_gone || candidate.outcome(id) == Some(TestOutcome::Skipped))
                && !self.leave.covers(id, case)
        };
        let dropped = base.tests.iter().filter(is_dropped);
        let dropped = dropped.map(|(id, _)| {
            (
                format!("{} failed on the base, and is now skipped or gone.", id.name),
                String::new(),
                vec![self.leave.flag_for(id)],
            )
        });
        let dropped: Vec<_> = dropped.collect();
        self.record.object_to_each(ReasonCode::TestChanged, dropped);
        let is_at_stake = |(id, case): &(&TestId, &TestResult)| {
            base.passes(id)
                && !candidate.fails(id)
                && !self.record.flaky.contains(&id.name)
                && !self.leave.covers(id, case)
        };
        let at_stake: Vec<_> = base.tests.iter().filter(is_at_stake).collect();
        let mut failing: BTreeSet<&TestId> = at_stake.iter().map(|(id, _)| *id).collect();
        let has_doctests = at_stake.iter().any(|(_, case)| case.title.is_empty());
        let (revision, mut old_form) = (self.change.with_old_tests(has_doctests)?, None);
        if revision.tree == self.claim.candidate.tree && failing.iter().all(|id| candidate.passes(id)) {
            return Ok(());
        }
        // Once more for a failure, which may be a flaky test's.
        for _ in 0..2 {
            if !failing.is_empty() {
                let trial = SuiteRun {
                    limit: Some(self.patience),
                    ..SuiteRun::of("the base's tests on the candidate", self.old_suite, &[])
                };
                let results = &old_form.insert(self.suite_runner.run_what_loads(&revision, trial, &failing)?).results;
                failing.retain(|id| !results.passes(id));
            }
        }
        let (mut told, mut reset) = (Vec::new(), Vec::new());
        let rewrites = Rewrites::of(self.change);
        for (id, case) in at_stake {
            let old_results = old_form.as_ref().map(|loaded| &loaded.results);
            let has_moved = candidate.outcome(id).is_none() && self.was_renamed_from(id, case);
            // A test within a product file, or a Go package, moves with it, and then has no old place to run in.
            let moves_with_code = case.title.is_empty() || ["cargo", "go"].iter().any(|it| id.suite.starts_with(it));
            let fails = failing.contains(id)
                && !(has_moved && old_results.is_some_and(|old| !old.fails(id)) && moves_with_code);
            // An old assertion that fails is a change of behaviour. An old form that cannot run may need new set-up.
            let is_refuted = old_results.is_some_and(|old| old.outcome(id) == Some(TestOutcome::Failed));
            if fails && !is_refuted && candidate.passes(id) && rewrites.only_set_up_changed(case) {
                reset.push(id.name.clone());
                continue;
            }
            let what = match candidate.outcome(id) {
                Some(TestOutcome::Skipped) => "is now skipped",
                None if !has_moved && (fails || !self.has_a_successor(id, case)) => "is no longer in the suite",
                _ if fails && (case.title.is_empty() || self.old.digests(case) != self.new.digests(case)) => {
                    "was edited"
                }
                _ if fails => "runs with changed support files or data",
                _ => continue,
            };
            let consequence = if fails { ", and its old form does not pass on the candidate" } else { "" };
            let detail = old_form.as_ref().filter(|_| fails).map(|old| {
                let trouble = old.troubles.iter().find(|(file, _)| naming::is_at_home(case, file));
                trouble.map_or_else(|| old.results.detail(id), |(_, why)| why.clone())
            });
            let detail = detail.map_or(String::new(), |detail| rewrites.old_and_new(case) + &detail);
            told.push((format!("{} {what}{consequence}.", id.name), detail, vec![self.leave.flag_for(id)]));
        }
        self.record.object_to_each(ReasonCode::TestChanged, told);
        if !reset.is_empty() {
            let names = some_of(&reset);
            self.record
                .notes
                .push(format!("These old tests need their new set-up, and keep their assertions: {names}."));
        }
        Ok(())
    }

    /// Whether another test has taken the place of one whose old form still passes. That is then an edit like any other.
    fn has_a_successor(&self, id: &TestId, case: &TestResult) -> bool {
        let (base, candidate) = (&self.base.results, self.candidate);
        let count_only_in = |one: &TestResults, other: &TestResults| {
            let namesakes = one.tests.iter().filter(|(its_id, its)| its.title == case.title && one.passes(its_id));
            namesakes.filter(|(its_id, _)| !other.tests.contains_key(its_id)).count()
        };
        let has_moved = !case.title.is_empty()
            && count_only_in(candidate, base) >= count_only_in(base, candidate)
            && self.new.0.values().flatten().any(|definition| definition.is_titled(&case.title));
        has_moved || self.has_as_many_cases(id, case)
    }

    /// A case that is put at the head of a table renumbers the others, and a Go subtest may be reworded.
    fn has_as_many_cases(&self, id: &TestId, case: &TestResult) -> bool {
        let [old, new] = [&self.base.results, self.candidate].map(|results| {
            let cases = results.tests.iter().filter(|(other, its)| other.unit == id.unit && its.title == case.title);
            cases.filter(|(other, _)| results.passes(other)).count()
        });
        (id.name.ends_with(']') || id.name.starts_with(&format!("{}/", case.title))) && new >= old
    }

    /// Whether a test that is gone lives on, and passes, under another name or in another file.
    fn was_renamed_from(&self, id: &TestId, case: &TestResult) -> bool {
        let new = self
            .candidate
            .tests
            .iter()
            .filter(|(new, _)| self.candidate.passes(new) && !self.base.results.tests.contains_key(new));
        new.into_iter().any(|new| self.is_same_test((id, case), new))
    }

    pub(super) fn was_renamed_to(&self, id: &TestId, case: &TestResult) -> bool {
        let base = &self.base.results;
        let mut gone = base.tests.iter().filter(|(old, _)| base.passes(old) && !self.candidate.tests.contains_key(old));
        !base.tests.contains_key(id) && gone.any(|old| self.is_same_test(old, (id, case)))
    }

    /// The same body, and the same parameters or subtest.
    fn is_same_test(&self, (old_id, old): (&TestId, &TestResult), (new_id, new): (&TestId, &TestResult)) -> bool {
        if old.title.is_empty() {
            let [was, is] = [old_id, new_id].map(|id| id.name.rsplit([':', '.', '-']).next().map(str::trim));
            return self.keeps_examples && new.title.is_empty() && was == is;
        }
        let variant =
            |id: &'_ TestId, case: &TestResult| id.name.rsplit_once(&case.title).map(|(_, rest)| rest.to_owned());
        let (was, is) = (self.old.digests(old), self.new.digests(new));
        variant(old_id, old) == variant(new_id, new) && was.iter().any(|digest| is.contains(digest))
    }
}
