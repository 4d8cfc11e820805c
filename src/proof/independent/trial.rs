//! Runs independent tests three times on each side and with a planted failure, and gives each its result.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;

use super::claim::IndependentClaim;
use super::files::only_adds;
use super::{overlay, survivors};
use crate::git::compose::TreeEdit;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, some_of};
use crate::model::independent_tests::{
    IndependentProof, IndependentResult, IndependentTest, IndependentTestSource, TestDraft,
};
use crate::model::proof_record::{TestId, TestOutcome, TestStatus};
use crate::proof::change::{ChangeSide, ManifestSide, SourceChange};
use crate::proof::loading::LoadedTests;
use crate::proof::measure::MeasuredSuite;
use crate::proof::named::RUNS;
use crate::proof::naming::is_at_home;
use crate::proof::runners::results::{TestResults, key_line};
use crate::proof::selection::settle_route;
use crate::proof::suite::Suite;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner, time_limit_after};
use crate::proof::syntax::ParsedSource;
use crate::proof::syntax::outline::TestDefinition;

/// The whole suite with the independent tests in it, after its first run on the candidate.
pub struct Trial<'a> {
    claim: &'a IndependentClaim<'a>,
    /// The candidate's suite without those tests.
    alone: &'a MeasuredSuite,
    suite: Suite,
    /// The candidate with those tests, as they were written.
    written: Revision,
    first_run: LoadedTests,
    time_limit: Duration,
}

/// One test under trial.
struct TriedTest {
    test: IndependentTest,
    /// Its result in the round before, if it had one.
    earlier: Option<IndependentResult>,
    /// Its cases, as its runner reports them. There are none once it has its result.
    cases: Vec<TestId>,
}

/// The runs of the tests' cases on each side.
struct RunsOnBothSides {
    base: Vec<TestResults>,
    /// Whether something kept tests from loading or finishing on the base.
    base_is_partial: bool,
    candidate: Vec<TestResults>,
    planted: TestResults,
}

impl TriedTest {
    /// A new test that cannot be tried is dropped. One that could be tried before has been stopped by the Builder.
    fn cannot_be_tried(&mut self, why: &str) {
        let result = match self.earlier {
            Some(_) => IndependentResult::Fails,
            None => IndependentResult::Dropped,
        };
        self.settle(result, why);
    }

    fn settle(&mut self, result: IndependentResult, why: &str) {
        self.test.set_result(result, why);
        self.cases.clear();
    }
}

