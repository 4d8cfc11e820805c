//! Lays out the lines that a draft has written, as the project's formatter would. The rest of each file stays as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;

use super::attempt_inputs::{FixAttemptInputs, ScannedDraft};
use super::draft::{FileContent, FileRewrite, FixDraftHunk, hunks_between, is_all_crlf, with_line_endings};
use super::error::FixError;
use super::known_tools::CodeFormatter;
use super::{fixers, gaming, scanners};
use crate::checks::job::CheckJob;
use crate::host::fs::files;
use crate::jobs::fix::rules::finding::{ByteEdit, ScanFinding};
use crate::jobs::fix::rules::rescan;
use crate::model::ids::sha256;
use crate::model::scope::is_among;
use crate::proof::syntax::{Language, ParsedSource};

/// A formatter's change to one statement may come in several hunks. So where those on the wanted lines are no whole
/// change, those within so many lines are taken too.
const MARGINS: [usize; 4] = [0, 2, 8, 32];
const MAX_FILE_BYTES: u64 = 4 << 20;

impl FixAttemptInputs<'_> {
    /// The formatters' edits to a draft, file by file. A formatter that fails makes none, and the scanners then judge the
    /// draft as it is.
    pub fn layout_edits(&self, scanned: &ScannedDraft) -> Result<Vec<ByteEdit>, FixError> {
        let mut edits = Vec::new();
        let mut paths: Vec<_> = scanned
            .draft
            .keys()
            .filter(|path| Language::of(path).is_some())
            .collect();
        for formatter in self.formatters {
            let own = paths.extract_if(.., |path| is_among(&formatter.files, path));
            let mut lines_by_path: BTreeMap<_, _> = own
                .map(|path| (path, self.lines_for(formatter, path, scanned)))
                .collect();
            lines_by_path.retain(|_, lines| !lines.is_empty());
            let key = |path: &String| (path.clone(), sha256(&scanned.draft[path].new.bytes));
            let mut known = self.formatted.lock();
            let unknown: Vec<_> = lines_by_path
                .keys()
                .copied()
                .filter(|path| !known.contains_key(&key(path)))
                .collect();
            let formatted = self.run_formatter(formatter, &unknown, scanned)?;
            known.extend(unknown.into_iter().map(key).zip(formatted));
            for (path, lines) in &lines_by_path {
                let own = known
                    .get(&key(path))
                    .and_then(|formatted| self.edits_near(path, lines, &scanned.draft[*path], formatted));
                edits.extend(own.unwrap_or_default());
            }
        }
        Ok(edits)
    }

    /// The lines of a file of the draft that `formatter` is to lay out, counted from 0.
    fn lines_for(&self, formatter: &CodeFormatter, path: &String, scanned: &ScannedDraft) -> BTreeSet<usize> {
        let rewrite = &scanned.draft[path];
        let texts: Vec<_> = rewrite.new.bytes.split(|byte| *byte == b'\n').collect();
        let is_blank = |line: &usize| texts.get(*line).is_some_and(|text| text.trim_ascii().is_empty());
        let mut lines = BTreeSet::new();
        for FixDraftHunk { new, .. } in rewrite.hunks() {
            // A removal may leave too many blank lines.
            lines.extend((0..new.start).rev().take_while(is_blank).filter(|_| new.is_empty()));
            lines.extend((new.end..).take_while(is_blank).filter(|_| new.is_empty()));
            lines.extend(new);
        }
        if formatter.comes_with.is_some() {
            let is_here = |finding: &&ScanFinding| finding.target.as_ref() == Some(path);
            let [before, after] = [&self.state.findings, &scanned.findings]
                .map(|findings| Vec::from_iter(findings.iter().filter(is_here).cloned()));
            let added = rescan::added(&before, &after);
            lines.retain(|line| added.iter().any(|finding| finding.line == Some(line + 1)));
        }
        lines
    }

    /// What the formatter makes of each of these files, in a scratch copy. There is nothing if it fails.
    fn run_formatter(
        &self,
        formatter: &CodeFormatter,
        paths: &[&String],
        scanned: &ScannedDraft,
    ) -> Result<Vec<Vec<u8>>, FixError> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        (self.config.progress)("the formatter");
        let check_runner = &self.fix_runners.scanning;
        let folder = check_runner.fresh_files()?;
        let files = folder.path();
        let words: Vec<_> = paths.iter().map(|path| format!("./{path}")).collect();
        let list = shlex::try_join(words.iter().map(String::as_str))?;
        fs::write(files.join("list.sh"), format!("set -- {list}\n"))?;
        let command = format!(
            r#". "$AUTOCODE_FILES/list.sh"; ({}
               ) 2>&1 || exit; number=0; for file; do cat "$file" >"$AUTOCODE_FILES/$number"; number=$((number + 1)); done"#,
            formatter.command
        );
        let job = CheckJob {
            files: Some(files.into()),
            build: Some(self.build_cache()),
            ..check_runner.job(&scanned.revision, &scanners::script_for(&command, files)?)
        };
        let log = check_runner.fresh_log("scans")?;
        let (Ok(receipt) | Err(receipt), ..) = check_runner.run_and_list_edits(&job, &log, self.cancel_token)?;
        self.cancel_token.ensure_not_cancelled()?;
        if !receipt.passed() {
            tracing::warn!(
                "The formatter failed ({}), so the fixes stay as they were written. See {log}.",
                receipt.ending()
            );
            return Ok(Vec::new());
        }
        let read = |number: usize| files::read_end(&files.join(number.to_string()), MAX_FILE_BYTES);
        Ok((0..paths.len())
            .map(|number| read(number).map(|(bytes, _)| bytes).unwrap_or_default())
            .collect())
    }

    /// The fewest of the formatter's hunks around `lines` that change nothing but the layout.
    fn edits_near(
        &self,
        path: &str,
        lines: &BTreeSet<usize>,
        rewrite: &FileRewrite,
        formatted: &[u8],
    ) -> Option<Vec<ByteEdit>> {
        let written = &rewrite.new.bytes;
        let formatted = with_line_endings(str::from_utf8(formatted).ok()?, is_all_crlf(rewrite.old_bytes()));
        let formatted_lines: Vec<_> = formatted.split_inclusive('\n').collect();
        let hunks = hunks_between(written, formatted.as_bytes());
        let source = ParsedSource::parse(path, hunks.first().and(Some(written))?)?;
        let written_lines: Vec<_> = source.text.split_inclusive('\n').collect();
        let stretches = joined(&hunks, &written_lines);
        let hunks: Vec<_> = stretches
            .iter()
            .flat_map(|hunk| parts_of(hunk, &written_lines, &formatted_lines))
            .collect();
        let lines = with_moved_blocks(lines, &hunks, [&written_lines, &formatted_lines]);
        let starts = line_starts(written);
        let digest = sha256(written);
        for margin in MARGINS {
            let is_near = |[old, _]: &&[Range<usize>; 2]| {
                let margin = margin + usize::from(old.is_empty());
                lines
                    .range(old.start.saturating_sub(margin)..old.end + margin)
                    .next()
                    .is_some()
            };
            let edit = |[old, new]: &[Range<usize>; 2]| ByteEdit {
                path: path.to_owned(),
                sha256: digest.clone(),
                bytes: starts[old.start]..starts[old.end],
                text: formatted_lines[new.clone()].concat(),
            };
            let edits: Vec<_> = hunks.iter().filter(is_near).map(edit).collect();
            let laid_out = FileRewrite {
                old: rewrite.old.clone(),
                new: FileContent {
                    bytes: fixers::apply(edits.iter().collect(), written),
                    mode: rewrite.new.mode,
                },
            };
            if ParsedSource::parse(path, &laid_out.new.bytes).is_some_and(|new| source.is_laid_out_anew_in(&new)) {
                // A formatter may move a suppression to another line.
                return gaming::examine(path, &laid_out, self.contract)
                    .is_none()
                    .then_some(edits);
            }
        }
        None
    }
}

