//! Runs the tests that may prove a change: on the base's product code, and then again on both sides.

use std::collections::{BTreeMap, BTreeSet};

use super::change::ManifestSide;
use super::context::ProofContext;
use super::doctests::ChangedDoctests;
use super::layout::{self, FileRole};
use super::loading::LoadedTests;
use super::naming::{self, is_at_home};
use super::runners::results::{TestResult, TestResults, key_line};
use super::selection::settle_route;
use super::suite::TestSelectionMethod;
use super::suite_runner::SuiteRun;
use super::touched_tests::TouchedTests;
use crate::model::fault::Fault;
use crate::model::proof_record::{ProvingTest, TestId, TestOutcome, TestStatus};
use crate::model::reason::ProofReasonCode;

/// How often a proving test must give the same result on each side.
pub const RUNS: usize = 3;

/// A name that the claim gives, and the tests that it means.
pub(super) struct ClaimedTestName<'a> {
    pub name: &'a str,
    pub is_a_guard: bool,
    pub members: Vec<&'a TestId>,
}

/// The runs of the tests that may prove a change.
pub(super) struct ProvingTrial<'a> {
    /// The candidate's tests on the base's product code. `None` if that is the base itself.
    pub before: Option<LoadedTests>,
    pub tests: BTreeMap<TestId, ProvingTest>,
    pub claimed: Vec<ClaimedTestName<'a>>,
    /// The proving tests and the guards.
    pub selection: Vec<TestId>,
}

