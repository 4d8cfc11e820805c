//! Lowers the grade of the fixes that are less safe than their scanner can see. Most are then only suggested.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::imports;
use super::inventory::FilesToScan;
use crate::host::fs::files;
use crate::jobs::fix::rules::finding::{ByteEdit, FixGrade, RawScanFinding, SuggestedFix};
use crate::proof::layout::{self, FileRole};
use crate::proof::syntax::ParsedSource;
use crate::proof::syntax::assertion_places::TestCodePlaces;
use crate::proof::syntax::references::words_in;

pub const CHANGES_AN_ASSERTION: &str = "it changes an assertion, and a test cannot vouch for a change to itself";
const UNSAFE_IN_A_TEST: &str = "it is not graded safe, and a test cannot vouch for a change to itself";
const MOVES_A_PINNED_IMPORT: &str = "a comment there says that the order of the imports is deliberate";

/// The suppressions, of any linter, that excuse the place of an import.
static PINNED_IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?i:noqa):.*\b(?:I\d{3}|E402)\b|disable.*(?:import-(?:order|position)|import/(?:order|first)|sort-imports)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// A file that fixes are for.
struct FileUnderFix {
    path: String,
    bytes: Vec<u8>,
    tests: TestCodePlaces,
    forbids_unsafe_fixes: bool,
}

/// The whole lines that one fix is about in one file, before it and after it.
struct FixedLines {
    old: String,
    new: String,
    is_in_a_test: bool,
    /// Whether it rewrites an assertion's comparison or call, adds an operator to it, or loses a value that the assertion spells out.
    changes_an_assertion: bool,
}

pub fn apply(sources: &FilesToScan, findings: &mut [RawScanFinding]) {
    // Findings come file by file, so remembering the last file means that each is read about once.
    let mut last: Option<FileUnderFix> = None;
    let mut unbound = Vec::new();
    for (number, finding) in findings.iter_mut().enumerate() {
        let Some(SuggestedFix::Edits(edits)) = finding.fix.clone() else {
            continue;
        };
        for edits in edits.chunk_by(|left, right| left.path == right.path) {
            let path = &edits[0].path;
            last.take_if(|file| file.path != *path);
            let file = last.get_or_insert_with(|| FileUnderFix::read(sources, path));
            let lines = file.lines_fixed_by(edits);
            if let Some(why) = lines.objection(path, finding.grade.is_safe()) {
                withhold(finding, why.to_owned());
            } else if file.forbids_unsafe_fixes
                && finding.grade == FixGrade::NeedsTests
                && finding.assertion.starts_with("ruff/")
            {
                finding.grade = FixGrade::Withheld(
                    "it is not known to be safe, and the project sets unsafe-fixes = false".to_owned(),
                );
            } else if lines.old.contains("import") || lines.old.contains("require") {
                let loaded_by = |code| imports::modules_loaded_by(path, code);
                if finding.grade == FixGrade::Safe && loaded_by(&lines.old) != loaded_by(&lines.new) {
                    finding.grade = FixGrade::SafeWithASuite;
                }
                for name in imports::names_unbound(&lines.old, &lines.new) {
                    unbound.push((number, (imports::module_name(path).to_owned(), name)));
                }
            }
        }
    }
    let wanted: BTreeSet<_> = unbound.iter().map(|(_, pair)| pair.clone()).collect();
    let takers = imports::takers(sources, &wanted);
    for (number, pair) in &unbound {
        if let Some(taker) = takers.get(pair) {
            withhold(
                &mut findings[*number],
                format!("{taker} takes {} from this module", pair.1),
            );
        }
    }
}

/// No agent is asked in the fix's place, since it could only make the same change.
fn withhold(finding: &mut RawScanFinding, why: String) {
    finding.obstacle = Some(why.clone());
    finding.grade = FixGrade::Withheld(why);
}

impl FileUnderFix {
    fn read(sources: &FilesToScan, path: &str) -> FileUnderFix {
        let bytes = fs::read(sources.root.join(path)).unwrap_or_default();
        let may_have_tests = layout::role_of(path) != FileRole::Product || layout::may_hold_tests(path);
        let source = may_have_tests.then(|| ParsedSource::parse(path, &bytes)).flatten();
        FileUnderFix {
            path: path.to_owned(),
            tests: source.map(|source| source.test_code_places(path)).unwrap_or_default(),
            forbids_unsafe_fixes: forbids_unsafe_fixes(sources, path),
            bytes,
        }
    }