/// Joins the hunks that only lines with no letter keep apart. Those pair up by chance, and the hunks around them may not.
fn joined(hunks: &[FixDraftHunk], old_lines: &[&str]) -> Vec<[Range<usize>; 2]> {
    let mut joined: Vec<[Range<usize>; 2]> = Vec::new();
    for FixDraftHunk { old, new, .. } in hunks {
        match joined.last_mut() {
            Some([last_old, last_new])
                if !old_lines[last_old.end..old.start]
                    .concat()
                    .contains(char::is_alphanumeric) =>
            {
                last_old.end = old.end;
                last_new.end = new.end;
            }
            _ => joined.push([old.clone(), new.clone()]),
        }
    }
    joined
}

/// Cuts a hunk wherever both sides have had the same number of letters, so that a line beside a fix need not go with it.
/// A closing bracket stays with what is ahead of it, and blank lines are a part of their own.
fn parts_of([old, new]: &[Range<usize>; 2], old_lines: &[&str], new_lines: &[&str]) -> Vec<[Range<usize>; 2]> {
    let cuts_by_letters = |lines: &[&str], range: &Range<usize>| {
        let mut cuts = BTreeMap::new();
        let mut letters = 0;
        for at in range.clone() {
            let own = lines[at].chars().filter(|c| c.is_alphanumeric()).count();
            if own > 0 || lines[at].trim().is_empty() {
                cuts.entry((letters, own > 0)).or_insert(at);
            }
            letters += own;
        }
        cuts
    };
    let new_starts = cuts_by_letters(new_lines, new);
    let mut cuts = vec![(old.start, new.start)];
    for (letters, old_start) in cuts_by_letters(old_lines, old) {
        cuts.extend(new_starts.get(&letters).map(|new_start| (old_start, *new_start)));
    }
    cuts.push((old.end, new.end));
    cuts.windows(2)
        .map(|pair| [pair[0].0..pair[1].0, pair[0].1..pair[1].1])
        .collect()
}

/// `lines`, and those right after them that the formatter indents anew, as it does a block whose `if` a fix has removed.
fn with_moved_blocks(
    lines: &BTreeSet<usize>,
    hunks: &[[Range<usize>; 2]],
    [old_lines, new_lines]: [&[&str]; 2],
) -> BTreeSet<usize> {
    let indentation = |lines: &[&str]| lines.first().map(|line| line.len() - line.trim_start().len());
    let mut lines = lines.clone();
    for [old, new] in hunks {
        let line_ahead = old_lines[..old.start].iter().rposition(|line| !line.trim().is_empty());
        let is_moved = indentation(&old_lines[old.clone()]) != indentation(&new_lines[new.clone()]);
        if is_moved && line_ahead.is_some_and(|line| lines.contains(&line)) {
            lines.extend(old.clone());
        }
    }
    lines
}

/// Where each line starts, and where the last one ends.
fn line_starts(bytes: &[u8]) -> Vec<usize> {
    let mut starts = vec![0];
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        starts.push(starts[starts.len() - 1] + line.len());
    }
    starts
}
