//! The test runners that a proof knows, and the fixed facts about each.

use crate::proof::syntax::Language;

/// Which test runner made a call or a report.
#[derive(Clone, Copy)]
pub enum TestRunnerKind {
    Cargo,
    Go,
    Jest,
    Node,
    Pytest,
    Unittest,
    Vitest,
    /// Any other runner that writes JUnit XML. No hook watches it.
    Junit,
}

impl TestRunnerKind {
    /// The runner that a hook in `config/hooks` calls `key`.
    pub fn from_hook_key(key: &str) -> Option<TestRunnerKind> {
        match key {
            "cargo" => Some(TestRunnerKind::Cargo),
            "go" => Some(TestRunnerKind::Go),
            "jest" => Some(TestRunnerKind::Jest),
            "node" => Some(TestRunnerKind::Node),
            "pytest" => Some(TestRunnerKind::Pytest),
            "unittest" => Some(TestRunnerKind::Unittest),
            "vitest" => Some(TestRunnerKind::Vitest),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            TestRunnerKind::Cargo => "cargo test",
            TestRunnerKind::Go => "go test",
            TestRunnerKind::Jest => "jest",
            TestRunnerKind::Node => "node:test",
            TestRunnerKind::Pytest => "pytest",
            TestRunnerKind::Unittest => "unittest",
            TestRunnerKind::Vitest => "vitest",
            TestRunnerKind::Junit => "JUnit",
        }
    }

    /// Returns `None` for a runner of any language.
    pub fn language(self) -> Option<Language> {
        match self {
            TestRunnerKind::Cargo => Some(Language::Rust),
            TestRunnerKind::Go => Some(Language::Go),
            TestRunnerKind::Jest | TestRunnerKind::Node | TestRunnerKind::Vitest => Some(Language::JavaScript),
            TestRunnerKind::Pytest | TestRunnerKind::Unittest => Some(Language::Python),
            TestRunnerKind::Junit => None,
        }
    }

    /// Whether the runner can start once and try each mutant in a fork of itself.
    pub fn can_fork(self) -> bool {
        matches!(self, TestRunnerKind::Pytest | TestRunnerKind::Unittest)
    }

    /// What a test's id calls its suite: the runner, and its folder unless that is the top one or outside the tree.
    pub fn label(self, dir: &str) -> String {
        if dir.is_empty() || dir.starts_with('/') {
            self.name().to_owned()
        } else {
            format!("{} in {dir}", self.name())
        }
    }
}
