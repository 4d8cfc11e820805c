//! Runs a plain check again once it has failed, to name its failing tests and to excuse an old flaky one.

use anyhow::Result;

use super::change::ChangeSide;
use super::judge::{RETRIES, RETRY_PURPOSE};
use super::runners::results::TestResults;
use super::suite::{Suite, SuiteCommand};
use super::suite_runner::{SuiteRun, SuiteRunner};
use super::syntax::Language;
use crate::checks::first_error::brief_message;
use crate::host::secrets::redaction::redact;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::receipt::{FailedTest, FailedTests, Receipt};

/// How runners mark the line that names a failed test.
const FAILURE_MARKS: [&str; 8] = ["FAIL", "ERROR", "not ok", "✖", "✕", "×", "●", " failing"];
/// How many failing tests are kept with their messages.
const MAX_DESCRIBED: usize = 10;

/// A later run of a check that passed, and the old tests that failed the first one.
pub struct FlakyRerun {
    pub receipt: Receipt,
    pub flaky: Vec<String>,
}

/// `failed` is the check's run on `candidate`. A check is excused only for named tests that the base has too, so
/// neither a new test nor a command that names none gets another try at passing by luck.
///
/// Where a later run fails too, its failing tests are written into `failed`.
pub fn excuse(
    suite_runner: &mut SuiteRunner,
    [base, candidate]: [&Revision; 2],
    failed: &mut Receipt,
) -> Result<Option<FlakyRerun>, Fault> {
    let log = suite_runner.log_of(failed)?;
    let failures: Vec<_> = log
        .lines()
        .filter(|line| FAILURE_MARKS.iter().any(|mark| line.contains(mark)))
        .collect();
    if failures.is_empty() || failed.exit_code.is_none() {
        return Ok(None);
    }
    let side = ChangeSide::of(&suite_runner.check_runner.repository, candidate)?;
    if side.entries.keys().all(|path| Language::of(path).is_none()) {
        return Ok(None);
    }
    let mut suite = Suite::of(&side)?;
    suite.commands = vec![SuiteCommand {
        dir: String::new(),
        line: failed.command.clone(),
        language: None,
    }];
    let suite_run = SuiteRun {
        keeps_going: false,
        ..SuiteRun::of(RETRY_PURPOSE, &suite, &[])
    };
    for _ in 0..RETRIES {
        let again = suite_runner.run(candidate, suite_run)?;
        if let Some(ending) = again.endings.values().find(|ending| ending.passed) {
            let is_blamed = |title: &str| failures.iter().any(|line| names_test(line, title));
            let blamed: Vec<_> = again
                .tests
                .iter()
                .filter(|(_, case)| is_blamed(&case.title))
                .map(|(id, _)| id)
                .collect();
            if blamed.is_empty() {
                return Ok(None);
            }
            let on_base = suite_runner.run(
                base,
                SuiteRun {
                    keeps_going: true,
                    ..suite_run
                },
            )?;
            if !blamed.iter().all(|id| on_base.tests.contains_key(id)) {
                return Ok(None);
            }
            let flaky = blamed.iter().map(|id| id.name.clone()).collect();
            return Ok(Some(FlakyRerun {
                receipt: ending.receipt.clone(),
                flaky,
            }));
        }
        if again.failing().next().is_none() {
            break;
        }
        failed.failed_tests = failed_tests(&again);
    }
    Ok(None)
}

/// The tests that fail in `results`, as a person or an agent is told of them.
pub(super) fn failed_tests(results: &TestResults) -> FailedTests {
    let mut failing: Vec<_> = results.failing().map(|id| (id, &results.tests[id])).collect();
    failing.sort_by_key(|(_, case)| case.position);
    let first = failing.iter().take(MAX_DESCRIBED).map(|(id, case)| FailedTest {
        name: redact(&id.name),
        message: brief_message(case.message()),
    });
    FailedTests {
        count: failing.len(),
        first: first.collect(),
    }
}

/// Whether `line` holds `title`, and not only as a part of a longer word.
fn names_test(line: &str, title: &str) -> bool {
    let is_of_a_word = |c: char| c.is_alphanumeric() || c == '_';
    let stands_alone =
        |at: usize| !line[..at].ends_with(is_of_a_word) && !line[at + title.len()..].starts_with(is_of_a_word);
    !title.is_empty() && line.match_indices(title).any(|(at, _)| stands_alone(at))
}
