//! A candidate before it is written: each file as it is and as it would be, and how the two differ.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use crate::jobs::fix::rules::finding::ByteEdit;

/// The files that a candidate would change, by path.
pub type FixDraft = BTreeMap<String, FileRewrite>;

/// One file as it is, and as a candidate would make it.
pub struct FileRewrite {
    /// `None` for a new file.
    pub old: Option<FileContent>,
    pub new: FileContent,
}

/// A file's bytes and its permission bits.
#[derive(Clone, PartialEq)]
pub struct FileContent {
    pub bytes: Vec<u8>,
    pub mode: u32,
}

/// The edits that one fix has made in one round.
#[derive(Serialize, Deserialize)]
pub struct MadeFix {
    /// The id of the finding that they are for, or whose fix has called for them, if that is known.
    pub finding: Option<String>,
    pub edits: Vec<ByteEdit>,
}

/// Some lines and those that take their place, counted from 0.
pub struct FixDraftHunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
    pub bytes: usize,
}

impl MadeFix {
    /// A formatter's edits of one file keep its meaning only together, so they are one fix.
    pub fn for_each_file(edits: &[ByteEdit]) -> Vec<MadeFix> {
        let by_file = edits.chunk_by(|left, right| left.path == right.path);
        by_file
            .map(|edits| MadeFix {
                finding: None,
                edits: edits.to_vec(),
            })
            .collect()
    }
}

impl FileContent {
    pub fn read(file: &Path) -> Result<FileContent> {
        let context = || format!("cannot read {}", file.display());
        let bytes = fs::read(file).with_context(context)?;
        let mode = file.metadata().with_context(context)?.permissions().mode() & 0o7777;
        Ok(FileContent { bytes, mode })
    }
}

impl FileRewrite {
    /// What the file holds now, which is nothing for a new file.
    pub fn old_bytes(&self) -> &[u8] {
        match &self.old {
            Some(old) => &old.bytes,
            None => &[],
        }
    }

    pub fn hunks(&self) -> Vec<FixDraftHunk> {
        hunks_between(self.old_bytes(), &self.new.bytes)
    }
}

pub fn hunks_between(old: &[u8], new: &[u8]) -> Vec<FixDraftHunk> {
    let [old_lines, new_lines] = [old, new].map(lines_of);
    let deadline = Instant::now() + Duration::from_secs(5);
    let mut hunks = Vec::new();
    for operation in capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, Some(deadline)) {
        let (tag, old, new) = operation.as_tag_tuple();
        if tag != DiffTag::Equal {
            let [removed, added] = differing_bytes(&old_lines[old.clone()].concat(), &new_lines[new.clone()].concat());
            let bytes = removed.len().max(added.len());
            hunks.push(FixDraftHunk { old, new, bytes });
        }
    }
    hunks
}

/// What is left of each of two texts, once what both start and end with is left out.
pub fn differing_bytes(old: &[u8], new: &[u8]) -> [Range<usize>; 2] {
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let end = old[start..]
        .iter()
        .rev()
        .zip(new[start..].iter().rev())
        .take_while(|(old, new)| old == new)
        .count();
    [start..old.len() - end, start..new.len() - end]
}

fn lines_of(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Whether each of its line breaks is a CRLF, and it has one.
pub fn is_all_crlf(bytes: &[u8]) -> bool {
    let mut ended = lines_of(bytes)
        .into_iter()
        .filter(|line| line.ends_with(b"\n"))
        .peekable();
    ended.peek().is_some() && ended.all(|line| line.ends_with(b"\r\n"))
}

/// `text` as it is to go into a file. Models and most tools write LF, whatever the file has.
pub fn with_line_endings(text: &str, is_crlf: bool) -> String {
    if is_crlf {
        text.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        text.to_owned()
    }
}
