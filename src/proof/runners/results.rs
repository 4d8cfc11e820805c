//! What one run of the tests reported.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anstream::adapter::strip_str;
use regex_lite::Regex;

use super::Order;
use crate::host::redaction::redact;
use crate::run::verification::{Count, Outcome, TestId};

#[derive(Clone, Debug, Default)]
pub struct Results {
    pub tests: BTreeMap<TestId, Case>,
    pub faults: Vec<Fault>,
    /// It crashed or was stopped, so a test that is missing may only have been waiting its turn.
    pub is_cut_short: bool,
    /// At its limit on time or output.
    pub was_stopped: bool,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub outcome: Outcome,
    pub detail: String,
    /// What its definition is called, and the files or folders that may hold that.
    pub title: String,
    pub homes: Vec<String>,
}

/// A failure that is no one test's: a file that does not load, a build that fails, a runner that dies.
#[derive(Clone, Debug)]
pub struct Fault {
    pub suite: String,
    /// Empty if it is not known.
    pub file: String,
    pub text: String,
    /// The places that the text names, the innermost first.
    pub spots: Vec<Spot>,
}

#[derive(Clone, Debug)]
pub struct Spot {
    pub file: String,
    pub line: usize,
    pub column: Option<usize>,
}

impl Results {
    /// Of two tests with one name, the worse counts.
    pub fn add(&mut self, id: TestId, case: Case) {
        if self.tests.get(&id).is_none_or(|known| known.outcome < case.outcome) {
            self.tests.insert(id, case);
        }
    }

    pub fn merge(&mut self, other: Results) {
        self.tests.extend(other.tests);
        self.faults.extend(other.faults);
        self.is_cut_short |= other.is_cut_short;
        self.was_stopped |= other.was_stopped;
    }

    pub fn outcome(&self, id: &TestId) -> Option<Outcome> {
        self.tests.get(id).map(|case| case.outcome)
    }

    pub fn passes(&self, id: &TestId) -> bool {
        self.outcome(id) == Some(Outcome::Passed)
    }

    pub fn fails(&self, id: &TestId) -> bool {
        self.outcome(id).is_some_and(Outcome::is_failure)
    }

    pub fn detail(&self, id: &TestId) -> String {
        self.tests.get(id).map_or(String::new(), |case| excerpt(&case.detail))
    }

    pub fn count(&self) -> Count {
        let count = |wanted: &[Outcome]| self.tests.values().filter(|case| wanted.contains(&case.outcome)).count();
        Count {
            passed: count(&[Outcome::Passed]),
            failed: count(&[Outcome::Failed, Outcome::Broken]),
            skipped: count(&[Outcome::Skipped]),
        }
    }
}

impl Fault {
    pub fn new(order: &Order, file: &str, text: &str) -> Fault {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r#"(?m)File "([^"]+)", line (\d+)|(?:^|file://|[(❯] ?|\bat )([^\s(:][^(:\n]*\.\w+):(\d+)(?::(\d+))?"#;
            Regex::new(pattern).expect("the pattern is valid")
        });
        let spot = |found: regex_lite::Captures| {
            let part = |indices: &[usize]| indices.iter().find_map(|index| found.get(*index)).map(|part| part.as_str());
            let column = part(&[5]).and_then(|column| column.parse().ok());
            Some(Spot { file: order.relative(part(&[1, 3])?), line: part(&[2, 4])?.parse().ok()?, column })
        };
        let mut spots: Vec<_> = PLACE.captures_iter(text).filter_map(spot).collect();
        if spots.first().is_some_and(|spot| spot.file.ends_with(".py")) {
            spots.reverse();
        }
        let file = if file.is_empty() {
            spots.first().map_or(String::new(), |spot| spot.file.clone())
        } else {
            order.relative(file)
        };
        Fault { suite: order.suite.label(), file, text: text.to_owned(), spots }
    }

    /// Its file, or else its suite.
    pub fn place(&self) -> &str {
        if self.file.is_empty() { &self.suite } else { &self.file }
    }
}

/// Little enough to keep in the journal, and to show to a person or an agent.
pub fn excerpt(text: &str) -> String {
    let text = redact(&strip_str(text.trim()).to_string());
    match text.len().checked_sub(1200) {
        Some(cut) => {
            format!("{}\n…\n{}", &text[..text.floor_char_boundary(600)], &text[text.ceil_char_boundary(cut + 600)..])
        }
        None => text,
    }
}

/// The line of an error that says most.
pub fn gist(text: &str) -> String {
    let lines = || {
        text.lines()
            .map(|line| line.trim_start_matches("E ").trim())
            .filter(|line| !line.is_empty() && !line.starts_with('●'))
            .filter(|line| !line.contains("Failed to import test module"))
    };
    let line =
        lines().find(|line| line.contains("Error:") || line.contains("Error [")).or(lines().next()).unwrap_or_default();
    format!("{:.200}", excerpt(line))
}