impl<'a> Trial<'a> {
    pub fn begin(
        suite_runner: &mut SuiteRunner,
        claim: &'a IndependentClaim<'a>,
        alone: &'a MeasuredSuite,
        written: &Revision,
    ) -> Result<Trial<'a>, Fault> {
        let side = ChangeSide::of(&suite_runner.check_runner.repository, written)?;
        let mut suite = alone.suite.with_files(side.entries.keys());
        suite.unloadable = alone.results.faults.iter().map(|fault| fault.file.clone()).collect();
        let time_limit = time_limit_after(alone.took);
        let suite_run = SuiteRun::of("the suite with the independent tests", &suite, &[]).limited_to(time_limit);
        let first_run = suite_runner.run_what_loads(written, suite_run, &BTreeSet::new())?;
        if !first_run.results.calls.is_empty() {
            suite.calls = first_run.results.calls.clone();
        }
        Ok(Trial {
            claim,
            alone,
            suite,
            written: written.clone(),
            first_run,
            time_limit,
        })
    }

    /// The candidate's own tests that pass without the independent ones, and in neither of two runs with them.
    pub fn broken_tests(&self, suite_runner: &mut SuiteRunner) -> Result<Vec<String>, Fault> {
        let mut broken = self.lost_in(&self.first_run.results);
        if !broken.is_empty() && !self.first_run.results.was_stopped {
            let whole = self.suite_run("the suite with the independent tests, again", &[]);
            let again = self.lost_in(&suite_runner.run(&self.first_run.revision, whole)?);
            broken.retain(|name| again.contains(name));
        }
        Ok(broken)
    }

    fn lost_in(&self, results: &TestResults) -> Vec<String> {
        let alone = &self.alone.results;
        // A doctest's name holds its line, and other names change from run to run, so a missing test counts only if
        // fewer have passed.
        let has_fewer = results.count().passed < alone.count().passed;
        let is_lost = |id: &&TestId| alone.passes(id) && (results.fails(id) || has_fewer && !results.passes(id));
        alone.tests.keys().filter(is_lost).map(|id| id.name.clone()).collect()
    }

    fn suite_run<'r>(&'r self, purpose: &'r str, only: &'r [TestId]) -> SuiteRun<'r> {
        SuiteRun::of(purpose, &self.suite, only).limited_to(self.time_limit)
    }

    pub fn finish(
        mut self,
        suite_runner: &mut SuiteRunner,
        new_tests: Vec<IndependentTest>,
    ) -> Result<IndependentProof, Fault> {
        let repository = &suite_runner.check_runner.repository;
        let change = SourceChange::between(repository, self.claim.base, &self.first_run.revision)?;
        let earlier = self.claim.earlier.iter().map(|test| (test.clone(), Some(test.result)));
        let all: Vec<_> = earlier.chain(new_tests.into_iter().map(|test| (test, None))).collect();
        let files = all.iter().flat_map(|(test, _)| &test.definition);
        let sources = change
            .candidate
            .parse(files.map(|definition| definition.file.as_str()))?;
        let mut tried: Vec<_> = all
            .into_iter()
            .map(|(test, earlier)| self.find_cases(test, earlier, &sources))
            .collect();

        if tried.iter().any(|tried| !tried.cases.is_empty()) {
            let runs = self.run_on_both_sides(suite_runner, &change, &sources, &tried)?;
            for tried in tried.iter_mut().filter(|tried| !tried.cases.is_empty()) {
                judge(tried, &runs, &sources);
            }
            self.try_on_survivors(suite_runner, &change, &mut tried)?;
        }
        self.keep(suite_runner, tried.into_iter().map(|tried| tried.test).collect())
    }

    fn find_cases(
        &self,
        test: IndependentTest,
        earlier: Option<IndependentResult>,
        sources: &BTreeMap<String, ParsedSource>,
    ) -> TriedTest {
        let LoadedTests {
            results, load_errors, ..
        } = &self.first_run;
        let source = test.definition.clone();
        let file = source.as_ref().map_or("", |source| &source.file);
        let definition = source.as_ref().and_then(|source| definition_of(source, sources));
        let is_its = |id: &&TestId| {
            let case = &results.tests[*id];
            is_at_home(case, file) && definition.as_ref().is_some_and(|found| found.is_titled(&case.title))
        };
        let mut tried = TriedTest {
            test: IndependentTest {
                note: None,
                output: String::new(),
                ..test
            },
            earlier,
            cases: results.tests.keys().filter(is_its).cloned().collect(),
        };
        let is_broken = |id: &TestId| results.outcome(id) == Some(TestOutcome::Broken);
        match load_errors.get(file) {
            Some(error) if earlier.is_none() || tried.cases.is_empty() || tried.cases.iter().any(is_broken) => {
                tried.cannot_be_tried(&format!("It does not load: {error}"));
            }
            _ if definition.is_none() => {
                tried.cannot_be_tried("It has been edited, removed or hidden by another test of its name.");
            }
            _ if tried.cases.iter().all(|id| !results.passes(id) && !results.fails(id)) => {
                tried.cannot_be_tried("The project's test command does not run it to its end.");
            }
            _ => {}
        }
        tried
    }

    fn run_on_both_sides(
        &mut self,
        suite_runner: &mut SuiteRunner,
        change: &SourceChange,
        sources: &BTreeMap<String, ParsedSource>,
        tried: &[TriedTest],
    ) -> Result<RunsOnBothSides, Fault> {
        const ON_THE_CANDIDATE: &str = "the independent tests on the candidate";
        const ON_THE_BASE: &str = "the independent tests on the base";
        let revision = &self.first_run.revision;
        let cases: Vec<_> = tried.iter().flat_map(|tried| tried.cases.clone()).collect();
        let expected = cases.iter().collect();
        let passing: Vec<_> = cases
            .iter()
            .filter(|id| self.first_run.results.passes(id))
            .cloned()
            .collect();
        let mut candidate = vec![self.first_run.results.clone()];
        let mut planted = TestResults::default();
        if !passing.is_empty() {
            let limit = self.time_limit;
            let results = settle_route(
                suite_runner,
                revision,
                &mut self.suite,
                &passing,
                ON_THE_CANDIDATE,
                limit,
            )?;
            if passing.len() == cases.len() {
                candidate.push(results);
            }
            let with_failures = change.candidate.rewritten(plant_failures(tried, sources))?;
            let purpose = "the independent tests with a failure planted in each";
            planted = suite_runner.run(&with_failures, self.suite_run(purpose, &passing))?;
        }
        while candidate.len() < RUNS {
            candidate.push(suite_runner.run_through(revision, self.suite_run(ON_THE_CANDIDATE, &cases), &expected)?);
        }

        // A new manifest may name code that the base lacks, and then nothing runs with it.
        let on_the_base = self.suite_run(ON_THE_BASE, &cases);
        let with_new_manifests = change.before(ManifestSide::New)?;
        let mut first = suite_runner.run_what_loads(&with_new_manifests, on_the_base, &expected)?;
        let with_old_manifests = change.before(ManifestSide::Old)?;
        if first.results.tests.is_empty() && with_old_manifests.tree != with_new_manifests.tree {
            first = suite_runner.run_what_loads(&with_old_manifests, on_the_base, &expected)?;
        }
        let base_is_partial = !first.load_errors.is_empty() || first.results.is_cut_short;
        let is_worth_repeating = !first.results.tests.is_empty();
        let mut base = vec![first.results];
        while is_worth_repeating && base.len() < RUNS {
            base.push(suite_runner.run_through(&first.revision, on_the_base, &expected)?);
        }
        Ok(RunsOnBothSides {
            base,
            base_is_partial,
            candidate,
            planted,
        })
    }

    /// Settles the tests that are left, all of which pass on both sides.
    fn try_on_survivors(
        &self,
        suite_runner: &mut SuiteRunner,
        change: &SourceChange,
        tried: &mut [TriedTest],
    ) -> Result<(), Fault> {
        let cases: Vec<_> = tried.iter().flat_map(|tried| tried.cases.clone()).collect();
        let suite_run = self.suite_run("the independent tests on a mutant that survived", &cases);
        let caught = survivors::caught_by(suite_runner, change, suite_run, self.claim.survivors)?;
        for tried in tried.iter_mut().filter(|tried| !tried.cases.is_empty()) {
            match tried.cases.iter().find_map(|id| caught.get(id)) {
                Some(mutant) => {
                    let note = format!("It catches {} at {}:{}.", mutant.change, mutant.file, mutant.line);
                    tried.settle(IndependentResult::CatchesMutant, &note);
                }
                None => tried.settle(
                    IndependentResult::Dropped,
                    "It passes on both sides, and catches no mutant that survived.",
                ),
            }
        }
        Ok(())
    }

    /// Makes the revision that holds the tests which still count, and the one to commit if it is time for that.
    fn keep(&self, suite_runner: &mut SuiteRunner, tests: Vec<IndependentTest>) -> Result<IndependentProof, Fault> {
        let check_runner = suite_runner.check_runner;
        let candidate = self.claim.candidate;
        let held: Vec<_> = tests.iter().filter(|test| test.is_held()).cloned().collect();
        let kept: Vec<_> = tests.iter().filter(|test| test.is_kept()).cloned().collect();
        let nothing_fails = held.iter().all(|test| test.result != IndependentResult::Fails);
        let mut proof = IndependentProof {
            tests,
            ..IndependentProof::default()
        };
        if held.is_empty() {
            return Ok(proof);
        }

        let (with_held, mut lost) = self.with_only(suite_runner, &held)?;
        let message = "Add the tests that were written independently\n";
        let with_held = check_runner.workspace.propose(candidate, &with_held.tree, message)?;
        let changes = check_runner.repository.changes(&candidate.tree, &with_held.tree)?;
        let added = changes.into_iter().filter(|change| change.status == 'A');
        proof.held = Some(TestDraft {
            without: candidate.clone(),
            with: with_held.clone(),
            new_files: added.map(|change| change.path).collect(),
        });

        let Some(checks) = self.claim.checks.as_ref().filter(|_| nothing_fails && !kept.is_empty()) else {
            return Ok(proof);
        };
        let mut result = with_held;
        if kept.len() < held.len() {
            let (with_kept, lost_with_kept) = self.with_only(suite_runner, &kept)?;
            result = check_runner.workspace.propose(candidate, &with_kept.tree, message)?;
            lost = lost_with_kept;
        }
        for command in checks {
            if lost.is_empty() && !suite_runner.check(&result, command, command)?.passed() {
                lost.push(format!("`{command}`"));
            }
        }
        if lost.is_empty() {
            proof.to_commit = Some(result);
        } else {
            let failing = some_of(&lost);
            proof.notes.push(format!(
                "The independent tests are not committed, since this fails with them: {failing}."
            ));
        }
        Ok(proof)
    }

    /// The candidate with these tests and no other new one, and the names of its own tests that no longer pass then.
    fn with_only(
        &self,
        suite_runner: &mut SuiteRunner,
        tests: &[IndependentTest],
    ) -> Result<(Revision, Vec<String>), Fault> {
        let repository = &suite_runner.check_runner.repository;
        let all = TestDraft {
            without: self.claim.candidate.clone(),
            with: self.written.clone(),
            new_files: Vec::new(),
        };
        let revision = overlay::lay_over(repository, self.claim.candidate, &all, tests)?;
        if revision.tree == self.first_run.revision.tree {
            return Ok((revision, Vec::new()));
        }
        // What only a dropped test used may not load, as an import that is missing or, in Go, unused.
        let whole = self.suite_run("the suite with the independent tests that are kept", &[]);
        let loaded = suite_runner.run_what_loads(&revision, whole, &BTreeSet::new())?;
        let before_cuts = SourceChange::between(repository, self.claim.candidate, &revision)?;
        let after_cuts = SourceChange::between(repository, self.claim.candidate, &loaded.revision)?;
        let mut edits = BTreeMap::new();
        for file in after_cuts
            .edited
            .iter()
            .filter(|file| before_cuts.parts.contains_key(&file.path))
        {
            let is_here = |source: &&IndependentTestSource| source.file == file.path;
            let mut own = tests.iter().flat_map(|test| &test.definition).filter(is_here);
            let keeps_own = own.all(|source| file.new.tests().iter().any(|test| test.digest == source.digest));
            if keeps_own && file.old.as_ref().is_none_or(|old| only_adds(old, &file.new)) {
                let entry = after_cuts.candidate.entries[&file.path].clone();
                edits.insert(file.path.clone(), TreeEdit::Take(entry));
            }
        }
        Ok((before_cuts.candidate.with(&edits)?, self.lost_in(&loaded.results)))
    }
}

