//! What one run of the tests reported.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anstream::adapter::strip_str;
use regex_lite::Regex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::call::TestRunnerCall;
use super::report::TestRunnerReport;
use crate::host::secrets::redaction::redact;
use crate::model::fault::Fault;
use crate::model::proof_record::{TestId, TestOutcome, TestOutcomeCounts};
use crate::model::receipt::Receipt;

/// Stands for the part of a test's name that is new in each run.
pub const VARYING_PART: &str = "<varies>";
/// The second test of one name is called `NAME (same name, 2)`.
const SAME_NAME: &str = " (same name, ";

/// All that one run of a suite reported: its tests, its faults, and how its commands ended.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TestResults {
    #[serde(serialize_with = "write_pairs", deserialize_with = "read_pairs")]
    pub tests: BTreeMap<TestId, TestResult>,
    /// The tests that were found and not run, where a run was told to list those.
    pub listed: BTreeSet<TestId>,
    pub faults: Vec<SuiteFault>,
    /// Whether the run crashed or was stopped, so a test that is missing may only have been waiting its turn.
    pub is_cut_short: bool,
    /// The suites whose runner died among its tests, and left no trace of those that were still to come.
    pub unfinished: BTreeSet<String>,
    /// Whether the run was stopped at its limit on time or output.
    pub was_stopped: bool,
    /// Files that skipped themselves as they loaded, each with its reason.
    pub skipped_files: Vec<SuiteFault>,
    /// Each call of a runner, in the order in which they began.
    pub calls: Vec<TestRunnerCall>,
    /// How each command ended, by its text.
    pub endings: BTreeMap<String, CommandEnding>,
    /// The project's files for which the tests imported an installed copy that differs.
    pub stale_files: BTreeSet<String>,
}

/// JSON has only text for a key.
fn write_pairs<S: Serializer>(tests: &BTreeMap<TestId, TestResult>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(tests)
}

fn read_pairs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<TestId, TestResult>, D::Error> {
    Ok(Vec::<(TestId, TestResult)>::deserialize(deserializer)?
        .into_iter()
        .collect())
}

/// What a command's exit code says, apart from the results of its named tests.
#[derive(Clone, Serialize, Deserialize)]
pub struct CommandEnding {
    pub receipt: Receipt,
    /// Whether it passes as its user runs it.
    pub passed: bool,
    /// The linters that failed, and the failed checks that a runner makes beside its tests, such as a coverage
    /// threshold.
    pub failed_quality_checks: BTreeSet<String>,
    /// A run that failed in a step which is neither a known runner nor a known linter. Later steps may not have run.
    pub failed_step: Option<Receipt>,
}

/// The result of one test in one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub outcome: TestOutcome,
    pub detail: String,
    /// What its definition is called. A doctest has no title.
    pub title: String,
    /// The files or folders that may hold its definition.
    pub homes: Vec<String>,
    /// The messages of its failures alone, if the runner can tell them from the rest of `detail`.
    pub cause: String,
    /// Its place in the order in which the tests were reported.
    pub position: usize,
}

impl TestResult {
    pub fn new(outcome: TestOutcome, detail: String, title: String, homes: Vec<String>) -> TestResult {
        TestResult {
            outcome,
            detail,
            title,
            homes,
            cause: String::new(),
            position: 0,
        }
    }

    /// What its failure says, with as little of the runner's own additions as is known.
    pub fn message(&self) -> &str {
        if self.cause.is_empty() {
            &self.detail
        } else {
            &self.cause
        }
    }
}

/// A test's name as its runner has it.
pub fn own_name(name: &str) -> &str {
    name.rsplit_once(SAME_NAME).map_or(name, |(own, _)| own)
}

/// A failure that is no one test's: a file that does not load, a build that fails, a runner that dies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuiteFault {
    pub suite: String,
    /// The file at fault, which is empty if it is not known.
    pub file: String,
    pub text: String,
    /// The places that the text names, the innermost first.
    pub positions: Vec<SourcePosition>,
}

/// A place in a file that an error names. Its line and its column count from 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourcePosition {
    pub file: String,
    pub line: usize,
    pub column: Option<usize>,
}

