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
    let marked = |FilePatch { path, status, renamed_from, patch }| {
        let (notes, mut lines) = parse(&patch);
        let count = |kind| lines.iter().filter(|line| line.kind == kind).count();
        let (added, removed, whole) = (count(DiffLineKind::Added), count(DiffLineKind::Removed), lines.len());
        lines.truncate(room.min(MAX_LINES_OF_A_FILE));
        let kept =
            lines.chunk_by_mut(|_, next| next.kind != DiffLineKind::Hunk).map(redact).take_while(|fits| *fits).count();
        let hunks = lines.chunk_by(|_, next| next.kind != DiffLineKind::Hunk);
        lines.truncate(hunks.take(kept).map(<[DiffLine]>::len).sum());
        room -= lines.len();
        proof.into_iter().for_each(|proof| annotate(&path, &mut lines, proof));
        let unmeasured = proof.is_some_and(|proof| proof.diff_coverage.unmeasured.contains(&path));
        let lines_left_out = whole - lines.len();
        FileDiff { path, status, renamed_from, notes, added, removed, unmeasured, lines, lines_left_out }
    };
    files.into_iter().map(marked).collect()
}

fn parse(patch: &str) -> (Vec<String>, Vec<DiffLine>) {
    let (mut notes, mut lines, mut next) = (Vec::new(), Vec::new(), None::<[usize; 2]>);
    for text in patch.lines() {
        let (kind, numbers) = match (text.as_bytes().first(), &mut next) {
            (Some(b'@'), _) => {
                let start = |sign| text.split(sign).nth(1)?.split([',', ' ']).next()?.parse().ok();
                next = start('-').zip(start('+')).map(Into::into);
                (DiffLineKind::Hunk, [None, None])
            }
            (Some(b'+'), Some([_, new])) => (DiffLineKind::Added, [None, Some(advance(new))]),
            (Some(b'-'), Some([old, _])) => (DiffLineKind::Removed, [Some(advance(old)), None]),
            (Some(b' ') | None, Some(both)) => (DiffLineKind::Context, both.each_mut().map(|one| Some(advance(one)))),
            (Some(b'\\'), _) => continue,
            _ => {
                let is_binary = text.starts_with("Binary files ");
                notes.extend(is_binary.then(|| "binary, or over 1 MiB".to_owned()));
                let is_unusual = |mode: &&str| {
                    mode.starts_with("new ") && mode.contains(" mode ") && *mode != "new file mode 100644"
                };
                notes.extend(Some(text).filter(is_unusual).map(str::to_owned));
                next = None;
                continue;
            }
        };
        let ([old, new], text) =
            (numbers, if kind == DiffLineKind::Hunk { text } else { text.get(1..).unwrap_or_default() });
        lines.push(DiffLine { kind, old, new, text: text.to_owned(), uncovered: false, survivors: Vec::new() });
    }
    (notes, lines)
}

fn advance(number: &mut usize) -> usize {
    std::mem::replace(number, number.saturating_add(1))
}

/// A hunk goes as a whole, since a secret can span lines. False if it is too large for that.
fn redact(hunk: &mut [DiffLine]) -> bool {
    let whole = hunk.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n");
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
    let gaps: Vec<_> = proof.diff_coverage.uncovered.iter().filter(|hunk| hunk.file == path).collect();
    let survived = proof.mutation_check.iter().flat_map(|check| &check.survived);
    let survivors: Vec<_> = survived.filter(|one| one.file == path).collect();
    for line in lines {
        let Some(number) = line.new else { continue };
        line.uncovered = gaps.iter().any(|gap| (gap.start..=gap.end).contains(&number));
        line.survivors = survivors.iter().filter(|one| one.line == number).map(|one| one.change.clone()).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(patch: &str) -> FileDiff {
        mark(vec![FilePatch { path: "a".into(), status: 'M', renamed_from: None, patch: patch.into() }], None).remove(0)
    }

    #[test]
    fn lines_that_look_like_headers_keep_their_numbers() {
        let file = one(
            "a/a b/a\nnew mode 100755\n--- a/a\n+++ b/a\n@@ -7,2 +9,2 @@ f(-1)\n--- x\r\n+++ y\n\\ No newline\n z\n",
        );
        let seen: Vec<_> = file.lines[1..].iter().map(|line| (line.old, line.new, line.text.as_str())).collect();
        assert_eq!(seen, [(Some(7), None, "-- x"), (None, Some(9), "++ y"), (Some(8), Some(10), "z")]);
        assert_eq!((file.added, file.removed, file.notes), (1, 1, vec!["new mode 100755".to_owned()]));
    }

    #[test]
    fn a_long_file_is_cut_and_says_by_how_much() {
        let file = one(&format!("@@ -0,0 +1,3000 @@\n{}", "+x\n".repeat(3000)));
        assert_eq!((file.added, file.lines.len(), file.lines_left_out), (3000, 2000, 1001));
        let wide = one(&format!("@@ -0,0 +1 @@\n+{}\n", "x".repeat(MAX_HUNK_BYTES)));
        assert_eq!((wide.lines.len(), wide.lines_left_out), (0, 2));
    }
}
