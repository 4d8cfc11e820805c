//! Finds a place in a notebook's cell among the bytes of its JSON, so that a fix changes nothing else of the file.

use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::wire::SarifRegion;

#[derive(Deserialize)]
struct RawNotebook<'a> {
    #[serde(borrow)]
    cells: Vec<RawCell<'a>>,
}

#[derive(Deserialize)]
struct RawCell<'a> {
    /// One string, or a list with a string for each line.
    #[serde(borrow)]
    source: &'a RawValue,
}

/// The source of one cell, and where it is in the file.
pub struct NotebookCell {
    /// Each character, with the offset at which the file spells it.
    letters: Vec<(char, usize)>,
    /// The offset of the quote that ends the source.
    end: usize,
    /// What stands between the text of one line and that of the next.
    between_lines: String,
}

/// The cells of a notebook, or `None` if it is not one.
pub fn cells(file: &[u8]) -> Option<Vec<NotebookCell>> {
    let text = str::from_utf8(file).ok()?;
    let notebook: RawNotebook = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    notebook
        .cells
        .iter()
        .map(|cell| NotebookCell::of(text, cell.source))
        .collect()
}

impl NotebookCell {
    /// `source` must be a part of `file`.
    fn of(file: &str, source: &RawValue) -> Option<NotebookCell> {
        let mut cell = NotebookCell {
            letters: Vec::new(),
            end: 0,
            between_lines: String::new(),
        };
        let mut strings = vec![source];
        if let Some(list) = source.get().strip_prefix('[') {
            strings = serde_json::from_str(source.get()).ok()?;
            let indentation = &list[..list.len() - list.trim_start().len()];
            cell.between_lines = format!("\",{indentation}\"");
        }
        for string in strings {
            let mut at = string.get().as_ptr().addr() - file.as_ptr().addr() + 1;
            for letter in serde_json::from_str::<String>(string.get()).ok()?.chars() {
                cell.letters.push((letter, at));
                at += match &file.as_bytes()[at..] {
                    [b'\\', b'u', ..] => 6 * letter.len_utf16(),
                    [b'\\', ..] => 2,
                    _ => letter.len_utf8(),
                };
            }
            cell.end = at;
        }
        Some(cell)
    }

    /// The offset in the file at which a region of the cell starts.
    pub fn start_of(&self, region: &SarifRegion) -> Option<usize> {
        Some(self.offset(self.index(region.start_line?, region.start_column?)?))
    }

    /// The bytes of the file to replace, and their replacement, so that this region of the cell holds `text`.
    pub fn edit(&self, region: &SarifRegion, mut text: &str) -> Option<(Range<usize>, String)> {
        let mut start = self.index(region.start_line?, region.start_column?)?;
        let end = self.index(region.end_line?, region.end_column?)?;
        if start > end || self.letters.is_empty() {
            return None;
        }
        // A cell's last line has no line break.
        if end == self.letters.len() {
            text = text.trim_end_matches('\n');
            while text.is_empty() && start > 0 && self.letters[start - 1].0 == '\n' {
                start -= 1;
            }
        }
        let mut spelled = String::new();
        for line in text.split_inclusive('\n') {
            let quoted = serde_json::to_string(line).ok()?;
            spelled += &quoted[1..quoted.len() - 1];
            if line.ends_with('\n') {
                spelled += &self.between_lines;
            }
        }
        Some((self.offset(start)..self.offset(end), spelled))
    }

    /// How many characters come before a line and a column. The start of the line after the last is the cell's end.
    fn index(&self, line: usize, column: usize) -> Option<usize> {
        let breaks = (1..).zip(&self.letters).filter(|(_, (letter, _))| *letter == '\n');
        let starts = breaks.map(|(after, _)| after);
        let mut starts = [0].into_iter().chain(starts).chain([self.letters.len()]);
        let index = starts.nth(line.checked_sub(1)?)?.checked_add(column.checked_sub(1)?)?;
        (index <= self.letters.len()).then_some(index)
    }

    fn offset(&self, index: usize) -> usize {
        self.letters.get(index).map_or(self.end, |(_, offset)| *offset)
    }
}