/// The test's definition, if it is as it was written and no other test has its name.
fn definition_of(source: &IndependentTestSource, files: &BTreeMap<String, ParsedSource>) -> Option<TestDefinition> {
    let mut namesakes = files.get(&source.file)?.tests();
    namesakes.retain(|test| test.title == source.title);
    if namesakes.iter().all(|test| test.digest == source.digest) {
        namesakes.pop()
    } else {
        None
    }
}

/// The path and the text of each file, with a failure in each test that is still under trial.
fn plant_failures(tried: &[TriedTest], files: &BTreeMap<String, ParsedSource>) -> Vec<(String, String)> {
    let mut splices = BTreeMap::<_, Vec<_>>::new();
    let open = tried.iter().filter(|tried| !tried.cases.is_empty());
    for source in open.flat_map(|tried| &tried.test.definition) {
        let planted = definition_of(source, files).and_then(|definition| definition.planted);
        splices.entry(&source.file).or_default().extend(planted);
    }
    let planted = splices.into_iter();
    planted
        .map(|(file, splices)| (file.clone(), files[file].spliced(splices)))
        .collect()
}

/// Gives a test its result, unless it passes on both sides and has yet to meet the mutants.
fn judge(tried: &mut TriedTest, runs: &RunsOnBothSides, files: &BTreeMap<String, ParsedSource>) {
    use IndependentResult::*;
    let Some(source) = tried.test.definition.clone() else {
        return;
    };
    let Some(definition) = definition_of(&source, files) else {
        return;
    };
    // A test within a file of the product goes missing with a file that is new.
    let absence = if runs.base_is_partial || source.file.ends_with(".rs") {
        TestOutcome::Broken
    } else {
        TestOutcome::Skipped
    };
    let status_of = |id: &TestId| {
        let before: Vec<_> = runs.base.iter().map(|run| run.outcome(id).unwrap_or(absence)).collect();
        let after = runs
            .candidate
            .iter()
            .map(|run| run.outcome(id).unwrap_or(TestOutcome::Broken));
        TestStatus::of(&before, &after.collect::<Vec<_>>())
    };
    let having = |status| {
        tried
            .cases
            .iter()
            .filter(|id| status_of(id) == status)
            .cloned()
            .collect::<Vec<_>>()
    };
    let [unstable, failing, proven, passing] = [
        TestStatus::Unstable,
        TestStatus::Fails,
        TestStatus::Proven,
        TestStatus::PassesOnBase,
    ]
    .map(having);
    let (on_the_base, on_the_candidate) = (&runs.base[0], &runs.candidate[0]);
    let is_forced = definition.planted.is_some() && tried.cases.iter().all(|id| runs.planted.passes(id));
    let only_fails_to_load = runs.base_is_partial
        && proven
            .iter()
            .all(|id| on_the_base.outcome(id) != Some(TestOutcome::Failed));

    if !unstable.is_empty() {
        let failed_before = matches!(tried.earlier, Some(Fails));
        tried.settle(
            if failed_before { Fails } else { Dropped },
            "It is flaky: its runs do not agree.",
        );
    } else if let Some(last) = failing.last() {
        tried.test.output = on_the_candidate.detail(last);
        let result = if failing.iter().all(|id| on_the_base.passes(id)) {
            BehaviourChange
        } else {
            Fails
        };
        tried.settle(
            result,
            &format!("It fails: {}", key_line(on_the_candidate.tests[last].message())),
        );
    } else if is_forced {
        tried.cannot_be_tried("It passes even with a failure planted in it.");
    } else if !proven.is_empty() && only_fails_to_load && !files[&source.file].asserts_something(&definition) {
        tried.settle(
            Dropped,
            "It is vacuous: it asserts nothing, and the base only fails to load it.",
        );
    } else if !proven.is_empty() {
        tried.test.result = Proven;
        tried.cases.clear();
    } else if passing.is_empty() {
        tried.settle(Dropped, "The base skips it.");
    } else if tried.earlier == Some(CatchesMutant) {
        tried.settle(CatchesMutant, "It caught a mutant that survived in an earlier round.");
    }
}