impl TestResults {
    /// Tests of one name are told apart by their order.
    pub fn add(&mut self, mut id: TestId, case: TestResult) {
        if self.tests.contains_key(&id) {
            let first = TestId {
                name: format!("{}{SAME_NAME}", id.name),
                ..id.clone()
            };
            let is_a_namesake = |other: &TestId| other.unit == id.unit && other.name.starts_with(&first.name);
            let others = self
                .tests
                .range(&first..)
                .take_while(|(other, _)| is_a_namesake(other))
                .count();
            id.name = format!("{}{})", first.name, others + 2);
        }
        self.tests.insert(
            id,
            TestResult {
                position: self.tests.len(),
                ..case
            },
        );
    }

    /// Takes the tests out, in the order in which they were reported and under their runner's own names.
    pub fn take_tests(&mut self) -> Vec<(TestId, TestResult)> {
        let mut tests = Vec::from_iter(std::mem::take(&mut self.tests));
        tests.sort_by_key(|(_, case)| case.position);
        for (id, _) in &mut tests {
            id.name.truncate(own_name(&id.name).len());
        }
        tests
    }

    /// Adds the results of a later call or command.
    pub fn merge(&mut self, mut other: TestResults) {
        for (id, case) in other.take_tests() {
            self.add(id, case);
        }
        self.listed.extend(other.listed);
        self.faults.extend(other.faults);
        self.is_cut_short |= other.is_cut_short;
        self.unfinished.extend(other.unfinished);
        self.was_stopped |= other.was_stopped;
        self.skipped_files.extend(other.skipped_files);
        self.calls.extend(other.calls);
        self.endings.extend(other.endings);
        self.stale_files.extend(other.stale_files);
    }

    pub fn failing(&self) -> impl Iterator<Item = &TestId> {
        self.tests
            .iter()
            .filter(|(_, case)| case.outcome.is_failure())
            .map(|(id, _)| id)
    }

    /// Whether every command has passed, and no test or file has failed within one.
    pub fn is_clean(&self) -> bool {
        self.faults.is_empty() && self.failing().next().is_none() && self.endings.values().all(|ending| ending.passed)
    }

    /// Whether runners were watched and found nothing wrong, and a step that names no tests failed all the same.
    pub fn fails_only_in_a_step(&self) -> bool {
        let is_clean = self.faults.is_empty() && self.failing().next().is_none() && !self.was_stopped;
        is_clean
            && self.calls.iter().any(|call| call.runner.is_watched())
            && self
                .endings
                .values()
                .any(|ending| ending.failed_step.is_some() && ending.failed_quality_checks.is_empty())
    }

    /// Says which test one of the `unfinished` suites got as far as.
    pub fn how_it_died(&self, suite: &str) -> String {
        let own = self.tests.iter().filter(|(id, _)| id.suite == suite);
        let last = own.max_by_key(|(_, case)| case.position);
        let name = last.map_or("", |(id, _)| &id.name);
        format!("{suite} ends before its last test, after getting as far as {name}")
    }

    pub fn fault_at(&self, place: &str) -> Option<&SuiteFault> {
        self.faults.iter().find(|fault| fault.place() == place)
    }

    /// The first call of the runner and folder that `suite` names.
    pub fn call_of(&self, suite: &str) -> Option<&TestRunnerCall> {
        self.calls.iter().find(|call| call.label() == suite)
    }

    /// Whether the runner of this test or unit can list its tests.
    pub fn is_listed_by_its_runner(&self, id: &TestId) -> bool {
        self.call_of(&id.suite)
            .is_some_and(|call| call.runner.lists_its_tests())
    }

    /// Some runners report a test that was not selected as skipped. An empty `selection` stands for every test.
    pub fn drop_unselected_skips(&mut self, selection: &[TestId]) {
        let selection = BTreeSet::from_iter(selection);
        let is_selected =
            |id: &TestId| selection.is_empty() || selection.contains(id) || selection.contains(&id.whole_unit());
        self.tests
            .retain(|id, case| case.outcome != TestOutcome::Skipped || is_selected(id));
    }

