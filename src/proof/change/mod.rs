//! A change taken apart into product and tests, and put together again in the ways that a proof needs.

pub(super) mod harness;
mod java_builds;
pub(super) mod java_parents;
mod mentions;
mod shipped_code;
mod side;
pub(super) mod test_aids;
mod test_data;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use similar::{DiffTag, TextDiff};

use super::layout::{self, FileRole};
use super::syntax::examples::has_an_example;
use super::syntax::functions::ProductFunction;
use super::syntax::test_definition::DocumentedExample;
use super::syntax::{Language, ParsedSource, TextSplice};
use crate::git::compose::TreeEdit;
use crate::git::repository::Repository;
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;
pub use side::ChangeSide;

/// A file of source that differs.
pub struct EditedFile {
    pub path: String,
    pub old: Option<Arc<ParsedSource>>,
    pub new: ParsedSource,
    /// The new or changed lines of product code.
    pub product_lines: BTreeSet<usize>,
    /// The new or changed lines of tests.
    pub test_lines: BTreeSet<usize>,
    /// The product lines after which others were removed.
    pub gaps: BTreeSet<usize>,
}

impl EditedFile {
    /// The file's path, and its new text with `splices` made.
    pub fn with(&self, splices: impl IntoIterator<Item = TextSplice>) -> (String, String) {
        (self.path.clone(), self.new.spliced(splices))
    }

    pub fn changes_product_code(&self) -> bool {
        !self.product_lines.is_empty() || !self.gaps.is_empty()
    }

    /// Each function of the product that is new or whose code differs, after its old form.
    pub fn changed_functions(&self) -> Vec<(Option<ProductFunction<'_>>, ProductFunction<'_>)> {
        let mut old_functions = self.old.as_ref().map(|old| old.product_functions()).unwrap_or_default();
        let mut changed = Vec::new();
        for new in self.new.product_functions() {
            let at = old_functions.iter().position(|old| old.is_a_version_of(&new));
            let old = at.map(|at| old_functions.swap_remove(at));
            let has_a_changed_line = self.product_lines.range(new.lines()).next().is_some();
            if has_a_changed_line || old.as_ref().is_some_and(|old| !old.has_the_code_of(&new)) {
                changed.push((old, new));
            }
        }
        changed
    }

    /// The documented examples that are new or edited.
    pub fn changed_examples(&self) -> Vec<DocumentedExample> {
        let old = self.old.as_ref().map(|old| old.documented_examples());
        let mut examples = self.new.documented_examples();
        examples.retain(|new| {
            let is_the_same = |old: &DocumentedExample| old.names == new.names && old.code == new.code;
            !old.iter().flatten().any(is_the_same)
        });
        examples
    }
}

/// The difference between a base and a candidate, with the role of each file in it.
pub struct SourceChange<'a> {
    pub base: ChangeSide<'a>,
    pub candidate: ChangeSide<'a>,
    /// The role of each path that differs.
    pub parts: BTreeMap<String, FileRole>,
    /// The base's form of each of those paths that is source.
    pub old: BTreeMap<String, Arc<ParsedSource>>,
    pub edited: Vec<EditedFile>,
}

impl<'a> SourceChange<'a> {
    pub fn between(repository: &'a Repository, base: &Revision, candidate: &Revision) -> Result<Self> {
        let base = ChangeSide::of(repository, base)?;
        let candidate = ChangeSide::of(repository, candidate)?;
        let paths = base.entries.keys().chain(candidate.entries.keys());
        let paths = paths.filter(|path| base.entries.get(*path) != candidate.entries.get(*path));
        let mut parts: BTreeMap<_, _> = paths.map(|path| (path.clone(), candidate.part(path))).collect();
        shipped_code::find_product(&mut parts, &base, &candidate)?;
        harness::find_support(&mut parts, &candidate)?;
        let moved = repository.renames(&base.revision.tree, &candidate.revision.tree)?;
        let old_sources = base.parse(parts.keys().map(String::as_str))?;
        let old: BTreeMap<_, _> = old_sources
            .into_iter()
            .map(|(path, source)| (path, Arc::new(source)))
            .collect();
        let code = parts
            .iter()
            .filter(|(_, role)| !matches!(role, FileRole::Data | FileRole::Manifest));
        let mut edited = Vec::new();
        for (path, new) in candidate.parse(code.map(|(path, _)| path.as_str()))? {
            let old_path = moved.get(&path).unwrap_or(&path);
            let origin = old.get(old_path).cloned();
            edited.push(compare(parts[&path], origin, new, path));
        }
        let changes_a_function = edited
            .iter()
            .any(|file| file.changes_product_code() && !file.changed_functions().is_empty());
        test_data::find_data_of_tests(&mut parts, [&base, &candidate], changes_a_function)?;
        Ok(SourceChange {
            base,
            candidate,
            parts,
            old,
            edited,
        })
    }

