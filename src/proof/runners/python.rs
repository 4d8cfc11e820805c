//! pytest and unittest, each through a hook that runs in the project's own Python and reads its order itself.

use anyhow::Result;

use super::adapter::{CoverageTool, TestRunner};
use super::arguments::quote;
use super::kind::{TestRunnerAbility, TestRunnerHook, TestRunnerKind};
use super::records;
use super::report::TestRunnerReport;
use super::results::TestResults;
use crate::proof::syntax::Language;

pub const PYTEST: TestRunnerKind = TestRunnerKind {
    key: "pytest",
    name: "pytest",
    language: Some(Language::Python),
    hook: TestRunnerHook::Python,
    abilities: &[TestRunnerAbility::ListsItsTests, TestRunnerAbility::SharesAStart],
};

pub const UNITTEST: TestRunnerKind = TestRunnerKind {
    key: "unittest",
    name: "unittest",
    language: Some(Language::Python),
    hook: TestRunnerHook::Python,
    abilities: &[TestRunnerAbility::ListsItsTests, TestRunnerAbility::SharesAStart],
};

/// The adapter for pytest and unittest.
pub struct PythonTestRunner;

impl TestRunner for PythonTestRunner {
    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        records::read(report)
    }

    fn coverage_tool(&self, python: &str) -> Option<CoverageTool> {
        let install_check = format!(
            "{} -c 'import importlib.util as u; exit(not u.find_spec(\"coverage\"))'",
            quote(python)
        );
        Some(CoverageTool::separate("coverage.py", install_check))
    }
}
