//! `transcript.jsonl`: what an attempt said and ran, in one form for every engine.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::schema::UtcTimestamp;

pub const FILE: &str = "transcript.jsonl";

/// One thing that an agent said or did.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TranscriptEntry {
    #[schemars(with = "UtcTimestamp")]
    pub at: Timestamp,
    pub kind: TranscriptEntryKind,
    /// For the end of a tool, its command, unless its start is the entry before.
    pub text: String,
    pub exit_code: Option<i32>,
}

/// What an entry of a transcript is about.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "TranscriptKind")]
pub enum TranscriptEntryKind {
    Text,
    ToolStart,
    ToolEnd,
    Error,
    Report,
}

/// Gives the entries so far, and when it is asked again, those that were written since.
pub struct TranscriptReader {
    file: BufReader<File>,
    line: Vec<u8>,
}

/// `None` if the attempt has not begun, or its logs were cleaned away.
pub fn open(attempt_folder: &Path) -> Option<TranscriptReader> {
    let file = File::open(attempt_folder.join(FILE)).ok()?;
    Some(TranscriptReader {
        file: BufReader::new(file),
        line: Vec::new(),
    })
}

impl Iterator for TranscriptReader {
    type Item = TranscriptEntry;

    fn next(&mut self) -> Option<TranscriptEntry> {
        while self.file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            if let Ok(entry) = serde_json::from_slice(&std::mem::take(&mut self.line)) {
                return Some(entry);
            }
        }
        None
    }
}
