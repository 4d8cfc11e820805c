//! Which of a project's Java test files extend which, since a class also runs the tests that it inherits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::side::ChangeSide;
use crate::model::scope::split;
use crate::proof::layout::FileRole;
use crate::proof::syntax::references::words_in;

/// The test files that each test file extends or implements directly.
#[derive(Default)]
pub struct JavaTestParents(BTreeMap<String, BTreeSet<String>>);

impl JavaTestParents {
    /// A parent is known by its simple name, so each test file of that name is taken for it.
    pub fn of(side: &ChangeSide) -> Result<JavaTestParents> {
        static PARENTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(?:extends|implements)\s([\w\s.,<>?\[\]]+)\{").expect("the pattern is valid")
        });
        let mut by_class = BTreeMap::<&str, Vec<&str>>::new();
        for path in side.entries.keys() {
            if let Some(class) = split(path).1.strip_suffix(".java")
                && matches!(side.part(path), FileRole::Test | FileRole::Support)
            {
                by_class.entry(class).or_default().push(path);
            }
        }
        let mut parents = JavaTestParents::default();
        if by_class.is_empty() {
            return Ok(parents);
        }
        for (path, bytes) in side.read(by_class.values().flatten().copied())? {
            let text = String::from_utf8_lossy(&bytes);
            let names = PARENTS.find_iter(&text).flat_map(|list| words_in(list.as_str()));
            let files = names.filter_map(|name| by_class.get(name)).flatten();
            parents.0.insert(path, files.map(ToString::to_string).collect());
        }
        Ok(parents)
    }

    /// Adds to `homes` each file that one of them inherits from, however far up.
    pub fn add_ancestors(&self, homes: &mut Vec<String>) {
        let mut done = 0;
        while let Some(home) = homes.get(done) {
            for parent in self.0.get(home).into_iter().flatten() {
                if !homes.contains(parent) {
                    homes.push(parent.clone());
                }
            }
            done += 1;
        }
    }
}