    /// The paths that differ and have this role.
    pub fn paths(&self, role: FileRole) -> impl Iterator<Item = &str> {
        self.parts
            .iter()
            .filter(move |(_, own)| **own == role)
            .map(|(path, _)| path.as_str())
    }

    /// The candidate's tests on the base's product code.
    pub fn before(&self, manifests: ManifestSide) -> Result<Revision> {
        self.base.with(&self.edits_for_new_tests(manifests)?)
    }

    /// The same, with the candidate's documented examples too, if the suite has any `doctests`.
    pub fn before_with_examples(&self, manifests: ManifestSide, doctests: &[TestId]) -> Result<Revision> {
        let mut edits = self.edits_for_new_tests(manifests)?;
        if !doctests.is_empty() {
            self.add_examples(&mut edits, &self.base);
        }
        // Rust does not say which page it has included.
        let is_run = |page: &str| {
            doctests
                .iter()
                .any(|test| test.unit == page || test.is_a_rust_doctest())
        };
        self.add_pages_with_examples(&mut edits, &self.candidate, is_run)?;
        self.base.with(&edits)
    }

    /// The candidate with the base's product code. It keeps its tests, its examples and every file that is not source.
    pub fn with_old_code(&self) -> Result<Revision> {
        let mut edits = self.edits_for_new_tests(ManifestSide::New)?;
        self.add_examples(&mut edits, &self.base);
        for path in self
            .paths(FileRole::Product)
            .filter(|path| Language::of(path).is_none())
        {
            edits.insert(path.to_owned(), self.candidate.edit_for(path));
        }
        self.base.with(&edits)
    }

    fn edits_for_new_tests(&self, manifests: ManifestSide) -> Result<BTreeMap<String, TreeEdit>> {
        let takes = |role| match role {
            FileRole::Manifest => manifests == ManifestSide::New,
            role => role != FileRole::Product,
        };
        let mut edits = self.file_edits(&self.candidate, takes);
        self.add_inline_tests(&mut edits, &self.candidate, &self.base)?;
        Ok(edits)
    }

    /// The base's tests and harness on the candidate's product code.
    pub fn with_old_tests(&self, has_doctests: bool) -> Result<Revision> {
        self.candidate.with(&self.edits_for_old_tests(has_doctests)?)
    }

    pub fn edits_for_old_tests(&self, has_doctests: bool) -> Result<BTreeMap<String, TreeEdit>> {
        let takes = |role| matches!(role, FileRole::Test | FileRole::Support | FileRole::Data);
        let mut edits = self.file_edits(&self.base, takes);
        self.add_inline_tests(&mut edits, &self.base, &self.candidate)?;
        if has_doctests {
            self.add_examples(&mut edits, &self.candidate);
            self.add_pages_with_examples(&mut edits, &self.base, |_| true)?;
        }
        Ok(edits)
    }

    /// Adds the edits that give `target` the documented examples in the other side's source files.
    fn add_examples(&self, edits: &mut BTreeMap<String, TreeEdit>, target: &ChangeSide) {
        let is_for_the_base = target.revision == self.base.revision;
        for file in &self.edited {
            let (Some(old), Some(entry)) = (&file.old, target.entries.get(&file.path)) else {
                continue;
            };
            if self.parts[&file.path] != FileRole::Product {
                continue;
            }
            let (ours, theirs) = if is_for_the_base {
                (&**old, &file.new)
            } else {
                (&file.new, &**old)
            };
            let with_other_tests = match edits.get(&file.path) {
                Some(TreeEdit::Rewrite(_, text)) => ParsedSource::parse(&file.path, text.as_bytes()),
                _ => None,
            };
            let text = with_other_tests.as_ref().unwrap_or(ours).with_examples_of(theirs);
            if text != ours.text {
                edits.insert(file.path.clone(), TreeEdit::Rewrite(entry.clone(), text));
            }
        }
    }

    /// A README can be a crate's documentation, or a file of doctests. This adds the edits that take each such page
    /// from `donor`, of those that `is_wanted` accepts.
    fn add_pages_with_examples(
        &self,
        edits: &mut BTreeMap<String, TreeEdit>,
        donor: &ChangeSide,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let is_a_page = |path: &&str| layout::is_prose(path) || path.ends_with(".txt");
        let pages = self.paths(FileRole::Product).filter(is_a_page);
        for (path, text) in donor.read(pages.filter(|path| is_wanted(path)))? {
            if has_an_example(&String::from_utf8_lossy(&text)) {
                let edit = donor.edit_for(&path);
                edits.insert(path, edit);
            }
        }
        Ok(())
    }

