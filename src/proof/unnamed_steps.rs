//! Sees that a step which names no tests does not pass only because its tests were changed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::change::SourceChange;
use super::layout::{self, FileRole};
use super::measure::MeasuredSuite;
use super::naming;
use super::suite_runner::{SuiteRun, SuiteRunner};
use super::syntax::ParsedSource;
use crate::git::compose::TreeEdit;
use crate::model::fault::Fault;
use crate::model::flag::CommandLineFlag;
use crate::model::ids::{Revision, some_of};
use crate::model::proof_record::ProofRecord;
use crate::model::reason::ProofReasonCode;
use crate::model::scope::{is_within, split};

/// Runs the base's commands on the candidate, with the old form of each test file that no named test speaks for.
pub fn find_weakened(
    suite_runner: &mut SuiteRunner,
    change: &SourceChange,
    [base, candidate]: [&MeasuredSuite; 2],
    allowed: &[String],
    record: &mut ProofRecord,
) -> Result<(), Fault> {
    let mut suite = base.suite.clone();
    suite.commands.retain(|command| {
        let has_steps_that_pass = |side: &MeasuredSuite| {
            side.results
                .endings
                .get(&command.text())
                .is_some_and(|ending| ending.failed_step.is_none())
        };
        !command.is_one_call() && has_steps_that_pass(base) && has_steps_that_pass(candidate)
    });
    if suite.commands.is_empty() {
        return Ok(());
    }
    let mut edits = old_forms(change, allowed)?;
    let tests = base.results.tests.values().chain(candidate.results.tests.values());
    let homes: BTreeSet<_> = tests.flat_map(|case| &case.homes).collect();
    if !homes.is_empty() {
        let of_named_tests = files_of_named_tests(change, &homes, &edits)?;
        // Without a new file, a step that measures the named tests could miss its threshold.
        edits.retain(|path, edit| *edit != TreeEdit::Remove && !of_named_tests.contains(path));
    }
    if edits.is_empty() {
        return Ok(());
    }
    let suite_run = SuiteRun::of("the suite with the base's tests for its other steps", &suite, &[]);
    let results = suite_runner.run(&change.candidate.with(&edits)?, suite_run)?;
    let restored = edits.iter().filter(|(_, edit)| **edit != TreeEdit::Remove);
    let mut files: Vec<_> = restored.map(|(path, _)| path.clone()).collect();
    if files.is_empty() {
        files = edits.into_keys().collect();
    }
    for (command, ending) in &results.endings {
        if let Some(receipt) = &ending.failed_step {
            let message = format!(
                "`{command}` passes only because its tests were changed: {}.",
                some_of(&files)
            );
            let flags = files
                .iter()
                .map(|file| CommandLineFlag::with("allow-test-change", file));
            record.add_reason_with_flags(
                ProofReasonCode::TestChanged,
                message,
                &receipt.explanation(),
                flags.collect(),
            );
        }
    }
    Ok(())
}

/// The candidate with the base's tests, but for those that a person has let it change.
pub fn with_old_tests(change: &SourceChange, allowed: &[String]) -> Result<Revision> {
    change.candidate.with(&old_forms(change, allowed)?)
}

/// The edits that give the candidate the base's tests, apart from those that a person has let it change.
fn old_forms(change: &SourceChange, allowed: &[String]) -> Result<BTreeMap<String, TreeEdit>> {
    let mut edits = change.edits_for_old_tests(false)?;
    let is_its_name = |path: &str| {
        let name = split(path).1;
        allowed
            .iter()
            .any(|entry| entry == name || name.rsplit_once('.').is_some_and(|(stem, _)| stem == entry))
    };
    edits.retain(|path, _| !naming::allows_file(allowed, path) && !is_its_name(path));
    for file in &change.edited {
        let Some(TreeEdit::Take(entry)) = edits.get(&file.path) else {
            continue;
        };
        let Some(old) = &file.old else { continue };
        let text = with_allowed_tests(&file.path, old, &file.new, allowed);
        if text != old.text {
            edits.insert(file.path.clone(), TreeEdit::Rewrite(entry.clone(), text));
        }
    }
    Ok(edits)
}

/// The old file, with the new form of each test that is allowed by name.
fn with_allowed_tests(path: &str, old: &ParsedSource, new: &ParsedSource, allowed: &[String]) -> String {
    let new_tests = new.tests();
    let nothing = if path.ends_with(".py") { "pass" } else { "" };
    let mut splices = Vec::new();
    for test in old.tests() {
        if !allowed
            .iter()
            .any(|name| naming::names_definition(name, path, &test.title))
        {
            continue;
        }
        let replacement = match new_tests.iter().find(|new_test| new_test.title == test.title) {
            Some(new_test) => &new.text[new_test.range.clone()],
            None => nothing,
        };
        splices.push((test.range, replacement.to_owned()));
    }
    old.spliced(splices)
}

/// Those of `edits` that hold named tests, set their runner up, or are mentioned by them. The named tests' own old
/// forms show whether these were weakened.
fn files_of_named_tests(
    change: &SourceChange,
    homes: &BTreeSet<&String>,
    edits: &BTreeMap<String, TreeEdit>,
) -> Result<BTreeSet<String>> {
    let is_a_home = |path: &str| {
        homes
            .iter()
            .any(|home| **home == path || is_within(path, home) && (path.ends_with(".go") || path.ends_with(".rs")))
    };
    let mut found = BTreeSet::new();
    let mut others = Vec::new();
    for path in edits.keys() {
        if is_a_home(path) || layout::is_loaded_by_a_runner(path) {
            found.insert(path.clone());
        } else if matches!(change.parts[path], FileRole::Support | FileRole::Data) {
            others.push(path);
        }
    }
    if others.is_empty() {
        return Ok(found);
    }
    let test_files = change
        .candidate
        .entries
        .keys()
        .map(String::as_str)
        .filter(|path| is_a_home(path));
    let contents = change.candidate.read(test_files)?;
    let texts: Vec<_> = contents.values().map(|bytes| String::from_utf8_lossy(bytes)).collect();
    for path in others {
        let (folder, name) = split(path);
        let word = if change.parts[path] == FileRole::Data && !folder.is_empty() {
            split(folder).1
        } else {
            name.split('.').next().unwrap_or(name)
        };
        let is_a_script = name.ends_with(".sh") || name.ends_with(".bats");
        if !is_a_script && (name.ends_with(".snap") || texts.iter().any(|text| text.contains(word))) {
            found.insert(path.clone());
        }
    }
    Ok(found)
}
