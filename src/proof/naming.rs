//! Matches tests to the names that people give them, and to their definitions in the source.

use std::collections::BTreeMap;

use super::change::SourceChange;
use super::layout::FileRole;
use super::runners::results::{TestResult, TestResults};
use super::syntax::test_definition::TestDefinition;
use crate::model::flag::CommandLineFlag;
use crate::model::proof_record::{ProofClaim, TestId};
use crate::model::scope::is_within;

/// The tests that `name` means: its exact bearer, else those whose names end so, else the members of such a group.
pub fn select<'a>(name: &str, among: impl Iterator<Item = &'a TestId> + Clone) -> Vec<&'a TestId> {
    let wanted = words(name);
    if wanted.is_empty() {
        return Vec::new();
    }
    let words_of = |test: &TestId, test_name: &str| words(&format!("{} {test_name}", test.unit));
    let exact: Vec<_> = among.clone().filter(|test| test.name == name).collect();
    if !exact.is_empty() {
        return exact;
    }
    let ends_so = |test: &&TestId| {
        let without_parameters = test.name.split('[').next().unwrap_or_default();
        words_of(test, &test.name).ends_with(&wanted) || words_of(test, without_parameters).ends_with(&wanted)
    };
    let by_ending: Vec<_> = among.clone().filter(ends_so).collect();
    if !by_ending.is_empty() {
        return by_ending;
    }
    among
        .filter(|test| {
            words_of(test, &test.name)
                .windows(wanted.len())
                .any(|part| part == wanted)
        })
        .collect()
}

/// The tests and the guards that a claim names.
pub fn named_by(claim: &ProofClaim, results: &TestResults) -> Vec<TestId> {
    let names = claim.tests.iter().chain(&claim.guards).chain(&claim.inherited_guards);
    names
        .flat_map(|name| select(name, results.tests.keys()))
        .cloned()
        .collect()
}

/// Runners differ in their separators, and in whether a module is named with its ending.
fn words(name: &str) -> Vec<String> {
    let parts = name.split(|c: char| c.is_whitespace() || ":>›/.[]".contains(c));
    parts
        .filter(|part| !part.is_empty() && *part != "py")
        .map(str::to_owned)
        .collect()
}

/// Whether a person has allowed changes to the tests in this file.
pub fn allows_file(allowed: &[String], file: &str) -> bool {
    allowed
        .iter()
        .any(|path| !file.is_empty() && is_within(file, path.trim_start_matches("./").trim_end_matches('/')))
}

/// Whether `name` means the test with this title in this file, where no runner reports names to go by.
pub fn names_definition(name: &str, file: &str, title: &str) -> bool {
    let wanted = words(name);
    let title = words(title);
    if title.is_empty() {
        return false;
    }
    let Some(before) = wanted.strip_suffix(&title[..]) else {
        return false;
    };
    // What stands before the title is a class or a group, unless it starts with a folder or a file.
    before.is_empty()
        || !name.contains(['/', '.'])
        || words(file).iter().rev().take(2).any(|part| before.contains(part))
}