    /// Whether each of the base's documented examples is still somewhere, word for word.
    pub fn keeps_examples(&self) -> bool {
        let kept: BTreeSet<_> = self.edited.iter().flat_map(|file| file.new.examples()).collect();
        let sources = self.paths(FileRole::Product).filter_map(|path| self.old.get(path));
        sources
            .flat_map(|source| source.examples())
            .all(|old| kept.contains(&old))
    }

    /// The candidate, with the base's fixtures, mocks and harness.
    pub fn with_old_support(&self) -> Result<Revision> {
        let mut edits = self.file_edits(&self.base, |role| role == FileRole::Support);
        self.merge_shared_files(&mut edits, Vec::new(), &self.base, &self.candidate)?;
        self.candidate.with(&edits)
    }

    /// The edits that take from `donor` each changed file whose role `takes` accepts.
    fn file_edits(&self, donor: &ChangeSide, takes: impl Fn(FileRole) -> bool) -> BTreeMap<String, TreeEdit> {
        let mut edits = BTreeMap::new();
        for (path, _) in self.parts.iter().filter(|(_, role)| takes(**role)) {
            edits.insert(path.clone(), donor.edit_for(path));
        }
        edits
    }

    /// Adds the edits that give `target` the tests that `donor` has within product files, and its test settings.
    fn add_inline_tests(
        &self,
        edits: &mut BTreeMap<String, TreeEdit>,
        donor: &ChangeSide,
        target: &ChangeSide,
    ) -> Result<()> {
        let sources = self
            .paths(FileRole::Product)
            .filter(|path| layout::may_hold_tests(path))
            .collect();
        self.merge_shared_files(edits, sources, donor, target)
    }

    /// Some files belong in part to the product and in part to the tests. This adds the edits that give `target` the
    /// tests' part from `donor`, in `sources` and in each file with test settings that `edits` does not replace whole.
    fn merge_shared_files(
        &self,
        edits: &mut BTreeMap<String, TreeEdit>,
        sources: Vec<&str>,
        donor: &ChangeSide,
        target: &ChangeSide,
    ) -> Result<()> {
        let changed = self.parts.keys().map(String::as_str);
        let settings = changed.filter(|path| harness::has_test_settings(path) && !edits.contains_key(*path));
        let shared: Vec<_> = sources.into_iter().chain(settings).collect();
        let donated = donor.read(shared.iter().copied())?;
        for (path, ours) in target.read(shared)? {
            let Some(theirs) = donated.get(&path) else { continue };
            let merged = match ParsedSource::parse(&path, &ours) {
                Some(source) => ParsedSource::parse(&path, theirs).map(|theirs| source.with_tests_of(&theirs)),
                None => harness::with_test_settings_of(&path, &ours, theirs),
            };
            if let Some(text) = merged
                && text.as_bytes() != ours
            {
                edits.insert(path.clone(), TreeEdit::Rewrite(target.entries[&path].clone(), text));
            }
        }
        Ok(())
    }
}

/// Which side's manifests a composed revision takes.
#[derive(Clone, Copy, PartialEq)]
pub enum ManifestSide {
    Old,
    New,
}

fn compare(role: FileRole, old: Option<Arc<ParsedSource>>, new: ParsedSource, path: String) -> EditedFile {
    // A change of line endings changes no line.
    let before: Vec<_> = old.as_ref().map_or("", |old| &old.text).lines().collect();
    let after: Vec<_> = new.text.lines().collect();
    let mut added = BTreeSet::new();
    let mut gaps = BTreeSet::new();
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(5))
        .diff_slices(&before, &after);
    for (tag, _, lines) in diff.ops().iter().map(similar::DiffOp::as_tag_tuple) {
        match tag {
            DiffTag::Equal => {}
            DiffTag::Delete => {
                gaps.insert(lines.start);
            }
            DiffTag::Insert | DiffTag::Replace => added.extend(lines.start + 1..=lines.end),
        }
    }
    let line_of = |byte: usize| new.text[..byte].matches('\n').count() + 1;
    let test_regions: Vec<_> = new
        .test_regions()
        .into_iter()
        .map(|region| line_of(region.start)..=line_of(region.end))
        .collect();
    let is_product =
        |line: &usize| role == FileRole::Product && !test_regions.iter().any(|region| region.contains(line));
    let (product_lines, test_lines) = new.code_lines(&added).into_iter().partition(is_product);
    gaps.retain(is_product);
    EditedFile {
        path,
        old,
        new,
        product_lines,
        test_lines,
        gaps,
    }
}
