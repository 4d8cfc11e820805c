//! A change line by line, with what no test executed and the mutants that survived marked where they are.

use schemars::JsonSchema;
use serde::Serialize;

use crate::git::diffs::FilePatch;
use crate::host::secrets::redaction::redact_by_line;
use crate::model::proof_record::ProofRecord;

const MAX_LINES: usize = 10_000;
const MAX_LINES_OF_A_FILE: usize = 2000;
const MAX_LINE_BYTES: usize = 2000;
const MAX_HUNK_BYTES: usize = 256 << 10;

/// The change to one file, line by line.
#[derive(Serialize, JsonSchema)]
pub struct FileDiff {
    pub path: String,
    /// Git's letter: `A`, `M`, `D`, `R` or `T`.
    pub status: char,
    pub renamed_from: Option<String>,
    /// What Git says of it beside its lines, such as a new mode, or that it is binary.
    pub notes: Vec<String>,
    pub added: usize,
    pub removed: usize,
    /// No coverage was measured for it, so a line with no mark may not have run.
    pub unmeasured: bool,
    pub lines: Vec<DiffLine>,
    /// Those past the limits on a diff's length.
    pub lines_left_out: usize,
}

/// One line of a diff, with its numbers on the old and the new side.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct DiffLine {
    pub kind: DiffLineKind,
    pub old: Option<usize>,
    pub new: Option<usize>,
    pub text: String,
    pub uncovered: bool,
    /// Each change to this line that every test let through.
    pub survivors: Vec<String>,
}

/// Whether a line of a diff opens a hunk, is unchanged, is added or is removed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DiffLineKind {
    Hunk,
    Context,
    Added,
    Removed,
}

pub fn mark(files: Vec<FilePatch>, proof: Option<&ProofRecord>) -> Vec<FileDiff> {
    let mut room = MAX_LINES;
    let mut diffs = Vec::new();
    for file in files {
        let diff = mark_file(file, room.min(MAX_LINES_OF_A_FILE), proof);
        room -= diff.lines.len();
        diffs.push(diff);
    }
    diffs
}

fn mark_file(file: FilePatch, max_lines: usize, proof: Option<&ProofRecord>) -> FileDiff {
    let FilePatch {
        path,
        status,
        renamed_from,
        patch,
    } = file;
    let (notes, mut lines) = parse(&patch);
    let count = |kind| lines.iter().filter(|line| line.kind == kind).count();
    let added = count(DiffLineKind::Added);
    let removed = count(DiffLineKind::Removed);
    let all_lines = lines.len();

    lines.truncate(max_lines);
    let mut redacted_lines = 0;
    for hunk in lines.chunk_by_mut(|_, next| next.kind != DiffLineKind::Hunk) {
        if !redact(hunk) {
            break;
        }
        redacted_lines += hunk.len();
    }
    lines.truncate(redacted_lines);

    if let Some(proof) = proof {
        annotate(&path, &mut lines, proof);
    }
    let unmeasured = proof.is_some_and(|proof| proof.diff_coverage.unmeasured.contains(&path));
    let lines_left_out = all_lines - lines.len();
    FileDiff {
        path,
        status,
        renamed_from,
        notes,
        added,
        removed,
        unmeasured,
        lines,
        lines_left_out,
    }
}

pub(super) fn parse(patch: &str) -> (Vec<String>, Vec<DiffLine>) {
    let mut notes = Vec::new();
    let mut lines = Vec::new();
    // Within a hunk, these are the numbers of the next old line and the next new one.
    let mut next: Option<[usize; 2]> = None;
    for text in patch.lines() {
        let (kind, numbers) = match (text.as_bytes().first(), &mut next) {
            (Some(b'@'), _) => {
                let start = |sign| text.split(sign).nth(1)?.split([',', ' ']).next()?.parse().ok();
                next = start('-').zip(start('+')).map(Into::into);
                (DiffLineKind::Hunk, [None, None])
            }
            (Some(b'+'), Some([_, new])) => (DiffLineKind::Added, [None, Some(advance(new))]),
            (Some(b'-'), Some([old, _])) => (DiffLineKind::Removed, [Some(advance(old)), None]),
            (Some(b' ') | None, Some([old, new])) => (DiffLineKind::Context, [Some(advance(old)), Some(advance(new))]),
            (Some(b'\\'), _) => continue,
            _ => {
                notes.extend(note_on_header(text));
                next = None;
                continue;
            }
        };
        let [old, new] = numbers;
        let text = if kind == DiffLineKind::Hunk {
            text
        } else {
            text.get(1..).unwrap_or_default()
        };
        lines.push(DiffLine {
            kind,
            old,
            new,
            text: text.to_owned(),
            uncovered: false,
            survivors: Vec::new(),
        });
    }
    (notes, lines)
}

