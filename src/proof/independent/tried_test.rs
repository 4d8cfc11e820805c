//! What the runs of one independent test come to.

use std::collections::BTreeMap;

use super::files::definitions_of;
use crate::model::independent_tests::{IndependentResult, IndependentTest};
use crate::model::proof_record::{TestId, TestOutcome, TestStatus};
use crate::proof::failure::lacks_the_code;
use crate::proof::loading::LoadedTests;
use crate::proof::naming::{is_a_subtest, is_at_home};
use crate::proof::runners::results::{TestResults, key_line};
use crate::proof::syntax::ParsedSource;
use crate::proof::syntax::test_definition::TestDefinition;

/// One test under trial.
pub struct TriedTest {
    pub test: IndependentTest,
    /// The test as the round before left it, if it is not new.
    earlier: Option<IndependentTest>,
    definitions: Vec<TestDefinition>,
    /// Its cases, as its runner reports them. There are none once it has its result.
    pub cases: Vec<TestId>,
}

/// The runs of the tests' cases on each side.
pub struct RunsOnBothSides {
    pub base: Vec<TestResults>,
    /// Whether something kept tests from loading or finishing on the base.
    pub base_is_partial: bool,
    pub candidate: Vec<TestResults>,
    pub planted: TestResults,
}

impl TriedTest {
    /// Finds the test's cases in the first run on the candidate, and settles it at once if it did not run there.
    pub fn after_the_first_run(
        test: IndependentTest,
        is_earlier: bool,
        first_run: &LoadedTests,
        files: &BTreeMap<String, ParsedSource>,
    ) -> TriedTest {
        let results = &first_run.results;
        let source = test.definition.as_ref();
        let file = source.map_or(String::new(), |source| source.file.clone());
        let definitions = source
            .zip(files.get(&file))
            .map(|(source, file)| definitions_of(source, file));
        let definitions = definitions.unwrap_or_default();
        let is_its = |id: &&TestId| {
            let case = &results.tests[*id];
            let is_titled = definitions.iter().any(|definition| definition.is_titled(&case.title));
            is_titled && is_at_home(case, &file) && case.outcome != TestOutcome::Skipped
        };
        let cases: Vec<_> = results.tests.keys().filter(is_its).cloned().collect();
        let is_broken = cases.iter().any(|id| results.outcome(id) == Some(TestOutcome::Broken));
        let all_pass = cases.iter().all(|id| results.passes(id));
        let obstacle = match first_run.load_errors.get(&file) {
            Some(error) if !is_earlier || cases.is_empty() || is_broken => Some(format!("It does not load: {error}")),
            _ if definitions.is_empty() => {
                Some("It has been edited, removed or hidden by another test of its name.".into())
            }
            _ if cases.is_empty() => Some("The project's test command does not run it to its end.".into()),
            _ if all_pass && cases.len() < test.cases => Some("Some of its cases are now skipped or left out.".into()),
            _ => None,
        };
        let mut tried = TriedTest {
            earlier: is_earlier.then(|| test.clone()),
            test: IndependentTest {
                note: None,
                output: String::new(),
                cases: if is_earlier { test.cases } else { cases.len() },
                ..test
            },
            definitions,
            cases,
        };
        if let Some(why) = obstacle {
            tried.cannot_be_tried(&why);
        }
        tried
    }

    /// A new test that cannot be tried is dropped. One that could be tried before has been stopped by the Builder.
    fn cannot_be_tried(&mut self, why: &str) {
        let result = match self.earlier {
            Some(_) => IndependentResult::Fails,
            None => IndependentResult::Dropped,
        };
        self.settle(result, why);
    }

    pub fn settle(&mut self, result: IndependentResult, why: &str) {
        self.test.set_result(result, why);
        self.cases.clear();
    }

