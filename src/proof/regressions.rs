//! What became of the tests that passed on the base: in the candidate's suite, and in their old form.

use std::collections::BTreeSet;

use anyhow::Result;

use super::bench::Trial;
use super::naming;
use super::runners::results::Case;
use super::verify::Inquiry;
use crate::run::verification::{Code, Outcome, TestId};

/// Past this many, the rest of one kind are counted.
const MAX_NAMED: usize = 20;

impl Inquiry<'_, '_> {
    /// The whole suite is run again, since a test that an earlier one spoils passes alone.
    pub(super) fn find_regressions(&mut self) -> Result<()> {
        let (base, candidate) = (&self.base.results, self.candidate);
        let failing = candidate.tests.keys().filter(|id| candidate.fails(id));
        let (mut suspects, others): (Vec<_>, Vec<_>) = failing.partition(|id| base.passes(id));
        self.record
            .preexisting_failures
            .extend(others.into_iter().filter(|id| base.fails(id)).map(|id| id.name.clone()));
        let sides = [(&self.claim.candidate, self.suites, true), (&self.base.revision, self.old_suites, false)];
        for (revision, suites, should_fail) in sides.into_iter().flat_map(|side| [side; 2]) {
            if suspects.is_empty() {
                break;
            }
            let trial = Trial::of("the suite again, to tell a regression from a flaky test", suites, &[]);
            let again = self.bench.run_through(revision, trial, &suspects.iter().copied().collect())?;
            let flaky = suspects.extract_if(.., |id| if should_fail { again.passes(id) } else { again.fails(id) });
            self.record.flaky.extend(flaky.map(|id| id.name.clone()));
        }
        self.record.regressions.extend(suspects.iter().map(|id| id.name.clone()));
        let told = suspects
            .iter()
            .map(|id| (format!("{} passes on the base, and fails on the candidate.", id.name), candidate.detail(id)));
        self.object_to_each(Code::Regression, told.collect());
        Ok(())
    }

