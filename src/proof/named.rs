//! Named proof: which tests fail on the base's product code and pass on the candidate, every time.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::change::Manifests;
use super::commands::SelectionRoute;
use super::layout::FileRole;
use super::loading::LoadedTests;
use super::naming::{self, is_at_home};
use super::pipeline::ProofContext;
use super::runners::results::{TestResult, TestResults, gist};
use super::selection::settle_route;
use super::suite_runner::SuiteRun;
use crate::model::fault::Fault;
use crate::model::flag::Flag;
use crate::model::ids::some_of;
use crate::model::proof_record::{ProvingTest, TestId, TestOutcome, TestStatus};
use crate::model::reason::ReasonCode;

pub const RUNS: usize = 3;

impl ProofContext<'_, '_> {
    /// Returns the proving tests and the guards.
    pub(super) fn prove_tests(&mut self) -> Result<Vec<TestId>, Fault> {
        let before = self.run_before()?;
        let before = before.as_ref().unwrap_or(self.base);
        let (mut tests, mut groups) = (BTreeMap::new(), Vec::new());
        let asked =
            self.claim.tests.iter().map(|name| (name, false)).chain(self.claim.guards.iter().map(|name| (name, true)));
        for (name, guard) in asked {
            let members = naming::select(name, self.candidate.tests.keys());
            if members.is_empty() {
                self.record.tests.push(ProvingTest { guard, ..unreported(name) });
                self.record.object(ReasonCode::NotRun, format!("No run reported a test named {name}."), "");
            }
            for id in &members {
                let name = if members.len() == 1 { name } else { &id.name };
                tests.entry((*id).clone()).or_insert_with(|| ProvingTest {
                    name: name.clone(),
                    guard,
                    ..self.first_runs(id, before)
                });
            }
            groups.push((name, guard, members));
        }
        for (id, case) in &self.candidate.tests {
            let test = self.first_runs(id, before);
            let is_of_the_change = if case.outcome.is_failure() {
                self.comparison.new_failures.contains(id)
            } else {
                self.is_new_or_edited(id, case) || test.result == TestStatus::Proven
            };
            if is_of_the_change && (self.claim.tests.is_empty() || case.outcome != TestOutcome::Passed) {
                tests.entry(id.clone()).or_insert(test);
            }
        }
        let selection = self.repeat(&mut tests, before)?;
        let named: BTreeSet<_> = groups.iter().flat_map(|(_, _, members)| members.iter().copied()).collect();
        for (name, _, members) in groups.iter().filter(|(_, guard, members)| !guard && !members.is_empty()) {
            if members.iter().all(|id| tests[*id].result == TestStatus::PassesOnBase) {
                self.record.object(ReasonCode::PassesOnBase, format!("{name} passes without the change."), "");
            }
        }
        let unstable = self.find_unstable_in_the_suite(&tests)?;
        let has_proof = tests.values().any(|test| test.result == TestStatus::Proven && !test.guard);
        for (id, test) in tests {
            self.judge(test, named.contains(&id), unstable.contains(&id), has_proof, before);
        }
        self.find_unreported();
        self.record.tests.sort_by_key(|test| test.result);
        self.require_one();
        Ok(selection)
    }

    /// The candidate's tests on the base's product code. `None` if that is the base itself.
    fn run_before(&mut self) -> Result<Option<LoadedTests>, Fault> {
        // Where only a manifest changes, that is the fix. Where the new one leaves nothing able to run, it names new code.
        let has_product = self.change.paths(FileRole::Product).any(|path| !super::layout::is_prose(path));
        let (mut loaded, mut tried) = (None, None);
        for manifests in [Manifests::New, Manifests::Old].into_iter().skip(usize::from(!has_product)) {
            let revision = self.change.before(manifests)?;
            if revision.tree == self.claim.base.tree {
                return Ok(None);
            }
            if tried.replace(revision.tree.clone()) == Some(revision.tree.clone()) {
                break;
            }
            let trial =
                SuiteRun { limit: Some(self.patience), ..SuiteRun::of("the new tests on the base", self.suite, &[]) };
            let one = loaded.insert(self.suite_runner.run_what_loads(
                &revision,
                trial,
                &self.candidate.tests.keys().collect(),
            )?);
            if !one.results.tests.is_empty() || one.results.was_stopped {
                break;
            }
        }
        Ok(loaded)
    }

    fn is_new_or_edited(&self, id: &TestId, case: &TestResult) -> bool {
        // A doctest is part of the product, so a new one has no base to run on.
        !case.title.is_empty()
            && (!self.base.results.tests.contains_key(id) || self.old.digests(case) != self.new.digests(case))
    }

