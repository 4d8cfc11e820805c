//! `missing-test`: a file of the product's with functions, none of which any test names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::Result;

use super::inventory::FilesToScan;
use crate::agents::example_tests::subject_of;
use crate::host::process::cores::on_every_core;
use crate::jobs::fix::rules::class::{RiskClass, protection};
use crate::jobs::fix::rules::finding::{MISSING_TEST, RawScanFinding};
use crate::model::ids::sha256;
use crate::model::scope::{is_among, split};
use crate::proof::layout::{self, FileRole};
use crate::proof::syntax::{Language, ParsedSource};

const NOT_THE_PRODUCT: &str = "examples benches docs scripts migrations third_party .*";
const ENTRY_POINTS: &str =
    "main.rs main.go __main__.py manage.py noxfile.py *.config.js *.config.mjs *.config.ts *.min.js";
/// A test reaches these by the name of their package, which their path need not show.
const ROOTS: [&str; 4] = ["__init__", "lib", "mod", "index"];

/// What is kept of a file once it has been parsed.
struct IdentifiersInFile<'a> {
    path: &'a str,
    content: String,
    /// Every word of a test file, or the names that a file of the product defines.
    names: BTreeSet<String>,
    is_a_test: bool,
}

pub fn check(sources: &FilesToScan) -> Result<Vec<RawScanFinding>> {
    let paths: Vec<_> = sources
        .own
        .iter()
        .filter_map(|path| path.to_str())
        .filter(|path| Language::of(path).is_some())
        .collect();
    let files = on_every_core(&paths, |path| Ok(read(sources, path)))?;
    let mut tests_by_word = BTreeMap::<&str, Vec<&IdentifiersInFile>>::new();
    for test in files.iter().filter(|file| file.is_a_test) {
        for word in &test.names {
            tests_by_word.entry(word).or_default().push(test);
        }
    }
    let is_tested = |file: &&IdentifiersInFile| {
        let mut tests = file
            .names
            .iter()
            .filter_map(|name| tests_by_word.get(name.as_str()))
            .flatten();
        tests.any(|test| reaches(test, file.path))
    };
    let untested = files
        .iter()
        .filter(|file| !file.is_a_test && !is_tested(file))
        .map(|file| RawScanFinding {
            assertion: MISSING_TEST.to_owned(),
            target: Some(file.path.to_owned()),
            message: "No test names anything that it defines".to_owned(),
            content: file.content.clone(),
            ..RawScanFinding::default()
        });
    Ok(untested.collect())
}

/// Parses a test file, or a file of the product that needs a test. Any other file gives `None`.
fn read<'a>(sources: &FilesToScan, path: &'a str) -> Option<IdentifiersInFile<'a>> {
    if !sources.has_file(path) {
        return None;
    }
    let (folder, name) = split(path);
    let role = layout::role_of(path);
    let source = ParsedSource::parse(path, &fs::read(sources.root.join(path)).ok()?)?;
    let content = sha256(source.text.as_bytes());
    let has_tests = !source.tests().is_empty();
    let is_a_test = matches!(role, FileRole::Test | FileRole::Support) && has_tests;
    let is_the_products = role == FileRole::Product
        && RiskClass::of_path(path) == RiskClass::R1
        && protection(path).is_none()
        && !is_among(ENTRY_POINTS, name)
        && !folder
            .split('/')
            .any(|folder_name| is_among(NOT_THE_PRODUCT, folder_name));
    let names = if is_a_test {
        // JavaScript names a module in a string.
        let words = source.text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        words.chain(source.words()).map(str::to_owned).collect()
    } else if is_the_products && !source.functions().is_empty() && !(has_tests && layout::may_hold_tests(path)) {
        source.definitions().into_iter().map(str::to_owned).collect()
    } else {
        return None;
    };
    Some(IdentifiersInFile {
        path,
        content,
        names,
        is_a_test,
    })
}

/// Whether a name in `test` could be one from the file at `path`.
fn reaches(test: &IdentifiersInFile, path: &str) -> bool {
    let language = Language::of(path);
    if Language::of(test.path) != language {
        return false;
    }
    let (folder, name) = split(path);
    let stem = name.split('.').next().unwrap_or(name);
    let is_named = |word: &str| test.names.contains(word) || subject_of(test.path) == Some(word);
    match language {
        Some(Language::Go) => split(test.path).0 == folder,
        // A crate commonly exports from its root what its modules define.
        Some(Language::Rust) => true,
        _ => ROOTS.contains(&stem) || is_named(stem) || (!folder.is_empty() && is_named(split(folder).1)),
    }
}
