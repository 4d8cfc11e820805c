//! Writes an attempt's readable transcript as it goes. Only its supervisor knows every secret that must stay out.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use super::adapters::AgentEvent;
use crate::agents::transcript_file::{self, TranscriptEntry, TranscriptKind};
use crate::host::secrets::redaction;

/// Past this, only the report is added.
const MAX_MIB: usize = 8;
const MAX_ENTRY: usize = 64 << 10;
const MAX_RUNNING_TOOLS: usize = 100;

/// Nothing rests on the file, so a failure to write it is passed over.
pub struct TranscriptWriter {
    file: Option<BufWriter<File>>,
    written: usize,
    /// The id of each, and the start of its command.
    running: VecDeque<(String, String)>,
    last: Option<TranscriptKind>,
}

impl TranscriptWriter {
    pub fn create(folder: &Path) -> TranscriptWriter {
        let file = File::create(folder.join(transcript_file::FILE)).ok().map(BufWriter::new);
        TranscriptWriter { file, written: 0, running: VecDeque::new(), last: None }
    }

    pub fn note(&mut self, event: &AgentEvent) {
        match event {
            AgentEvent::Report(answer) => {
                let document = serde_json::from_str(answer).and_then(|report: Value| redaction::json(&report));
                return self.write(TranscriptKind::Report, document.as_ref().unwrap_or(answer), None);
            }
            _ if self.is_full() => return,
            AgentEvent::Text(text) if !text.trim().is_empty() => self.write(TranscriptKind::Text, text.trim(), None),
            AgentEvent::ToolStart { id, command } if self.running.iter().all(|(running, _)| running != id) => {
                self.running.push_front((id.clone(), redaction::line(command, 80)));
                self.running.truncate(MAX_RUNNING_TOOLS);
                self.write(TranscriptKind::ToolStart, command, None);
            }
            AgentEvent::ToolEnd { id, exit_code } => {
                let Some(age) = self.running.iter().position(|(running, _)| running == id) else { return };
                let is_plain = age == 0 && self.last == Some(TranscriptKind::ToolStart);
                let command = self.running.remove(age).filter(|_| !is_plain).unwrap_or_default().1;
                self.write(TranscriptKind::ToolEnd, &command, *exit_code);
            }
            AgentEvent::Error(error) => self.write(TranscriptKind::Error, &error.message, None),
            _ => {}
        }
        if self.is_full() {
            self.write(
                TranscriptKind::Error,
                &format!("The transcript is cut at {MAX_MIB} MiB. stdout.jsonl has the rest."),
                None,
            );
        }
    }

    pub fn flush(&mut self) {
        self.file.iter_mut().for_each(|file| drop(file.flush()));
    }

    fn is_full(&self) -> bool {
        self.written > MAX_MIB << 20
    }

    fn write(&mut self, kind: TranscriptKind, text: &str, exit_code: Option<i32>) {
        let text = redaction::start(text, MAX_ENTRY);
        let line =
            serde_json::to_string(&TranscriptEntry { at: Timestamp::now(), kind, text, exit_code }).unwrap_or_default();
        self.file.iter_mut().for_each(|file| drop(writeln!(file, "{line}")));
        (self.written, self.last) = (self.written + line.len(), Some(kind));
    }
}
