//! Reads what the hooks left of one run of a command.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{HookedCommand, JUNIT_FOLDER};
use crate::model::receipt::Receipt;
use crate::proof::naming::is_at_home;
use crate::proof::runners::call::{TestRunnerCall, changed_variables};
use crate::proof::runners::kind::TestRunnerKind;
use crate::proof::runners::report::{TestRunnerReport, read_left_file};
use crate::proof::runners::results::{CommandEnding, SuiteFault, TestResults};
use crate::proof::runners::{self, junit, tap};

/// The tests can write to the index too, and each call costs a few reads.
const MAX_CALLS: usize = 2000;

/// What a runner fails for apart from its tests, by the words of the line that says so. The exit code cannot show
/// these while any test fails.
const RUNNER_CHECKS: [(&[&str], &str); 4] = [
    (&["FAIL Required test coverage"], "the coverage threshold"),
    (&["Jest: ", "threshold"], "the coverage threshold"),
    (&["Vitest caught ", "unhandled error"], "the check for unhandled errors"),
    (
        &["generated asynchronous activity after the test ended"],
        "the check for errors after a test's end",
    ),
];

/// One run of a command that has ended, with the folder that its hooks wrote to.
pub struct FinishedCommand<'a> {
    pub hooked_command: &'a HookedCommand<'a>,
    /// The job's folder, outside the tree.
    pub files: &'a Path,
    /// The top of the tree, as the tests saw it.
    pub root: &'a Path,
    pub receipt: Receipt,
    /// The whole output, without colours.
    pub log: String,
}

