//! A change taken apart into product and tests, and put together again in the ways that a proof needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use similar::{DiffTag, TextDiff};

use super::layout::{self, FileRole};
use super::syntax::examples::has_an_example;
use super::syntax::{Language, ParsedSource, Splice};
use super::{harness, shipped_code};
use crate::git::compose::{TreeEdit, TreeEntry};
use crate::git::repository::Repository;
use crate::model::ids::Revision;

/// A revision whose files can be read.
#[derive(Clone)]
pub struct ChangeSide<'a> {
    pub repository: &'a Repository,
    pub revision: Revision,
    pub entries: BTreeMap<String, TreeEntry>,
}

impl<'a> ChangeSide<'a> {
    pub fn of(repository: &'a Repository, revision: &Revision) -> Result<Self> {
        Ok(ChangeSide { repository, revision: revision.clone(), entries: repository.entries(&revision.tree)? })
    }

    pub fn part(&self, path: &str) -> FileRole {
        layout::part_in(&self.repository.package, path)
    }

    /// Whether the proof is held to this folder.
    pub fn is_the_package(&self, folder: &str) -> bool {
        self.repository.package == folder
    }

    /// The files that have a line which matches `pattern`.
    pub fn grep(&self, pattern: &str) -> Result<Vec<String>> {
        self.repository.grep(&self.revision.tree, pattern, "*")
    }

    /// Those of `paths` that are files here.
    pub fn read<'p>(&self, paths: impl IntoIterator<Item = &'p str>) -> Result<BTreeMap<String, Vec<u8>>> {
        let found = paths.into_iter().filter_map(|path| self.entries.get_key_value(path));
        let (paths, files): (Vec<_>, Vec<_>) = found.filter(|(_, entry)| entry.is_file()).unzip();
        Ok(paths.into_iter().cloned().zip(self.repository.contents(&files)?).collect())
    }

    pub fn parse<'p>(&self, paths: impl IntoIterator<Item = &'p str>) -> Result<BTreeMap<String, ParsedSource>> {
        let files = self.read(paths.into_iter().filter(|path| Language::of(path).is_some()))?;
        Ok(files
            .into_iter()
            .filter_map(|(path, bytes)| ParsedSource::parse(&path, &bytes).map(|source| (path, source)))
            .collect())
    }

    pub fn rewritten(&self, texts: impl IntoIterator<Item = (String, String)>) -> Result<Revision> {
        let edit = |(path, text): (String, String)| {
            Some((path.clone(), TreeEdit::Rewrite(self.entries.get(&path)?.clone(), text)))
        };
        self.with(&texts.into_iter().filter_map(edit).collect())
    }

    pub fn with(&self, edits: &BTreeMap<String, TreeEdit>) -> Result<Revision> {
        self.repository.compose(&self.revision, edits)
    }
}

/// A file of source that differs.
pub struct EditedFile {
    pub path: String,
    pub old: Option<Arc<ParsedSource>>,
    pub new: ParsedSource,
    /// The new or changed lines of product code, and of tests.
    pub product_lines: BTreeSet<usize>,
    pub test_lines: BTreeSet<usize>,
    /// The product lines after which others were removed.
    pub gaps: BTreeSet<usize>,
}

impl EditedFile {
    pub fn with(&self, splices: impl IntoIterator<Item = Splice>) -> (String, String) {
        (self.path.clone(), self.new.spliced(splices))
    }
}

pub struct Change<'a> {
    pub base: ChangeSide<'a>,
    pub candidate: ChangeSide<'a>,
    /// Each path that differs.
    pub parts: BTreeMap<String, FileRole>,
    /// Those of them that are source in the base.
    pub old: BTreeMap<String, Arc<ParsedSource>>,
    pub edited: Vec<EditedFile>,
}

impl<'a> Change<'a> {
    pub fn between(repository: &'a Repository, base: &Revision, candidate: &Revision) -> Result<Self> {
        let (base, candidate) = (ChangeSide::of(repository, base)?, ChangeSide::of(repository, candidate)?);
        let paths = base.entries.keys().chain(candidate.entries.keys());
        let paths = paths.filter(|path| base.entries.get(*path) != candidate.entries.get(*path));
        let mut parts: BTreeMap<_, _> = paths.map(|path| (path.clone(), candidate.part(path))).collect();
        shipped_code::find_product(&mut parts, &base, &candidate)?;
        harness::find_support(&mut parts, &candidate)?;
        let moved = repository.renames(&base.revision.tree, &candidate.revision.tree)?;
        let old = base.parse(parts.keys().map(String::as_str))?.into_iter().map(|(path, old)| (path, Arc::new(old)));
        let old: BTreeMap<_, _> = old.collect();
        let origin = |path: &String| old.get(moved.get(path).unwrap_or(path)).cloned();
        let code = parts.iter().filter(|(_, part)| !matches!(part, FileRole::Data | FileRole::Manifest));
        let new = candidate.parse(code.map(|(path, _)| path.as_str()))?;
        let edited = new.into_iter().map(|(path, new)| compare(parts[&path], origin(&path), new, path)).collect();
        Ok(Change { base, candidate, parts, old, edited })
    }

    pub fn paths(&self, part: FileRole) -> impl Iterator<Item = &str> {
        self.parts.iter().filter(move |(_, own)| **own == part).map(|(path, _)| path.as_str())
    }

