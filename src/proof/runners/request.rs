//! What one call of a test runner is asked to do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::results::{VARYING_PART, own_name};
use crate::model::proof_record::TestId;
use crate::proof::syntax::TextSplice;

/// The selected names go on a command line, so their total length is limited.
const MAX_BYTES_OF_NAMES: usize = 16 << 10;

/// How a runner runs the tests that it is given.
#[derive(Clone, Copy, PartialEq)]
pub enum TestRunMode<'a> {
    Plain,
    /// One failure is answer enough.
    StopEarly,
    /// Load every test, run only the selected ones, and list the others.
    ListTheRest,
    /// Fill the build cache, and run no test.
    BuildOnly,
    /// Measure the lines of these files.
    Measure(&'a [String]),
    /// Start once, try each mutant from a fresh state, and leave a list of their fates in the file `fates`.
    EachMutant(&'a MutantBatch<'a>),
    /// Build once, and have `each_mutant.sh` run the test programs on each of the mutants that are in them.
    Switch(&'a SwitchedBatch),
}

/// The mutants that one build has in it, with the time for all of them and the most for each.
#[derive(PartialEq)]
pub struct SwitchedBatch {
    /// The number of each mutant, with that of its function.
    pub mutants: Vec<(usize, usize)>,
    pub seconds: u64,
    pub seconds_each: u64,
}

/// The mutants that one start of a runner tries, with the time for all of them and the most for each.
#[derive(PartialEq, Serialize)]
pub struct MutantBatch<'a> {
    /// Each mutant's edit, with the path of its file.
    pub mutants: Vec<(&'a str, &'a TextSplice)>,
    pub seconds: u64,
    pub seconds_each: u64,
}

/// What one call of a runner is to do, in place of running all of its tests.
pub struct TestRunnerRequest<'a> {
    /// Empty for all of the call's tests.
    pub only: Vec<&'a TestId>,
    pub mode: TestRunMode<'a>,
    /// The job's folder.
    pub files: &'a Path,
    /// Where the call will leave its report.
    pub folder: PathBuf,
    /// The top of the tree, as the tests see it.
    pub root: &'a Path,
}

impl TestRunnerRequest<'_> {
    pub(super) fn units(&self) -> BTreeSet<&str> {
        self.only.iter().map(|test| test.unit.as_str()).collect()
    }

    /// The names to select. There are none if selecting the units must do, because whole units are wanted or
    /// because the names are too many or vary.
    pub fn names(&self) -> BTreeSet<&str> {
        if self.mode == TestRunMode::ListTheRest {
            // These go in a file. The empty name is no test's, and keeps an empty selection from meaning all.
            return self.only.iter().map(|test| own_name(&test.name)).chain([""]).collect();
        }
        let total_bytes: usize = self.only.iter().map(|test| test.name.len()).sum();
        let is_no_name = |test: &&TestId| test.name.is_empty() || test.name.contains(VARYING_PART);
        if total_bytes >= MAX_BYTES_OF_NAMES || self.only.iter().any(is_no_name) {
            return BTreeSet::new();
        }
        self.only.iter().map(|test| own_name(&test.name)).collect()
    }

    /// The whole paths of the selected units, where those are files.
    pub fn unit_files(&self) -> Vec<String> {
        self.units()
            .into_iter()
            .map(|unit| self.root.join(unit).to_string_lossy().into_owned())
            .collect()
    }

    /// The words that go ahead of a test program, so that each mutant in it is tried.
    pub(super) fn mutant_runner(&self, key: &str) -> [String; 3] {
        let script = self.files.join("hooks/each_mutant.sh");
        ["/bin/sh", &script.to_string_lossy(), key].map(str::to_owned)
    }

    pub(super) fn file(&self, name: &str) -> String {
        self.folder.join(name).to_string_lossy().into_owned()
    }
}
