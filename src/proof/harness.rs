//! The parts of a test harness that a file's path does not show.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::change::ChangeSide;
use super::layout::{FileRole, is_among};
use super::syntax::Language;
use crate::model::scope::split;

const BUILDS: [&str; 5] = ["build", "compile", "gen", "prepare", "bundle"];

/// Moves the changed files that only tests load to the tests' side.
pub fn find_support(parts: &mut BTreeMap<String, FileRole>, candidate: &ChangeSide) -> Result<()> {
    let setups = setup_files(candidate)?;
    let modules: Vec<_> = parts.keys().flat_map(|path| rust_modules(path)).flat_map(|(parents, _)| parents).collect();
    let targets = if modules.is_empty() { Vec::new() } else { test_targets(candidate)? };
    let parents = candidate.parse(modules.iter().map(String::as_str).collect::<BTreeSet<_>>())?;
    for (path, part) in parts.iter_mut().filter(|(_, part)| matches!(part, FileRole::Product | FileRole::Test)) {
        let stem = path.rsplit_once('.').map_or(&path[..], |(stem, _)| stem);
        let is_a_setup =
            Language::of(path) == Some(Language::JavaScript) && setups.iter().any(|it| it == path || it == stem);
        let is_gated = |(files, name): ([String; 4], &str)| {
            files.iter().filter_map(|file| parents.get(file)).any(|parent| parent.declares_for_tests(name))
        };
        if is_a_setup || *part == FileRole::Product && rust_modules(path).any(is_gated) {
            *part = FileRole::Support;
        } else if targets.contains(path) {
            *part = FileRole::Test;
        }
    }
    Ok(())
}

/// The module that a Rust file is, and each that it is within, with the files that could declare it.
fn rust_modules(path: &str) -> impl Iterator<Item = ([String; 4], &str)> {
    let own = path.strip_suffix(".rs").map(|module| module.trim_end_matches("/mod"));
    let all = std::iter::successors(own.map(split), |(folder, _)| Some(split(folder)).filter(|_| !folder.is_empty()));
    all.map(|(folder, name)| {
        ([".rs", "/mod.rs", "/lib.rs", "/main.rs"].map(|ending| format!("{folder}{ending}")), name)
    })
}

/// The files that a `[[test]]` table names, wherever they are.
fn test_targets(side: &ChangeSide) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (path, text) in
        side.read(side.entries.keys().map(String::as_str).filter(|path| split(path).1 == "Cargo.toml"))?
    {
        let manifest: Value = toml::from_slice(&text).unwrap_or_default();
        let files = manifest["test"].as_array().into_iter().flatten().filter_map(|target| target["path"].as_str());
        found.extend(
            files.map(|file| format!("{}{}", path.trim_end_matches("Cargo.toml"), file.trim_start_matches("./"))),
        );
    }
    Ok(found)
}

/// What the configuration of Vitest or Jest has it run ahead of each test file.
fn setup_files(side: &ChangeSide) -> Result<Vec<String>> {
    let is_settings =
        |path: &&String| ["vite", "jest.config", "package.json"].iter().any(|name| split(path).1.starts_with(name));
    let mut found = Vec::new();
    for (path, text) in side.read(side.entries.keys().filter(is_settings).map(String::as_str))? {
        let (folder, text) = (&path[..path.rfind('/').map_or(0, |slash| slash + 1)], String::from_utf8_lossy(&text));
        for rest in text.split("setupFiles").skip(1).filter_map(|rest| rest.split_once(':')?.1.split([']', '}']).next())
        {
            let names = rest.split(['"', '\'']).skip(1).step_by(2);
            found.extend(
                names.map(|name| format!("{folder}{}", name.trim_start_matches("<rootDir>/").trim_start_matches("./"))),
            );
        }
    }
    Ok(found)
}

/// Whether a file says how the tests run, among other things.
pub fn has_test_settings(path: &str) -> bool {
    is_among("package.json Cargo.toml", split(path).1) || is_a_makefile(path)
}

fn is_a_makefile(path: &str) -> bool {
    is_among("Makefile makefile GNUmakefile justfile Justfile", split(path).1)
}

/// `ours`, with what `theirs` says of which tests there are and how they run. `None` if the two agree on that.
pub fn with_test_settings_of(path: &str, ours: &[u8], theirs: &[u8]) -> Option<String> {
    if is_a_makefile(path) {
        return Some(with_test_rules_of(str::from_utf8(ours).ok()?, str::from_utf8(theirs).ok()?));
    }
    let is_cargos = split(path).1 == "Cargo.toml";
    let read = |bytes| if is_cargos { toml::from_slice(bytes).ok() } else { serde_json::from_slice(bytes).ok() };
    let [mut ours, theirs]: [Value; 2] = [read(ours)?, read(theirs)?];
    let settings = ["/jest", "/test", "/package/autotests", "/lib/test", "/lib/doctest", "/lib/harness"];
    let scripts = theirs["scripts"].as_object().into_iter().flatten().map(|(name, _)| name);
    // How the product is built goes with the product.
    let scripts = scripts.filter(|name| !name.contains(['/', '~']) && !BUILDS.iter().any(|word| name.contains(word)));
    let settings = settings.map(str::to_owned).into_iter().chain(scripts.map(|name| format!("/scripts/{name}")));
    let differing: Vec<_> = settings.filter(|it| ours.pointer(it) != theirs.pointer(it)).collect();
    for pointer in &differing {
        let (table, key) = split(pointer);
        let Some(table) = ours.pointer_mut(table).and_then(Value::as_object_mut) else { continue };
        table.remove(key);
        table.extend(theirs.pointer(pointer).map(|value| (key.to_owned(), value.clone())));
    }
    differing.first()?;
    if is_cargos { toml::to_string(&ours).ok() } else { Some(ours.to_string()) }
}

/// One Makefile, with the other's rules for testing and checking.
fn with_test_rules_of(ours: &str, theirs: &str) -> String {
    /// Each line with the indented lines below it, and its target if it is such a rule.
    fn paragraphs(text: &str) -> Vec<(Option<&str>, String)> {
        let mut found = Vec::<(Option<&str>, String)>::new();
        for line in text.lines() {
            match found.last_mut().filter(|_| line.starts_with(['\t', ' '])) {
                Some((_, paragraph)) => paragraph.extend([line, "\n"]),
                None => {
                    let target =
                        line.split_once(':').filter(|(_, rest)| !rest.starts_with('=')).map(|(target, _)| target);
                    let is_of_tests = |target: &&str| is_among("test* *test *tests check* *check lint* e2e*", target);
                    found.push((target.filter(is_of_tests), format!("{line}\n")));
                }
            }
        }
        found
    }
    let (own, others) = (paragraphs(ours), paragraphs(theirs));
    let rules = |all: &[(Option<&str>, String)]| {
        all.iter().filter(|(target, _)| target.is_some()).map(|(_, text)| text.clone()).collect::<Vec<_>>()
    };
    if rules(&own) == rules(&others) {
        return ours.to_owned();
    }
    let is_replaced = |target: &Option<&str>| target.is_some() && others.iter().any(|(other, _)| other == target);
    let kept = own.iter().filter(|(target, _)| !is_replaced(target)).map(|(_, text)| text.clone());
    kept.chain(rules(&others)).collect()
}
