//! The fixed facts about one test runner, and how its calls are watched.

use crate::proof::syntax::Language;

/// One of the test runners that a proof knows. Each is a constant in its own file, and `KNOWN_RUNNERS` lists them.
pub struct TestRunnerKind {
    /// What its hook calls it.
    pub key: &'static str,
    /// What a person calls it.
    pub name: &'static str,
    /// `None` for a runner of any language, or of one that a proof cannot read.
    pub language: Option<Language>,
    pub hook: TestRunnerHook,
}

/// How a runner's calls are seen within a project's command.
pub enum TestRunnerHook {
    /// `config/hooks/shim.sh` stands on `PATH` for each of `programs`, and sources `script`.
    Shim {
        programs: &'static [&'static str],
        script: &'static str,
    },
    /// `config/hooks/node_watch.cjs` knows the runner itself.
    Node,
    /// `config/hooks/node_watch.cjs` loads this module, which reports from within the runner's process.
    NodeModule(&'static str),
    /// `config/hooks/autocode_watch.py` knows the runner. It can start once, and try each mutant in a fork.
    Python,
    /// No hook sees the call, so it cannot be made again by itself or be narrowed.
    Unwatched,
}

impl TestRunnerKind {
    pub fn is_watched(&self) -> bool {
        !matches!(self.hook, TestRunnerHook::Unwatched)
    }

    pub fn can_fork(&self) -> bool {
        matches!(self.hook, TestRunnerHook::Python)
    }

    /// What a test's id calls its suite: the runner, and its folder unless that is the top one or outside the tree.
    pub fn label(&self, dir: &str) -> String {
        if dir.is_empty() || dir.starts_with('/') {
            self.name.to_owned()
        } else {
            format!("{} in {dir}", self.name)
        }
    }
}