/// What a reader should know of a line that Git puts before the hunks, if anything.
fn note_on_header(line: &str) -> Option<String> {
    if line.starts_with("Binary files ") {
        return Some("binary, or over 1 MiB".to_owned());
    }
    let is_an_unusual_mode = line.starts_with("new ") && line.contains(" mode ") && line != "new file mode 100644";
    is_an_unusual_mode.then(|| line.to_owned())
}

fn advance(number: &mut usize) -> usize {
    std::mem::replace(number, number.saturating_add(1))
}

/// Redacts a hunk as a whole, since a secret can span lines. Returns false if it is too large for that.
fn redact(hunk: &mut [DiffLine]) -> bool {
    let whole = hunk
        .iter()
        .map(|line| line.text.as_str())
        .collect::<Vec<_>>()
        .join("\n");
    if whole.len() > MAX_HUNK_BYTES {
        return false;
    }
    for (line, text) in hunk.iter_mut().zip(redact_by_line(&whole).split('\n')) {
        let end = text.floor_char_boundary(MAX_LINE_BYTES);
        line.text = format!("{}{}", &text[..end], if end < text.len() { " …" } else { "" });
    }
    true
}

fn annotate(path: &str, lines: &mut [DiffLine], proof: &ProofRecord) {
    let gaps: Vec<_> = proof
        .diff_coverage
        .uncovered
        .iter()
        .filter(|hunk| hunk.file == path)
        .collect();
    let survived = proof.mutation_check.iter().flat_map(|check| &check.survived);
    let survivors: Vec<_> = survived.filter(|mutant| mutant.file == path).collect();
    for line in lines {
        let Some(number) = line.new else { continue };
        line.uncovered = gaps.iter().any(|gap| (gap.start..=gap.end).contains(&number));
        line.survivors = survivors
            .iter()
            .filter(|mutant| mutant.line == number)
            .map(|mutant| mutant.change.clone())
            .collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff_of(patch: &str) -> FileDiff {
        mark(
            vec![FilePatch {
                path: "a".into(),
                status: 'M',
                renamed_from: None,
                patch: patch.into(),
            }],
            None,
        )
        .remove(0)
    }

    #[test]
    fn lines_that_look_like_headers_keep_their_numbers() {
        let file = diff_of(
            "a/a b/a\nnew mode 100755\n--- a/a\n+++ b/a\n@@ -7,2 +9,2 @@ f(-1)\n--- x\r\n+++ y\n\\ No newline\n z\n",
        );
        let seen: Vec<_> = file.lines[1..]
            .iter()
            .map(|line| (line.old, line.new, line.text.as_str()))
            .collect();
        assert_eq!(
            seen,
            [
                (Some(7), None, "-- x"),
                (None, Some(9), "++ y"),
                (Some(8), Some(10), "z")
            ]
        );
        assert_eq!(
            (file.added, file.removed, file.notes),
            (1, 1, vec!["new mode 100755".to_owned()])
        );
    }

    #[test]
    fn a_long_file_is_cut_and_says_by_how_much() {
        let file = diff_of(&format!("@@ -0,0 +1,3000 @@\n{}", "+x\n".repeat(3000)));
        assert_eq!((file.added, file.lines.len(), file.lines_left_out), (3000, 2000, 1001));
        let wide = diff_of(&format!("@@ -0,0 +1 @@\n+{}\n", "x".repeat(MAX_HUNK_BYTES)));
        assert_eq!((wide.lines.len(), wide.lines_left_out), (0, 2));
    }
}
