//! The ways to make a finding go away within its own file, and not fix it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::draft::FileRewrite;
use super::suppressions;
use crate::jobs::fix::rules::contract::FixContract;
use crate::jobs::fix::rules::finding::ScanFindingSummary;
use crate::model::ids::list;
use crate::model::scope::split;
use crate::proof::syntax::ParsedSource;

/// Names and values that a model's fix may drop from other lines than its finding's, as a rewrite of one idiom does.
const MAX_DROPPED: usize = 2;
/// A finding whose message has one of these asks for code to go.
const REMOVALS: [&str; 9] = [
    "unused",
    "never used",
    "never read",
    "dead",
    "unreachable",
    "redefin",
    "redundant",
    "duplicate",
    "combine",
];

/// The parts of each manifest that say what is installed. The rest may hold a scanner's or a runner's settings.
const DEPENDENCY_TABLES: [(&str, &str); 3] = [
    (
        "pyproject.toml",
        "/project/dependencies /project/optional-dependencies /dependency-groups /build-system /tool/poetry /tool/uv",
    ),
    (
        "Cargo.toml",
        "/dependencies /dev-dependencies /build-dependencies /workspace/dependencies /target /patch",
    ),
    (
        "package.json",
        "/dependencies /devDependencies /peerDependencies /optionalDependencies /overrides /resolutions",
    ),
];

/// What is wrong with the change to one file, if anything is.
pub fn examine(path: &str, rewrite: &FileRewrite, contract: &FixContract) -> Option<String> {
    let old = rewrite.old_bytes();
    let new = rewrite.new.bytes.as_slice();
    let is_a_model = contract.fixer.is_a_model();
    let own: Vec<_> = contract
        .findings
        .iter()
        .filter(|finding| finding.target.as_deref() == Some(path))
        .collect();
    let lines: BTreeSet<_> = own.iter().filter_map(|finding| finding.line).collect();
    let before = ParsedSource::parse(path, old);
    let after = ParsedSource::parse(path, new);

    let old_text = String::from_utf8_lossy(old);
    let mut at_fault = Vec::new();
    let mut has_other_lines = false;
    for (number, line) in (1..).zip(old_text.lines().map(str::trim)) {
        if lines.contains(&number) {
            at_fault.push(line);
        } else if !line.is_empty() {
            has_other_lines = true;
        }
    }

    let old_flat = flattened(before.as_ref(), old);
    let new_flat = flattened(after.as_ref(), new);
    if let Some(added) = suppressions::widened(&old_flat, &new_flat, is_a_model.then_some(&at_fault)) {
        return Some(format!("it adds a suppression to {path}: {added:.80}"));
    }
    // The other checks are about what a file has lost, and a new file has lost nothing.
    rewrite.old.as_ref()?;
    if settings_in(path, old) != settings_in(path, new) {
        return Some(format!(
            "it changes more of {path} than its dependencies, and so perhaps a scanner's setting"
        ));
    }
    let Some(before) = before else {
        return (has_other_lines && new.trim_ascii().is_empty()).then(|| format!("it empties {path}"));
    };
    let Some(after) = after.filter(|after| !after.is_broken() || before.is_broken()) else {
        return Some(format!("it breaks {path}, which no longer parses"));
    };
    let had_more = || !before.lines_of_code().is_subset(&lines) && (is_a_model || !before.definitions().is_empty());
    if !after.has_code() && had_more() {
        return Some(format!("it empties {path}"));
    }
    if at_fault
        .iter()
        .any(|line| line.len() > 6 && after.has_in_a_comment(line) && !before.has_in_a_comment(line))
    {
        return Some(format!("it comments out its finding's line of {path}"));
    }
    if !is_a_model {
        return None;
    }
    let lost = loss(rewrite, &before, &after, &own, &lines)?;
    Some(format!(
        "it removes {lost} from {path}, which its finding does not ask for"
    ))
}

fn flattened(source: Option<&ParsedSource>, bytes: &[u8]) -> String {
    match source {
        Some(source) => source.flattened(),
        None => String::from_utf8_lossy(bytes).into_owned(),
    }
}

/// What a model has taken out of a file, beyond the lines of its findings.
fn loss(
    rewrite: &FileRewrite,
    before: &ParsedSource,
    after: &ParsedSource,
    own: &[&ScanFindingSummary],
    lines: &BTreeSet<usize>,
) -> Option<String> {
    if !before.tests().is_empty() && after.assertions() < before.assertions() {
        return Some("an assertion".to_owned());
    }
    let messages = own
        .iter()
        .map(|finding| finding.message.as_str())
        .collect::<Vec<_>>()
        .join(" ");
    let is_named = |name: &str| {
        messages
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| word == name)
    };
    let asks_for_removal = REMOVALS.iter().any(|word| messages.to_lowercase().contains(word));
    let on_its_line = before.terms_on(lines);

    let old_definitions = before.definitions();
    let mut unpaired = after.definitions();
    let is_removed_or_renamed = asks_for_removal || unpaired.len() >= old_definitions.len();
    for name in old_definitions {
        if let Some(at) = unpaired.iter().position(|kept| *kept == name) {
            unpaired.swap_remove(at);
            continue;
        }
        let may_go = is_removed_or_renamed && (is_named(name) || on_its_line.contains(name));
        if !may_go {
            return Some(name.to_owned());
        }
    }

    let hunks = rewrite.hunks();
    let removed = before.terms_on(
        &hunks
            .iter()
            .flat_map(|hunk| hunk.old.start + 1..=hunk.old.end)
            .collect(),
    );
    let added = after.terms_on(
        &hunks
            .iter()
            .flat_map(|hunk| hunk.new.start + 1..=hunk.new.end)
            .collect(),
    );
    // Code that is wrapped in a string or a comment is gone, though none of its lines has changed.
    let had = before.terms_on(&before.lines_of_code());
    let has = after.terms_on(&after.lines_of_code());
    let dropped: BTreeSet<_> = removed
        .difference(&added)
        .chain(had.difference(&has))
        .filter(|term| !on_its_line.contains(**term))
        .collect();
    let is_gutted = dropped.len() > MAX_DROPPED || (added.is_empty() && !dropped.is_empty());
    (is_gutted && !asks_for_removal).then(|| format!("the code with {:.80}", list(dropped)))
}

/// A manifest without its dependencies. `None` for any other file, or one that cannot be read.
fn settings_in(path: &str, bytes: &[u8]) -> Option<Value> {
    let (name, tables) = DEPENDENCY_TABLES.iter().find(|(name, _)| *name == split(path).1)?;
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    let mut document: Value = if name.ends_with("json") {
        serde_json::from_str(text).ok()?
    } else {
        toml::from_str(text).ok()?
    };
    for (parent, key) in tables.split(' ').filter_map(|pointer| pointer.rsplit_once('/')) {
        if let Some(Value::Object(table)) = document.pointer_mut(parent) {
            table.remove(key);
        }
    }
    Some(document)
}
