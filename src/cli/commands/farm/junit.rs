//! A `farm run`'s results as JUnit XML.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::job_runs::ListedJobRuns;
use crate::cli::output::terminal::plain;
use crate::model::ids::Revision;

/// Gathers the results, and writes the file at the end.
pub struct JunitWriter {
    path: PathBuf,
    file: File,
    suite: TestSuite,
}

impl JunitWriter {
    /// A file that cannot be written is refused before any job runs.
    pub fn create(path: &Path) -> Result<JunitWriter> {
        let file = File::create(path).with_context(|| format!("--junit: cannot write {}", path.display()))?;
        Ok(JunitWriter {
            path: path.into(),
            file,
            suite: TestSuite::new("farm"),
        })
    }

    pub fn add(&mut self, id: &str, revision: &Revision, runs: &ListedJobRuns, ending: &str, log: &Path) {
        let mut status = TestCaseStatus::success();
        if !runs.shown.passed() {
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status
                .set_type(if runs.is_flaky() { "flaky" } else { "failed" })
                .set_message(text(ending));
            status.set_description(text(&format!("{}\n\n{}", runs.shown.tail, log.display())));
        }
        let mut case = TestCase::new(text(id), status);
        case.set_classname(format!("{:.12}", revision.commit))
            .set_time(Duration::from_millis(runs.shown.duration_ms));
        self.suite.add_test_case(case);
    }

    /// A list that was cut short must not pass for one that passed.
    pub fn write(mut self, unfinished: usize) -> Result<()> {
        if unfinished > 0 {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(format!("{unfinished} job(s) did not finish"));
            self.suite.add_test_case(TestCase::new("the whole list", status));
        }
        let mut report = Report::new("autocode");
        report.add_test_suite(self.suite);
        self.file
            .write_all(report.to_string()?.as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Makes a text safe for XML, which has no way to spell U+FFFE and U+FFFF.
fn text(text: &str) -> String {
    plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