    /// The candidate's tests on the base's product code.
    pub fn before(&self, manifests: Manifests) -> Result<Revision> {
        let takes = |part| match part {
            FileRole::Manifest => manifests == Manifests::New,
            part => part != FileRole::Product,
        };
        self.base.with(&self.edits(&self.candidate, &self.base, takes, true)?)
    }

    /// The base's tests and harness on the candidate's product code.
    pub fn with_old_tests(&self, has_doctests: bool) -> Result<Revision> {
        self.candidate.with(&self.edits_for_old_tests(has_doctests)?)
    }

    pub fn edits_for_old_tests(&self, has_doctests: bool) -> Result<BTreeMap<String, TreeEdit>> {
        let takes = |part| matches!(part, FileRole::Test | FileRole::Support | FileRole::Data);
        let mut edits = self.edits(&self.base, &self.candidate, takes, true)?;
        for file in self.edited.iter().filter(|file| has_doctests && self.parts[&file.path] == FileRole::Product) {
            let Some(old) = &file.old else { continue };
            let laid = match edits.get(&file.path) {
                Some(TreeEdit::Rewrite(_, text)) => ParsedSource::parse(&file.path, text.as_bytes()),
                _ => None,
            };
            let text = laid.as_ref().unwrap_or(&file.new).with_examples_of(old);
            if text != file.new.text {
                edits.insert(file.path.clone(), TreeEdit::Rewrite(self.candidate.entries[&file.path].clone(), text));
            }
        }
        // A README can be a crate's documentation, or a file of doctests.
        let pages =
            self.base.read(self.paths(FileRole::Product).filter(|path| has_doctests && layout::is_prose(path)))?;
        for (path, _) in pages.iter().filter(|(_, text)| has_an_example(&String::from_utf8_lossy(text))) {
            edits.insert(path.clone(), TreeEdit::Take(self.base.entries[path].clone()));
        }
        Ok(edits)
    }

    /// Whether each of the base's documented examples is still somewhere, word for word.
    pub fn keeps_examples(&self) -> bool {
        let kept: BTreeSet<_> = self.edited.iter().flat_map(|file| file.new.examples()).collect();
        let sources = self.paths(FileRole::Product).filter_map(|path| self.old.get(path));
        sources.flat_map(|source| source.examples()).all(|old| kept.contains(&old))
    }

    /// The candidate, with the base's fixtures, mocks and harness.
    pub fn with_old_support(&self) -> Result<Revision> {
        self.candidate.with(&self.edits(&self.base, &self.candidate, |part| part == FileRole::Support, false)?)
    }

    /// What gives `under` those files of `over` that `takes` chooses.
    fn edits(
        &self,
        over: &ChangeSide,
        under: &ChangeSide,
        takes: impl Fn(FileRole) -> bool,
        takes_inline_tests: bool,
    ) -> Result<BTreeMap<String, TreeEdit>> {
        let mut edits = BTreeMap::new();
        for (path, _) in self.parts.iter().filter(|(_, part)| takes(**part)) {
            edits.insert(path.clone(), over.entries.get(path).cloned().map_or(TreeEdit::Remove, TreeEdit::Take));
        }
        let mixed = self.paths(FileRole::Product).filter(|path| takes_inline_tests && layout::may_hold_tests(path));
        let packages = self
            .parts
            .keys()
            .map(String::as_str)
            .filter(|path| harness::has_test_settings(path) && !edits.contains_key(*path));
        let shared: Vec<_> = mixed.chain(packages).collect();
        let theirs = over.read(shared.iter().copied())?;
        for (path, ours) in under.read(shared)? {
            let merged = theirs.get(&path).and_then(|theirs| match ParsedSource::parse(&path, &ours) {
                Some(ours) => Some(ours.with_tests_of(&ParsedSource::parse(&path, theirs)?)),
                None => harness::with_test_settings_of(&path, &ours, theirs),
            });
            if let Some(text) = merged.filter(|text| text.as_bytes() != ours) {
                edits.insert(path.clone(), TreeEdit::Rewrite(under.entries[&path].clone(), text));
            }
        }
        Ok(edits)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manifests {
    Old,
    New,
}

fn compare(part: FileRole, old: Option<Arc<ParsedSource>>, new: ParsedSource, path: String) -> EditedFile {
    // A change of line endings changes no line.
    let [before, after] =
        [old.as_ref().map_or("", |old| &old.text), &new.text].map(|text| text.lines().collect::<Vec<_>>());
    let (mut added, mut gaps) = (BTreeSet::new(), BTreeSet::new());
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(5)).diff_slices(&before, &after);
    for (tag, _, lines) in diff.ops().iter().map(similar::DiffOp::as_tag_tuple) {
        match tag {
            DiffTag::Equal => {}
            DiffTag::Delete => gaps.extend([lines.start]),
            _ => added.extend(lines.start + 1..=lines.end),
        }
    }
    let line_of = |byte: usize| new.text[..byte].matches('\n').count() + 1;
    let regions: Vec<_> =
        new.test_regions().into_iter().map(|region| line_of(region.start)..=line_of(region.end)).collect();
    let is_product = |line: &usize| part == FileRole::Product && !regions.iter().any(|region| region.contains(line));
    let (product_lines, test_lines) = new.code_lines(&added).into_iter().partition(is_product);
    gaps.retain(is_product);
    EditedFile { path, old, new, product_lines, test_lines, gaps }
}
