//! Picks a few of the project's own tests, so that a Builder writes new ones in the house style.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Serialize;

use crate::model::scope::{is_within, split};

const MAX_EXAMPLES: usize = 2;
const MAX_LINES: usize = 60;
const MAX_CHARS: usize = 3000;
const CODE_EXTENSIONS: [&str; 19] = [
    "py", "rs", "go", "js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "rb", "java", "kt", "cs", "php", "c", "cpp", "sh",
    "exs",
];

/// The start of one of the project's test files, as a prompt shows it.
#[derive(Serialize)]
pub struct ExampleTest {
    path: String,
    excerpt: String,
}

/// The name of what a test file tests (`weeks` for `test_weeks.py`), or `None` if the file is no test.
pub fn subject_of(path: &str) -> Option<&str> {
    let (folder, name) = split(path);
    let (stem, _) = name
        .rsplit_once('.')
        .filter(|(_, ending)| CODE_EXTENSIONS.contains(ending))?;
    let suffixes = ["_test", "_tests", "_spec", ".test", ".spec", "Test", "Tests"];
    if let Some(subject) = stem.strip_prefix("test_") {
        return Some(subject);
    }
    if let Some(subject) = suffixes.iter().find_map(|suffix| stem.strip_suffix(suffix)) {
        return Some(subject);
    }
    let in_test_folder = matches!(split(folder).1, "test" | "tests" | "__tests__" | "spec");
    let is_support = stem.starts_with('_') || matches!(stem, "conftest" | "mod");
    let is_a_test = (in_test_folder && !is_support) || matches!(stem, "test" | "tests");
    is_a_test.then_some(stem)
}

/// `tests` are the tracked test files in `root`, and `owned` the task's paths.
pub fn pick(root: &Path, tests: &[String], owned: &[String]) -> Vec<ExampleTest> {
    choose(tests, owned)
        .into_iter()
        .filter_map(|path| {
            Some(ExampleTest {
                excerpt: excerpt(root, path)?,
                path: path.clone(),
            })
        })
        .collect()
}

/// The tests that are nearest to the task's paths, or the shallowest test if none is near.
fn choose<'a>(tests: &'a [String], owned: &[String]) -> Vec<&'a String> {
    let stems: Vec<_> = owned
        .iter()
        .filter_map(|path| Path::new(path).file_stem()?.to_str())
        .collect();
    let endings: Vec<_> = owned.iter().filter_map(|path| Path::new(path).extension()).collect();
    let nearness = |test: &str| {
        let is_edited = owned.iter().any(|path| is_within(path, test));
        let is_namesake = subject_of(test).is_some_and(|subject| stems.contains(&subject));
        let is_neighbour = owned
            .iter()
            .any(|path| is_within(test, path) || split(path).0 == split(test).0);
        [is_edited, is_namesake, is_neighbour].iter().position(|holds| *holds)
    };
    let is_foreign = |test: &str| {
        !Path::new(test)
            .extension()
            .is_some_and(|ending| endings.contains(&ending))
    };
    let rank = |test: &&String| (nearness(test), is_foreign(test), test.matches('/').count());
    let mut near: Vec<_> = tests.iter().filter(|test| nearness(test).is_some()).collect();
    near.sort_by_cached_key(rank);
    near.truncate(MAX_EXAMPLES);
    if near.is_empty()
        && let Some(shallowest) = tests.iter().min_by_key(rank)
    {
        near.push(shallowest);
    }
    near
}

fn excerpt(root: &Path, path: &str) -> Option<String> {
    let mut start = Vec::new();
    let file = File::open(root.join(path)).ok()?;
    // A character takes up to four bytes.
    file.take(4 * MAX_CHARS as u64).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(&start)
        .lines()
        .take(MAX_LINES)
        .collect::<Vec<_>>()
        .join("\n");
    Some(text.chars().take(MAX_CHARS).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(owned: &[&str]) -> Vec<String> {
        let files = [
            "a/b/test_deep.py",
            "tests/conftest.py",
            "tests/test_days.py",
            "tests/test_weeks.py",
            "w/weeks.test.js",
        ];
        let tests: Vec<_> = files
            .into_iter()
            .filter(|path| subject_of(path).is_some())
            .map(String::from)
            .collect();
        choose(&tests, &owned.iter().map(|path| path.to_string()).collect::<Vec<_>>())
            .into_iter()
            .cloned()
            .collect()
    }

    #[test]
    fn edited_tests_come_before_namesakes_and_the_tasks_language_wins_a_tie() {
        assert_eq!(
            chosen(&["src/weeks.py", "a/b/test_deep.py"]),
            ["a/b/test_deep.py", "tests/test_weeks.py"]
        );
        assert_eq!(chosen(&["src/weeks.js"]), ["w/weeks.test.js", "tests/test_weeks.py"]);
    }

    #[test]
    fn neighbours_come_next_and_then_the_shallowest_test_alone() {
        assert_eq!(chosen(&["a/b/new.py"]), ["a/b/test_deep.py"]);
        assert_eq!(chosen(&["lib/other.py"]), ["tests/test_days.py"]);
    }
}