    fn first_runs(&self, id: &TestId, before: &LoadedTests) -> ProvingTest {
        let case = &self.candidate.tests[id];
        let trouble = before.troubles.iter().find(|(file, _)| is_at_home(case, file)).map(|(_, why)| why);
        let is_as_it_was =
            !self.is_new_or_edited(id, case) && self.base.results.passes(id) || self.was_renamed_to(id, case);
        let (outcome, note) = match (before.results.outcome(id), trouble) {
            (None, _) if case.title.is_empty() => (None, None),
            (None, _) | (Some(TestOutcome::Broken), Some(_)) if is_as_it_was => (Some(TestOutcome::Passed), None),
            (Some(TestOutcome::Broken), Some(why)) | (None, Some(why)) => {
                (Some(TestOutcome::Broken), Some(format!("It cannot import or compile on the base: {why}")))
            }
            (None, None) => match self.why_absent(id, case, before) {
                Some(why) => (Some(TestOutcome::Broken), Some(why)),
                None => (None, Some("The base does not report it.".to_owned())),
            },
            (outcome, _) => (outcome, None),
        };
        let (before, after) = (Vec::from_iter(outcome), vec![case.outcome]);
        ProvingTest {
            name: id.name.clone(),
            result: TestStatus::of(&before, &after),
            guard: false,
            before,
            after,
            note,
            id: id.clone(),
        }
    }

    /// Why a test that the base did not report counts as failing there, if it does.
    fn why_absent(&self, id: &TestId, case: &TestResult, before: &LoadedTests) -> Option<String> {
        let is_in_new_code = |file: &String| self.change.parts.get(file) == Some(&FileRole::Product);
        let has_unit = before.results.tests.keys().any(|other| other.suite == id.suite && other.unit == id.unit);
        let fault = before
            .results
            .faults
            .iter()
            .find(|fault| fault.suite == id.suite && (!has_unit || before.results.is_cut_short));
        if self.new.find(case).any(|(file, _)| is_in_new_code(file)) && fault.is_none() {
            return Some("It cannot compile on the base, which lacks its module.".to_owned());
        }
        fault.map(|fault| format!("It cannot import, compile or finish on the base: {}", gist(&fault.text)))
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
        let loading: Vec<_> =
            wanted.iter().filter(|id| !tests[*id].guard && before.results.fails(id)).cloned().collect();
        for run in 2..=RUNS {
            if wanted.is_empty() {
                break;
            }
            let purpose = format!("the proving tests on the candidate, run {run} of {RUNS}");
            let earlier = self.suite_runner.logs.len();
            let after = if run == 2 {
                self.settle_route(&purpose, &wanted)?
            } else {
                self.run(&self.claim.candidate, &purpose, &wanted)?
            };
            let durations = self.suite_runner.logs[earlier..].iter().map(|log| log.duration_ms);
            self.record.proving_ms = durations.fold(self.record.proving_ms, u64::max);
            let mut again = TestResults::default();
            if !loading.is_empty() {
                let purpose = format!("the proving tests on the base, run {run} of {RUNS}");
                again = self.run(&before.revision, &purpose, &loading)?;
            }
            for (id, test) in tests.iter_mut().filter(|(id, _)| wanted.contains(id)) {
                test.after.push(after.outcome(id).unwrap_or(TestOutcome::Broken));
                test.before.extend(loading.contains(id).then(|| again.outcome(id).unwrap_or(TestOutcome::Broken)));
                test.result = TestStatus::of(&test.before, &test.after);
            }
        }
        Ok(wanted)
    }

