//! What a proof needs from the code that drives one kind of test runner.

use anyhow::Result;

use super::report::{LCOV, TestRunnerReport};
use super::request::TestRunnerRequest;
use super::results::TestResults;

/// Narrows the calls of one kind of test runner, and reads its reports.
pub trait TestRunner: Send + Sync {
    /// The arguments that carry the request out. `own` are those that the project's command passed.
    fn arguments(&self, own: &[String], _request: &TestRunnerRequest) -> Vec<String> {
        own.to_vec()
    }

    /// Lists the tests that ran, with their results. An error means that there is no sound report.
    /// `log` is the output of the whole command.
    fn read(&self, report: &TestRunnerReport, log: &str) -> Result<TestResults>;

    /// Whether the tests that a crash keeps from running are accounted for, by name or as a fault of their file.
    fn accounts_for_a_crash(&self) -> bool {
        false
    }

    /// `program` is what the call ran. Returns `None` if the runner's coverage cannot be measured.
    fn coverage_tool(&self, _program: &str) -> Option<CoverageTool> {
        None
    }

    /// Line coverage in LCOV's format.
    fn read_coverage(&self, report: &TestRunnerReport) -> Result<String> {
        report.read(LCOV)
    }
}

/// The tool that measures coverage for a test runner.
pub struct CoverageTool {
    pub name: &'static str,
    /// A command that succeeds in the folder where the tool is installed. A tool that is part of its runner has none.
    pub install_check: Option<String>,
}

impl CoverageTool {
    pub fn built_in(name: &'static str) -> CoverageTool {
        CoverageTool {
            name,
            install_check: None,
        }
    }

    pub fn separate(name: &'static str, install_check: impl Into<String>) -> CoverageTool {
        CoverageTool {
            name,
            install_check: Some(install_check.into()),
        }
    }
}