impl<'a> ProofContext<'a, '_> {
    /// Tries the tests that the change touches, and the whole suite if those leave a doubt.
    pub(super) fn run_proving_trial(&mut self, doctests: &ChangedDoctests) -> Result<ProvingTrial<'a>, Fault> {
        if let Some(touched) = self.touched {
            let only = self.tests_that_may_prove(touched);
            let earlier = self.record.clone();
            let trial = self.try_tests(Some(&only), doctests)?;
            if self.is_settled_by(&trial, &only) {
                return Ok(trial);
            }
            *self.record = earlier;
        }
        self.try_tests(None, doctests)
    }

    /// Runs the candidate's tests on the base's product code, all or `only` some, and repeats those that could be proof.
    fn try_tests(&mut self, only: Option<&[TestId]>, doctests: &ChangedDoctests) -> Result<ProvingTrial<'a>, Fault> {
        let before = self.run_before(only)?;
        let on_old_code = before.as_ref().unwrap_or(self.base);
        let mut tests = BTreeMap::new();
        let claimed = self.add_claimed_tests(&mut tests, on_old_code, doctests);
        self.add_tests_of_the_change(&mut tests, on_old_code, doctests);
        let selection = self.repeat(&mut tests, on_old_code)?;
        Ok(ProvingTrial {
            before,
            tests,
            claimed,
            selection,
        })
    }

    /// Any other test passes on the base, and has the same form there.
    fn tests_that_may_prove(&self, touched: &TouchedTests) -> Vec<TestId> {
        let mut tests = touched.tests.clone();
        tests.extend(naming::named_by(self.claim, self.candidate));
        let base = &self.base.results;
        let is_as_on_the_base = |id: &TestId, case: &TestResult| {
            base.passes(id) || base.outcome(id).is_some() && case.outcome != TestOutcome::Passed
        };
        let others = self
            .candidate
            .tests
            .iter()
            .filter(|(id, case)| !is_as_on_the_base(id, case));
        tests.extend(others.map(|(id, _)| id.clone()));
        Vec::from_iter(tests)
    }

    /// Whether a trial of `only` some tests shows all that one of the whole suite would.
    fn is_settled_by(&self, trial: &ProvingTrial, only: &[TestId]) -> bool {
        let Some(before) = &trial.before else { return true };
        // A test may need the ones before it, and a runner may fail to select one.
        let is_doubtful = |test: &ProvingTest| {
            let is_lost =
                test.before.is_empty() && only.contains(&test.id) && !self.candidate.tests[&test.id].title.is_empty();
            test.result == TestStatus::Unstable || is_lost || test.guard && before.results.fails(&test.id)
        };
        let is_skipped =
            |id: &TestId| before.results.outcome(id) == Some(TestOutcome::Skipped) && self.candidate.passes(id);
        let has_proof = trial
            .tests
            .values()
            .any(|test| test.result == TestStatus::Proven && !test.guard);
        let may_rest_on_old_tests =
            !self.is_base_whole && self.claim.needs_a_proven_test && self.claim.tests.is_empty();
        !trial.tests.values().any(is_doubtful) && !only.iter().any(is_skipped) && (has_proof || !may_rest_on_old_tests)
    }

    /// Adds the tests and the guards that the claim names, and objects to each name that no test has.
    fn add_claimed_tests(
        &mut self,
        tests: &mut BTreeMap<TestId, ProvingTest>,
        before: &LoadedTests,
        doctests: &ChangedDoctests,
    ) -> Vec<ClaimedTestName<'a>> {
        let claim = self.claim;
        let candidate = self.candidate;
        let test_names = claim.tests.iter().map(|name| (name, false));
        let allowed_changes = self.allowed_changes;
        let changeable = [&claim.allowed[..], &claim.accepted.names].concat();
        let inherited = claim.inherited_guards.iter();
        let held = inherited.filter(|name| changeable.is_empty() || !allowed_changes.overlaps(&changeable, name));
        let guard_names = claim.guards.iter().chain(held).map(|name| (name, true));
        let mut claimed = Vec::new();
        for (name, guard) in test_names.chain(guard_names) {
            let members = naming::select(name, candidate.tests.keys());
            if members.is_empty() {
                self.record.tests.push(ProvingTest {
                    guard,
                    ..unreported(name)
                });
                self.record.add_reason(
                    ProofReasonCode::NotRun,
                    format!("No run reported a test named {name}."),
                    "",
                );
            }
            for &id in &members {
                let name = if members.len() == 1 { name } else { &id.name };
                tests.entry(id.clone()).or_insert_with(|| ProvingTest {
                    name: name.clone(),
                    guard,
                    ..self.first_runs(id, before, doctests)
                });
            }
            claimed.push(ClaimedTestName {
                name,
                is_a_guard: guard,
                members,
            });
        }
        claimed
    }

    /// Adds the tests that the change adds, edits or makes pass. If the claim names its own, only those that do not
    /// pass are added.
    fn add_tests_of_the_change(
        &self,
        tests: &mut BTreeMap<TestId, ProvingTest>,
        before: &LoadedTests,
        doctests: &ChangedDoctests,
    ) {
        for (id, case) in &self.candidate.tests {
            let test = self.first_runs(id, before, doctests);
            let is_of_the_change = if case.outcome.is_failure() {
                self.comparison.new_failures.contains(id)
            } else {
                self.is_new_or_edited(id, case) || doctests.has(id, case) || test.result == TestStatus::Proven
            };
            if is_of_the_change && (self.claim.tests.is_empty() || case.outcome != TestOutcome::Passed) {
                tests.entry(id.clone()).or_insert(test);
            }
        }
    }

    /// Runs the candidate's tests on the base's product code. Returns `None` if that is the base itself.
    fn run_before(&mut self, only: Option<&[TestId]>) -> Result<Option<LoadedTests>, Fault> {
        if only == Some(&[]) {
            return Ok(None);
        }
        // Where only a manifest changes, that is the fix. Where the new one leaves nothing able to run, it names new
        // code.
        let has_product = self.change.paths(FileRole::Product).any(|path| !layout::is_prose(path));
        let choices: &[ManifestSide] = if has_product {
            &[ManifestSide::New, ManifestSide::Old]
        } else {
            &[ManifestSide::Old]
        };
        let doctests = self.candidate.tests.iter().filter(|(_, case)| case.title.is_empty());
        let doctests: Vec<_> = doctests.map(|(id, _)| id.clone()).collect();
        let mut loaded = None;
        let mut tried_tree = None;
        for &manifests in choices {
            let revision = self.change.before_with_examples(manifests, &doctests)?;
            if revision.tree == self.claim.base.tree {
                return Ok(None);
            }
            if tried_tree.as_ref() == Some(&revision.tree) {
                break;
            }
            tried_tree = Some(revision.tree.clone());
            let suite_run = SuiteRun::of("the new tests on the base", self.suite, only.unwrap_or_default())
                .limited_to(self.time_limit);
            let expected = only.map_or(self.candidate.tests.keys().collect(), BTreeSet::from_iter);
            let mut run = self.suite_runner.run_what_loads(&revision, suite_run, &expected)?;
            run.results.drop_unselected_skips(only.unwrap_or_default());
            let is_final = !run.results.tests.is_empty() || run.results.was_stopped;
            loaded = Some(run);
            if is_final {
                break;
            }
        }
        Ok(loaded)
    }

    /// This leaves out doctests, which have no definition of their own.
    pub(super) fn is_new_or_edited(&self, id: &TestId, case: &TestResult) -> bool {
        !case.title.is_empty()
            && (!self.base.results.tests.contains_key(id) || self.old.digests(case) != self.new.digests(case))
    }

    /// What the first run on each side shows of a test.
    fn first_runs(&self, id: &TestId, before: &LoadedTests, doctests: &ChangedDoctests) -> ProvingTest {
        let case = &self.candidate.tests[id];
        let load_error = before
            .load_errors
            .iter()
            .find(|(file, _)| is_at_home(case, file))
            .map(|(_, why)| why);
        let is_new_or_edited = self.is_new_or_edited(id, case) || doctests.has(id, case);
        let is_as_it_was = !is_new_or_edited && self.base.results.passes(id) || self.was_renamed_to(id, case);
        let (outcome, note) = match (before.results.outcome(id), load_error) {
            (None, _) if !is_as_it_was && doctests.needs_new_code(id, case) => (
                Some(TestOutcome::Broken),
                Some("It uses code that the base lacks.".to_owned()),
            ),
            (None, _) if case.title.is_empty() => (None, None),
            (None, _) | (Some(TestOutcome::Broken), Some(_)) if is_as_it_was => (Some(TestOutcome::Passed), None),
            (Some(TestOutcome::Broken), Some(why)) | (None, Some(why)) => (
                Some(TestOutcome::Broken),
                Some(format!("It cannot import or compile on the base: {why}")),
            ),
            (None, None) => match self.why_absent(id, case, before) {
                Some(why) => (Some(TestOutcome::Broken), Some(why)),
                None => (None, Some("The base does not report it.".to_owned())),
            },
            (outcome, _) => (outcome, None),
        };
        let before = Vec::from_iter(outcome);
        let after = vec![case.outcome];
        ProvingTest {
            name: id.name.clone(),
            result: TestStatus::of(&before, &after),
            guard: false,
            is_old: self.base.results.tests.contains_key(id) && !is_new_or_edited,
            before,
            after,
            note,
            id: id.clone(),
        }
    }

    /// Why a test that the base did not report counts as failing there, if it does.
    fn why_absent(&self, id: &TestId, case: &TestResult, before: &LoadedTests) -> Option<String> {
        let is_in_new_code = |file: &String| self.change.parts.get(file) == Some(&FileRole::Product);
        let has_unit = before
            .results
            .tests
            .keys()
            .any(|other| other.suite == id.suite && other.unit == id.unit);
        let fault = before
            .results
            .faults
            .iter()
            .find(|fault| fault.suite == id.suite && (!has_unit || before.results.is_cut_short));
        if self.new.find(case).any(|(file, _)| is_in_new_code(file)) && fault.is_none() {
            return Some("It cannot compile on the base, which lacks its module.".to_owned());
        }
        fault.map(|fault| {
            format!(
                "It cannot import, compile or finish on the base: {}",
                key_line(&fault.text)
            )
        })
    }

    /// Runs each test that could be proof until it has run three times on each side, and each guard on the candidate.
    fn repeat(
        &mut self,
        tests: &mut BTreeMap<TestId, ProvingTest>,
        before: &LoadedTests,
    ) -> Result<Vec<TestId>, Fault> {
        let counts = |test: &&ProvingTest| {
            test.result == TestStatus::Proven || test.guard && test.result == TestStatus::PassesOnBase
        };
        let wanted: Vec<_> = tests.values().filter(counts).map(|test| test.id.clone()).collect();
        // A test that was cut from the base, or that the base did not report, cannot be repeated there.
        let failing_on_base: Vec<_> = wanted
            .iter()
            .filter(|id| !tests[*id].guard && before.results.fails(id))
            .cloned()
            .collect();
        for run in 2..=RUNS {
            if wanted.is_empty() {
                break;
            }
            let on_the_base = |context: &mut ProofContext| {
                if failing_on_base.is_empty() {
                    return Ok(TestResults::default());
                }
                let purpose = format!("the proving tests on the base, run {run} of {RUNS}");
                context.run(&before.revision, &purpose, &failing_on_base)
            };
            let route = self.suite.route;
            let (after, mut again) =
                self.together(|context| context.repeat_on_the_candidate(run, &wanted), on_the_base)?;
            if self.suite.route != route && self.suite.route == TestSelectionMethod::WholeSuite {
                again = on_the_base(self)?;
            }
            for (id, test) in tests.iter_mut().filter(|(id, _)| wanted.contains(id)) {
                test.after.push(after.outcome(id).unwrap_or(TestOutcome::Broken));
                if failing_on_base.contains(id) {
                    test.before.push(again.outcome(id).unwrap_or(TestOutcome::Broken));
                }
                test.result = TestStatus::of(&test.before, &test.after);
            }
        }
        Ok(wanted)
    }

    /// The first repeat also finds out how the tests are best selected.
    fn repeat_on_the_candidate(&mut self, run: usize, tests: &[TestId]) -> Result<TestResults, Fault> {
        let purpose = format!("the proving tests on the candidate, run {run} of {RUNS}");
        let earlier = self.suite_runner.logs.len();
        let results = if run == 2 {
            self.settle_route(&purpose, tests)?
        } else {
            self.run(&self.claim.candidate, &purpose, tests)?
        };
        let durations = self.suite_runner.logs[earlier..].iter().map(|log| log.duration_ms);
        self.record.proving_ms = durations.fold(self.record.proving_ms, u64::max);
        Ok(results)
    }

    fn settle_route(&mut self, purpose: &str, tests: &[TestId]) -> Result<TestResults, Fault> {
        let results = settle_route(
            self.suite_runner,
            &self.claim.candidate,
            self.suite,
            tests,
            purpose,
            self.time_limit,
        )?;
        if self.suite.route == TestSelectionMethod::WholeSuite {
            let note = "The runner could not select the tests by name, so the whole suite was repeated.";
            self.record.notes.push(note.to_owned());
        }
        Ok(results)
    }
}

pub(super) fn unreported(name: &str) -> ProvingTest {
    let id = TestId {
        name: name.to_owned(),
        ..TestId::default()
    };
    ProvingTest {
        name: name.to_owned(),
        result: TestStatus::NotRun,
        guard: false,
        is_old: false,
        before: Vec::new(),
        after: Vec::new(),
        note: None,
        id,
    }
}
