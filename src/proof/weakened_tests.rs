//! Finds the old tests that a change removes, skips or rewrites, by running their old form on the candidate.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use anyhow::Result;

use super::context::ProofContext;
use super::loading::LoadedTests;
use super::naming;
use super::rewrites::OldTestEdits;
use super::runners::results::{TestResult, TestResults};
use super::suite_runner::SuiteRun;
use super::touched_tests::TouchedTests;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, digest, some_of};
use crate::model::proof_record::{TestId, TestOutcome};
use crate::model::reason::ProofReasonCode;

/// What became of the base's tests when their old form ran on the candidate.
struct OldTestsOnCandidate<'a> {
    /// The tests that passed in none of the runs.
    failing: BTreeSet<&'a TestId>,
    /// The last run, if one was needed.
    last: Option<LoadedTests>,
}

/// What a change has done to an old test that it does not leave as it was.
enum TestChange {
    /// The old form lacks the new set-up, and the test keeps its assertions.
    OnlySetUp,
    /// The test is gone, skipped or checks something else.
    Weakened { message: String, detail: String },
}

impl ProofContext<'_, '_> {
    pub(super) fn find_weakened_tests(&mut self) -> Result<(), Fault> {
        let ProofContext {
            base,
            candidate,
            change,
            claim,
            allowed_changes,
            ..
        } = *self;
        let rewrites = LazyCell::new(|| OldTestEdits::of(change));
        let form_of = |id: &TestId, case: &TestResult| digest(&(candidate.outcome(id), rewrites.new_form(case)), 16);
        let accepted = &claim.accepted;
        let mut in_any_form = claim.allowed.clone();
        in_any_form.retain(|name| !accepted.names.contains(name));
        let may_change = |id: &TestId, case: &TestResult| {
            let is_as_it_was_seen = |form: &String| *form == form_of(id, case);
            allowed_changes.is_among(&in_any_form, id, case)
                || (allowed_changes.is_among(&accepted.names, id, case)
                    && accepted.forms.get(&id.name_with_unit()).is_some_and(is_as_it_was_seen))
        };
        let mut changed = self.report_dropped_failures(&may_change);
        changed.extend(self.report_changed_tests(&may_change, || &rewrites)?);
        for (id, case) in base.results.tests.iter().filter(|(id, _)| changed.contains(id)) {
            let forms = &mut self.record.changed_test_forms;
            forms.insert(id.name_with_unit(), form_of(id, case));
        }
        Ok(())
    }

