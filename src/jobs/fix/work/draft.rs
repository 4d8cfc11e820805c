//! A candidate before it is written: each file as it is and as it would be, and how the two differ.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// By path.
pub type FixDraft = BTreeMap<String, FileRewrite>;

pub struct FileRewrite {
    /// `None` for a new file.
    pub old: Option<FileContent>,
    pub new: FileContent,
}

#[derive(Clone, PartialEq)]
pub struct FileContent {
    pub bytes: Vec<u8>,
    pub mode: u32,
}

/// Some lines and those that take their place, counted from 0.
pub struct DraftHunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
    pub bytes: usize,
}

impl FileContent {
    pub fn read(file: &Path) -> Result<FileContent> {
        let read =
            || anyhow::Ok(FileContent { bytes: fs::read(file)?, mode: file.metadata()?.permissions().mode() & 0o7777 });
        read().with_context(|| format!("cannot read {}", file.display()))
    }
}

impl FileRewrite {
    pub fn hunks(&self) -> Vec<DraftHunk> {
        let [old, new] = [self.old.as_ref().map_or(&[][..], |old| &old.bytes), &self.new.bytes]
            .map(|bytes| bytes.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
        let steps =
            capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + Duration::from_secs(5)));
        let hunk = |(_, from, to): (_, Range<usize>, Range<usize>)| DraftHunk {
            bytes: differing_bytes(&old[from.clone()].concat(), &new[to.clone()].concat()),
            old: from,
            new: to,
        };
        steps.iter().map(similar::DiffOp::as_tag_tuple).filter(|(tag, ..)| *tag != DiffTag::Equal).map(hunk).collect()
    }
}

/// Of the longer, once what both start and end with is left out.
fn differing_bytes(old: &[u8], new: &[u8]) -> usize {
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
    old.len().max(new.len()) - start - end
}
