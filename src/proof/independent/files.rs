//! Takes the tests that a report names out of its agent's copy, and leaves everything else behind.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use similar::{ChangeTag, TextDiff};

use super::claim::IndependentClaim;
use crate::git::compose::TreeEdit;
use crate::git::repository::Repository;
use crate::host::secrets::redaction::redact;
use crate::model::ids::{Revision, digest, some_of};
use crate::model::independent_tests::{IndependentResult, IndependentTest, IndependentTestSource, WrittenTest};
use crate::model::scope::{is_within, split};
use crate::proof::change::{EditedFile, SourceChange};
use crate::proof::layout::{self, FileRole};
use crate::proof::naming::names_definition;
use crate::proof::syntax::ParsedSource;
use crate::proof::syntax::test_definition::TestDefinition;

/// How much of a test's source is kept, for those who have to read it.
const MAX_CODE_CHARS: usize = 4000;

/// The new tests of one report.
pub struct TakenTests {
    /// The candidate, with the earlier tests and the files of the new ones.
    pub revision: Revision,
    /// Those that are to be tried. Their result means nothing yet.
    pub tests: Vec<IndependentTest>,
    pub dropped: Vec<IndependentTest>,
}

impl TakenTests {
    pub fn from_the_copy(repository: &Repository, claim: &IndependentClaim) -> Result<TakenTests> {
        let new = claim
            .written
            .iter()
            .filter(|written| !is_among_earlier(written, &claim.earlier));
        let none = |why: &str| TakenTests {
            revision: claim.with_earlier.clone(),
            tests: Vec::new(),
            dropped: new.clone().map(|test| IndependentTest::dropped(test, why)).collect(),
        };
        let Some(draft) = claim.draft else {
            return Ok(none("No new test was found in its writer's copy."));
        };
        let change = SourceChange::between(repository, &draft.without, &draft.with)?;
        let mended = change
            .edited
            .iter()
            .filter(|file| file.old.is_some() && changes_the_product(file));
        let mended: Vec<_> = mended.map(|file| file.path.clone()).collect();
        if !mended.is_empty() {
            return Ok(none(&format!("Its writer edited product code: {}.", some_of(&mended))));
        }

        let mut edits = BTreeMap::new();
        for path in change.parts.keys().filter(|path| objection_to(path, &change).is_none()) {
            edits.insert(path.clone(), TreeEdit::Take(change.candidate.entries[path].clone()));
        }
        let mut taken = TakenTests {
            revision: change.base.with(&edits)?,
            tests: Vec::new(),
            dropped: Vec::new(),
        };
        for written in &claim.written {
            taken.add(written, &change, &claim.earlier);
        }
        Ok(taken)
    }

    fn add(&mut self, written: &WrittenTest, change: &SourceChange, earlier: &[IndependentTest]) {
        let mut definitions = definitions_named(&written.name, change);
        if definitions.is_empty() && !is_among_earlier(written, earlier) {
            let why = "No new test of that name was found in its writer's copy.";
            self.dropped.push(IndependentTest::dropped(written, why));
        }
        definitions
            .dedup_by(|(file, test), (other_file, other)| file.path == other_file.path && test.title == other.title);
        for (file, definition) in &definitions {
            let namesakes = namesakes(&file.new, &definition.title);
            let code: Vec<_> = namesakes
                .iter()
                .map(|test| &file.new.text[test.range.clone()])
                .collect();
            let source = IndependentTestSource {
                file: file.path.clone(),
                title: definition.title.clone(),
                digest: digest_of(&namesakes),
                code: format!("{:.MAX_CODE_CHARS$}", redact(&code.join("\n\n"))),
            };
            let mut test = IndependentTest {
                definition: Some(source),
                ..IndependentTest::dropped(written, "It has not been tried.")
            };
            if definitions.len() > 1 || earlier.iter().any(|held| held.name == test.name) {
                test.name = format!("{} {}", file.path, definition.title);
            }
            if let Some(why) = objection_to(&file.path, change) {
                self.dropped.push(drop_test(test, &why));
            } else if namesakes.iter().all(|test| file.new.observes_nothing(test)) {
                self.dropped
                    .push(drop_test(test, "It is vacuous: it looks at nothing but constants."));
            } else if self.tests.iter().all(|other| other.definition != test.definition) {
                self.tests.push(test);
            }
        }
    }
}

/// The definitions of an independent test in its file. There are none unless it is as it was written, and no other
/// test has taken its title.
pub fn definitions_of(source: &IndependentTestSource, file: &ParsedSource) -> Vec<TestDefinition> {
    let found = namesakes(file, &source.title);
    if digest_of(&found) == source.digest {
        found
    } else {
        Vec::new()
    }
}

