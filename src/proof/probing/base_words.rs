//! Tells what the base has to do with the words of a test's input.

use std::collections::BTreeSet;

use anyhow::Result;

use super::new_constants::tokens;
use super::subjects::ProbedTest;
use crate::proof::change::{ChangeSide, SourceChange};
use crate::proof::layout::FileRole;
use crate::proof::syntax::Language;
use crate::proof::syntax::constants::ConstantUse;

const MAX_FILES_READ: usize = 40;

/// The words of a test's input that the base has already.
pub struct BaseWords {
    pub known: BTreeSet<String>,
    pub made_up: BTreeSet<String>,
}

/// Those of `words` that the base's product code spells already, such as the keywords of a language that it parses.
pub fn known_to_the_product(base: &ChangeSide, words: &BTreeSet<&str>) -> Result<BTreeSet<String>> {
    let mut known = BTreeSet::new();
    let files = product_files_with(base, words)?;
    for source in base
        .parse(files.iter().take(MAX_FILES_READ).map(String::as_str))?
        .values()
    {
        let constants = source.constants().into_iter();
        let read = constants.filter(|found| found.usage != ConstantUse::Output);
        known.extend(
            read.flat_map(|found| tokens(&found))
                .filter(|token| words.contains(token.as_str())),
        );
    }
    Ok(known)
}

/// Those of `words` that the tests had made up before the change: the base has them as names in the test's file, and
/// nowhere in its product.
pub fn made_up_by_the_tests(
    change: &SourceChange,
    subject: &ProbedTest,
    words: &BTreeSet<&str>,
) -> Result<BTreeSet<String>> {
    let mut made_up = BTreeSet::new();
    let old = match change.old.get(&subject.file) {
        Some(old) => old,
        None if change.parts.contains_key(&subject.file) => return Ok(made_up),
        None => &subject.source,
    };
    for word in old.own_names().into_iter().map(str::to_lowercase) {
        if words.contains(word.as_str()) && product_files_with(&change.base, &[word.as_str()].into())?.is_empty() {
            made_up.insert(word);
        }
    }
    Ok(made_up)
}

/// The source files of the product that have one of `words`, in any case.
fn product_files_with(base: &ChangeSide, words: &BTreeSet<&str>) -> Result<Vec<String>> {
    if words.is_empty() {
        return Ok(Vec::new());
    }
    let any_case = |word: &&str| {
        word.chars()
            .map(|c| format!("[{c}{}]", c.to_ascii_uppercase()))
            .collect()
    };
    let patterns: Vec<String> = words.iter().map(any_case).collect();
    let mut files = base.grep(&patterns.join("|"))?;
    files.retain(|path| base.part(path) == FileRole::Product && Language::of(path).is_some());
    Ok(files)
}
