//! What a fix is put through: the project's tests and checks on both sides of it, and mutants for a new test.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::change::{ChangeSide, SourceChange};
use super::execution::{self, CodeStretch, StretchExecution};
use super::inconclusive::InconclusiveTest;
use super::judge::SuiteComparison;
use super::layout::FileRole;
use super::measure::{MeasuredSuite, SuiteSurvey};
use super::mutation::{self, MutationTarget};
use super::runners::results::{TestResults, excerpt, key_line};
use super::suite::AvailableSuiteCommands;
use super::suite_runner::{SuiteRun, SuiteRunner, time_limit_after};
use super::syntax::Language;
use super::{checkout, flaky_check, judge, out_of_reach, stale_copy, suite_detection};
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::{Revision, some_of};
use crate::model::proof_record::{TestId, TestOutcome};
use crate::model::receipt::{CommandLogFile, Receipt};

/// Measures the revisions of one fix, and says what is worse after it.
pub struct FixCheck<'a> {
    suite_runner: SuiteRunner<'a>,
}

/// What passes on one revision.
#[derive(Clone)]
pub struct SuiteResult {
    offer: AvailableSuiteCommands,
    measured: MeasuredSuite,
    /// The run of each command of the `checks` setting.
    checks: BTreeMap<String, Receipt>,
}

impl SuiteResult {
    fn results(&self) -> &TestResults {
        &self.measured.results
    }

    /// How many tests pass. A command that names no tests counts as one.
    pub fn passed(&self) -> usize {
        let TestResults { calls, endings, .. } = self.results();
        let nameless = endings
            .iter()
            .filter(|(command, _)| calls.iter().all(|call| call.command != **command));
        self.results().count().passed + nameless.filter(|(_, ending)| ending.passed).count()
    }

    /// The tests that pass here and not in `later`.
    pub fn lost_in<'a>(&'a self, later: &'a SuiteResult) -> impl Iterator<Item = &'a TestId> {
        let tests = self.results().tests.keys();
        tests.filter(|id| self.results().passes(id) && !later.results().passes(id))
    }

    /// The tests, files, linters and checks that fail, each with its reason.
    pub fn failures(&self) -> Vec<String> {
        let results = self.results();
        let mut found: Vec<_> = results.failing().map(|id| self.failure(id)).collect();
        for fault in &results.faults {
            found.push(format!("{} does not run: {}", fault.place(), key_line(&fault.text)));
        }
        for (command, ending) in results.endings.iter().filter(|(_, ending)| !ending.passed) {
            for check in &ending.failed_quality_checks {
                found.push(format!("{check} fails in `{command}`"));
            }
            if ending.failed_step.is_some() {
                found.push(format!("`{command}` fails"));
            }
        }
        for receipt in self.checks.values().filter(|receipt| !receipt.passed()) {
            found.push(match receipt.causes().first() {
                Some(cause) => format!("`{}` fails: {}", receipt.command, key_line(cause)),
                None => format!("`{}` fails", receipt.command),
            });
        }
        found
    }

    /// Why the project's suite could miss a regression from here, by its results alone.
    fn why_unreliable(&self) -> Option<String> {
        let results = self.results();
        if self.passed() == 0 || results.was_stopped {
            if let Some(fault) = results.faults.first() {
                return Some(excerpt(&fault.text));
            }
            if let Some(id) = results.failing().next() {
                return Some(format!("no test passes. {}", self.failure(id)));
            }
        }
        if let Some(suite) = results.unfinished.first() {
            return Some(results.how_it_died(suite));
        }
        results
            .endings
            .values()
            .find_map(|ending| ending.failed_step.as_ref())
            .map(Receipt::failure)
    }

    /// Makes the one run stand for every rerun. This is for a revision that could not be run again as it was.
    pub fn forbid_reruns(&mut self) {
        self.measured
            .reruns
            .resize(judge::MAX_RERUNS, self.measured.results.clone());
    }

    fn failure(&self, id: &TestId) -> String {
        describe_failure(self.results(), id)
    }
}

fn describe_failure(results: &TestResults, id: &TestId) -> String {
    match (results.tests.get(id), results.faults.first()) {
        (Some(case), _) if case.outcome.is_failure() => format!("{} fails: {}", id.name, key_line(&case.detail)),
        (None, Some(fault)) => format!("{} no longer runs: {}", id.name, key_line(&fault.text)),
        _ => format!("{} no longer runs", id.name),
    }
}

