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
    pub abilities: &'static [TestRunnerAbility],
}

/// Something that lets a proof run less, or start the runner less often.
#[derive(PartialEq)]
pub enum TestRunnerAbility {
    /// It loads all of its tests into one process and runs them one at a time. Its hook can name those that it does not
    /// run.
    ListsItsTests,
    /// Each of its units runs in a process or a context of its own, and cannot keep another from running.
    IsolatesUnits,
    /// Its hook can try many mutants after one start, each from a fresh state.
    SharesAStart,
    /// It builds test programs, and can be told to have a script of ours run them.
    SharesABuild,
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
    /// `config/hooks/autocode_watch.py` knows the runner.
    Python,
    /// No hook sees the call, so it cannot be made again by itself or be narrowed.
    Unwatched,
}

impl TestRunnerKind {
    pub fn is_watched(&self) -> bool {
        !matches!(self.hook, TestRunnerHook::Unwatched)
    }

    pub fn shares_a_start(&self) -> bool {
        self.abilities.contains(&TestRunnerAbility::SharesAStart)
    }

    pub fn shares_a_build(&self) -> bool {
        self.abilities.contains(&TestRunnerAbility::SharesABuild)
    }

    pub fn lists_its_tests(&self) -> bool {
        self.abilities.contains(&TestRunnerAbility::ListsItsTests)
    }

    pub fn isolates_units(&self) -> bool {
        self.abilities.contains(&TestRunnerAbility::IsolatesUnits)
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
