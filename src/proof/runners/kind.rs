//! The test runners that a proof knows, and the fixed facts about each.

use crate::proof::syntax::Language;

/// Which test runner made a call or a report.
#[derive(Clone, Copy)]
pub enum RunnerKind {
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

impl RunnerKind {
    /// The runner that a hook in `config/hooks` calls `key`.
    pub fn from_hook_key(key: &str) -> Option<RunnerKind> {
        match key {
            "cargo" => Some(RunnerKind::Cargo),
            "go" => Some(RunnerKind::Go),
            "jest" => Some(RunnerKind::Jest),
            "node" => Some(RunnerKind::Node),
            "pytest" => Some(RunnerKind::Pytest),
            "unittest" => Some(RunnerKind::Unittest),
            "vitest" => Some(RunnerKind::Vitest),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            RunnerKind::Cargo => "cargo test",
            RunnerKind::Go => "go test",
            RunnerKind::Jest => "jest",
            RunnerKind::Node => "node:test",
            RunnerKind::Pytest => "pytest",
            RunnerKind::Unittest => "unittest",
            RunnerKind::Vitest => "vitest",
            RunnerKind::Junit => "JUnit",
        }
    }

    /// Returns `None` for a runner of any language.
    pub fn language(self) -> Option<Language> {
        match self {
            RunnerKind::Cargo => Some(Language::Rust),
            RunnerKind::Go => Some(Language::Go),
            RunnerKind::Jest | RunnerKind::Node | RunnerKind::Vitest => Some(Language::JavaScript),
            RunnerKind::Pytest | RunnerKind::Unittest => Some(Language::Python),
            RunnerKind::Junit => None,
        }
    }

    /// Whether the runner can start once and try each mutant in a fork of itself.
    pub fn can_fork(self) -> bool {
        matches!(self, RunnerKind::Pytest | RunnerKind::Unittest)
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