    /// `edits` are in order. An assertion that one of them reaches into is taken whole.
    fn lines_fixed_by(&self, edits: &[ByteEdit]) -> FixedLines {
        let is_edited = |bytes: &&Range<usize>| {
            let overlaps = |edit: &ByteEdit| bytes.start < edit.bytes.end && edit.bytes.start < bytes.end;
            edits.iter().any(overlaps)
        };
        let assertions: Vec<_> = self.tests.assertions.iter().filter(is_edited).collect();
        let ranges = || edits.iter().map(|edit| &edit.bytes).chain(assertions.iter().copied());
        let mut start = ranges().map(|range| range.start).min().unwrap_or(0);
        let mut end = ranges().map(|range| range.end).max().unwrap_or(0);
        // An assertion is parsed by itself, so nothing else on its lines may come with it.
        if assertions.is_empty() {
            let is_a_break = |byte: &u8| *byte == b'\n';
            let ahead = self.bytes.get(..start).unwrap_or_default();
            start = ahead.iter().rposition(is_a_break).map_or(0, |at| at + 1);
            let behind = self.bytes.get(end..).unwrap_or_default();
            end += behind.iter().position(is_a_break).unwrap_or(behind.len());
        }
        let text = |range: Range<usize>| String::from_utf8_lossy(self.bytes.get(range).unwrap_or_default());
        let mut new = String::new();
        let mut done = start;
        for edit in edits {
            new += &text(done..edit.bytes.start);
            new += &edit.text;
            done = edit.bytes.end;
        }
        new += &text(done..end);
        let is_edited_in_an_assertion = |bytes: &Range<usize>| {
            is_edited(&bytes) && assertions.iter().any(|assertion| assertion.contains(&bytes.start))
        };
        let checks = self
            .tests
            .checks
            .iter()
            .filter(|check| is_edited_in_an_assertion(&check.token));
        let values = self
            .tests
            .values
            .iter()
            .filter(|value| is_edited_in_an_assertion(value));
        let changes_an_assertion = checks
            .map(|check| text(check.whole.clone()))
            .any(|check| !has_code(&new, &check))
            || values
                .map(|value| text(value.clone()))
                .any(|value| !has_words(&new, &value))
            || !assertions.is_empty()
                && edits
                    .iter()
                    .any(|edit| adds_an_operator(&text(edit.bytes.clone()), &edit.text));
        let is_in_a_test = |edit: &ByteEdit| {
            self.tests
                .regions
                .iter()
                .any(|region| region.contains(&edit.bytes.start))
        };
        FixedLines {
            old: text(start..end).into_owned(),
            new,
            is_in_a_test: edits.iter().any(is_in_a_test),
            changes_an_assertion,
        }
    }
}

/// Whether `text` has `code`, however either is spaced.
fn has_code(text: &str, code: &str) -> bool {
    let [text, code] = [text, code].map(|some| Vec::from_iter(some.split_whitespace()).join(" "));
    text.contains(&code)
}

fn has_words(text: &str, words: &str) -> bool {
    words_in(words).all(|word| words_in(text).any(|own| own == word))
}

fn adds_an_operator(old: &str, new: &str) -> bool {
    let operators = ["!", "not ", "==", "<", ">", " or ", "||"];
    operators
        .iter()
        .any(|operator| new.matches(operator).count() > old.matches(operator).count())
}

/// Ruff's own SARIF says nothing of a fix's grade, and ruff reads this setting only at the top of a project.
fn forbids_unsafe_fixes(sources: &FilesToScan, path: &str) -> bool {
    let forbids_them = |line: &str| {
        line.split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .collect::<String>()
            == "unsafe-fixes=false"
    };
    Path::new(path).ancestors().skip(1).any(|folder| {
        let text_of = |name: &&str| files::text_or_empty(&sources.root.join(folder).join(name));
        ["ruff.toml", ".ruff.toml", "pyproject.toml"]
            .iter()
            .map(text_of)
            .any(|text| text.lines().any(forbids_them))
    })
}

impl FixedLines {
    fn objection(&self, path: &str, is_graded_safe: bool) -> Option<&'static str> {
        let why = if self.is_in_a_test && !is_graded_safe {
            UNSAFE_IN_A_TEST
        } else if self.changes_an_assertion {
            CHANGES_AN_ASSERTION
        } else if self.moves_a_pinned_import() {
            MOVES_A_PINNED_IMPORT
        } else {
            return None;
        };
        let parse = |code: &str| ParsedSource::parse(path, code.as_bytes());
        let is_only_layout = parse(&self.old)
            .zip(parse(&self.new))
            .is_some_and(|(old, new)| old.is_laid_out_anew_in(&new));
        (!is_graded_safe || !is_only_layout).then_some(why)
    }

    /// A fix that only removes a line, or adds one, leaves the others in their order.
    fn moves_a_pinned_import(&self) -> bool {
        if !self.old.trim().contains('\n') || !PINNED_IMPORT.is_match(&self.old) {
            return false;
        }
        let [old, new] = [&self.old, &self.new].map(|code| {
            let lines = code.lines().map(str::trim);
            Vec::from_iter(lines.filter(|line| !line.is_empty()))
        });
        let is_within = |some: &[&str], all: &[&str]| {
            let mut all = all.iter();
            some.iter().all(|line| all.any(|other| other == line))
        };
        !is_within(&old, &new) && !is_within(&new, &old)
    }
}
