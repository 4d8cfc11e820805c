//! A candidate before it is written: each file as it is and as it would be, and how the two differ.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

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

/// Some lines and those that take their place, counted from 0.
pub struct FixDraftHunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
    pub bytes: usize,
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
        let old_lines = lines_of(self.old_bytes());
        let new_lines = lines_of(&self.new.bytes);
        let deadline = Instant::now() + Duration::from_secs(5);
        let mut hunks = Vec::new();
        for operation in capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, Some(deadline)) {
            let (tag, old, new) = operation.as_tag_tuple();
            if tag != DiffTag::Equal {
                let bytes = differing_bytes(&old_lines[old.clone()].concat(), &new_lines[new.clone()].concat());
                hunks.push(FixDraftHunk { old, new, bytes });
            }
        }
        hunks
    }
}

/// The length of the longer of two texts, once what both start and end with is left out.
fn differing_bytes(old: &[u8], new: &[u8]) -> usize {
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let end = old[start..]
        .iter()
        .rev()
        .zip(new[start..].iter().rev())
        .take_while(|(old, new)| old == new)
        .count();
    old.len().max(new.len()) - start - end
}

fn lines_of(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').collect()
}
