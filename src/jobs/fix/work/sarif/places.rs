//! Turns a URI into a path of the project's, and a region into bytes of that file.

use std::cell::OnceCell;
use std::iter::successors;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use url::Url;

use super::notebook::{self, NotebookCell};
use super::wire::{SarifArtifactLocation, SarifRegion, SarifRun};
use crate::host::fs::files;
use crate::jobs::fix::work::draft::{is_all_crlf, with_line_endings};
use crate::model::ids::sha256;

const MAX_BASES: usize = 16;

/// Where a SARIF location points.
pub enum ResolvedSarifLocation {
    Nowhere,
    Within(String),
    /// A web address, as a scanner of running systems gives.
    Remote(String),
}

/// A base that the log does not define is the first of `roots`. The error is for whatever leads outside them all.
pub fn resolve(run: &SarifRun, location: &SarifArtifactLocation, roots: &[&Path]) -> Result<ResolvedSarifLocation> {
    let Some(uri) = &location.uri else {
        return Ok(ResolvedSarifLocation::Nowhere);
    };
    let steps: Vec<_> = successors(Some(location), |inner| run.base_of(inner))
        .take(MAX_BASES)
        .collect();
    ensure!(steps.len() < MAX_BASES, "the uriBaseId of {uri:?} leads in a circle");
    let mut url = Url::from_directory_path(roots[0]).map_err(|()| anyhow!("the project's path is not absolute"))?;
    for (depth, step) in steps.iter().enumerate().rev() {
        let Some(step) = &step.uri else { continue };
        let slash = if depth > 0 && !step.is_empty() && !step.ends_with('/') {
            "/"
        } else {
            ""
        };
        url = url
            .join(&format!("{step}{slash}"))
            .with_context(|| format!("{step:?} is not a URI"))?;
    }
    if matches!(url.scheme(), "http" | "https") {
        return Ok(ResolvedSarifLocation::Remote(url.into()));
    }
    let path = if url.scheme() == "file" {
        url.to_file_path().unwrap_or_default()
    } else {
        PathBuf::new()
    };
    // An encoded slash becomes one only now, after the URI's own dots were resolved.
    match roots.iter().find_map(|root| path.strip_prefix(root).ok()) {
        Some(below) if below == "" => Ok(ResolvedSarifLocation::Nowhere),
        Some(below) if files::stays_below(below) => {
            Ok(ResolvedSarifLocation::Within(below.to_string_lossy().into_owned()))
        }
        _ => Err(anyhow!("it names {:?}, which is outside the repository", url.as_str())),
    }
}

/// A file's bytes, indexed so that lines and columns can be turned into offsets.
pub struct LineIndexedText {
    bytes: Vec<u8>,
    pub sha256: String,
    is_crlf: bool,
    /// Where each line starts. A byte-order mark is part of none.
    starts: Vec<usize>,
    cells: OnceCell<Vec<NotebookCell>>,
}

impl LineIndexedText {
    pub fn new(bytes: Vec<u8>) -> LineIndexedText {
        let first = if bytes.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
        let later = bytes
            .iter()
            .enumerate()
            .filter(|(_, byte)| **byte == b'\n')
            .map(|(at, _)| at + 1);
        LineIndexedText {
            starts: [first].into_iter().chain(later).collect(),
            sha256: sha256(&bytes),
            is_crlf: is_all_crlf(&bytes),
            bytes,
            cells: OnceCell::new(),
        }
    }

    /// The cell with this number, counted from 1, if the file is a notebook.
    pub fn cell(&self, number: usize) -> Option<&NotebookCell> {
        let cells = self
            .cells
            .get_or_init(|| notebook::cells(&self.bytes).unwrap_or_default());
        cells.get(number.checked_sub(1)?)
    }

    /// The bytes of a line, without its line break.
    fn span(&self, number: usize) -> Option<Range<usize>> {
        let start = *self.starts.get(number.checked_sub(1)?)?;
        let end = self.starts.get(number).map_or(self.bytes.len(), |next| next - 1);
        let line = &self.bytes[start..end];
        Some(start..start + line.strip_suffix(b"\r").unwrap_or(line).len())
    }

    /// The start of a line's text, which is enough to tell it from others.
    pub fn line(&self, number: usize) -> String {
        let line = self.span(number).map_or(&[][..], |span| self.bytes[span].trim_ascii());
        String::from_utf8_lossy(&line[..line.len().min(400)]).into_owned()
    }

    pub fn line_at(&self, byte: usize) -> usize {
        self.starts.partition_point(|start| *start <= byte).max(1)
    }

