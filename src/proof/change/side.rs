//! One side of a change: a revision whose files can be read, parsed and rewritten.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::git::compose::{TreeEdit, TreeEntry};
use crate::git::repository::Repository;
use crate::model::ids::Revision;
use crate::proof::layout::{self, FileRole};
use crate::proof::syntax::{Language, ParsedSource};

/// A revision whose files can be read.
#[derive(Clone)]
pub struct ChangeSide<'a> {
    pub repository: &'a Repository,
    pub revision: Revision,
    pub entries: BTreeMap<String, TreeEntry>,
}

impl<'a> ChangeSide<'a> {
    pub fn of(repository: &'a Repository, revision: &Revision) -> Result<Self> {
        Ok(ChangeSide {
            repository,
            revision: revision.clone(),
            entries: repository.entries(&revision.tree)?,
        })
    }

    pub fn part(&self, path: &str) -> FileRole {
        layout::role_in(&self.repository.package, path)
    }

    /// Whether the proof is held to this folder.
    pub fn is_the_package(&self, folder: &str) -> bool {
        self.repository.package == folder
    }

    /// The files that have a line which matches `pattern`.
    pub fn grep(&self, pattern: &str) -> Result<Vec<String>> {
        self.repository.grep(&self.revision.tree, pattern, "*")
    }

    /// The contents of those of `paths` that are files here.
    pub fn read<'p>(&self, paths: impl IntoIterator<Item = &'p str>) -> Result<BTreeMap<String, Vec<u8>>> {
        let found = paths.into_iter().filter_map(|path| self.entries.get_key_value(path));
        let (paths, files): (Vec<_>, Vec<_>) = found.filter(|(_, entry)| entry.is_file()).unzip();
        Ok(paths
            .into_iter()
            .cloned()
            .zip(self.repository.contents(&files)?)
            .collect())
    }

    /// Parses those of `paths` that are source. A file that cannot be parsed is left out.
    pub fn parse<'p>(&self, paths: impl IntoIterator<Item = &'p str>) -> Result<BTreeMap<String, ParsedSource>> {
        let files = self.read(paths.into_iter().filter(|path| Language::of(path).is_some()))?;
        let mut sources = BTreeMap::new();
        for (path, bytes) in files {
            if let Some(source) = ParsedSource::parse(&path, &bytes) {
                sources.insert(path, source);
            }
        }
        Ok(sources)
    }

    /// This revision with new text in some of its files. A path that it does not have is passed over.
    pub fn rewritten(&self, texts: impl IntoIterator<Item = (String, String)>) -> Result<Revision> {
        let mut edits = BTreeMap::new();
        for (path, text) in texts {
            if let Some(entry) = self.entries.get(&path) {
                edits.insert(path, TreeEdit::Rewrite(entry.clone(), text));
            }
        }
        self.with(&edits)
    }

    /// The edit that gives another revision this one's form of `path`.
    pub fn edit_for(&self, path: &str) -> TreeEdit {
        self.entries.get(path).cloned().map_or(TreeEdit::Remove, TreeEdit::Take)
    }

    pub fn with(&self, edits: &BTreeMap<String, TreeEdit>) -> Result<Revision> {
        self.repository.compose(&self.revision, edits)
    }
}