    /// The pause of a run whose suite cannot show anything, for a cause that no Builder could mend.
    pub fn cannot_run(&self, why: &str) -> Option<Fault> {
        let ending = self.endings.values().min_by_key(|ending| ending.passed)?;
        let why = why.trim_end_matches('.').to_owned();
        Some(Fault::suite_cannot_run(ending.receipt.clone(), why))
    }

    pub fn outcome(&self, id: &TestId) -> Option<TestOutcome> {
        self.tests.get(id).map(|case| case.outcome)
    }

    pub fn passes(&self, id: &TestId) -> bool {
        self.outcome(id) == Some(TestOutcome::Passed)
    }

    pub fn fails(&self, id: &TestId) -> bool {
        self.outcome(id).is_some_and(TestOutcome::is_failure)
    }

    pub fn detail(&self, id: &TestId) -> String {
        self.tests.get(id).map_or(String::new(), |case| excerpt(&case.detail))
    }

    pub fn count(&self) -> TestOutcomeCounts {
        let count = |wanted: &[TestOutcome]| {
            self.tests
                .values()
                .filter(|case| wanted.contains(&case.outcome))
                .count()
        };
        TestOutcomeCounts {
            passed: count(&[TestOutcome::Passed]),
            failed: count(&[TestOutcome::Failed, TestOutcome::Broken]),
            skipped: count(&[TestOutcome::Skipped]),
            not_run: 0,
        }
    }
}

impl SuiteFault {
    pub fn new(report: &TestRunnerReport, file: &str, text: &str) -> SuiteFault {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r#"(?m)File "([^"]+)", line (\d+)|(?:^|file://|[(❯] ?|\bat )([^\s(:][^(:\n]*\.\w+):(\d+)(?::(\d+))?"#;
            Regex::new(pattern).expect("the pattern is valid")
        });
        // The first two groups are those of a Python traceback, and the others are those of `FILE:LINE:COLUMN`.
        let position_of = |found: regex_lite::Captures| {
            let file = found.get(1).or(found.get(3))?.as_str();
            let line = found.get(2).or(found.get(4))?.as_str().parse().ok()?;
            let column = found.get(5).and_then(|column| column.as_str().parse().ok());
            Some(SourcePosition {
                file: report.relative(file),
                line,
                column,
            })
        };
        let mut positions: Vec<_> = PLACE.captures_iter(text).filter_map(position_of).collect();
        // Python prints the innermost frame last.
        if positions.first().is_some_and(|position| position.file.ends_with(".py")) {
            positions.reverse();
        }
        let file = if file.is_empty() {
            positions
                .first()
                .map_or(String::new(), |position| position.file.clone())
        } else {
            report.relative(file)
        };
        SuiteFault {
            suite: report.suite.clone(),
            file,
            text: text.to_owned(),
            positions,
        }
    }

    /// A fault of a whole call or command, whatever files its text names.
    pub fn of_suite(suite: String, text: String) -> SuiteFault {
        SuiteFault {
            suite,
            file: String::new(),
            text,
            positions: Vec::new(),
        }
    }

    /// Its file, or else its suite.
    pub fn place(&self) -> &str {
        if self.file.is_empty() { &self.suite } else { &self.file }
    }
}

/// The start and the end of `text`, without secrets. It is little enough to keep in the journal, and to show to a
/// person or an agent.
pub fn excerpt(text: &str) -> String {
    let text = redact(&strip_str(text.trim()).to_string());
    match text.len().checked_sub(1200) {
        Some(cut) => {
            format!(
                "{}\n…\n{}",
                &text[..text.floor_char_boundary(600)],
                &text[text.ceil_char_boundary(cut + 600)..]
            )
        }
        None => text,
    }
}

/// The line of an error that says most.
pub fn key_line(text: &str) -> String {
    let lines = || {
        text.lines()
            .map(|line| line.trim_start_matches("E ").trim())
            .filter(|line| !line.is_empty() && !line.starts_with('●'))
            .filter(|line| !line.contains("Failed to import test module"))
    };
    let is_an_error = |line: &&str| line.contains("Error:") || line.contains("Error [") || *line == "AssertionError";
    let line = lines().find(is_an_error).or(lines().next()).unwrap_or_default();
    format!("{:.200}", excerpt(line))
}
