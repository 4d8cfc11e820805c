//! Finds the changed code and data outside the test folders that may be there only for the tests.
//!
//! A library's public module is also imported by tests alone, so nothing here changes sides. It is only suspected, and a
//! run of the old tests with its old form decides.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::mentions::{Mention, MentionSearch};
use super::test_data::{MAX_FILES, data_files, is_a_runners_snapshot, is_named_as_an_expectation};
use super::{EditedFile, SourceChange};
use crate::git::compose::TreeEdit;
use crate::model::scope::{is_among, split};
use crate::proof::layout::{self, FileRole};
use crate::proof::syntax::edits::ChangedIdentifiers;
use crate::proof::syntax::functions::ProductFunction;
use crate::proof::syntax::{Language, ParsedSource};

const TEST_LIBRARIES: &str =
    "pytest unittest assert testing testify vitest chai jest expect junit testng assertj hamcrest";
/// The names of functions that fail a test.
const ASSERTING_FUNCTIONS: &str = "assert* Assert* expect* Expect*";
/// The names of functions that may fail a test, or may be the product's.
const CHECKING_FUNCTIONS: &str = "check* Check* verify* Verify* must* Must*";

/// Changed code or data that may be there only for the tests.
pub struct SuspectedTestAid {
    pub paths: Vec<String>,
    pub kind: TestAidKind,
    /// The edits that give the candidate its old form.
    pub old_form: BTreeMap<String, TreeEdit>,
    /// The edits that give the base its new form.
    pub new_form: BTreeMap<String, TreeEdit>,
}

/// What a suspected aid is, which decides how much its old form has to show.
#[derive(Clone, Copy, PartialEq)]
pub enum TestAidKind {
    /// Data, or a module that has no functions.
    Values,
    /// Functions that use nothing of the product, and so need no edit when it changes.
    Independent,
    /// Functions that assert and that may call the product.
    Asserting,
}

impl SourceChange<'_> {
    /// What the change edits, still counts as product, and may be an aid of the old tests. `is_allowed` tells the files
    /// that a person has let it change.
    pub fn suspected_test_aids(&self, is_allowed: impl Fn(&str) -> bool) -> Result<Vec<SuspectedTestAid>> {
        let mut search = MentionSearch::of(&self.base);
        let mut values = Vec::new();
        let mut asserting = Vec::new();
        let mut suspects = Vec::new();
        let is_at_stake = |path: &str| self.base.entries.contains_key(path) && !is_allowed(path);
        for path in data_files(&self.parts).into_iter().filter(|path| is_at_stake(path)) {
            if self.only_adds_prose(path)? {
                continue;
            }
            let readers = search.readers_of(path)?;
            if (is_named_as_an_expectation(path) || readers.tests) && !readers.product {
                values.push(path);
            }
        }
        let sources = self.edited.iter().filter(|file| file.changes_product_code());
        for file in sources.filter(|file| is_at_stake(&file.path)).take(MAX_FILES) {
            let Some(old) = &file.old else { continue };
            match self.kind_of_aid(file, old) {
                Some(kind) if is_only_for_tests(&mut search, &file.path, old)? => match kind {
                    TestAidKind::Values => values.push(&file.path),
                    TestAidKind::Asserting => asserting.push(file.path.as_str()),
                    TestAidKind::Independent => suspects.push(self.whole_files(&[&file.path], kind)),
                },
                _ => {}
            }
            suspects.extend(self.asserting_functions(&mut search, file, old)?);
        }
        // Two files may each be enough to let a test pass, and one file may be the product, so both ways are tried.
        for (paths, kind) in [(asserting, TestAidKind::Asserting), (values, TestAidKind::Values)] {
            if paths.len() > 1 {
                suspects.extend(paths.iter().map(|path| self.whole_files(&[path], kind)));
            }
            if !paths.is_empty() {
                suspects.insert(0, self.whole_files(&paths, kind));
            }
        }
        // With the old form of the whole change, the candidate is the base.
        let product: Vec<_> = self.paths(FileRole::Product).collect();
        suspects.retain(|suspect| {
            let stays_new = |path: &&str| !matches!(suspect.old_form.get(*path), Some(TreeEdit::Take(_)));
            product
                .iter()
                .copied()
                .filter(stays_new)
                .any(|path| !layout::is_prose(path))
        });
        Ok(suspects)
    }

    /// A test may demand that a page lists each option or release, and a page that only grows has weakened nothing.
    fn only_adds_prose(&self, path: &str) -> Result<bool> {
        if !layout::is_prose(path) || is_named_as_an_expectation(path) {
            return Ok(false);
        }
        let old = self.base.read([path])?.remove(path).unwrap_or_default();
        let new = self.candidate.read([path])?.remove(path).unwrap_or_default();
        let kept: BTreeSet<_> = new.split(|byte| *byte == b'\n').collect();
        Ok(old.split(|byte| *byte == b'\n').all(|line| kept.contains(line)))
    }

    /// What kind of aid a source file would be, by its text alone.
    fn kind_of_aid(&self, file: &EditedFile, old: &ParsedSource) -> Option<TestAidKind> {
        let path = file.path.as_str();
        let functions = old.product_functions();
        let imported = old.imported_words();
        let others = || {
            let paths = self.base.entries.keys().map(String::as_str);
            paths.filter(|other| *other != path && Language::of(other) == Some(old.language))
        };
        let modules: BTreeSet<_> = others().map(module_name).chain(["crate", "super"]).collect();
        let shares_a_package = old.language == Language::Go
            && others().any(|other| split(other).0 == split(path).0 && self.base.part(other) == FileRole::Product);
        let is_an_entry = is_among("__init__.py index.* lib.rs main.*", split(path).1) || path.contains("version");
        let is_independent = !is_an_entry && !imported.iter().any(|word| modules.contains(word));
        if functions.is_empty() {
            return (is_independent || is_named_as_an_expectation(path)).then_some(TestAidKind::Values);
        }
        if is_independent && !shares_a_package {
            return Some(TestAidKind::Independent);
        }
        let is_a_check = |function: &ProductFunction| {
            is_among(ASSERTING_FUNCTIONS, function.name) || is_among(CHECKING_FUNCTIONS, function.name)
        };
        let asserts = layout::is_named_for_tests(path)
            || imported.iter().any(|word| is_among(TEST_LIBRARIES, word))
            || functions.iter().any(is_a_check)
            || loses_an_assertion(old, &file.new);
        asserts.then_some(TestAidKind::Asserting)
    }

    fn whole_files(&self, paths: &[&str], kind: TestAidKind) -> SuspectedTestAid {
        let [old_form, new_form] = [&self.base, &self.candidate].map(|donor| {
            let edits = paths.iter().map(|path| (path.to_string(), donor.edit_for(path)));
            edits.collect()
        });
        SuspectedTestAid {
            paths: paths.iter().map(ToString::to_string).collect(),
            kind,
            old_form,
            new_form,
        }
    }

    /// The edited functions of a product file that are named as assertions, and that nothing in the product calls.
    fn asserting_functions(
        &self,
        search: &mut MentionSearch,
        file: &EditedFile,
        old: &ParsedSource,
    ) -> Result<Option<SuspectedTestAid>> {
        let mut to_old = Vec::new();
        let mut to_new = Vec::new();
        for (before, after) in file.changed_functions() {
            let Some(before) = before else { continue };
            let name = before.name;
            if !is_among(ASSERTING_FUNCTIONS, name) && !before.parameters().contains("testing . T") {
                continue;
            }
            let calls_in = |source: &ParsedSource| {
                let code = source.code_without_comments().of_product;
                code.matches(&format!("{name}(")).count()
            };
            // Its own definition may look like a call.
            let is_called =
                calls_in(old) > 1 || search.product_has(name, &file.path, |_, other| calls_in(other) > 0)?;
            if !is_called && search.find(Mention::Word(name.to_owned()))?.tests {
                to_old.extend(after.with_body_of(&before));
                to_new.extend(before.with_body_of(&after));
            }
        }
        if to_old.is_empty() {
            return Ok(None);
        }
        let rewrite = |text| {
            let entry = self.candidate.entries[&file.path].clone();
            BTreeMap::from([(file.path.clone(), TreeEdit::Rewrite(entry, text))])
        };
        Ok(Some(SuspectedTestAid {
            paths: vec![file.path.clone()],
            kind: TestAidKind::Asserting,
            old_form: rewrite(file.new.spliced(to_old)),
            new_form: rewrite(old.spliced(to_new)),
        }))
    }
}