impl FinishedCommand<'_> {
    /// Each call that began, with its report.
    pub fn calls(&self) -> Vec<(TestRunnerCall, TestRunnerReport)> {
        if junit::is_asked_for(&self.hooked_command.command.line) {
            return vec![self.unwatched_call(&junit::JUNIT)];
        }
        let index = self.left_file("index");
        let mut seen = BTreeSet::new();
        let places = index.split('\0').filter(|place| seen.insert(*place));
        let calls: Vec<_> = places.take(MAX_CALLS).filter_map(|place| self.call_at(place)).collect();
        if calls.is_empty() && tap::is_in(&self.log) {
            return vec![self.unwatched_call(&tap::TAP)];
        }
        calls
    }

    /// The whole command, as one call of a runner that no hook sees.
    fn unwatched_call(&self, runner: &'static TestRunnerKind) -> (TestRunnerCall, TestRunnerReport) {
        let report = TestRunnerReport {
            suite: runner.label(&self.hooked_command.command.dir),
            dir: self.hooked_command.command.dir.clone(),
            folder: self.files.join(JUNIT_FOLDER),
            root: self.root.to_owned(),
            exit_code: self.receipt.exit_code,
        };
        (self.call_behind(runner, &report, 1), report)
    }

    /// The merged results of every call, with how the command ended.
    pub fn results(&self) -> TestResults {
        let mut parts = Vec::new();
        let mut has_a_failed_call = false;
        let mut is_watched = true;
        for (call, report) in self.calls() {
            let mut own = self.read(call.runner, &report);
            has_a_failed_call |= report.exit_code.is_some_and(|code| code != 0);
            is_watched &= call.runner.is_watched();
            own.calls.push(TestRunnerCall {
                units: own.tests.keys().map(|id| id.unit.clone()).collect(),
                ..call
            });
            parts.push(own);
        }
        let mut results = combine(parts);
        if !self.receipt.passed() {
            for (call, _) in &self.hooked_command.expected {
                if results.calls.iter().all(|made| made.label() != call.label()) {
                    results
                        .faults
                        .push(self.fault(call.label(), "the command failed before it"));
                }
            }
        }
        results.was_stopped = self.receipt.exit_code.is_none();
        results.is_cut_short |= results.was_stopped;
        if results.was_stopped && results.faults.is_empty() {
            results
                .faults
                .push(self.fault(self.hooked_command.command.text(), &self.why_stopped()));
        }
        let stale = self.left_file("stale");
        let stale = stale
            .split('\0')
            .filter_map(|file| Path::new(file).strip_prefix(self.root).ok()?.to_str());
        results.stale_files = stale.map(str::to_owned).collect();
        results.endings.insert(
            self.hooked_command.command.text(),
            self.ending(has_a_failed_call, is_watched),
        );
        results
    }

    fn ending(&self, has_a_failed_call: bool, is_watched: bool) -> CommandEnding {
        // The job's own command is our script, which means nothing to a reader.
        let receipt = Receipt {
            command: self.hooked_command.command.text(),
            ..self.receipt.clone()
        };
        let line = &self.hooked_command.command.line;
        let mut failed_quality_checks = self.failed_linters();
        if has_a_failed_call {
            failed_quality_checks.extend(self.failed_runner_checks().map(str::to_owned));
        }
        let is_explained = has_a_failed_call || !failed_quality_checks.is_empty();
        let passed;
        let may_be_a_step;
        if junit::is_asked_for(line) {
            passed = receipt.passed();
            may_be_a_step = junit::has_later_steps(line);
        } else if self.hooked_command.keeps_going {
            // The hooks hid each failure of a runner or a linter from the exit code, so any that is left is a step's.
            passed = receipt.passed() && !is_explained;
            may_be_a_step = true;
        } else {
            passed = receipt.passed();
            // Nothing can tell a runner that only prints TAP to go on, so its failure may have hidden a later step.
            may_be_a_step = !is_explained || !is_watched;
        }
        let failed_step = (may_be_a_step && !receipt.passed()).then(|| receipt.clone());
        CommandEnding {
            receipt,
            passed,
            failed_quality_checks,
            failed_step,
        }
    }

    /// A command may call one linter several times, so its failures are numbered.
    fn failed_linters(&self) -> BTreeSet<String> {
        let mut counts = BTreeMap::new();
        let mut failed = BTreeSet::new();
        for name in self.left_file("failed-linters").lines() {
            let count = counts.entry(name.to_owned()).or_insert(0);
            *count += 1;
            failed.insert(if *count == 1 {
                name.to_owned()
            } else {
                format!("{name} (call {count})")
            });
        }
        failed
    }

    fn failed_runner_checks(&self) -> impl Iterator<Item = &'static str> {
        let is_said = |words: &[&str]| {
            self.log
                .lines()
                .any(|line| words.iter().all(|word| line.contains(word)))
        };
        RUNNER_CHECKS
            .into_iter()
            .filter(move |(words, _)| is_said(words))
            .map(|(_, name)| name)
    }

    /// A runner's report, and a fault wherever that does not account for how the runner ended.
    fn read(&self, runner: &TestRunnerKind, report: &TestRunnerReport) -> TestResults {
        let adapter = runners::adapter_for(runner);
        let read = adapter.read(report, &self.log);
        let ending = report
            .exit_code
            .map_or(self.receipt.ending(), |code| format!("exit {code}"));
        let why = match (&read, report.exit_code) {
            (_, None) if self.receipt.exit_code.is_none() => Some(self.why_stopped()),
            (Err(error), _) => Some(format!("{error:#} ({ending})")),
            (Ok(results), _) if !results.faults.is_empty() || results.count().failed > 0 => None,
            (Ok(results), _) if results.is_cut_short => Some("it ended before its last test".to_owned()),
            // The ending of a whole run names these.
            (Ok(_), _) if !self.hooked_command.is_selective && self.failed_runner_checks().next().is_some() => None,
            // With no test to run, runners disagree on the exit code.
            (Ok(results), Some(1..)) if !results.tests.is_empty() => {
                Some(format!("it failed ({ending}), though no test did"))
            }
            _ => None,
        };
        let mut results = read.unwrap_or_default();
        if results.is_cut_short && !results.tests.is_empty() && !adapter.accounts_for_a_crash() {
            results.unfinished.insert(report.suite.clone());
        }
        if let Some(why) = why {
            let fault = self.fault(report.suite.clone(), &why);
            results.faults.push(SuiteFault {
                file: String::new(),
                ..SuiteFault::new(report, "", &fault.text)
            });
        }
        results
    }

    fn why_stopped(&self) -> String {
        if self.receipt.timed_out {
            return format!("it was stopped after {} s", self.receipt.duration_ms / 1000);
        }
        self.receipt
            .stopped_because
            .clone()
            .unwrap_or("it was stopped".to_owned())
    }

    fn fault(&self, suite: String, why: &str) -> SuiteFault {
        let text = format!("{suite} gave no sound result: {why}.\n{}", self.receipt.tail);
        SuiteFault::of_suite(suite, text)
    }

    /// The call that the index lists as `place`, with its report.
    fn call_at(&self, place: &str) -> Option<(TestRunnerCall, TestRunnerReport)> {
        let (key, rest) = place.split_once('/')?;
        let rest = format!("/{rest}");
        let (dir, number) = rest.rsplit_once("/@")?;
        let dir = match Path::new(dir).strip_prefix(self.root) {
            Ok(below) => below.display().to_string(),
            Err(_) => dir.to_owned(),
        };
        // Through a link, a test could have us read what it may not.
        let folder = self.files.join("calls").join(place);
        let real_folder = folder.canonicalize().ok()?;
        if !real_folder.starts_with(self.files.canonicalize().ok()?) {
            return None;
        }
        let exit_code = read_left_file(&folder.join("exit"))
            .ok()
            .and_then(|text| text.trim().parse().ok());
        let runner = runners::with_key(key).filter(|runner| runner.is_watched())?;
        let report = TestRunnerReport {
            suite: runner.label(&dir),
            dir,
            folder,
            root: self.root.to_owned(),
            exit_code,
        };
        let call = self.call_behind(runner, &report, number.parse().ok()?);
        Some((call, report))
    }

    fn call_behind(&self, runner: &'static TestRunnerKind, report: &TestRunnerReport, number: usize) -> TestRunnerCall {
        let words = report.read("arguments").unwrap_or_default();
        let environment = report.read("environment").unwrap_or_default();
        TestRunnerCall {
            runner,
            command: self.hooked_command.command.text(),
            dir: report.dir.clone(),
            number,
            units: BTreeSet::new(),
            words: words.split_terminator('\0').map(str::to_owned).collect(),
            variables: changed_variables(&self.left_file("first-environment"), &environment),
            recorded_in: [self.files, self.root].map(|path| path.to_string_lossy().into_owned()),
        }
    }

    /// The text of a file in the job's folder. It is empty if the file cannot be read.
    fn left_file(&self, name: &str) -> String {
        read_left_file(&self.files.join(name)).unwrap_or_default()
    }
}

/// A fault of a whole call quotes the output of the whole command. That also says where the tests of other calls
/// failed, and those places are not the fault's.
fn combine(mut parts: Vec<TestResults>) -> TestResults {
    for index in 0..parts.len() {
        let mut own = std::mem::take(&mut parts[index]);
        let is_of_another_call = |file: &str| {
            let mut cases = parts.iter().flat_map(|other| other.tests.values());
            cases.any(|case| case.outcome.is_failure() && is_at_home(case, file))
        };
        for fault in own.faults.iter_mut().filter(|fault| fault.file.is_empty()) {
            fault.positions.retain(|position| !is_of_another_call(&position.file));
        }
        parts[index] = own;
    }
    let mut results = TestResults::default();
    for part in parts {
        results.merge(part);
    }
    results
}
