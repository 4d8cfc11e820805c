//! Tells the code that a project ships under a name such as `test` from the code that belongs to its own tests.

use std::collections::BTreeMap;

use anyhow::Result;

use super::side::ChangeSide;
use crate::model::scope::{below, declares_dependencies, split, upwards};
use crate::proof::layout::{self, FileRole};
use crate::proof::syntax::Language;
use crate::proof::syntax::edits::{ChangedIdentifiers, TestChecksAndInputs};

/// Moves each changed file to the side that its use shows, where its path alone misleads.
pub fn find_product(roles: &mut BTreeMap<String, FileRole>, base: &ChangeSide, candidate: &ChangeSide) -> Result<()> {
    for (path, role) in roles.iter_mut().filter(|(path, _)| Language::of(path).is_some()) {
        let is_for_certain = layout::is_loaded_by_a_runner(path) || layout::role_in_a_source_set(path).is_some();
        if *role == FileRole::Support && !is_for_certain && is_shipped(path, candidate)? {
            *role = FileRole::Product;
        }
        // Wherever an assertion helper lies, the old tests are tried with its old form.
        if *role == FileRole::Product && layout::is_named_for_tests(path) && loses_an_assertion(path, base, candidate)?
        {
            *role = FileRole::Support;
        }
    }
    Ok(())
}

/// Whether a file lies in a folder named `test` within the product, which holds no tests or which the product imports.
fn is_shipped(path: &str, side: &ChangeSide) -> Result<bool> {
    let Some(folder) = upwards(split(path).0).find(|folder| split(folder).1 == "test") else {
        return Ok(false);
    };
    let (parent, _) = split(folder);
    let is_at_a_top = parent.is_empty()
        || side.is_the_package(parent)
        || side
            .entries
            .keys()
            .any(|other| split(other).0 == parent && declares_dependencies(other));
    let without_the_folder = format!("{parent}/{}", below(folder, path).unwrap_or(path));
    if is_at_a_top || side.part(&without_the_folder) != FileRole::Product {
        return Ok(false);
    }
    let inside: Vec<_> = side
        .entries
        .keys()
        .map(String::as_str)
        .filter(|other| below(folder, other).is_some())
        .collect();
    let has_tests = inside.iter().any(|other| side.part(other) == FileRole::Test)
        || side.parse(inside)?.values().any(|source| !source.tests().is_empty());
    if !has_tests {
        return Ok(true);
    }
    let module = path.rsplit_once('.').map_or(path, |(stem, _)| split(stem).1);
    let importers = side.grep(&format!(
        "(import|from|require|use|mod).*test([./:]+{module}|.* import .*{module})"
    ))?;
    Ok(importers
        .iter()
        .any(|importer| Language::of(importer).is_some() && side.part(importer) == FileRole::Product))
}

fn loses_an_assertion(path: &str, base: &ChangeSide, candidate: &ChangeSide) -> Result<bool> {
    let old = shape_around_tests(path, base)?;
    let new = shape_around_tests(path, candidate)?;
    Ok(!old.lost_assertions(&new).is_empty())
}

fn shape_around_tests(path: &str, side: &ChangeSide) -> Result<TestChecksAndInputs> {
    let Some(source) = side.parse([path])?.remove(path) else {
        return Ok(TestChecksAndInputs::default());
    };
    Ok(source.shape(&source.ranges_around_tests(), &ChangedIdentifiers::default()))
}
