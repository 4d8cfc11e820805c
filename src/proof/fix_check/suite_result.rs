//! What the tests and checks showed on one side of a fix, and the words for what is worse on the other.

use std::collections::BTreeMap;

use crate::model::proof_record::{TestId, TestOutcome};
use crate::model::receipt::Receipt;
use crate::proof::judge::{self, SuiteComparison};
use crate::proof::measure::MeasuredSuite;
use crate::proof::runners::results::{TestResults, excerpt, key_line};
use crate::proof::suite::AvailableSuiteCommands;

/// What passes on one revision.
#[derive(Clone)]
pub struct SuiteResult {
    pub offer: AvailableSuiteCommands,
    pub(super) measured: MeasuredSuite,
    /// The run of each command of the `checks` setting.
    pub(super) checks: BTreeMap<String, Receipt>,
}

impl SuiteResult {
    pub(super) fn results(&self) -> &TestResults {
        &self.measured.results
    }

    /// Whether it has all that would be run on a candidate of `baseline`.
    pub fn can_follow(&self, baseline: &SuiteResult) -> bool {
        let [own, theirs] = [self, baseline]
            .map(|result| Vec::from_iter(result.measured.suite.commands.iter().map(|command| command.text())));
        self.offer == baseline.offer && theirs.iter().all(|command| own.contains(command))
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

    /// Describes a test that fails here, and that `earlier` does not have.
    pub fn first_failure_that_is_not_in(&self, earlier: &SuiteResult) -> Option<String> {
        let mut failing = self.results().failing();
        failing
            .find(|id| !earlier.results().tests.contains_key(id))
            .map(|id| self.failure(id))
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
    pub(super) fn why_unreliable(&self) -> Option<String> {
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

pub(super) fn describe_failure(results: &TestResults, id: &TestId) -> String {
    let own_fault = results.faults.iter().find(|fault| {
        fault.suite == id.suite && (fault.file.is_empty() || fault.file == id.unit || !id.unit.contains('.'))
    });
    match (results.tests.get(id), own_fault) {
        (Some(case), _) if case.outcome.is_failure() => format!("{} fails: {}", id.name, key_line(&case.detail)),
        (None, Some(fault)) => format!("{} no longer runs: {}", id.name, key_line(&fault.text)),
        _ => format!("{} no longer runs", id.name),
    }
}

/// Describes each test, file and command of the suite that is worse after the fix.
pub(super) fn describe_regressions(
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
pub(super) fn keep_flaky_tests_passing(comparison: &SuiteComparison, before: &SuiteResult, after: &mut SuiteResult) {
    let MeasuredSuite { results, reruns, .. } = &mut after.measured;
    for run in reruns.iter().chain([before.results()]) {
        for (id, case) in &run.tests {
            if case.outcome == TestOutcome::Passed && comparison.flaky.contains(&id.name) {
                results.tests.insert(id.clone(), case.clone());
            }
        }
    }
}
