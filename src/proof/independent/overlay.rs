//! Lays independent tests over a source that has changed since they were written.

use std::collections::BTreeMap;

use anyhow::Result;
use similar::{DiffOp, DiffTag, TextDiff};

use crate::git::compose::TreeEdit;
use crate::git::repository::Repository;
use crate::model::ids::Revision;
use crate::model::independent_tests::{IndependentTest, TestDraft};
use crate::proof::change::ChangeSide;
use crate::proof::syntax::ParsedSource;

/// `source` with those tests of `held` that are among `tests`. A file that came with them replaces whatever a Builder
/// has put in its place.
pub fn lay_over(
    repository: &Repository,
    source: &Revision,
    held: &TestDraft,
    tests: &[IndependentTest],
) -> Result<Revision> {
    if tests.is_empty() {
        return Ok(source.clone());
    }
    let now = ChangeSide::of(repository, source)?;
    let without = ChangeSide::of(repository, &held.without)?;
    let with = ChangeSide::of(repository, &held.with)?;
    let differing = with
        .entries
        .iter()
        .filter(|(path, entry)| without.entries.get(*path) != Some(entry));
    let paths: Vec<_> = differing.map(|(path, _)| path.as_str()).collect();
    let theirs = with.parse(paths.iter().copied())?;
    let old = without.parse(paths.iter().copied())?;
    let ours = now.parse(paths.iter().copied())?;

    let mut edits = BTreeMap::new();
    for path in paths {
        let entry = with.entries[path].clone();
        let Some(theirs) = theirs.get(path) else {
            edits.insert(path.to_owned(), TreeEdit::Take(entry));
            continue;
        };
        let Some(text) = with_only(tests, path, theirs, old.get(path)) else {
            continue;
        };
        let text = match (old.get(path), ours.get(path)) {
            (None, _) => text,
            (Some(old), Some(ours)) => merged(&old.text, &ours.text, &text),
            // A file of the project's that has been moved or removed must not come back.
            (Some(_), None) => continue,
        };
        edits.insert(path.to_owned(), TreeEdit::Rewrite(entry, text));
    }
    now.with(&edits)
}

/// The text of a file, less the tests that it has gained since `old` and that are not among `tests`. Returns `None` if
/// it gained tests and none of them is left.
fn with_only(tests: &[IndependentTest], path: &str, file: &ParsedSource, old: Option<&ParsedSource>) -> Option<String> {
    let old_tests = old.map(ParsedSource::tests).unwrap_or_default();
    let is_gained = |title: &str| old_tests.iter().all(|old| old.title != title);
    let is_wanted = |title: &str| {
        let mut definitions = tests.iter().flat_map(|test| &test.definition);
        definitions.any(|definition| definition.file == path && definition.title == title)
    };
    let gained: Vec<_> = file.tests().into_iter().filter(|test| is_gained(&test.title)).collect();
    if !gained.is_empty() && !gained.iter().any(|test| is_wanted(&test.title)) {
        return None;
    }
    Some(file.without_tests(|test| is_gained(&test.title) && !is_wanted(&test.title)))
}

/// `ours`, with the edits that lead from `old` to `theirs`. Where both have edited one place, it keeps the lines of both.
fn merged(old: &str, ours: &str, theirs: &str) -> String {
    let with_bare_newlines = [old, ours, theirs].map(|text| text.replace("\r\n", "\n"));
    let [old, own, theirs] = &with_bare_newlines;
    let text = if old == own {
        theirs.clone()
    } else {
        merged_lines(old, own, theirs)
    };
    if ours.contains("\r\n") {
        text.replace('\n', "\r\n")
    } else {
        text
    }
}

fn merged_lines(old: &str, ours: &str, theirs: &str) -> String {
    let ended = [old, ours, theirs].map(|text| format!("{}\n", text.trim_end_matches('\n')));
    let [old, our_lines, their_lines] = ended
        .each_ref()
        .map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    // For each old line, its place in our text if it is still there.
    let mut places = vec![None; old.len()];
    for op in TextDiff::from_slices(&old, &our_lines).ops() {
        if let (DiffTag::Equal, old_range, our_range) = op.as_tag_tuple() {
            for (old_index, our_index) in old_range.zip(our_range) {
                places[old_index] = Some(our_index);
            }
        }
    }

    let mut lines: Vec<_> = our_lines
        .iter()
        .map(|line| line.to_string())
        .chain([String::new()])
        .collect();
    let diff = TextDiff::from_slices(&old, &their_lines);
    for (tag, old_range, their_range) in diff.ops().iter().map(DiffOp::as_tag_tuple) {
        let added = their_lines[their_range].concat();
        let is_there =
            added.trim().is_empty() || format!("\n{ours}\n").contains(&format!("\n{}\n", added.trim_matches('\n')));
        if tag == DiffTag::Equal || is_there {
            continue;
        }
        for replaced in places[old_range.clone()].iter().flatten() {
            lines[*replaced].clear();
        }
        let next_kept = places[old_range.end..].iter().flatten().next();
        lines[next_kept.copied().unwrap_or(our_lines.len())].insert_str(0, &added);
    }
    lines.concat()
}

#[cfg(test)]
mod tests {
    use super::merged;

    const OLD: &str = "from a import f\n\ndef test_old():\n    f()\n";
    const THEIRS: &str = "from a import f, g\n\ndef test_old():\n    f()\n\ndef test_theirs():\n    g()\n";

    #[test]
    fn tests_that_both_sides_have_appended_are_all_kept() {
        let ours = format!("{OLD}\ndef test_ours():\n    f(1)");
        let expected = "from a import f, g\n\ndef test_old():\n    f()\n\ndef test_ours():\n    f(1)\n\ndef test_theirs():\n    g()\n";
        assert_eq!(merged(OLD, &ours, THEIRS), expected);
    }

    #[test]
    fn line_endings_stay_and_a_line_is_not_taken_for_the_start_of_another() {
        let old = "import requests\r\nx = 1\r\n";
        let ours = "import requests\r\nx = 2\r\n";
        let theirs = "import re\nimport requests\nx = 1\n";
        assert_eq!(merged(old, ours, theirs), "import re\r\nimport requests\r\nx = 2\r\n");
    }

    #[test]
    fn tests_that_are_there_already_are_not_added_again() {
        let ours = format!("{THEIRS}\ndef test_ours():\n    f(1)\n");
        assert_eq!(merged(OLD, &ours, THEIRS), ours);
    }
}