impl<'a> FixCheck<'a> {
    pub fn open(
        check_runner: &'a CheckRunner,
        on: &Revision,
        cancel_token: &CancelToken,
        progress: &'a (dyn Fn(&str) + Sync),
    ) -> Result<Self, Fault> {
        Ok(FixCheck {
            suite_runner: SuiteRunner::open(check_runner, on, cancel_token, progress)?,
        })
    }

    /// Measures the revision that a fix starts from. The commands are those that `chooser` shows, so that a candidate
    /// does not pick its own. `known` stands if it was made with the same ones.
    pub fn baseline(
        &mut self,
        revision: &Revision,
        chooser: &Revision,
        known: Option<SuiteResult>,
        is_base: bool,
    ) -> Result<SuiteResult, Fault> {
        let offer = self
            .suite_runner
            .offer(&ChangeSide::of(&self.suite_runner.check_runner.repository, chooser)?)?;
        match known.filter(|known| known.offer == offer) {
            Some(known) => Ok(known),
            None => self.measure(revision, offer, None, is_base),
        }
    }

    pub fn candidate(&mut self, revision: &Revision, baseline: &SuiteResult) -> Result<SuiteResult, Fault> {
        self.suite_runner.check_runner.begin_source(revision);
        self.measure(revision, baseline.offer.clone(), Some(baseline), false)
    }

    fn measure(
        &mut self,
        revision: &Revision,
        offer: AvailableSuiteCommands,
        baseline: Option<&SuiteResult>,
        is_base: bool,
    ) -> Result<SuiteResult, Fault> {
        let check_runner = self.suite_runner.check_runner;
        let name = if baseline.is_some() {
            "the candidate"
        } else {
            "the baseline"
        };
        let survey = SuiteSurvey {
            side: &ChangeSide::of(&check_runner.repository, revision)?,
            offer: &offer,
            inherited: baseline.map_or(&[], |baseline| &baseline.measured.suite.commands),
            purpose: &format!("the suite on {name}"),
            is_base,
        };
        let measured = survey.run(&mut self.suite_runner)?;
        let mut checks = BTreeMap::new();
        for command in &check_runner.settings.checks {
            let receipt = self
                .suite_runner
                .check(revision, &format!("{command} on {name}"), command)?;
            checks.insert(command.clone(), receipt);
        }
        Ok(SuiteResult {
            offer,
            measured,
            checks,
        })
    }

    /// What is worse in `after`. Where the fix `adds_a_test`, a new one that fails is left to the caller.
    pub fn regressions(
        &mut self,
        before: &mut SuiteResult,
        after: &mut SuiteResult,
        adds_a_test: bool,
    ) -> Result<Option<String>, Fault> {
        let comparison = judge::compare(&mut self.suite_runner, &mut before.measured, &mut after.measured)?;
        if let Some(fault) = comparison.new_faults.first() {
            return Ok(Some(format!(
                "{} no longer loads or runs: {}",
                fault.place(),
                key_line(&fault.text)
            )));
        }
        let mut broken = describe_regressions(&comparison, before, after, adds_a_test);
        broken.extend(self.broken_checks(before, after)?);
        keep_flaky_tests_passing(&comparison, before, after);
        Ok((!broken.is_empty()).then(|| some_of(&broken)))
    }

    /// Describes each check that passed before and fails after. A check that is excused as flaky gets its passing run
    /// instead.
    fn broken_checks(&mut self, before: &SuiteResult, after: &mut SuiteResult) -> Result<Vec<String>, Fault> {
        let revisions = [&before.measured.revision, &after.measured.revision];
        let mut broken = Vec::new();
        for (command, receipt) in &mut after.checks {
            let passed_before = before.checks.get(command).is_some_and(Receipt::passed);
            if receipt.passed() || !passed_before {
                continue;
            }
            match flaky_check::excuse(&mut self.suite_runner, revisions, receipt)? {
                Some(excuse) => *receipt = excuse.receipt,
                None => broken.push(receipt.failure()),
            }
        }
        Ok(broken)
    }

