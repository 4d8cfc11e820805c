//! The parts of a test harness that a file's path does not show.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::java_builds;
use super::side::ChangeSide;
use crate::model::scope::{is_among, split};
use crate::proof::layout::FileRole;
use crate::proof::makefile;
use crate::proof::syntax::Language;
use crate::proof::syntax::references::CodeWithoutComments;

/// A script with one of these in its name builds the product.
const BUILDS: [&str; 5] = ["build", "compile", "gen", "prepare", "bundle"];
/// The rules of `just` are laid out like those of `make`.
const JUSTFILES: [&str; 2] = ["justfile", "Justfile"];

/// Moves the changed files that only tests load to the tests' side.
pub fn find_support(roles: &mut BTreeMap<String, FileRole>, candidate: &ChangeSide) -> Result<()> {
    let setups = setup_files(candidate)?;
    let modules = roles.keys().flat_map(|path| rust_modules(path));
    let parent_paths: BTreeSet<_> = modules.flat_map(|module| module.possible_parents).collect();
    let targets = if parent_paths.is_empty() {
        Vec::new()
    } else {
        test_targets(candidate)?
    };
    let parents = candidate.parse(parent_paths.iter().map(String::as_str))?;
    let is_only_for_tests = |module: RustModule| {
        let mut declarers = module.possible_parents.iter().filter_map(|file| parents.get(file));
        declarers.any(|parent| parent.declares_for_tests(module.name))
    };
    for (path, role) in roles
        .iter_mut()
        .filter(|(_, role)| matches!(role, FileRole::Product | FileRole::Test))
    {
        let stem = path.rsplit_once('.').map_or(&path[..], |(stem, _)| stem);
        let is_a_setup = Language::of(path) == Some(Language::JavaScript)
            && setups.iter().any(|setup| setup == path || setup == stem);
        if is_a_setup || *role == FileRole::Product && rust_modules(path).into_iter().any(is_only_for_tests) {
            *role = FileRole::Support;
        } else if targets.contains(path) {
            *role = FileRole::Test;
        }
    }
    Ok(())
}

/// A Rust module, as the path of a file shows it.
struct RustModule<'a> {
    name: &'a str,
    /// The files that could declare it.
    possible_parents: [String; 4],
}

/// The module that a Rust file is, and each module that it is within.
fn rust_modules(path: &str) -> Vec<RustModule<'_>> {
    let mut modules = Vec::new();
    let Some(stem) = path.strip_suffix(".rs") else {
        return modules;
    };
    let mut module_path = stem.trim_end_matches("/mod");
    loop {
        let (folder, name) = split(module_path);
        let possible_parents = [".rs", "/mod.rs", "/lib.rs", "/main.rs"].map(|ending| format!("{folder}{ending}"));
        modules.push(RustModule { name, possible_parents });
        if folder.is_empty() {
            return modules;
        }
        module_path = folder;
    }
}

/// The files that a `[[test]]` table names, wherever they are.
fn test_targets(side: &ChangeSide) -> Result<Vec<String>> {
    let manifests = side
        .entries
        .keys()
        .map(String::as_str)
        .filter(|path| split(path).1 == "Cargo.toml");
    let mut found = Vec::new();
    for (path, text) in side.read(manifests)? {
        let folder = path.trim_end_matches("Cargo.toml");
        let manifest: Value = toml::from_slice(&text).unwrap_or_default();
        for target in manifest["test"].as_array().into_iter().flatten() {
            if let Some(file) = target["path"].as_str() {
                found.push(format!("{folder}{}", file.trim_start_matches("./")));
            }
        }
    }
    Ok(found)
}

/// What the configuration of Vitest or Jest has it run ahead of each test file.
fn setup_files(side: &ChangeSide) -> Result<Vec<String>> {
    let is_settings = |path: &&String| {
        ["vite", "jest.config", "package.json"]
            .iter()
            .any(|name| split(path).1.starts_with(name))
    };
    let mut found = Vec::new();
    for (path, bytes) in side.read(side.entries.keys().filter(is_settings).map(String::as_str))? {
        let folder = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        let text = String::from_utf8_lossy(&bytes);
        for setting in text.split("setupFiles").skip(1) {
            let Some((_, rest)) = setting.split_once(':') else {
                continue;
            };
            let value = rest.split([']', '}']).next().unwrap_or_default();
            // Every second piece lies between quotes.
            for name in value.split(['"', '\'']).skip(1).step_by(2) {
                let name = name.trim_start_matches("<rootDir>/").trim_start_matches("./");
                found.push(format!("{folder}{name}"));
            }
        }
    }
    Ok(found)
}

/// Whether a file says how the tests run, among other things.
pub fn has_test_settings(path: &str) -> bool {
    is_among("package.json Cargo.toml", split(path).1) || is_a_makefile(path) || java_builds::is_a_build_file(path)
}

fn is_a_makefile(path: &str) -> bool {
    let (_, name) = split(path);
    makefile::NAMES.contains(&name) || JUSTFILES.contains(&name)
}