    pub(super) fn find_weakened_tests(&mut self) -> Result<()> {
        let (base, candidate) = (&self.base.results, self.candidate);
        let is_dropped = |(id, case): &(&TestId, &Case)| {
            let is_gone = candidate.outcome(id).is_none() && !self.was_renamed_from(id, case);
            base.fails(id) && (is_gone || candidate.outcome(id) == Some(Outcome::Skipped)) && !self.allows(id, case)
        };
        let dropped = base.tests.iter().filter(is_dropped);
        let dropped = dropped
            .map(|(id, _)| (format!("{} failed on the base, and is now skipped or gone.", id.name), String::new()));
        self.object_to_each(Code::TestChanged, dropped.collect());
        let is_at_stake = |(id, case): &(&TestId, &Case)| {
            base.passes(id) && !candidate.fails(id) && !self.record.flaky.contains(&id.name) && !self.allows(id, case)
        };
        let at_stake: Vec<_> = base.tests.iter().filter(is_at_stake).collect();
        let mut failing: BTreeSet<&TestId> = at_stake.iter().map(|(id, _)| *id).collect();
        let has_doctests = at_stake.iter().any(|(_, case)| case.title.is_empty());
        let (revision, mut old_form) = (self.change.with_old_tests(has_doctests)?, None);
        let has_same_suites =
            self.old_suites.iter().map(|suite| suite.label()).eq(self.suites.iter().map(|suite| suite.label()));
        if revision.tree == self.claim.candidate.tree
            && has_same_suites
            && failing.iter().all(|id| candidate.passes(id))
        {
            return Ok(());
        }
        // Once more for a failure, which may be a flaky test's.
        for _ in 0..2 {
            if !failing.is_empty() {
                let trial = Trial {
                    limit: Some(self.patience),
                    ..Trial::of("the base's tests on the candidate", self.old_suites, &[])
                };
                let results = &old_form.insert(self.bench.run_what_loads(&revision, trial, &failing)?).results;
                failing.retain(|id| !results.passes(id));
            }
        }
        let mut told = Vec::new();
        for (id, case) in at_stake {
            let old_results = old_form.as_ref().map(|loaded| &loaded.results);
            let has_moved = candidate.outcome(id).is_none() && self.was_renamed_from(id, case);
            // A test within a product file, or a Go package, moves with it, and then has no old place to run in.
            let moves_with_code = case.title.is_empty() || ["cargo", "go"].iter().any(|it| id.suite.starts_with(it));
            let fails = failing.contains(id)
                && !(has_moved && old_results.is_some_and(|old| !old.fails(id)) && moves_with_code);
            let what = match candidate.outcome(id) {
                Some(Outcome::Skipped) => "is now skipped",
                None if !has_moved && (fails || !self.has_as_many_cases(id, case)) => "is no longer in the suite",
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
            let detail = detail.unwrap_or_default();
            told.push((format!("{} {what}{consequence}.", id.name), detail));
        }
        self.object_to_each(Code::TestChanged, told);
        Ok(())
    }

    /// A case that is put at the head of a table renumbers the others, and a Go subtest may be reworded.
    fn has_as_many_cases(&self, id: &TestId, case: &Case) -> bool {
        let [old, new] = [&self.base.results, self.candidate].map(|results| {
            let cases = results.tests.iter().filter(|(other, its)| other.unit == id.unit && its.title == case.title);
            cases.filter(|(other, _)| results.passes(other)).count()
        });
        (id.name.ends_with(']') || id.name.starts_with(&format!("{}/", case.title))) && new >= old
    }

    /// Whether a test that is gone lives on, and passes, under another name or in another file.
    fn was_renamed_from(&self, id: &TestId, case: &Case) -> bool {
        let new = self
            .candidate
            .tests
            .iter()
            .filter(|(new, _)| self.candidate.passes(new) && !self.base.results.tests.contains_key(new));
        new.into_iter().any(|new| self.is_same_test((id, case), new))
    }

    pub(super) fn was_renamed_to(&self, id: &TestId, case: &Case) -> bool {
        let base = &self.base.results;
        let mut gone = base.tests.iter().filter(|(old, _)| base.passes(old) && !self.candidate.tests.contains_key(old));
        !base.tests.contains_key(id) && gone.any(|old| self.is_same_test(old, (id, case)))
    }

    /// The same body, and the same parameters or subtest.
    fn is_same_test(&self, (old_id, old): (&TestId, &Case), (new_id, new): (&TestId, &Case)) -> bool {
        if old.title.is_empty() {
            let [was, is] = [old_id, new_id].map(|id| id.name.rsplit([':', '.', '-']).next().map(str::trim));
            return self.keeps_examples && new.title.is_empty() && was == is;
        }
        let variant = |id: &'_ TestId, case: &Case| id.name.rsplit_once(&case.title).map(|(_, rest)| rest.to_owned());
        let (was, is) = (self.old.digests(old), self.new.digests(new));
        variant(old_id, old) == variant(new_id, new) && was.iter().any(|digest| is.contains(digest))
    }

    /// Whether a person has named this test, or its file.
    pub(super) fn allows(&self, id: &TestId, case: &Case) -> bool {
        let allowed = &self.claim.allowed;
        let known = self.base.results.tests.keys().chain(self.candidate.tests.keys());
        let is_named = |name: &String| {
            naming::select(name, [id].into_iter()).contains(&id) && {
                naming::select(name, known.clone())
                    .iter()
                    .any(|named| *named == id || id.name.starts_with(&format!("{}/", named.name)))
            }
        };
        let defined_in = self.old.find(case).chain(self.new.find(case)).map(|(file, _)| file);
        allowed.iter().any(is_named) || defined_in.chain(&case.homes).any(|file| naming::allows_file(allowed, file))
    }

    fn object_to_each(&mut self, code: Code, told: Vec<(String, String)>) {
        told.iter().take(MAX_NAMED).for_each(|(message, detail)| self.record.object(code, message, detail));
        if told.len() > MAX_NAMED {
            self.record.object(code, format!("So it is with {} more tests.", told.len() - MAX_NAMED), "");
        }
    }
}