    /// Why the project's suite could miss a regression from `suite_result`, if it could.
    pub fn why_unreliable(&mut self, suite_result: &SuiteResult) -> Result<Option<String>, Fault> {
        let side = ChangeSide::of(
            &self.suite_runner.check_runner.repository,
            &suite_result.measured.revision,
        )?;
        let left_out = checkout::left_out(self.suite_runner.check_runner, &self.suite_runner.dependencies, &side)?;
        let suspects = InconclusiveTest::all_in(suite_result.results(), &side, &left_out)?;
        let missing_by_suspect = out_of_reach::find(&mut self.suite_runner, &side, &left_out, &suspects)?;
        let first = suspects
            .iter()
            .zip(missing_by_suspect)
            .find_map(|(suspect, missing)| Some(missing?.message_for(&suspect.name)));
        Ok(first.or(suite_result.why_unreliable()))
    }

    /// Why the tests would not run the code in the copy, if they would not.
    pub fn foreign_import(&mut self, revision: &Revision) -> Result<Option<String>, Fault> {
        match self.suite_runner.foreign_import(revision)? {
            Some(Fault {
                kind: FaultKind::InstalledCopy { path } | FaultKind::ForeignImport { path },
                ..
            }) => Ok(Some(format!(
                "they import {path}, and not the candidate. Install the project in editable form"
            ))),
            _ => Ok(None),
        }
    }

    /// Why the tests did not run what the fix changed, if they did not.
    pub fn stale_code(&self, before: &SuiteResult, after: &SuiteResult) -> Result<Option<String>, Fault> {
        let repository = &self.suite_runner.check_runner.repository;
        let changes = repository.changes(&before.measured.revision.tree, &after.measured.revision.tree)?;
        let changed: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
        let side = ChangeSide::of(repository, &after.measured.revision)?;
        let runs = [before.results(), after.results()];
        stale_copy::find(&self.suite_runner, &side, &changed, runs).map_err(Fault::from)
    }

    /// What the tests that pass in `suite_result` do with each of these stretches of its revision.
    pub fn execution(
        &mut self,
        suite_result: &SuiteResult,
        only: &[TestId],
        stretches: &[CodeStretch],
    ) -> Result<Vec<StretchExecution>, Fault> {
        if suite_result.passed() == 0 {
            return Ok(vec![StretchExecution::NotExecuted; stretches.len()]);
        }
        execution::measure(&mut self.suite_runner, &suite_result.measured, only, stretches)
    }

    /// `candidate` with the tests of `first`, and the paths of the product in which those two differ. `suite_result`
    /// shows whether the suite has doctests.
    pub fn with_first_tests(
        &self,
        first: &Revision,
        candidate: &Revision,
        suite_result: &SuiteResult,
    ) -> Result<(Revision, Vec<String>), Fault> {
        let change = SourceChange::between(&self.suite_runner.check_runner.repository, first, candidate)?;
        let has_doctests = suite_result.results().tests.values().any(|case| case.title.is_empty());
        let product = change.paths(FileRole::Product).map(str::to_owned).collect();
        Ok((change.with_old_tests(has_doctests)?, product))
    }

    /// Runs these tests of `baseline` on `revision`, and describes the first that does not pass.
    pub fn first_failure(
        &mut self,
        revision: &Revision,
        baseline: &SuiteResult,
        tests: &[TestId],
    ) -> Result<Option<String>, Fault> {
        self.suite_runner.check_runner.begin_source(revision);
        let suite_run = SuiteRun::of(
            "the broken tests, on some of the fixes",
            &baseline.measured.suite,
            tests,
        )
        .limited_to(time_limit_after(baseline.measured.took));
        let results = self.suite_runner.run(revision, suite_run)?;
        let failing = tests.iter().find(|id| !results.passes(id));
        Ok(failing.map(|id| describe_failure(&results, id)))
    }