/// Parts a file that has test settings into what they say and what the rest says. Of a Makefile only the rules for tests
/// count, since another rule may be there to write their expected outputs.
pub fn parted_settings(path: &str, text: &str) -> CodeWithoutComments {
    let mut parted = CodeWithoutComments::default();
    if is_a_makefile(path) {
        parted.of_tests = test_rules(&paragraphs(text)).concat();
    } else if let Ok(mut manifest) = serde_json::from_str::<Value>(text) {
        for pointer in test_settings_in(&manifest) {
            if let Some(setting) = manifest.pointer_mut(&pointer) {
                parted.of_tests += &setting.take().to_string();
            }
        }
        parted.of_product = manifest.to_string();
    } else {
        parted.of_product = text.to_owned();
    }
    parted
}

/// Returns `ours`, with what `theirs` says of which tests there are and how they run. For a manifest, it returns `None`
/// if the two agree on that.
pub fn with_test_settings_of(path: &str, ours: &[u8], theirs: &[u8]) -> Option<String> {
    if is_a_makefile(path) {
        return Some(with_test_rules_of(
            str::from_utf8(ours).ok()?,
            str::from_utf8(theirs).ok()?,
        ));
    }
    if java_builds::is_a_build_file(path) {
        return java_builds::with_test_settings_of(path, str::from_utf8(ours).ok()?, str::from_utf8(theirs).ok()?);
    }
    let is_toml = split(path).1 == "Cargo.toml";
    let read = |bytes| {
        if is_toml {
            toml::from_slice(bytes).ok()
        } else {
            serde_json::from_slice(bytes).ok()
        }
    };
    let mut ours: Value = read(ours)?;
    let theirs: Value = read(theirs)?;
    let mut differing = test_settings_in(&theirs);
    differing.retain(|pointer| ours.pointer(pointer) != theirs.pointer(pointer));
    if differing.is_empty() {
        return None;
    }
    for pointer in &differing {
        let (table, key) = split(pointer);
        let Some(table) = ours.pointer_mut(table).and_then(Value::as_object_mut) else {
            continue;
        };
        table.remove(key);
        if let Some(value) = theirs.pointer(pointer) {
            table.insert(key.to_owned(), value.clone());
        }
    }
    if is_toml {
        toml::to_string(&ours).ok()
    } else {
        Some(ours.to_string())
    }
}

/// The JSON pointers of the settings that can decide how the tests of `manifest` run.
fn test_settings_in(manifest: &Value) -> Vec<String> {
    let fixed = [
        "/ava",
        "/jest",
        "/mocha",
        "/tap",
        "/test",
        "/package/autotests",
        "/lib/test",
        "/lib/doctest",
        "/lib/harness",
    ];
    let mut pointers = Vec::from(fixed.map(str::to_owned));
    for (name, _) in manifest["scripts"].as_object().into_iter().flatten() {
        // How the product is built goes with the product.
        let builds = BUILDS.iter().any(|word| name.contains(word));
        if !name.contains(['/', '~']) && !builds {
            pointers.push(format!("/scripts/{name}"));
        }
    }
    pointers
}

/// One Makefile, with the other's rules for testing and checking.
fn with_test_rules_of(ours: &str, theirs: &str) -> String {
    let our_paragraphs = paragraphs(ours);
    let their_paragraphs = paragraphs(theirs);
    let their_rules = test_rules(&their_paragraphs);
    if test_rules(&our_paragraphs) == their_rules {
        return ours.to_owned();
    }
    let mut merged = String::new();
    for paragraph in &our_paragraphs {
        let is_replaced = paragraph.test_target.is_some()
            && their_paragraphs
                .iter()
                .any(|other| other.test_target == paragraph.test_target);
        if !is_replaced {
            merged += &paragraph.text;
        }
    }
    merged.extend(their_rules);
    merged
}

/// A line of a Makefile, with the indented lines below it.
struct MakefileBlock<'a> {
    /// Its target, if it is a rule for testing or checking.
    test_target: Option<&'a str>,
    text: String,
}

fn paragraphs(makefile: &str) -> Vec<MakefileBlock<'_>> {
    let mut found = Vec::<MakefileBlock>::new();
    for line in makefile.lines() {
        match found.last_mut() {
            Some(paragraph) if line.starts_with(['\t', ' ']) => paragraph.text.extend([line, "\n"]),
            _ => found.push(MakefileBlock {
                test_target: test_target(line),
                text: format!("{line}\n"),
            }),
        }
    }
    found
}

fn test_target(line: &str) -> Option<&str> {
    let (target, rest) = line.split_once(':')?;
    let is_an_assignment = rest.starts_with('=');
    let is_for_tests = is_among("test* *test *tests check* *check lint* e2e*", target);
    (is_for_tests && !is_an_assignment).then_some(target)
}

fn test_rules<'a>(paragraphs: &'a [MakefileBlock]) -> Vec<&'a str> {
    let rules = paragraphs.iter().filter(|paragraph| paragraph.test_target.is_some());
    rules.map(|rule| rule.text.as_str()).collect()
}
