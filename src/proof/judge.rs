//! The one judge of whether a suite is worse after a change, for `verify`, a run's checks and proof, and `fix`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::change::ChangeSide;
use super::failure::{FailureSignature, is_same_message};
use super::measure::MeasuredSuite;
use super::runners::results::{CommandEnding, SuiteFault, TestResults, key_line, own_name};
use super::suite_runner::{SuiteRun, SuiteRunner, time_limit_after};
use super::{unreached_tests, varying_names};
use crate::model::fault::Fault;
use crate::model::proof_record::TestId;
use crate::model::receipt::Receipt;

/// How many more times each side is run before a failure counts as a regression.
pub const RETRIES: usize = 2;
/// How many more times the base is run before a test counts as having been steady there.
pub const MAX_RERUNS: usize = 7;
pub const RETRY_PURPOSE: &str = "the suite again, to tell a regression from a flaky test";

/// How the candidate's suite differs from the base's, once flaky tests are set aside.
#[derive(Default)]
pub struct SuiteComparison {
    /// The tests that pass on the base and fail on the candidate, every time.
    pub regressions: Vec<TestId>,
    /// The tests that fail on the candidate, and that the base skips or lacks.
    pub new_failures: Vec<TestId>,
    /// The tests that fail on both sides, in the same way.
    pub old_failures: Vec<TestId>,
    /// The tests that fail on both sides, in different ways.
    pub changed_failures: Vec<TestId>,
    /// The tests that pass every time on the base, and fail on the candidate more often than not.
    pub newly_flaky: Vec<TestId>,
    /// The tests, or else the commands, whose runs disagree.
    pub flaky: Vec<String>,
    /// The candidate's faults at places where the base has one too, one for each place.
    pub old_faults: Vec<SuiteFault>,
    /// The candidate's other faults, one for each place.
    pub new_faults: Vec<SuiteFault>,
    /// The files among the old faults that now fail to load in another way.
    pub changed_faults: BTreeSet<String>,
    /// The linters, and the runners' own checks, that fail on both sides.
    pub old_quality_checks: Vec<String>,
    /// A run of each command that is worse on the candidate in a way that no named test accounts for.
    pub broken_commands: Vec<Receipt>,
    /// A run of each command that fails on both sides in a step that names no tests. Nothing is known of that step or
    /// of any after it.
    pub blind_commands: Vec<Receipt>,
}

/// Compares the two suites. Both sides may be run again, and their tests may get other names.
pub fn compare(
    suite_runner: &mut SuiteRunner,
    base: &mut MeasuredSuite,
    candidate: &mut MeasuredSuite,
) -> Result<SuiteComparison, Fault> {
    finish_runs(suite_runner, base, candidate)?;
    settle_names(suite_runner, base, candidate)?;
    let mut found = SuiteComparison::default();
    for id in candidate.results.failing().cloned() {
        match base.results.outcome(&id) {
            Some(outcome) if outcome.is_failure() => found.old_failures.push(id),
            _ if base.results.passes(&id) => found.regressions.push(id),
            _ => found.new_failures.push(id),
        }
    }
    let moved = found.take_moved_failures(&base.results, &candidate.results);
    found.compare_faults(&base.results, &candidate.results);
    found.compare_commands(&base.results, &candidate.results);
    if !candidate.results.was_stopped {
        found.excuse_flaky(suite_runner, base, candidate)?;
        found.compare_old_failures(suite_runner, base, candidate)?;
    }
    found.old_failures.extend(moved);
    Ok(found)
}

/// Gives each test that a crash kept from running its turn.
fn finish_runs(
    suite_runner: &mut SuiteRunner,
    base: &mut MeasuredSuite,
    candidate: &mut MeasuredSuite,
) -> Result<(), Fault> {
    if candidate.results.was_stopped {
        return Ok(());
    }
    let mut unreached = Vec::new();
    if base.results.is_cut_short && candidate.results.is_cut_short {
        let side = ChangeSide::of(&suite_runner.check_runner.repository, &candidate.revision)?;
        unreached = unreached_tests::behind_a_panic(&side, &candidate.results)?;
    }
    let known = if base.results.was_stopped {
        BTreeSet::new()
    } else {
        base.results.tests.keys().chain(&unreached).collect()
    };
    let suite_run = SuiteRun::of("the rest of the suite on the candidate", &candidate.suite, &[]);
    candidate.results = suite_runner.run_the_rest(&candidate.revision, suite_run, &known, candidate.results.clone())?;

    let limit = Some(time_limit_after(candidate.took));
    let suite_run = SuiteRun {
        limit,
        ..SuiteRun::of("the rest of the suite on the base", &base.suite, &[])
    };
    let known = candidate.results.tests.keys().collect();
    base.results = suite_runner.run_the_rest(&base.revision, suite_run, &known, base.results.clone())?;
    Ok(())
}