    /// Objects to each test that passed on the base and is weaker now, and returns those.
    fn report_changed_tests<'r>(
        &mut self,
        may_change: &dyn Fn(&TestId, &TestResult) -> bool,
        rewrites: impl Fn() -> &'r OldTestEdits<'r>,
    ) -> Result<BTreeSet<TestId>, Fault> {
        let base = &self.base.results;
        let candidate = self.candidate;
        let is_at_stake = |(id, case): &(&TestId, &TestResult)| {
            base.passes(id) && !candidate.fails(id) && !self.record.flaky.contains(&id.name) && !may_change(id, case)
        };
        let mut at_stake: Vec<_> = base.tests.iter().filter(is_at_stake).collect();
        let has_doctests = at_stake.iter().any(|(_, case)| case.title.is_empty());
        let old_tests = self.change.edits_for_old_tests(has_doctests)?;
        let revision = self.change.candidate.with(&old_tests)?;
        let is_edited = revision.tree != self.claim.candidate.tree;
        if is_edited {
            // A failure that was taken for an old one under a new number must be gone with the old numbers.
            let renumbered = base.tests.iter().filter(|(id, case)| {
                base.passes(id) && self.comparison.old_failures.contains(id) && !may_change(id, case)
            });
            at_stake.extend(renumbered);
        }
        let ids: BTreeSet<_> = at_stake.iter().map(|(id, _)| *id).collect();
        if !is_edited && ids.iter().all(|id| candidate.passes(id)) {
            return self.find_weakened_aids(&old_tests, &ids);
        }
        let old_form = self.run_old_form(&revision, ids.clone())?;
        let mut changed = self.find_weakened_aids(&old_tests, &(&ids - &old_form.failing))?;
        let rewrites = rewrites();

        let mut objections = Vec::new();
        let mut with_new_set_up = Vec::new();
        for (id, case) in at_stake {
            match self.change_to(id, case, &old_form, rewrites) {
                Some(TestChange::OnlySetUp) => with_new_set_up.push(id.name.clone()),
                Some(TestChange::Weakened { message, detail }) => {
                    if candidate.passes(id) && !rewrites.has_fewer_assertions(case) {
                        self.record.edited_tests.push(id.name.clone());
                    }
                    changed.insert(id.clone());
                    objections.push((message, detail, vec![self.allowed_changes.flag_for(id)]))
                }
                None => {}
            }
        }
        self.record.add_reasons(ProofReasonCode::TestChanged, objections);
        if !with_new_set_up.is_empty() {
            let names = some_of(&with_new_set_up);
            let note = format!("These old tests need their new set-up, and keep their assertions: {names}.");
            self.record.notes.push(note);
        }
        Ok(changed)
    }

    /// Objects to each test that failed on the base, and that the change skips or removes. Returns those.
    fn report_dropped_failures(&mut self, may_change: &dyn Fn(&TestId, &TestResult) -> bool) -> BTreeSet<TestId> {
        let base = &self.base.results;
        let mut dropped = BTreeSet::new();
        let mut objections = Vec::new();
        for (id, case) in base.tests.iter().filter(|(id, _)| base.fails(id)) {
            let is_dropped = match self.candidate.outcome(id) {
                None => !self.was_renamed_from(id, case),
                Some(outcome) => outcome == TestOutcome::Skipped,
            };
            if is_dropped && !may_change(id, case) {
                dropped.insert(id.clone());
                let message = format!("{} failed on the base, and is now skipped or gone.", id.name);
                objections.push((message, String::new(), vec![self.allowed_changes.flag_for(id)]));
            }
        }
        self.record.add_reasons(ProofReasonCode::TestChanged, objections);
        dropped
    }

    /// Runs the base's suite on `revision`, to see which of `tests` no longer pass.
    fn run_old_form<'t>(
        &mut self,
        revision: &Revision,
        tests: BTreeSet<&'t TestId>,
    ) -> Result<OldTestsOnCandidate<'t>, Fault> {
        let mut old_form = OldTestsOnCandidate {
            failing: tests,
            last: None,
        };
        let mut only = Vec::new();
        if let Some(touched) = self.touched {
            old_form.failing.retain(|id| {
                touched.tests.contains(id) || touched.disturbed.contains(id) || !self.candidate.passes(id)
            });
            if touched.disturbed.len() < self.candidate.tests.len() {
                only.extend(old_form.failing.iter().copied().cloned());
            }
            if self.pass_without_the_new_tests(touched, &only)? {
                old_form.failing.clear();
            }
        }
        // The whole suite runs after a failure, which may be that of a flaky test or of one that needs others before it.
        for only in [&only[..], &[]] {
            if old_form.failing.is_empty() {
                break;
            }
            let suite_run =
                SuiteRun::of("the base's tests on the candidate", self.old_suite, only).limited_to(self.time_limit);
            let loaded = self
                .suite_runner
                .run_what_loads(revision, suite_run, &old_form.failing)?;
            old_form.failing.retain(|id| !loaded.results.passes(id));
            old_form.last = Some(loaded);
        }
        Ok(old_form)
    }

    /// Where a change only adds tests, leaving those out gives the old form, and nothing has to be compiled again.
    fn pass_without_the_new_tests(&mut self, touched: &TouchedTests, old_tests: &[TestId]) -> Result<bool, Fault> {
        let is_as_it_was = |id: &TestId| !touched.tests.contains(id) && self.candidate.passes(id);
        if !self.suite.compiles
            || touched.acts_while_loading
            || old_tests.is_empty()
            || !old_tests.iter().all(is_as_it_was)
        {
            return Ok(false);
        }
        let results = self.run(
            &self.claim.candidate,
            "the base's tests on the candidate, without the new ones",
            old_tests,
        )?;
        let has_run = |id: &TestId| results.passes(id) || results.fails(id);
        Ok(old_tests.iter().all(|id| results.passes(id)) && !touched.tests.iter().any(has_run))
    }

    /// Judges one test that passes on the base. Returns `None` if the change leaves it as strong as it was.
    fn change_to(
        &self,
        id: &TestId,
        case: &TestResult,
        old_form: &OldTestsOnCandidate,
        rewrites: &OldTestEdits,
    ) -> Option<TestChange> {
        let candidate = self.candidate;
        let old_results = old_form.last.as_ref().map(|loaded| &loaded.results);
        let has_moved = candidate.outcome(id).is_none() && self.was_renamed_from(id, case);
        // A test within a product file, or a Go package, moves with it, and then has no old place to run in.
        let moves_with_code =
            case.title.is_empty() || ["cargo", "go"].iter().any(|runner| id.suite.starts_with(runner));
        let has_no_old_place = has_moved && old_results.is_some_and(|old| !old.fails(id)) && moves_with_code;
        let fails = old_form.failing.contains(id) && !has_no_old_place;
        // An old assertion that fails is a change of behaviour. An old form that cannot run may need new set-up.
        let is_refuted = old_results.is_some_and(|old| old.outcome(id) == Some(TestOutcome::Failed));
        if fails && !is_refuted && candidate.passes(id) && rewrites.only_set_up_changed(case) {
            return Some(TestChange::OnlySetUp);
        }
        let what = match candidate.outcome(id) {
            Some(TestOutcome::Skipped) => "is now skipped",
            None if !has_moved && (fails || !self.has_a_successor(id, case)) => "is no longer in the suite",
            _ if fails && (case.title.is_empty() || self.old.digests(case) != self.new.digests(case)) => "was edited",
            Some(outcome) if fails && outcome.is_failure() => "fails behind the number of an old failure",
            _ if fails => "runs with changed support files or data",
            _ => return None,
        };
        let consequence = if fails {
            ", and its old form does not pass on the candidate"
        } else {
            ""
        };
        let mut detail = String::new();
        if fails && let Some(old) = &old_form.last {
            let failure = match old.load_errors.iter().find(|(file, _)| naming::is_at_home(case, file)) {
                Some((_, load_error)) => load_error.clone(),
                None => old.results.detail(id),
            };
            detail = rewrites.old_and_new(id, case) + &failure;
        }
        let message = format!("{} {what}{consequence}.", id.name);
        Some(TestChange::Weakened { message, detail })
    }

    /// Whether another test has taken the place of one whose old form still passes. That is then an edit like any
    /// other.
    fn has_a_successor(&self, id: &TestId, case: &TestResult) -> bool {
        let base = &self.base.results;
        let candidate = self.candidate;
        let count_only_in = |one: &TestResults, other: &TestResults| {
            let namesakes = one
                .tests
                .iter()
                .filter(|(its_id, its)| its.title == case.title && one.passes(its_id));
            namesakes
                .filter(|(its_id, _)| !other.tests.contains_key(its_id))
                .count()
        };
        let has_moved = !case.title.is_empty()
            && count_only_in(candidate, base) >= count_only_in(base, candidate)
            && self
                .new
                .0
                .values()
                .flatten()
                .any(|definition| definition.is_titled(&case.title));
        has_moved || self.has_as_many_cases(id, case)
    }

    /// A case that is put at the head of a table renumbers the others, and a Go subtest may be reworded.
    fn has_as_many_cases(&self, id: &TestId, case: &TestResult) -> bool {
        let [old, new] = [&self.base.results, self.candidate].map(|results| {
            let cases = results
                .tests
                .iter()
                .filter(|(other, its)| other.unit == id.unit && its.title == case.title);
            cases.filter(|(other, _)| results.passes(other)).count()
        });
        (id.name.ends_with(']') || id.name.starts_with(&format!("{}/", case.title))) && new >= old
    }

    /// Whether a test that is gone lives on, and passes, under another name or in another file.
    fn was_renamed_from(&self, id: &TestId, case: &TestResult) -> bool {
        let is_new_and_passes = |id: &TestId| self.candidate.passes(id) && !self.base.results.tests.contains_key(id);
        let mut new_tests = self
            .candidate
            .tests
            .iter()
            .filter(|(new_id, _)| is_new_and_passes(new_id));
        new_tests.any(|new| self.is_same_test((id, case), new))
    }

    /// Whether a new test is an old one that passed, under another name or in another file.
    pub(super) fn was_renamed_to(&self, id: &TestId, case: &TestResult) -> bool {
        let base = &self.base.results;
        let mut gone = base
            .tests
            .iter()
            .filter(|(old, _)| base.passes(old) && !self.candidate.tests.contains_key(old));
        !base.tests.contains_key(id) && gone.any(|old| self.is_same_test(old, (id, case)))
    }

    /// Whether two tests have the same body, and the same parameters or subtest.
    fn is_same_test(&self, (old_id, old): (&TestId, &TestResult), (new_id, new): (&TestId, &TestResult)) -> bool {
        if old.title.is_empty() {
            let [was, is] = [old_id, new_id].map(|id| id.name.rsplit([':', '.', '-']).next().map(str::trim));
            return self.keeps_examples && new.title.is_empty() && was == is;
        }
        let variant =
            |id: &'_ TestId, case: &TestResult| id.name.rsplit_once(&case.title).map(|(_, rest)| rest.to_owned());
        let was = self.old.digests(old);
        let is = self.new.digests(new);
        variant(old_id, old) == variant(new_id, new) && was.iter().any(|digest| is.contains(digest))
    }
}