/// Whether a report only names again a test that is held already.
fn is_among_earlier(written: &WrittenTest, earlier: &[IndependentTest]) -> bool {
    let is_defined_so = |source: &IndependentTestSource| names_definition(&written.name, &source.file, &source.title);
    earlier
        .iter()
        .any(|test| test.name == written.name || test.definition.as_ref().is_some_and(is_defined_so))
}

fn namesakes(file: &ParsedSource, title: &str) -> Vec<TestDefinition> {
    file.tests().into_iter().filter(|test| test.title == title).collect()
}

fn digest_of(tests: &[TestDefinition]) -> String {
    digest(&tests.iter().map(|test| &test.digest).collect::<BTreeSet<_>>(), 16)
}

pub fn drop_test(mut test: IndependentTest, why: &str) -> IndependentTest {
    test.set_result(IndependentResult::Dropped, why);
    test
}

/// The new or edited tests that `name` means: one by its title, or else all of the file that it names.
fn definitions_named<'a>(name: &str, change: &'a SourceChange) -> Vec<(&'a EditedFile, TestDefinition)> {
    let mut all = Vec::new();
    for file in &change.edited {
        let old_tests = file.old.as_ref().map(|old| old.tests()).unwrap_or_default();
        let is_new = |test: &TestDefinition| !old_tests.iter().any(|old| is_the_same(old, test));
        all.extend(file.new.tests().into_iter().filter(is_new).map(|test| (file, test)));
    }
    // A runner puts a case's parameters, or a Go subtest, after the title.
    let without_case = name.split('[').next().unwrap_or(name);
    let is_titled = |test: &TestDefinition| {
        let last_part = name.rsplit(['>', '›']).next().unwrap_or(name).trim();
        name.ends_with(&format!(" {}", test.title))
            || test.is_titled(last_part)
            || without_case.split(['/', ':', '.', ' ']).any(|part| part == test.title)
    };
    // The closest way in which the name fits any test decides.
    let fit = |(file, test): &(&EditedFile, TestDefinition)| {
        let ways = [
            names_definition(without_case, &file.path, &test.title),
            is_titled(test),
            name == file.path || name == split(&file.path).1,
        ];
        ways.iter().position(|fits| *fits)
    };
    let closest = all.iter().filter_map(fit).min();
    all.retain(|test| closest.is_some() && fit(test) == closest);
    all
}

fn is_the_same(one: &TestDefinition, other: &TestDefinition) -> bool {
    one.title == other.title && one.digest == other.digest
}

fn changes_the_product(file: &EditedFile) -> bool {
    !file.product_lines.is_empty() || !file.gaps.is_empty()
}

/// Why a changed file of the copy is not taken, if it is not.
fn objection_to(path: &str, change: &SourceChange) -> Option<String> {
    let source = change.edited.iter().find(|file| file.path == path);
    let is_of_tests = match change.parts[path] {
        FileRole::Manifest => false,
        FileRole::Product => source.is_some_and(|file| file.old.is_some() && !changes_the_product(file)),
        FileRole::Test | FileRole::Support | FileRole::Data => !layout::is_loaded_by_a_runner(path),
    };
    let is_a_file = change.candidate.entries.get(path).is_some_and(|entry| entry.is_file());
    if !is_of_tests || !is_a_file || !is_within(path, &change.base.repository.package) {
        return Some(format!("{path} is not among the project's test files."));
    }
    let extends = |file: &EditedFile| file.old.as_ref().is_some_and(|old| only_adds(old, &file.new));
    if change.base.entries.contains_key(path) && !source.is_some_and(extends) {
        return Some(format!("It overwrites what {path} held."));
    }
    None
}

/// Whether `new` keeps every test of `old` as it was and hides none, and loses no line but an import.
pub fn only_adds(old: &ParsedSource, new: &ParsedSource) -> bool {
    let [old_tests, new_tests] = [old, new].map(ParsedSource::tests);
    let count = |tests: &[TestDefinition], title: &str| tests.iter().filter(|test| test.title == title).count();
    let is_kept = |test: &TestDefinition| {
        new_tests.iter().any(|other| is_the_same(test, other))
            && count(&new_tests, &test.title) == count(&old_tests, &test.title)
    };
    let may_change = |line: &str| {
        let line = line.trim();
        line.is_empty() || line.starts_with("use ") || line.contains("import") || line.contains("require(")
    };
    let [old_lines, new_lines] = [old, new].map(|source| source.text.lines().collect::<Vec<_>>());
    let diff = TextDiff::from_slices(&old_lines, &new_lines);
    let mut lost = diff
        .iter_all_changes()
        .filter(|change| change.tag() == ChangeTag::Delete);
    old_tests.iter().all(is_kept) && lost.all(|line| may_change(line.value()))
}