/// Finds the test names that are new in each run, and gives those tests lasting names on both sides.
fn settle_names(
    suite_runner: &mut SuiteRunner,
    base: &mut MeasuredSuite,
    candidate: &mut MeasuredSuite,
) -> Result<(), Fault> {
    const PURPOSE: &str = "the suite again, to see which names are new in each run";
    let mut varying = base.suite.varying_names.clone();
    varying_names::rename(&mut candidate.results, &varying);
    if varying_names::may_differ_by_chance(&base.results, &candidate.results) {
        base.rerun(suite_runner, 0, PURPOSE)?;
        varying.extend(varying_names::learn(&base.results, &base.reruns[0]));
        for results in [&mut base.results, &mut candidate.results] {
            varying_names::rename(results, &varying);
        }
    }
    if varying_names::has_a_new_random_name(&base.results, &candidate.results) && !candidate.results.was_stopped {
        candidate.suite.varying_names = varying.clone();
        candidate.rerun(suite_runner, 0, PURPOSE)?;
        varying.extend(varying_names::learn(&candidate.results, &candidate.reruns[0]));
    }
    for side in [base, candidate] {
        for results in side.reruns.iter_mut().chain([&mut side.results]) {
            varying_names::rename(results, &varying);
        }
        side.suite.varying_names = varying.clone();
    }
    Ok(())
}

/// Whether a command is worse at `after`, leaving aside its named tests.
fn is_worse(before: &CommandEnding, after: &CommandEnding, tests_account_for_it: bool) -> bool {
    let has_a_new_step_failure = before.failed_step.is_none() && after.failed_step.is_some();
    // If a step failed on the base, the base may not have got as far as that check.
    let has_a_new_check_failure =
        !after.failed_quality_checks.is_subset(&before.failed_quality_checks) && before.failed_step.is_none();
    let has_an_unexplained_failure = before.passed && !tests_account_for_it;
    !after.passed && (has_a_new_step_failure || has_a_new_check_failure || has_an_unexplained_failure)
}

fn differ_by_a_number(one: &TestId, other: &TestId) -> bool {
    let letters = |id: &TestId| own_name(&id.name).replace(|c: char| c.is_ascii_digit(), "");
    one.suite == other.suite && one.unit == other.unit && letters(one) == letters(other)
}

/// Of some tests that failed on the candidate and then passed there, those that only the change has made flaky.
fn find_newly_flaky(
    suite_runner: &mut SuiteRunner,
    base: &mut MeasuredSuite,
    candidate: &mut MeasuredSuite,
    mut tests: Vec<TestId>,
) -> Result<Vec<TestId>, Fault> {
    tests.retain(|id| base.reruns.iter().all(|again| again.passes(id)));
    if !tests.is_empty() {
        candidate.rerun(suite_runner, RETRIES - 1, RETRY_PURPOSE)?;
    }
    tests.retain(|id| candidate.reruns.iter().any(|again| again.fails(id)));
    for number in 0..MAX_RERUNS {
        if tests.is_empty() {
            break;
        }
        let again = base.rerun(suite_runner, number, RETRY_PURPOSE)?;
        tests.retain(|id| again.passes(id));
    }
    Ok(tests)
}

/// Another run of one side's suite, by its number.
enum SuiteRerun {
    Base(usize),
    Candidate(usize),
}

impl SuiteComparison {
    fn has_new_named_failures(&self) -> bool {
        !self.regressions.is_empty()
            || !self.new_failures.is_empty()
            || self.new_faults.iter().any(|fault| !fault.file.is_empty())
    }

    /// Takes out the failures that are old ones under another number, because a case was added or removed ahead of
    /// them.
    fn take_moved_failures(&mut self, base: &TestResults, candidate: &TestResults) -> Vec<TestId> {
        let size =
            |side: &TestResults, id: &TestId| side.tests.keys().filter(|other| differ_by_a_number(id, other)).count();
        let mut gone: Vec<_> = base.failing().filter(|id| !candidate.fails(id)).collect();
        let mut has_moved = |id: &mut TestId| {
            let is_its_old_self = |old: &&TestId| {
                differ_by_a_number(id, old)
                    && is_same_message(base.tests[*old].message(), candidate.tests[id].message())
                    && size(base, id) != size(candidate, id)
            };
            let Some(at) = gone.iter().position(is_its_old_self) else {
                return false;
            };
            gone.remove(at);
            true
        };
        let mut moved: Vec<_> = self.regressions.extract_if(.., &mut has_moved).collect();
        moved.extend(self.new_failures.extract_if(.., &mut has_moved));
        moved
    }