    /// The versions of the programs behind its suite, as they answer within the sandbox.
    pub fn toolchain(&mut self, suite_result: &SuiteResult) -> Result<Vec<String>, Fault> {
        let python = suite_detection::python::program(self.suite_runner.dependencies.virtualenv.as_deref());
        let version_command = |language| match language {
            Language::Python => format!("{python} --version"),
            Language::Rust => "rustc --version".to_owned(),
            Language::Go => "go version".to_owned(),
            Language::Java => "java -version".to_owned(),
            Language::JavaScript => "echo node $(node --version)".to_owned(),
        };
        let calls = suite_result.results().calls.iter();
        let version_commands: BTreeSet<_> = calls
            .filter_map(|call| call.runner.language)
            .map(version_command)
            .collect();
        let mut versions = Vec::new();
        for version_command in version_commands {
            let receipt = self.suite_runner.check(
                &suite_result.measured.revision,
                "the toolchain's version",
                &version_command,
            )?;
            versions.push(receipt.tail);
        }
        Ok(versions)
    }

    /// The mutant of `target` that the tests new in `after` catch, or why they show nothing.
    pub fn catch_a_mutant(
        &mut self,
        revision: &Revision,
        [before, after]: [&SuiteResult; 2],
        target: &str,
    ) -> Result<Result<String, String>, Fault> {
        let old_results = before.results();
        let new_results = after.results();
        let mut new_tests: Vec<_> = new_results
            .tests
            .keys()
            .filter(|id| !old_results.tests.contains_key(id))
            .cloned()
            .collect();
        if let Some(id) = new_tests.iter().find(|id| new_results.fails(id)) {
            return Ok(Err(format!("the new test {}", after.failure(id))));
        }
        new_tests.retain(|id| new_results.passes(id));
        let side = ChangeSide::of(&self.suite_runner.check_runner.repository, revision)?;
        let source = match side.parse([target])?.remove(target) {
            Some(source) if !new_tests.is_empty() => source,
            _ => return Ok(Err("the project's runner ran no new test".to_owned())),
        };
        let mutation_target = MutationTarget {
            side: &side,
            suite: &after.measured.suite,
            tests: &new_tests,
        };
        let limit = time_limit_after(after.measured.took);
        let search = mutation::first_caught(&mut self.suite_runner, mutation_target, target, &source, limit)?;
        match search.caught {
            Some(mutant) => Ok(Ok(format!("{target}:{}: {}", mutant.line, mutant.change))),
            None => Ok(Err(format!(
                "the new test catches none of {} mutants of {target}",
                search.chosen
            ))),
        }
    }

    /// A digest of the variables, programs and dependencies that it runs with.
    pub fn conditions(&self) -> String {
        self.suite_runner
            .check_runner
            .conditions(&self.suite_runner.dependencies)
    }

    pub fn into_logs(self) -> Vec<CommandLogFile> {
        self.suite_runner.logs
    }
}

/// Describes each test, file and command of the suite that is worse after the fix.
fn describe_regressions(
    comparison: &SuiteComparison,
    before: &SuiteResult,
    after: &SuiteResult,
    adds_a_test: bool,
) -> Vec<String> {
    let old = before.results();
    let new = after.results();
    let lost = old
        .tests
        .keys()
        .filter(|id| old.passes(id) && !new.passes(id) && !new.fails(id));
    let new_failures = comparison
        .new_failures
        .iter()
        .filter(|id| !adds_a_test || old.tests.contains_key(id));
    let mut broken = Vec::new();
    for id in comparison.regressions.iter().chain(lost).chain(new_failures) {
        broken.push(after.failure(id));
    }
    for id in &comparison.changed_failures {
        broken.push(format!("{}, which is not how it failed before", after.failure(id)));
    }
    for id in &comparison.newly_flaky {
        broken.push(format!("{}, and it was steady before", after.failure(id)));
    }
    for fault in &comparison.old_faults {
        if comparison.changed_faults.contains(&fault.file) {
            broken.push(format!(
                "{} fails to load in another way: {}",
                fault.file,
                key_line(&fault.text)
            ));
        }
    }
    broken.extend(comparison.broken_commands.iter().map(Receipt::failure));
    broken
}

/// A flaky test must not become an old failure, which the next fix could then break unseen.
fn keep_flaky_tests_passing(comparison: &SuiteComparison, before: &SuiteResult, after: &mut SuiteResult) {
    let MeasuredSuite { results, reruns, .. } = &mut after.measured;
    for run in reruns.iter().chain([before.results()]) {
        for (id, case) in &run.tests {
            if case.outcome == TestOutcome::Passed && comparison.flaky.contains(&id.name) {
                results.tests.insert(id.clone(), case.clone());
            }
        }
    }
}