    /// The bytes of a region. It is `None` if the region is not wholly within the file, or splits a character.
    pub fn range(&self, region: &SarifRegion, is_utf_16: bool) -> Option<Range<usize>> {
        let offset = |given: Option<isize>| usize::try_from(given?).ok();
        let range = if let Some(line) = region.start_line {
            let start = self.byte_at(line, region.start_column.unwrap_or(1), is_utf_16)?;
            let last_line = region.end_line.unwrap_or(line);
            let end = match region.end_column {
                Some(column) => self.byte_at(last_line, column, is_utf_16)?,
                None => self.span(last_line)?.end,
            };
            start..end
        } else if let Some(count) = offset(region.char_offset) {
            let start = self.advance(self.starts[0]..self.bytes.len(), count, is_utf_16)?;
            start..self.advance(start..self.bytes.len(), region.char_length, is_utf_16)?
        } else {
            let start = offset(region.byte_offset)?;
            start..start.checked_add(region.byte_length)?
        };
        (range.start <= range.end && range.end <= self.bytes.len()).then_some(range)
    }

    /// `text` without what its file has on the same lines around `bytes`, if it repeats that.
    pub fn without_the_rest_of_its_lines<'t>(&self, bytes: &Range<usize>, text: &'t str) -> Option<&'t str> {
        let ahead = self
            .bytes
            .get(self.span(self.line_at(bytes.start))?.start..bytes.start)?;
        let behind = self.bytes.get(bytes.end..self.span(self.line_at(bytes.end))?.end)?;
        str::from_utf8(text.as_bytes().strip_prefix(ahead)?.strip_suffix(behind)?).ok()
    }

    /// `text` with the file's own line endings, unless all that it does in the place of `bytes` is to change one.
    pub fn fitted(&self, bytes: &Range<usize>, text: &str) -> String {
        let is_about_an_ending = text == "\n" && self.bytes[..bytes.end].ends_with(b"\r\n") && bytes.len() == 2
            || text.starts_with('\n') && self.bytes[..bytes.start].ends_with(b"\r");
        with_line_endings(text, self.is_crlf && !is_about_an_ending)
    }

    /// The offset of a line and a column, which both count from 1.
    fn byte_at(&self, line: usize, column: usize, is_utf_16: bool) -> Option<usize> {
        let start = self.span(line)?.start;
        let end = self.starts.get(line).copied().unwrap_or(self.bytes.len());
        self.advance(start..end, column.checked_sub(1)?, is_utf_16)
    }

    /// The byte that is `count` characters into `within`.
    fn advance(&self, within: Range<usize>, count: usize, is_utf_16: bool) -> Option<usize> {
        let mut at = within.start;
        let mut counted = 0;
        // No character is longer than four bytes, so a huge line is not read to its end.
        let near = &self.bytes[at..within.end.min(at.saturating_add(count.saturating_mul(4)))];
        let mut letters = near.utf8_chunks().next().map_or("", |chunk| chunk.valid()).chars();
        while counted < count {
            let letter = letters.next()?;
            at += letter.len_utf8();
            counted += if is_utf_16 { letter.len_utf16() } else { 1 };
        }
        (counted == count).then_some(at)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_region_is_found_past_a_mark_wide_characters_and_crlf() {
        let text = LineIndexedText::new("\u{feff}a😀b\r\ncd".into());
        let cut = |region, is_utf_16| {
            text.range(&from_value(region).unwrap(), is_utf_16)
                .map(|range| str::from_utf8(&text.bytes[range]).unwrap())
        };
        assert_eq!(cut(json!({"startLine": 1}), false), Some("a😀b"));
        assert_eq!(
            cut(
                json!({"startLine": 1, "startColumn": 3, "endLine": 2, "endColumn": 2}),
                false
            ),
            Some("b\r\nc")
        );
        assert_eq!(
            cut(json!({"startLine": 1, "startColumn": 4, "endColumn": 5}), true),
            Some("b")
        );
        assert_eq!(cut(json!({"charOffset": 1, "charLength": 2}), true), Some("😀"));
        assert_eq!(cut(json!({"byteOffset": 11, "byteLength": 2}), true), Some("cd"));
        for unfit in [
            json!({"startLine": 1, "startColumn": 3}),
            json!({"startLine": 0}),
            json!({"startLine": 3}),
            json!({"startLine": 2, "endLine": 1}),
            json!({"startLine": 2, "endColumn": 9}),
            json!({"byteOffset": 1, "byteLength": u64::MAX}),
            json!({}),
        ] {
            assert_eq!(cut(unfit.clone(), true), None, "{unfit}");
        }
    }
}