    fn compare_faults(&mut self, base: &TestResults, candidate: &TestResults) {
        let mut places = BTreeSet::new();
        for fault in candidate.faults.iter().filter(|fault| places.insert(fault.place())) {
            let Some(before) = base.fault_at(fault.place()) else {
                self.new_faults.push(fault.clone());
                continue;
            };
            if !fault.file.is_empty() && !is_same_message(&key_line(&before.text), &key_line(&fault.text)) {
                self.changed_faults.insert(fault.file.clone());
            }
            self.old_faults.push(fault.clone());
        }
    }

    fn compare_commands(&mut self, base: &TestResults, candidate: &TestResults) {
        let tests_account_for_it = self.has_new_named_failures();
        for (command, after) in candidate
            .endings
            .iter()
            .filter(|(_, after)| after.receipt.exit_code.is_some())
        {
            let shown = after.failed_step.clone().unwrap_or(after.receipt.clone());
            let before = base.endings.get(command);
            if before.is_some_and(|before| is_worse(before, after, tests_account_for_it)) {
                self.broken_commands.push(shown);
            } else if after.failed_step.is_some() {
                self.blind_commands.push(shown);
            } else if !after.passed {
                self.old_quality_checks
                    .extend(after.failed_quality_checks.iter().cloned());
            }
        }
    }

    /// The whole suite is run again, since a test that an earlier one spoils passes alone.
    fn excuse_flaky(
        &mut self,
        suite_runner: &mut SuiteRunner,
        base: &mut MeasuredSuite,
        candidate: &mut MeasuredSuite,
    ) -> Result<(), Fault> {
        let tests_account_for_it = self.has_new_named_failures();
        let mut flaky_tests = Vec::new();
        let mut flaky_commands = Vec::new();
        let candidate_reruns = (0..RETRIES).map(SuiteRerun::Candidate);
        let base_reruns = (0..RETRIES).map(SuiteRerun::Base);
        for rerun in candidate_reruns.chain(base_reruns) {
            if self.regressions.is_empty() && self.broken_commands.is_empty() {
                break;
            }
            let (before, after) = match rerun {
                SuiteRerun::Candidate(number) => (&base.results, candidate.rerun(suite_runner, number, RETRY_PURPOSE)?),
                SuiteRerun::Base(number) => (base.rerun(suite_runner, number, RETRY_PURPOSE)?, &candidate.results),
            };
            flaky_tests.extend(
                self.regressions
                    .extract_if(.., |id| before.fails(id) || after.passes(id)),
            );
            let commands = self.broken_commands.extract_if(.., |run| {
                let endings = before.endings.get(&run.command).zip(after.endings.get(&run.command));
                endings.is_some_and(|(before, after)| !is_worse(before, after, tests_account_for_it))
            });
            flaky_commands.extend(commands.map(|run| run.command));
        }
        // A fault of a whole call, such as a missed threshold, goes with the command that it failed.
        if !flaky_commands.is_empty() {
            let is_gone = |fault: &SuiteFault| {
                candidate
                    .reruns
                    .iter()
                    .any(|again| again.fault_at(fault.place()).is_none())
            };
            self.new_faults.retain(|fault| !is_gone(fault));
        }
        self.newly_flaky = find_newly_flaky(suite_runner, base, candidate, flaky_tests.clone())?;
        self.flaky = if flaky_tests.is_empty() {
            flaky_commands
        } else {
            flaky_tests
                .into_iter()
                .filter(|id| !self.newly_flaky.contains(id))
                .map(|id| id.name)
                .collect()
        };
        Ok(())
    }

    /// A test that fails on both sides may still have been broken further.
    fn compare_old_failures(
        &mut self,
        suite_runner: &mut SuiteRunner,
        base: &mut MeasuredSuite,
        candidate: &MeasuredSuite,
    ) -> Result<(), Fault> {
        const PURPOSE: &str = "the suite again, to see what varies in an old failure";
        if self.old_failures.is_empty() {
            return Ok(());
        }
        let repository = &suite_runner.check_runner.repository;
        let old_side = ChangeSide::of(repository, &base.revision)?;
        let new_side = ChangeSide::of(repository, &candidate.revision)?;
        let old = FailureSignature::of_each(&self.old_failures, &base.results, &old_side)?;
        let new = FailureSignature::of_each(&self.old_failures, &candidate.results, &new_side)?;
        if old == new {
            return Ok(());
        }
        let again = FailureSignature::of_each(&self.old_failures, base.rerun(suite_runner, 0, PURPOSE)?, &old_side)?;
        let has_changed = |id: &mut TestId| match again.get(id) {
            Some(again) => !new[id].is_like(&old[id], again),
            // It does not even fail every time.
            None => false,
        };
        self.changed_failures = self.old_failures.extract_if(.., has_changed).collect();
        Ok(())
    }
}
