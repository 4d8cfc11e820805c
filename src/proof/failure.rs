//! What tells one failure of a test from another: its message, and the lines of the test that it happens on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::change::ChangeSide;
use super::layout::FileRole;
use super::naming::is_at_home;
use super::runners::results::{TestResult, TestResults};
use crate::model::proof_record::TestId;
use crate::model::scope::split;

/// The parts of a test's failure that stay the same when the code around it is edited.
#[derive(Debug, PartialEq)]
pub struct FailureSignature {
    /// The words of its message, sorted, since a message may list a set in any order.
    words: Vec<String>,
    /// The text of the lines, which stays the same when an edit moves them. A helper's line comes with its caller's.
    lines: BTreeSet<String>,
}

impl FailureSignature {
    /// The signature of each of `tests` that fails in `results`.
    pub fn of_each(
        tests: &[TestId],
        results: &TestResults,
        side: &ChangeSide,
    ) -> Result<BTreeMap<TestId, FailureSignature>> {
        let failing: Vec<_> = tests
            .iter()
            .filter(|id| results.fails(id))
            .map(|id| (id, &results.tests[id]))
            .collect();
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for path in side.entries.keys() {
            by_name.entry(split(path).1).or_default().push(path.as_str());
        }
        let places: Vec<_> = failing
            .iter()
            .map(|(_, case)| places_of(case, &by_name, side))
            .collect();
        let files = side.read(places.iter().flatten().map(|(file, _)| *file).collect::<BTreeSet<_>>())?;
        let text_at = |(file, number): (&str, usize)| {
            let text = String::from_utf8_lossy(files.get(file)?);
            Some(text.lines().nth(number.checked_sub(1)?)?.split_whitespace().collect())
        };
        let mut signatures = BTreeMap::new();
        for ((id, case), own_places) in failing.into_iter().zip(places) {
            signatures.insert(
                id.clone(),
                FailureSignature {
                    words: words_of(case.message()),
                    lines: own_places.into_iter().filter_map(text_at).collect(),
                },
            );
        }
        Ok(signatures)
    }

    /// Whether this is the failure that two runs of the base had, in all that those two agree on.
    pub fn is_like(&self, first: &FailureSignature, second: &FailureSignature) -> bool {
        let has_moved = !first.lines.is_empty() && ![first, second].iter().any(|old| self.lines.is_subset(&old.lines));
        let has_the_words = if first.words == second.words {
            self.words == first.words
        } else {
            let steady: Vec<_> = first.words.iter().filter(|word| second.words.contains(word)).collect();
            let varying = |failure: &FailureSignature| failure.words.len().saturating_sub(steady.len());
            // A further failure must not hide among the words that vary.
            steady.iter().all(|word| self.words.contains(word))
                && varying(self) <= 2 * varying(first).max(varying(second))
        };
        has_the_words && !has_moved
    }
}

/// The first line of the test's own files that its failure names, and each further one that is not the product's.
fn places_of<'a>(
    case: &TestResult,
    by_name: &BTreeMap<&str, Vec<&'a str>>,
    side: &ChangeSide,
) -> Vec<(&'a str, usize)> {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"([^\s/"(]+\.\w+)(?::|", line )(\d+)"#).expect("the pattern is valid"));
    let mut places = PLACE.captures_iter(&case.detail).filter_map(|found| {
        let file = by_name.get(&found[1])?.iter().find(|file| is_at_home(case, file))?;
        Some((*file, found[2].parse().ok()?))
    });
    let first = places.next();
    let further = places.filter(|(file, _)| side.part(file) != FileRole::Product);
    first.into_iter().chain(further).collect()
}

/// Leaves out stack frames, and the numbers that move with any edit or run: lines, addresses, durations and threads.
fn words_of(message: &str) -> Vec<String> {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(\.\w+)(:\d+)+|, line \d+|0x[0-9a-fA-F]+|\b\d+(\.\d+)? ?m?s\b|\(\d+\) panicked|/tmp/\S+";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let starts_a_stack = |line: &&str| line.starts_with("goroutine ") || line.starts_with("stack backtrace:");
    let lines = message.lines().map(str::trim).take_while(|line| !starts_a_stack(line));
    // Rust adds a note on backtraces to whichever test fails first.
    let lines = lines.filter(|line| !line.starts_with("at ") && !line.starts_with("note: run with"));
    let text = NOISE
        .replace_all(&lines.collect::<Vec<_>>().join("\n"), "$1")
        .into_owned();
    let mut words: Vec<_> = text
        .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect();
    words.sort();
    words
}

/// Whether a file fails to load for the same reason on both sides.
pub fn is_same_message(one: &str, other: &str) -> bool {
    words_of(one) == words_of(other)
}

/// Whether an error says only that what a test calls is not there yet.
pub fn lacks_the_code(error: &str) -> bool {
    let signs = [
        "has no attribute",
        "unexpected keyword",
        "positional argument",
        "is not a function",
        "is not a constructor",
        "is not defined",
        "ImportError",
        "ModuleNotFoundError",
        "UnboundLocalError",
    ];
    !error.contains("'NoneType'") && signs.iter().any(|sign| error.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(message: &str) -> FailureSignature {
        FailureSignature {
            words: words_of(message),
            lines: BTreeSet::new(),
        }
    }

    #[test]
    fn a_moved_line_or_a_new_address_is_the_same_failure_and_a_new_value_is_not() {
        let old = failure("a_test.go:9: got 3 from <A at 0x7f01>\n--- FAIL: TestA (0.01s)\n at f (/p/a.js:1:2)");
        assert_eq!(
            failure("a_test.go:12: got 3 from <A at 0x5c22>\n--- FAIL: TestA (0.20s)"),
            old
        );
        assert!(!failure("a_test.go:9: got 4 from <A at 0x7f01>\n--- FAIL: TestA (0.01s)").is_like(&old, &old));
    }

    #[test]
    fn only_what_two_runs_of_the_base_agree_on_must_stay() {
        let [first, second] = ["no user 4711 in table", "no user 93 in table"].map(failure);
        assert!(failure("no user 5 in table").is_like(&first, &second));
        assert!(!failure("no user 5 in table\nno user 7 in table").is_like(&first, &second));
        assert!(!failure("no column 5 in table").is_like(&first, &second));
    }
}
