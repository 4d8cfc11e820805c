//! Matches the doctests that a runner reports to the examples in the changed files.

use std::collections::BTreeMap;

use super::change::{EditedFile, SourceChange};
use super::layout::FileRole;
use super::runners::results::{TestResult, TestResults};
use super::syntax::references::words_in;
use super::syntax::test_definition::DocumentedExample;
use super::syntax::{ParsedSource, TextSplice};
use crate::model::proof_record::TestId;
use crate::model::scope::split;

/// The examples that a change adds or edits.
pub struct ChangedDoctests<'a> {
    examples: Vec<(&'a EditedFile, DocumentedExample)>,
    /// The names that the changed product files define more often than they did.
    new_names: Vec<&'a str>,
}

impl<'a> ChangedDoctests<'a> {
    pub fn of(change: &'a SourceChange) -> Self {
        let mut examples = Vec::new();
        for file in &change.edited {
            examples.extend(file.changed_examples().into_iter().map(|example| (file, example)));
        }
        let mut counts = BTreeMap::<&str, isize>::new();
        if !examples.is_empty() {
            let old = change.old.iter().map(|(path, source)| (path, &**source, -1));
            let new = change.edited.iter().map(|file| (&file.path, &file.new, 1));
            for (_, source, step) in old
                .chain(new)
                .filter(|(path, ..)| change.parts[*path] == FileRole::Product)
            {
                for name in defined_names(source) {
                    *counts.entry(name).or_default() += step;
                }
            }
        }
        counts.retain(|_, count| *count > 0);
        ChangedDoctests {
            examples,
            new_names: counts.into_keys().collect(),
        }
    }

    /// The path of the first file that has a new or edited example.
    pub fn first_file(&self) -> Option<&str> {
        self.examples.first().map(|(file, _)| file.path.as_str())
    }

    /// Whether a test is a doctest whose example the change adds or edits.
    pub fn has(&self, id: &TestId, case: &TestResult) -> bool {
        self.find(id, case).next().is_some()
    }

    /// Whether a changed doctest is on an item of whose name the base's file has no example at all.
    pub fn is_the_first_of_its_item(&self, id: &TestId, case: &TestResult) -> bool {
        self.find(id, case).all(|(file, example)| {
            let mut old = file.old.iter().flat_map(|old| old.documented_examples());
            old.all(|old| old.names.first() != example.names.first())
        })
    }

    /// Whether a doctest uses something that the base lacks. One on a new item has no place to run there, and may still
    /// show only what the base does too.
    pub fn needs_new_code(&self, id: &TestId, case: &TestResult) -> bool {
        self.find(id, case).any(|(_, example)| {
            let names_its_owner = |word: &str| example.is_implicit && example.names.iter().any(|name| name == word);
            words_in(&example.code).any(|word| self.new_names.contains(&word) || names_its_owner(word))
        })
    }

    /// The file of a doctest and the edits that plant a failure in it. Rust does not say which block of an item a test
    /// comes from, so there must be an edit for each test in `results` that could be the same item's.
    pub fn planted(&self, id: &TestId, results: &TestResults) -> Option<(&'a EditedFile, Vec<TextSplice>)> {
        let (file, example) = self.find(id, results.tests.get(id)?).next()?;
        let namesakes = file.new.documented_examples().into_iter();
        let namesakes = namesakes.filter(|other| other.names.first() == example.names.first());
        let splices: Vec<_> = namesakes.flat_map(|other| other.planted).collect();
        let its_tests = results
            .tests
            .iter()
            .filter(|(other, case)| is_from(other, case, &file.path, example));
        (its_tests.count() == splices.len()).then_some((file, splices))
    }

    fn find(&self, id: &TestId, case: &TestResult) -> impl Iterator<Item = (&'a EditedFile, &DocumentedExample)> {
        let examples = self.examples.iter().map(|(file, example)| (*file, example));
        examples.filter(move |(file, example)| is_from(id, case, &file.path, example))
    }
}

fn defined_names(source: &ParsedSource) -> Vec<&str> {
    let mut names = source.definitions();
    names.extend(source.names_bound_on(&source.lines_of_code()));
    names
}

/// Whether a test could be that of `example` in the file at `path`. Python calls it `shop.Cart.add`, and Rust
/// `src/lib.rs - Cart<T>::add #2`.
fn is_from(id: &TestId, case: &TestResult, path: &str, example: &DocumentedExample) -> bool {
    if !case.title.is_empty() {
        return false;
    }
    let (is_in_the_file, item) = match id.name.split_once(".rs -") {
        Some((stem, item)) => (path.ends_with(&format!("{stem}.rs")), item),
        None => (case.homes.iter().any(|home| home == path), id.name.as_str()),
    };
    let last_part = item.rsplit([':', '.']).next().unwrap_or_default();
    let name = last_part.split(['<', '#']).next().unwrap_or_default().trim();
    let (folder, file_name) = split(path);
    let is_its_item = match example.names.first() {
        Some(own) => own == name,
        None => ["", split(folder).1, file_name.split('.').next().unwrap_or_default()].contains(&name),
    };
    is_in_the_file && is_its_item
}
