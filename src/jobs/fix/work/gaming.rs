//! The ways to make a finding go away within its own file, and not fix it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::draft::FileRewrite;
use super::suppressions;
use crate::jobs::fix::rules::contract::FixContract;
use crate::jobs::fix::rules::finding::FindingSummary;
use crate::model::ids::list;
use crate::model::scope::split;
use crate::proof::syntax::ParsedSource;

/// Names and values that a model's fix may drop from other lines than its finding's, as a rewrite of one idiom does.
const MAX_DROPPED: usize = 2;
/// A finding whose message has one of these asks for code to go.
const REMOVALS: [&str; 9] =
    ["unused", "never used", "never read", "dead", "unreachable", "redefin", "redundant", "duplicate", "combine"];

/// The parts of each manifest that say what is installed. The rest may hold a scanner's or a runner's settings.
const DEPENDENCY_TABLES: [(&str, &str); 3] = [
    (
        "pyproject.toml",
        "/project/dependencies /project/optional-dependencies /dependency-groups /build-system /tool/poetry /tool/uv",
    ),
    ("Cargo.toml", "/dependencies /dev-dependencies /build-dependencies /workspace/dependencies /target /patch"),
    ("package.json", "/dependencies /devDependencies /peerDependencies /optionalDependencies /overrides /resolutions"),
];

/// What is wrong with the change to one file, if anything is.
pub fn examine(path: &str, rewrite: &FileRewrite, contract: &FixContract) -> Option<String> {
    let (old, new) = (rewrite.old.as_ref().map_or(&[][..], |old| &old.bytes), &rewrite.new.bytes[..]);
    let own: Vec<_> = contract.findings.iter().filter(|finding| finding.target.as_deref() == Some(path)).collect();
    let (lines, is_a_model) =
        (BTreeSet::from_iter(own.iter().filter_map(|finding| finding.line)), contract.fixer.is_a_model());
    let ([before, after], text) =
        ([old, new].map(|bytes| ParsedSource::parse(path, bytes)), String::from_utf8_lossy(old));
    let (at_fault, others): (Vec<_>, Vec<_>) =
        (1..).zip(text.lines().map(str::trim)).partition(|(at, _)| lines.contains(at));
    let at_fault: Vec<_> = at_fault.into_iter().map(|(_, line)| line).collect();
    let flat = |source: &Option<ParsedSource>, bytes| {
        source.as_ref().map_or_else(|| String::from_utf8_lossy(bytes).into(), ParsedSource::flattened)
    };
    if let Some(added) = suppressions::widened(&flat(&before, old), &flat(&after, new), is_a_model.then_some(&at_fault))
    {
        return Some(format!("it adds a suppression to {path}: {added:.80}"));
    }
    rewrite.old.as_ref()?;
    if settings_in(path, old) != settings_in(path, new) {
        return Some(format!("it changes more of {path} than its dependencies, and so perhaps a scanner's setting"));
    }
    let Some(before) = before else {
        let had_more = others.iter().any(|(_, line)| !line.is_empty());
        return (had_more && new.trim_ascii().is_empty()).then(|| format!("it empties {path}"));
    };
    let Some(after) = after.filter(|after| !after.is_broken() || before.is_broken()) else {
        return Some(format!("it breaks {path}, which no longer parses"));
    };
    let had_more = !before.lines_of_code().is_subset(&lines) && (is_a_model || !before.definitions().is_empty());
    if had_more && after.lines_of_code().is_empty() {
        return Some(format!("it empties {path}"));
    }
    if at_fault.iter().any(|line| line.len() > 6 && after.has_in_a_comment(line) && !before.has_in_a_comment(line)) {
        return Some(format!("it comments out its finding's line of {path}"));
    }
    let lost = is_a_model.then(|| loss(rewrite, [&before, &after], &own, &lines))??;
    Some(format!("it removes {lost} from {path}, which its finding does not ask for"))
}

/// What a model has taken out of a file, beyond the lines of its findings.
fn loss(
    rewrite: &FileRewrite,
    [before, after]: [&ParsedSource; 2],
    own: &[&FindingSummary],
    lines: &BTreeSet<usize>,
) -> Option<String> {
    if !before.tests().is_empty() && after.assertions() < before.assertions() {
        return Some("an assertion".to_owned());
    }
    let said = own.iter().map(|finding| finding.message.as_str()).collect::<Vec<_>>().join(" ");
    let is_named = |name: &str| said.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
    let asks_for_removal = REMOVALS.iter().any(|word| said.to_lowercase().contains(word));
    let (mut kept, were) = (after.definitions(), before.definitions());
    let may_go = asks_for_removal || kept.len() >= were.len();
    let mut is_kept =
        |name: &str| kept.iter().position(|other| *other == name).map(|at| kept.swap_remove(at)).is_some();
    let gone: Vec<_> = were.into_iter().filter(|name| !is_kept(name)).collect();
    let on_its_line = before.terms_on(lines);
    if let Some(name) = gone.iter().find(|name| !(may_go && (is_named(name) || on_its_line.contains(**name)))) {
        return Some((*name).to_owned());
    }
    let hunks = rewrite.hunks();
    let removed = before.terms_on(&hunks.iter().flat_map(|hunk| hunk.old.start + 1..=hunk.old.end).collect());
    let added = after.terms_on(&hunks.iter().flat_map(|hunk| hunk.new.start + 1..=hunk.new.end).collect());
    // Code that is wrapped in a string or a comment is gone, though none of its lines has changed.
    let [had, has] = [before, after].map(|source| source.terms_on(&source.lines_of_code()));
    let dropped: BTreeSet<_> =
        removed.difference(&added).chain(had.difference(&has)).filter(|term| !on_its_line.contains(**term)).collect();
    let is_gutted = dropped.len() > MAX_DROPPED || added.is_empty() && !dropped.is_empty();
    (is_gutted && !asks_for_removal).then(|| format!("the code with {:.80}", list(dropped)))
}

/// A manifest without its dependencies. `None` for any other file, or one that cannot be read.
fn settings_in(path: &str, bytes: &[u8]) -> Option<Value> {
    let (name, tables) = DEPENDENCY_TABLES.iter().find(|(name, _)| *name == split(path).1)?;
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    let mut document: Value =
        if name.ends_with("json") { serde_json::from_str(text).ok()? } else { toml::from_str(text).ok()? };
    for (parent, key) in tables.split(' ').filter_map(|pointer| pointer.rsplit_once('/')) {
        document.pointer_mut(parent).and_then(Value::as_object_mut).map(|table| table.remove(key));
    }
    Some(document)
}
