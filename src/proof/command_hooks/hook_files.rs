//! The files of a job's `hooks` folder: those that all runners share, and each runner's own.

use std::collections::BTreeMap;

use crate::proof::runners::KNOWN_RUNNERS;
use crate::proof::runners::kind::TestRunnerHook;

/// Pairs the name of each file in `config/hooks` with its text.
macro_rules! embedded {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../../config/hooks/", $name)))),*]
    };
}

const SHARED_FILES: &[(&str, &str)] = embedded![
    "autocode_compiled.py",
    "autocode_mutants.py",
    "autocode_observe.py",
    "autocode_pytest.py",
    "autocode_report.py",
    "autocode_start.py",
    "autocode_unittest.py",
    "autocode_watch.py",
    "each_mutant.sh",
    "gradle_report.gradle",
    "jest_mutants.cjs",
    "linters.txt",
    "node_coverage.cjs",
    "node_records.cjs",
    "node_report.mjs",
    "node_watch.cjs",
    "shim.sh",
    "sitecustomize.py",
    "start.sh",
    "wrappers.sh",
];

/// The text of each file, by its path below `hooks`.
pub(super) fn all() -> BTreeMap<String, String> {
    let mut files = BTreeMap::<String, String>::new();
    let mut add = |path: String, text: &str| files.entry(path).or_default().push_str(text);
    for (name, text) in SHARED_FILES {
        add(name.to_string(), text);
    }
    for (runner, _) in KNOWN_RUNNERS {
        match runner.hook {
            TestRunnerHook::Shim { programs, script } => {
                for program in programs {
                    add(format!("programs/{program}"), script);
                }
            }
            TestRunnerHook::NodeModule(module) => add(format!("node/{}.cjs", runner.key), module),
            TestRunnerHook::Node | TestRunnerHook::Python | TestRunnerHook::Unwatched => {}
        }
    }
    files
}