    /// Of the tests that failed a repeat on the candidate, those that also fail there as their user runs them.
    fn find_unstable_in_the_suite(&mut self, tests: &BTreeMap<TestId, ProvingTest>) -> Result<BTreeSet<TestId>, Fault> {
        const PURPOSE: &str = "the suite again, to see whether a test fails only by itself";
        let has_failed =
            |test: &&ProvingTest| test.result == TestStatus::Unstable && test.after.iter().any(|run| run.is_failure());
        let mut doubted: Vec<_> = tests.values().filter(has_failed).map(|test| test.id.clone()).collect();
        if self.suite.route == SelectionRoute::WholeSuite {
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

    fn settle_route(&mut self, purpose: &str, tests: &[TestId]) -> Result<TestResults, Fault> {
        let results =
            settle_route(self.suite_runner, &self.claim.candidate, self.suite, tests, purpose, self.patience)?;
        if self.suite.route == SelectionRoute::WholeSuite {
            let note = "The runner could not select the tests by name, so the whole suite was repeated.";
            self.record.notes.push(note.to_owned());
        }
        Ok(results)
    }

    fn judge(
        &mut self,
        test: ProvingTest,
        is_named: bool,
        fails_in_the_suite: bool,
        has_proof: bool,
        before: &LoadedTests,
    ) {
        let (ProvingTest { name, id, .. }, [was, is]) = (&test, test.sides());
        let case = &self.candidate.tests[id];
        match test.result {
            TestStatus::Unstable if !is_named && !self.is_new_or_edited(id, case) => {
                return self.record.flaky.push(name.clone());
            }
            TestStatus::Unstable => {
                let (code, message) = if fails_in_the_suite {
                    (ReasonCode::Unstable, format!("{name} is unstable."))
                } else {
                    (ReasonCode::NotRepeatable, format!("{name} passes with the suite, and its repeats do not agree."))
                };
                self.record.object(code, message, &format!("On the base: {was}. On the candidate: {is}."));
            }
            TestStatus::Fails if self.out_of_reach.contains(&id.name) => {}
            TestStatus::Fails => self.record.object(
                ReasonCode::TestFails,
                format!("{name} fails on the candidate."),
                &self.candidate.detail(id),
            ),
            TestStatus::Proven if test.guard => {
                self.record.object(
                    ReasonCode::TestFails,
                    format!("The guard {name} fails on the base."),
                    &before.results.detail(id),
                );
            }
            // An old test that is now skipped is reported as weakened.
            TestStatus::NotRun
                if is_named
                    || !has_proof
                        && case.outcome == TestOutcome::Skipped
                        && !self.base.results.tests.contains_key(id)
                        && !self.leave.covers(id, case) =>
            {
                self.record.object(
                    ReasonCode::NotRun,
                    format!("{name} did not run. On the base: {was}. On the candidate: {is}."),
                    "",
                );
            }
            _ => {}
        }
        let result = if test.guard && test.result == TestStatus::Proven { TestStatus::Fails } else { test.result };
        self.record.tests.push(ProvingTest { result, ..test });
    }

    /// A test that the change defines and that no run reported, such as one behind a feature flag.
    fn find_unreported(&mut self) {
        for (file, definitions) in self.new.0.iter().filter(|(file, _)| self.change.parts[*file] != FileRole::Support) {
            let language = super::syntax::Language::of(file);
            let is_run = self.suite.runs(language);
            let is_only_product = self.change.parts[file] == FileRole::Product && !file.ends_with(".rs");
            let was_defined = |title: &str| self.old.0.values().flatten().any(|old| old.title == title);
            for new in definitions
                .iter()
                .filter(|new| is_run && !is_only_product && new.has_a_fixed_title() && !was_defined(&new.title))
            {
                let is_reported =
                    self.candidate.tests.values().any(|case| case.title == new.title && is_at_home(case, file));
                let id = TestId { unit: file.clone(), name: new.title.clone(), ..TestId::default() };
                let is_named =
                    |name: &String| !naming::select(name, [&id].into_iter()).is_empty() || name.ends_with(&new.title);
                if is_reported || self.claim.tests.iter().any(is_named) {
                    continue;
                }
                if !self.claim.allowed.iter().any(is_named) && !naming::allows_file(&self.claim.allowed, file) {
                    let message = format!("{file} adds the test {}, and no run reported it.", new.title);
                    self.record.object_with(
                        ReasonCode::NotRun,
                        message,
                        "",
                        vec![Flag::with("allow-test-change", file)],
                    );
                }
                self.record.tests.push(ProvingTest { id, ..unreported(&new.title) });
            }
        }
    }

    fn require_one(&mut self) {
        let record = &mut self.record;
        let is_explained = record.tests.iter().any(|test| test.result < TestStatus::Proven)
            || !self.out_of_reach.is_empty()
            || !self.claim.tests.is_empty() && !record.reasons.is_empty();
        if !self.claim.needs_a_proven_test {
            if record.counts.candidate.passed == 0 {
                record.object(ReasonCode::NoTests, "No test passes on the candidate.", "");
            }
        } else if record.proven().next().is_none() && !is_explained {
            let only_tests = Some(self.change.parts.keys().cloned().collect::<Vec<_>>())
                .filter(|_| self.change.paths(FileRole::Product).next().is_none());
            let detail = only_tests.map_or(String::new(), |files| {
                format!("No product code changes. By their paths, these belong to the tests: {}.", some_of(&files))
            });
            match record.tests.iter().any(|test| !test.guard && test.result == TestStatus::PassesOnBase) {
                true => {
                    let message = "Every new or edited test passes without the change. A refactoring needs --preserve.";
                    record.object_with(ReasonCode::PassesOnBase, message, &detail, vec![Flag::bare("preserve")]);
                }
                false => {
                    record.object(ReasonCode::NoTests, "No test fails before the change and passes after it.", &detail)
                }
            }
        }
    }
}

fn unreported(name: &str) -> ProvingTest {
    let id = TestId { name: name.to_owned(), ..TestId::default() };
    ProvingTest {
        name: name.to_owned(),
        result: TestStatus::NotRun,
        guard: false,
        before: Vec::new(),
        after: Vec::new(),
        note: None,
        id,
    }
}
