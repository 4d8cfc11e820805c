//! Writes an attempt's readable transcript as it goes. Only its supervisor knows every secret that must stay out.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use super::adapters::adapter::AgentEvent;
use super::transcript_file::{self, TranscriptEntry, TranscriptEntryKind};
use crate::host::secrets::redaction;

/// Past this, only the report is added.
const MAX_MIB: usize = 8;
const MAX_ENTRY: usize = 64 << 10;
const MAX_RUNNING_TOOLS: usize = 100;

/// Writes one attempt's `transcript.jsonl`. Nothing rests on the file, so a failure to write it is passed over.
pub struct TranscriptWriter {
    file: Option<BufWriter<File>>,
    written: usize,
    /// The id of each tool that is running, the latest first, and the start of its command.
    running: VecDeque<(String, String)>,
    last: Option<TranscriptEntryKind>,
}

impl TranscriptWriter {
    pub fn create(folder: &Path) -> TranscriptWriter {
        let file = File::create(folder.join(transcript_file::FILE))
            .ok()
            .map(BufWriter::new);
        TranscriptWriter {
            file,
            written: 0,
            running: VecDeque::new(),
            last: None,
        }
    }

    pub fn note(&mut self, event: &AgentEvent) {
        match event {
            AgentEvent::Report(answer) => {
                let document = serde_json::from_str(answer).and_then(|report: Value| redaction::json(&report));
                self.write(TranscriptEntryKind::Report, document.as_ref().unwrap_or(answer), None);
                return;
            }
            _ if self.is_full() => return,
            AgentEvent::Text(text) if !text.trim().is_empty() => {
                self.write(TranscriptEntryKind::Text, text.trim(), None)
            }
            AgentEvent::ToolStart { id, command } if self.running.iter().all(|(running, _)| running != id) => {
                self.running.push_front((id.clone(), redaction::line(command, 80)));
                self.running.truncate(MAX_RUNNING_TOOLS);
                self.write(TranscriptEntryKind::ToolStart, command, None);
            }
            AgentEvent::ToolEnd { id, exit_code } => {
                let Some(age) = self.running.iter().position(|(running, _)| running == id) else {
                    return;
                };
                let follows_its_start = age == 0 && self.last == Some(TranscriptEntryKind::ToolStart);
                let (_, command) = self.running.remove(age).unwrap_or_default();
                let command = if follows_its_start { String::new() } else { command };
                self.write(TranscriptEntryKind::ToolEnd, &command, *exit_code);
            }
            AgentEvent::Error(error) => self.write(TranscriptEntryKind::Error, &error.message, None),
            _ => {}
        }
        if self.is_full() {
            self.write(
                TranscriptEntryKind::Error,
                &format!("The transcript is cut at {MAX_MIB} MiB. stdout.jsonl has the rest."),
                None,
            );
        }
    }

    pub fn flush(&mut self) {
        if let Some(file) = &mut self.file {
            file.flush().ok();
        }
    }

    fn is_full(&self) -> bool {
        self.written > MAX_MIB << 20
    }

    fn write(&mut self, kind: TranscriptEntryKind, text: &str, exit_code: Option<i32>) {
        let text = redaction::start(text, MAX_ENTRY);
        let line = serde_json::to_string(&TranscriptEntry {
            at: Timestamp::now(),
            kind,
            text,
            exit_code,
        })
        .unwrap_or_default();
        if let Some(file) = &mut self.file {
            writeln!(file, "{line}").ok();
        }
        self.written += line.len();
        self.last = Some(kind);
    }
}