/// The tests and files that a person has let the change weaken.
pub struct AllowedTestChanges<'a> {
    pub allowed: &'a [String],
    /// The results of the suite, before the change and after it.
    pub runs: [&'a TestResults; 2],
    /// The tests that the changed files define, before the change and after it.
    pub outlines: [&'a ChangedTestsOutline; 2],
}

impl AllowedTestChanges<'_> {
    fn known(&self) -> impl Iterator<Item = &TestId> + Clone {
        self.runs[0].tests.keys().chain(self.runs[1].tests.keys())
    }

    pub fn covers(&self, id: &TestId, case: &TestResult) -> bool {
        self.is_among(self.allowed, id, case)
    }

    /// Whether one of `names` means a test that `name` means on either side, or its file.
    pub fn overlaps(&self, names: &[String], name: &str) -> bool {
        self.runs.iter().any(|run| {
            let members = select(name, run.tests.keys());
            members.iter().any(|id| self.is_among(names, id, &run.tests[*id]))
        })
    }

    /// Whether one of `names` means this test or its file.
    pub fn is_among(&self, names: &[String], id: &TestId, case: &TestResult) -> bool {
        let is_it = |named: &&TestId| *named == id || id.name.starts_with(&format!("{}/", named.name));
        let is_named = |name: &String| {
            select(name, [id].into_iter()).contains(&id) && select(name, self.known()).iter().any(is_it)
        };
        let defined_in = self
            .outlines
            .iter()
            .flat_map(|outline| outline.find(case))
            .map(|(file, _)| file);
        names.iter().any(is_named) || defined_in.chain(&case.homes).any(|file| allows_file(names, file))
    }

    /// The flag that covers this test and no other.
    pub fn flag_for(&self, id: &TestId) -> CommandLineFlag {
        let is_shared = self.known().any(|other| other.name == id.name && other.unit != id.unit);
        CommandLineFlag::with(
            "allow-test-change",
            if is_shared {
                id.name_with_unit()
            } else {
                id.name.clone()
            },
        )
    }
}

/// The tests that the changed files define.
#[derive(Default)]
pub struct ChangedTestsOutline(pub BTreeMap<String, Vec<TestDefinition>>);

impl ChangedTestsOutline {
    /// The outline before the change, and the one after it.
    pub fn of(change: &SourceChange) -> [ChangedTestsOutline; 2] {
        let old = change
            .old
            .iter()
            .filter(|(path, _)| change.parts[*path] != FileRole::Data);
        let old = old.map(|(path, source)| (path.clone(), source.tests()));
        let new = change.edited.iter().map(|file| (file.path.clone(), file.new.tests()));
        [ChangedTestsOutline(old.collect()), ChangedTestsOutline(new.collect())]
    }

    /// Each definition that could be this test's, with its file.
    pub fn find<'a>(&'a self, case: &'a TestResult) -> impl Iterator<Item = (&'a String, &'a TestDefinition)> {
        let files = self.0.iter().filter(|(file, _)| is_at_home(case, file));
        files.flat_map(|(file, definitions)| {
            let titled = definitions
                .iter()
                .filter(|definition| definition.is_titled(&case.title));
            titled.map(move |definition| (file, definition))
        })
    }

    pub fn digests<'a>(&'a self, case: &'a TestResult) -> Vec<&'a str> {
        self.find(case)
            .map(|(_, definition)| definition.digest.as_str())
            .collect()
    }
}

/// Whether this is a Go subtest, which may run and pass ahead of a failure in its parent.
pub fn is_a_subtest(id: &TestId) -> bool {
    id.suite.starts_with("go") && id.name.contains('/')
}

/// Whether `file` may hold the definition of this test.
pub fn is_at_home(case: &TestResult, file: &str) -> bool {
    case.homes.iter().any(|home| home.is_empty() || is_within(file, home))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_finds_its_bearer_before_its_relatives() {
        let names = [
            "tests/test_a.py::test_x[1]",
            "tests/test_a.py::test_x[2]",
            "tests/test_a.py::test_xy",
            "tests.test_b.B.test_z",
            "adds",
            "adds zero",
        ];
        let tests = names.map(|name| TestId {
            name: name.into(),
            ..TestId::default()
        });
        let found = |name| {
            select(name, tests.iter())
                .iter()
                .map(|test| names.iter().position(|known| *known == test.name).unwrap())
                .collect::<Vec<_>>()
        };
        assert_eq!(found("test_x"), [0, 1]);
        assert_eq!(found("tests/test_a.py"), [0, 1, 2]);
        assert_eq!(found("tests/test_b.py::B::test_z"), [3]);
        assert_eq!(found("adds"), [4]);
        assert!(found("test").is_empty());
        assert!(found("").is_empty());
    }
}
