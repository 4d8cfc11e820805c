//! Reads what the hooks left of one run of a command.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::call::{RunnerCall, changed_variables};
use super::{HookedCommand, JUNIT_FOLDER};
use crate::model::receipt::Receipt;
use crate::proof::naming::is_at_home;
use crate::proof::runners::results::{CommandEnding, SuiteFault, TestResults};
use crate::proof::runners::{self, RunnerReport, junit, read_left_file};

/// The tests can write to the index too, and each call costs a few reads.
const MAX_CALLS: usize = 2000;

/// What a runner fails for apart from its tests, by the words of the line that says so. The exit code cannot show
/// these while any test fails.
const RUNNER_CHECKS: [(&[&str], &str); 4] = [
    (&["FAIL Required test coverage"], "the coverage threshold"),
    (&["Jest: ", "threshold"], "the coverage threshold"),
    (&["Vitest caught ", "unhandled error"], "the check for unhandled errors"),
    (&["generated asynchronous activity after the test ended"], "the check for errors after a test's end"),
];

pub struct FinishedCommand<'a> {
    pub watch: &'a HookedCommand<'a>,
    pub files: &'a Path,
    pub root: &'a Path,
    pub receipt: Receipt,
    /// The whole output, without colours.
    pub log: String,
}

impl FinishedCommand<'_> {
    /// Each call that began, with its report.
    pub fn calls(&self) -> Vec<(RunnerCall, RunnerReport)> {
        let command = self.watch.command;
        if junit::is_asked_for(&command.line) {
            let report = RunnerReport {
                runner: &junit::Junit,
                dir: command.dir.clone(),
                folder: self.files.join(JUNIT_FOLDER),
                root: self.root.to_owned(),
                exit_code: self.receipt.exit_code,
            };
            return vec![(self.call_behind(&report, "", 1), report)];
        }
        let index = self.left("index");
        let mut seen = BTreeSet::new();
        let places = index.split('\0').filter(|place| seen.insert(*place));
        places.take(MAX_CALLS).filter_map(|place| self.call_at(place)).collect()
    }

    pub fn results(&self) -> TestResults {
        let mut parts = Vec::new();
        let mut has_a_failed_call = false;
        for (call, report) in self.calls() {
            let mut own = self.read(&report);
            has_a_failed_call |= report.exit_code.is_some_and(|code| code != 0);
            own.calls.push(RunnerCall { units: own.tests.keys().map(|id| id.unit.clone()).collect(), ..call });
            parts.push(own);
        }
        let mut results = combine(parts);
        for (call, _) in self.watch.expected.iter().filter(|_| !self.receipt.passed()) {
            if results.calls.iter().all(|made| made.label() != call.label()) {
                results.faults.push(self.fault(call.label(), "the command failed before it"));
            }
        }
        results.was_stopped = self.receipt.exit_code.is_none();
        results.is_cut_short |= results.was_stopped;
        if results.was_stopped && results.faults.is_empty() {
            results.faults.push(self.fault(self.watch.command.text(), &self.why_stopped()));
        }
        let stale = self.left("stale");
        let stale = stale.split('\0').filter_map(|file| Path::new(file).strip_prefix(self.root).ok()?.to_str());
        results.stale_files = stale.map(str::to_owned).collect();
        results.endings.insert(self.watch.command.text(), self.ending(has_a_failed_call));
        results
    }

    fn ending(&self, has_a_failed_call: bool) -> CommandEnding {
        // The job's own command is our script, which means nothing to a reader.
        let receipt = Receipt { command: self.watch.command.text(), ..self.receipt.clone() };
        let line = &self.watch.command.line;
        let mut failed_linters = self.failed_linters();
        if has_a_failed_call {
            failed_linters.extend(self.failed_runner_checks().map(str::to_owned));
        }
        let is_explained = has_a_failed_call || !failed_linters.is_empty();
        let (passed, may_be_a_step) = if junit::is_asked_for(line) {
            (receipt.passed(), junit::has_later_steps(line))
        } else if self.watch.keeps_going {
            (receipt.passed() && !is_explained, true)
        } else {
            (receipt.passed(), !is_explained)
        };
        let failed_step = Some(receipt.clone()).filter(|receipt| may_be_a_step && !receipt.passed());
        CommandEnding { receipt, passed, failed_linters, failed_step }
    }

    /// A command may call one linter several times, so its failures are numbered.
    fn failed_linters(&self) -> BTreeSet<String> {
        let mut counts = BTreeMap::new();
        let mut failed = BTreeSet::new();
        for name in self.left("failed-linters").lines() {
            let count = counts.entry(name.to_owned()).or_insert(0);
            *count += 1;
            failed.insert(if *count == 1 { name.to_owned() } else { format!("{name} (call {count})") });
        }
        failed
    }

    fn failed_runner_checks(&self) -> impl Iterator<Item = &'static str> {
        let is_said = |words: &[&str]| self.log.lines().any(|line| words.iter().all(|word| line.contains(word)));
        RUNNER_CHECKS.into_iter().filter(move |(words, _)| is_said(words)).map(|(_, name)| name)
    }

    /// A runner's report, and a fault wherever that does not account for how the runner ended.
    fn read(&self, report: &RunnerReport) -> TestResults {
        let read = report.runner.read(report, &self.log);
        let ending = report.exit_code.map_or(self.receipt.ending(), |code| format!("exit {code}"));
        let why = match (&read, report.exit_code) {
            (_, None) if self.receipt.exit_code.is_none() => Some(self.why_stopped()),
            (Err(error), _) => Some(format!("{error:#} ({ending})")),
            (Ok(results), _) if !results.faults.is_empty() || results.count().failed > 0 => None,
            (Ok(results), _) if results.is_cut_short => Some("it ended before its last test".to_owned()),
            // The ending of a whole run names these.
            (Ok(_), _) if !self.watch.is_selective && self.failed_runner_checks().next().is_some() => None,
            // With no test to run, runners disagree on the exit code.
            (Ok(results), Some(1..)) if !results.tests.is_empty() => {
                Some(format!("it failed ({ending}), though no test did"))
            }
            _ => None,
        };
        let mut results = read.unwrap_or_default();
        if let Some(why) = why {
            let fault = self.fault(report.label(), &why);
            results.faults.push(SuiteFault { file: String::new(), ..SuiteFault::new(report, "", &fault.text) });
        }
        results
    }

    fn why_stopped(&self) -> String {
        if self.receipt.timed_out {
            return format!("it was stopped after {} s", self.receipt.duration_ms / 1000);
        }
        self.receipt.stopped_because.clone().unwrap_or("it was stopped".to_owned())
    }

    fn fault(&self, suite: String, why: &str) -> SuiteFault {
        let text = format!("{suite} gave no sound result: {why}.\n{}", self.receipt.tail);
        SuiteFault::of_suite(suite, text)
    }

    fn call_at(&self, place: &str) -> Option<(RunnerCall, RunnerReport)> {
        let (key, rest) = place.split_once('/')?;
        let (dir, number) =
            format!("/{rest}").rsplit_once("/@").map(|(dir, number)| (dir.to_owned(), number.parse()))?;
        let dir = Path::new(&dir).strip_prefix(self.root).map_or(dir.clone(), |below| below.display().to_string());
        // Through a link, a test could have us read what it may not.
        let folder = self.files.join("calls").join(place);
        folder.canonicalize().ok().zip(self.files.canonicalize().ok()).filter(|(real, top)| real.starts_with(top))?;
        let exit_code = read_left_file(&folder.join("exit")).ok().and_then(|text| text.trim().parse().ok());
        let report = RunnerReport { runner: runners::by_key(key)?, dir, folder, root: self.root.to_owned(), exit_code };
        Some((self.call_behind(&report, key, number.ok()?), report))
    }

    fn call_behind(&self, report: &RunnerReport, key: &str, number: usize) -> RunnerCall {
        let [words, environment] = ["arguments", "environment"].map(|name| report.read(name).unwrap_or_default());
        RunnerCall {
            runner: report.runner,
            key: key.to_owned(),
            command: self.watch.command.text(),
            dir: report.dir.clone(),
            number,
            units: BTreeSet::new(),
            words: words.split_terminator('\0').map(str::to_owned).collect(),
            variables: changed_variables(&self.left("first-environment"), &environment),
            recorded_in: [self.files, self.root].map(|path| path.to_string_lossy().into_owned()),
        }
    }

    fn left(&self, name: &str) -> String {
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
            fault.spots.retain(|spot| !is_of_another_call(&spot.file));
        }
        parts[index] = own;
    }
    let mut results = TestResults::default();
    for part in parts {
        results.merge(part);
    }
    results
}
