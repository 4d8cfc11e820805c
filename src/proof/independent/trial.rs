//! Runs independent tests three times on each side and with a planted failure, and keeps those that count.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;

use super::claim::IndependentClaim;
use super::files::{definitions_of, only_adds};
use super::tried_test::{RunsOnBothSides, TriedTest, plant_failures};
use super::{overlay, survivors};
use crate::git::compose::TreeEdit;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, some_of};
use crate::model::independent_tests::{
    IndependentProof, IndependentResult, IndependentTest, IndependentTestSource, TestDraft,
};
use crate::model::proof_record::TestId;
use crate::proof::change::{ChangeSide, ManifestSide, SourceChange};
use crate::proof::loading::LoadedTests;
use crate::proof::measure::MeasuredSuite;
use crate::proof::proving_trial::RUNS;
use crate::proof::runners::results::TestResults;
use crate::proof::selection::settle_route;
use crate::proof::suite::Suite;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner, time_limit_after};
use crate::proof::syntax::ParsedSource;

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
        // A test that finds a crash ends its run, and the tests that were waiting their turn are not lost by that.
        let first_run = suite_runner.run_what_loads(written, suite_run, &passing_in(&alone.results))?;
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
            let expected = passing_in(&self.alone.results);
            let again = self.lost_in(&suite_runner.run_through(&self.first_run.revision, whole, &expected)?);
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
        let earlier = self.claim.earlier.iter().map(|test| (test.clone(), true));
        let all: Vec<_> = earlier.chain(new_tests.into_iter().map(|test| (test, false))).collect();
        let files = all.iter().flat_map(|(test, _)| &test.definition);
        let sources = change
            .candidate
            .parse(files.map(|definition| definition.file.as_str()))?;
        let mut tried: Vec<_> = all
            .into_iter()
            .map(|(test, is_earlier)| TriedTest::after_the_first_run(test, is_earlier, &self.first_run, &sources))
            .collect();

        if tried.iter().any(|tried| !tried.cases.is_empty()) {
            let runs = self.run_on_both_sides(suite_runner, &change, &sources, &tried)?;
            for tried in tried.iter_mut().filter(|tried| !tried.cases.is_empty()) {
                tried.judge(&runs, &sources);
            }
            self.try_on_survivors(suite_runner, &change, &mut tried)?;
        }
        self.keep(suite_runner, tried.into_iter().map(|tried| tried.test).collect())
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
            return Ok((revision, self.broken_tests(suite_runner)?));
        }
        // What only a dropped test used may not load, as an import that is missing or, in Go, unused.
        let whole = self.suite_run("the suite with the independent tests that are kept", &[]);
        let loaded = suite_runner.run_what_loads(&revision, whole, &passing_in(&self.alone.results))?;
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
            let keeps_own = own.all(|source| !definitions_of(source, &file.new).is_empty());
            if keeps_own && file.old.as_ref().is_none_or(|old| only_adds(old, &file.new)) {
                let entry = after_cuts.candidate.entries[&file.path].clone();
                edits.insert(file.path.clone(), TreeEdit::Take(entry));
            }
        }
        Ok((before_cuts.candidate.with(&edits)?, self.lost_in(&loaded.results)))
    }
}

fn passing_in(results: &TestResults) -> BTreeSet<&TestId> {
    results.tests.keys().filter(|id| results.passes(id)).collect()
}