/// Whether tests use the source file at `path`, and no other file of the product does.
fn is_only_for_tests(search: &mut MentionSearch, path: &str, source: &ParsedSource) -> Result<bool> {
    let module = module_name(path);
    let mut is_used_by_tests = is_a_runners_snapshot(path) || search.find(Mention::Word(module.to_owned()))?.tests;
    if source.language == Language::Go {
        // The files of a package use each other's names with no import.
        let functions = source.product_functions();
        let mut names = source.names_bound_on(&source.lines_of_code());
        names.extend(functions.iter().map(|function| function.name));
        let folder = split(path).0;
        for name in names.into_iter().filter(|name| !name.is_empty()).take(MAX_FILES) {
            let uses = |other: &str, its: &ParsedSource| split(other).0 == folder && its.words().contains(name);
            if search.product_has(name, path, uses)? {
                return Ok(false);
            }
            is_used_by_tests = is_used_by_tests || search.find(Mention::Word(name.to_owned()))?.tests;
        }
    }
    let imports_it = |_: &str, other: &ParsedSource| other.imported_words().contains(&module);
    Ok(is_used_by_tests && (module.is_empty() || !search.product_has(module, path, imports_it)?))
}

/// The name by which a source file is imported. It is empty for the Go package at the top.
fn module_name(path: &str) -> &str {
    let (folder, name) = split(path);
    let stem = name.split('.').next().unwrap_or(name);
    if name.ends_with(".go") || ["__init__", "index", "mod", "lib"].contains(&stem) {
        split(folder.trim_end_matches("/src")).1
    } else {
        stem
    }
}

/// Whether the product code of `new` lacks a statement with the word `assert` in it that `old` has.
fn loses_an_assertion(old: &ParsedSource, new: &ParsedSource) -> bool {
    let [old, new] = [old, new].map(|source| {
        let bodies: Vec<_> = source.product_functions().iter().map(ProductFunction::range).collect();
        source.shape(&bodies, &ChangedIdentifiers::default())
    });
    let lost = old.lost_assertions(&new);
    lost.iter().any(|assertion| assertion.text.contains("assert"))
}
