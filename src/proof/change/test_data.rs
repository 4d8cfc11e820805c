//! Finds the changed data that plainly belongs to the tests, though it lies outside the test folders.

use std::collections::BTreeMap;

use anyhow::Result;

use super::mentions::MentionSearch;
use super::side::ChangeSide;
use crate::model::scope::is_among;
use crate::proof::layout::{self, FileRole};
use crate::proof::syntax::Language;
use crate::proof::syntax::references::words_in;

/// Each file costs a few searches of the whole tree, so no more are looked at than this.
pub const MAX_FILES: usize = 64;
/// The endings of files that hold data. Any other file may be a program in a language that is not known here.
const DATA_ENDINGS: &str =
    "txt json jsonl yaml yml toml csv tsv xml html md rst out output stdout stderr log svg png bin dat ini";
/// The words in the path of a file that tests compare with.
const EXPECTATIONS: &str = "expected expectation* golden* approved snapshot* snaps";

/// Moves the data that only tests read to their side. If no function changes and its name does not give it away, the data
/// may be the very thing that is tested, and stays.
pub fn find_data_of_tests(
    roles: &mut BTreeMap<String, FileRole>,
    [base, candidate]: [&ChangeSide; 2],
    changes_a_function: bool,
) -> Result<()> {
    let mut in_the_base = MentionSearch::of(base);
    let mut in_the_candidate = MentionSearch::of(candidate);
    let mut moved = Vec::new();
    for path in data_files(roles) {
        // A change cannot make an old file the product's by adding a mention of it.
        let search = if base.entries.contains_key(path) {
            &mut in_the_base
        } else {
            &mut in_the_candidate
        };
        let is_likely = changes_a_function && !layout::is_prose(path) && !search.lies_among_the_product(path);
        if is_likely || is_named_as_an_expectation(path) {
            let readers = search.readers_of(path)?;
            if !readers.product && (readers.tests || is_a_runners_snapshot(path)) {
                moved.push((path.to_owned(), FileRole::Data));
            }
        }
    }
    roles.extend(moved);
    Ok(())
}

/// The changed files that count as product and that hold data. Those with a telling name come first.
pub fn data_files(roles: &BTreeMap<String, FileRole>) -> Vec<&str> {
    let mut paths = Vec::new();
    for (path, _) in roles.iter().filter(|(_, role)| **role == FileRole::Product) {
        let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
        let is_marked = Language::of(path).is_none() && is_among(EXPECTATIONS, ending);
        if is_marked || is_among(DATA_ENDINGS, ending) || !path.contains('.') && is_named_as_an_expectation(path) {
            paths.push(path.as_str());
        }
    }
    paths.sort_by_key(|path| !is_named_as_an_expectation(path));
    paths.truncate(MAX_FILES);
    paths
}

pub fn is_named_as_an_expectation(path: &str) -> bool {
    has_a_word_among(EXPECTATIONS, path)
}

/// Whether a file is named after a test, as a runner names the snapshots that no test has to mention.
pub fn is_a_runners_snapshot(path: &str) -> bool {
    is_named_as_an_expectation(path) && has_a_word_among("test* spec", path)
}

fn has_a_word_among(patterns: &str, path: &str) -> bool {
    words_in(&path.to_lowercase().replace('_', " ")).any(|word| is_among(patterns, word))
}
