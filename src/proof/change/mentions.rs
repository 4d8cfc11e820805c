//! Finds out whether the tests of a revision name a file, and whether its product does.

use std::collections::BTreeMap;

use anyhow::Result;

use super::harness;
use super::side::ChangeSide;
use crate::model::scope::{declares_dependencies, is_among, split, upwards};
use crate::proof::layout::{self, FileRole};
use crate::proof::syntax::references::{CodeWithoutComments, is_of_a_word};
use crate::proof::syntax::{Language, ParsedSource};

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// A way in which code names something.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mention {
    /// An identifier, or a file's whole name.
    Word(String),
    /// The last fixed part of a path in a string, such as a folder whose files are listed or named at run time.
    PathPart(String),
    /// An ending such as `.json`, after a name that is made at run time.
    Ending(String),
}

impl Mention {
    fn text(&self) -> &str {
        let (Mention::Word(text) | Mention::PathPart(text) | Mention::Ending(text)) = self;
        text
    }

    fn is_in(&self, code: &str) -> bool {
        code.match_indices(self.text()).any(|(start, found)| {
            let before = &code[..start];
            let after = &code[start + found.len()..];
            match self {
                Mention::Word(_) => !before.ends_with(is_of_a_word) && !after.starts_with(is_of_a_word),
                Mention::PathPart(_) if before.ends_with("go:embed ") => true,
                Mention::PathPart(_) => (before.ends_with(QUOTES) || before.ends_with('/')) && ends_the_path(after),
                Mention::Ending(_) => {
                    (before.ends_with(QUOTES) || before.ends_with(['}', '*']) || before.ends_with("%s"))
                        && after.starts_with(QUOTES)
                }
            }
        })
    }
}

/// Whether the rest of a string adds nothing to a path, or only something that is filled in.
fn ends_the_path(after: &str) -> bool {
    let rest = after.split(QUOTES).next().unwrap_or_default();
    matches!(rest, "" | "/") || rest.starts_with('/') && !rest.contains('\n') && rest.contains(['*', '{', '$', '%'])
}

/// Who names something.
#[derive(Clone, Copy, Default)]
pub struct Mentioners {
    pub tests: bool,
    pub product: bool,
}

/// Searches one revision, and remembers each answer.
pub struct MentionSearch<'a> {
    pub side: &'a ChangeSide<'a>,
    known: BTreeMap<Mention, Mentioners>,
}

impl<'a> MentionSearch<'a> {
    pub fn of(side: &'a ChangeSide<'a>) -> Self {
        MentionSearch {
            side,
            known: BTreeMap::new(),
        }
    }

    pub fn find(&mut self, mention: Mention) -> Result<Mentioners> {
        if let Some(known) = self.known.get(&mention) {
            return Ok(*known);
        }
        let mut found = Mentioners::default();
        for (path, bytes) in self.files_with(mention.text())? {
            let is_of_tests = self.is_of_tests(&path);
            let has_settings = harness::has_test_settings(&path);
            let may_speak_for_tests = is_of_tests || has_settings || layout::may_hold_tests(&path);
            let may_add = !found.tests && may_speak_for_tests || !found.product && !is_of_tests;
            let text = String::from_utf8_lossy(&bytes);
            if !may_add || !mention.is_in(&text) {
                continue;
            }
            let code = match ParsedSource::parse(&path, &bytes) {
                Some(source) => source.code_without_comments(),
                None if has_settings => harness::parted_settings(&path, &text),
                None => CodeWithoutComments {
                    of_product: text.into_owned(),
                    of_tests: String::new(),
                },
            };
            let is_in_the_rest = mention.is_in(&code.of_product);
            found.tests |= mention.is_in(&code.of_tests) || is_in_the_rest && is_of_tests;
            found.product |= is_in_the_rest && !is_of_tests;
        }
        self.known.insert(mention, found);
        Ok(found)
    }

    /// Whether a source file of the product, other than `except`, has `word` and is one that `uses` accepts.
    pub fn product_has(&self, word: &str, except: &str, uses: impl Fn(&str, &ParsedSource) -> bool) -> Result<bool> {
        for (path, bytes) in self.files_with(word)? {
            if path != except
                && !self.is_of_tests(&path)
                && ParsedSource::parse(&path, &bytes).is_some_and(|source| uses(&path, &source))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The files that hold `text` and that could read or load another.
    fn files_with(&self, text: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let pattern = text.replace(|c: char| c.is_ascii_punctuation(), ".");
        let paths = self.side.grep(&pattern)?;
        let could_read = |path: &&str| {
            let is_a_tool = is_among("scripts tools docs .*", path.split_once('/').map_or("", |(top, _)| top));
            !layout::is_prose(path) && (!is_a_tool || self.is_of_tests(path))
        };
        self.side.read(paths.iter().map(String::as_str).filter(could_read))
    }

    /// A manifest speaks for the product, though it may also hold a runner's settings.
    fn is_of_tests(&self, path: &str) -> bool {
        match self.side.part(path) {
            FileRole::Test | FileRole::Data => true,
            FileRole::Support => !declares_dependencies(path),
            FileRole::Product | FileRole::Manifest => false,
        }
    }

    /// Who reads the file of data at `path`, as far as the code says.
    pub fn readers_of(&mut self, path: &str) -> Result<Mentioners> {
        let (folder, name) = split(path);
        let mut readers = self.find(Mention::Word(name.to_owned()))?;
        for above in upwards(folder).filter(|above| !above.is_empty()) {
            let of_folder = self.find(Mention::PathPart(split(above).1.to_owned()))?;
            readers.product |= of_folder.product;
            // A test may name a package for any reason.
            readers.tests |= of_folder.tests && !self.holds_product_code(above);
        }
        if let Some((stem, ending)) = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty())
            && readers.tests
            && !readers.product
        {
            readers.product = self.find(Mention::PathPart(stem.to_owned()))?.product
                || self.find(Mention::Ending(format!(".{ending}")))?.product;
        }
        Ok(readers)
    }

    /// Whether a file lies in a folder of the product's code, or below one, where it is likely to be shipped.
    pub fn lies_among_the_product(&self, path: &str) -> bool {
        upwards(split(path).0).any(|above| !above.is_empty() && self.holds_product_code(above))
    }

    fn holds_product_code(&self, folder: &str) -> bool {
        let is_its_code = |path: &String| {
            split(path).0 == folder && Language::of(path).is_some() && self.side.part(path) == FileRole::Product
        };
        self.side.entries.keys().any(is_its_code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_named_where_any_of_its_files_could_follow() {
        let folder = Mention::PathPart("data".to_owned());
        for code in [
            "Path('data')",
            "f\"./data/{name}.txt\"",
            "//go:embed data",
            "glob('data/*')",
        ] {
            assert!(folder.is_in(code), "{code}");
        }
        for code in ["open('data/rates.txt')", "data = 1", "'metadata'"] {
            assert!(!folder.is_in(code), "{code}");
        }
    }
}
