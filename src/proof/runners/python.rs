//! pytest and unittest, each through a hook that runs in the project's own Python and reads its order itself.

use anyhow::Result;

use super::results::TestResults;
use super::{RunnerReport, TestRunner, quote, records};
use crate::proof::syntax::Language;

pub struct Python(pub &'static str);

impl TestRunner for Python {
    fn name(&self) -> &'static str {
        self.0
    }

    fn language(&self) -> Option<Language> {
        Some(Language::Python)
    }

    fn read(&self, report: &RunnerReport, _: &str) -> Result<TestResults> {
        records::read(report)
    }

    fn can_fork(&self) -> bool {
        true
    }

    fn coverage_tool(&self, python: &str) -> (&'static str, String) {
        (
            "coverage.py",
            format!("{} -c 'import importlib.util as u; exit(not u.find_spec(\"coverage\"))'", quote(python)),
        )
    }
}