    /// Gives the test its result, unless it passes on both sides and has yet to meet the mutants.
    pub fn judge(&mut self, runs: &RunsOnBothSides, files: &BTreeMap<String, ParsedSource>) {
        use IndependentResult::*;
        let file = self.test.definition.as_ref().map_or("", |source| &source.file);
        let asserts = self
            .definitions
            .iter()
            .any(|definition| files[file].asserts_something(definition));
        let statuses = [
            TestStatus::Unstable,
            TestStatus::Fails,
            TestStatus::Proven,
            TestStatus::PassesOnBase,
        ];
        let [unstable, failing, proven, passing] = statuses.map(|status| self.cases_with(status, file, runs));
        let (on_the_base, on_the_candidate) = (&runs.base[0], &runs.candidate[0]);
        let is_forced = self.definitions.iter().all(|definition| definition.planted.is_some())
            && self.cases.iter().any(|id| runs.planted.passes(id) && !is_a_subtest(id));
        let fails_an_assertion = proven
            .iter()
            .any(|id| on_the_base.outcome(id) == Some(TestOutcome::Failed));
        let lacks_a_name = runs.base_is_partial || proven.iter().all(|id| lacks_the_code(&on_the_base.detail(id)));
        let earlier_result = self.earlier.as_ref().map(|earlier| earlier.result);

        if !unstable.is_empty() {
            let was_failing = self.earlier.as_ref().is_some_and(IndependentTest::is_failing);
            self.settle(
                if was_failing { Fails } else { Dropped },
                "It is flaky: its runs do not agree.",
            );
        } else if let Some(last) = failing.last() {
            self.test.output = on_the_candidate.detail(last);
            // The base runs with the Builder's support files, which must not turn an old failure into a pass there.
            let passes_on_the_base = earlier_result != Some(Fails) && failing.iter().all(|id| on_the_base.passes(id));
            let why = format!("It fails: {}", key_line(on_the_candidate.tests[last].message()));
            self.settle(if passes_on_the_base { BehaviourChange } else { Fails }, &why);
        } else if is_forced {
            self.cannot_be_tried("It passes even with a failure planted in it.");
        } else if !proven.is_empty() && lacks_a_name && !fails_an_assertion && !asserts {
            self.settle(
                Dropped,
                "It is vacuous: it asserts nothing, and the base only lacks what it calls.",
            );
        } else if !proven.is_empty() {
            self.test.result = Proven;
            self.cases.clear();
        } else if passing.is_empty() {
            self.settle(Dropped, "The base skips it.");
        } else if earlier_result == Some(CatchesMutant) {
            self.settle(CatchesMutant, "It caught a mutant that survived in an earlier round.");
        }
    }

    fn cases_with(&self, status: TestStatus, file: &str, runs: &RunsOnBothSides) -> Vec<TestId> {
        // A Rust test within a file of the product goes missing with that file, if it is new.
        let absence = if runs.base_is_partial || file.ends_with(".rs") {
            TestOutcome::Broken
        } else {
            TestOutcome::Skipped
        };
        let has_it = |id: &&TestId| {
            let before: Vec<_> = runs.base.iter().map(|run| run.outcome(id).unwrap_or(absence)).collect();
            let after = runs
                .candidate
                .iter()
                .map(|run| run.outcome(id).unwrap_or(TestOutcome::Broken));
            TestStatus::of(&before, &after.collect::<Vec<_>>()) == status
        };
        self.cases.iter().filter(has_it).cloned().collect()
    }
}

/// The path and the text of each file, with a failure in each test that is still under trial.
pub fn plant_failures(tried: &[TriedTest], files: &BTreeMap<String, ParsedSource>) -> Vec<(String, String)> {
    let mut splices = BTreeMap::<_, Vec<_>>::new();
    for tried in tried.iter().filter(|tried| !tried.cases.is_empty()) {
        let Some(source) = &tried.test.definition else { continue };
        let planted = tried
            .definitions
            .iter()
            .filter_map(|definition| definition.planted.clone());
        splices.entry(&source.file).or_default().extend(planted);
    }
    let planted = splices.into_iter();
    planted
        .map(|(file, splices)| (file.clone(), files[file].spliced(splices)))
        .collect()
}
