//! The fixes that no run of the tests can speak for, whatever their scanner says of them. They are only suggested.

use std::fs;
use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::inventory::FilesToScan;
use crate::jobs::fix::rules::finding::{ByteEdit, FixGrade, RawScanFinding, SuggestedFix};
use crate::proof::syntax::ParsedSource;

pub const CHANGES_AN_ASSERTION: &str = "it changes an assertion, and a test cannot vouch for a change to itself";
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
    assertions: Vec<Range<usize>>,
}

/// Withholds each such fix among `findings`. No agent is asked in its place, since it could only make the same change.
pub fn apply(sources: &FilesToScan, findings: &mut [RawScanFinding]) {
    // Findings come file by file, so remembering the last file means that each is read about once.
    let mut last: Option<FileUnderFix> = None;
    for finding in findings {
        let Some(SuggestedFix::Edits(edits)) = &finding.fix else {
            continue;
        };
        let why = edits.iter().find_map(|edit| {
            last.take_if(|file| file.path != edit.path);
            let file = last.get_or_insert_with(|| FileUnderFix::read(sources, &edit.path));
            file.objection(edit, finding.grade == FixGrade::Safe)
        });
        if let Some(why) = why {
            finding.grade = FixGrade::Withheld(why.to_owned());
            finding.obstacle = Some(why.to_owned());
        }
    }
}

impl FileUnderFix {
    fn read(sources: &FilesToScan, path: &str) -> FileUnderFix {
        let bytes = fs::read(sources.root.join(path)).unwrap_or_default();
        let source = ParsedSource::parse(path, &bytes);
        FileUnderFix {
            path: path.to_owned(),
            assertions: source.map(|source| source.test_assertions(path)).unwrap_or_default(),
            bytes,
        }
    }

    fn objection(&self, edit: &ByteEdit, is_graded_safe: bool) -> Option<&'static str> {
        let old = String::from_utf8_lossy(self.bytes.get(edit.bytes.clone())?);
        let is_only_layout = is_graded_safe && without_layout(&old).eq(without_layout(&edit.text));
        if is_only_layout {
            return None;
        }
        let overlaps = |assertion: &Range<usize>| assertion.start < edit.bytes.end && edit.bytes.start < assertion.end;
        if self.assertions.iter().any(overlaps) {
            return Some(CHANGES_AN_ASSERTION);
        }
        (old.trim().contains('\n') && PINNED_IMPORT.is_match(&old)).then_some(MOVES_A_PINNED_IMPORT)
    }
}

/// The characters of `code` that a formatter would leave as they are.
fn without_layout(code: &str) -> impl Iterator<Item = char> {
    code.chars().filter(|c| !c.is_whitespace() && !"'\"\\(),;".contains(*c))
}
