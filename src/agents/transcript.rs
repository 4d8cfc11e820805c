//! Folds an engine's output, as it arrives or from its file, into what the rules need. Its memory is bounded.

use std::collections::VecDeque;
use std::time::Duration;

use super::adapters::adapter::{AgentEvent, EngineAdapter, MAX_LINE};
use super::adapters::gemini_meter::GeminiUsageMeter;
use super::outcome::AgentOutcome;
use crate::host::fs::files::TailBuffer;
use crate::host::process::OutputStream;
use crate::host::secrets::redaction;
use crate::model::attempt::{AgentShellCommand, AttemptEnding};
use crate::model::usage::{AttemptUsage, EngineError, EngineErrorKind};

const MAX_TOOLS: usize = 300;
const MAX_COMMAND: usize = 8 << 10;

/// A tool call that has started.
struct StartedToolCall {
    id: String,
    run: AgentShellCommand,
    has_ended: bool,
}

/// What is known so far of one attempt's output.
pub struct AttemptTranscript<'a> {
    adapter: Box<dyn EngineAdapter>,
    watcher: &'a dyn Fn(&AgentEvent),
    /// The unfinished line of each stream.
    lines: [Vec<u8>; 2],
    pub stderr_tail: TailBuffer,
    /// The latest tool calls.
    tools: VecDeque<StartedToolCall>,
    pub answer: Option<String>,
    pub error: Option<EngineError>,
    /// Whether text has followed the error. The engine may have got past the error, or only have been explaining it.
    pub spoke_since_error: bool,
    pub usage: AttemptUsage,
    pub model: Option<String>,
    /// Refused sign-ins since the last tool call.
    refusals: u32,
}

impl<'a> AttemptTranscript<'a> {
    pub fn new(adapter: Box<dyn EngineAdapter>, watcher: &'a dyn Fn(&AgentEvent)) -> Self {
        AttemptTranscript {
            adapter,
            watcher,
            lines: Default::default(),
            tools: VecDeque::new(),
            stderr_tail: TailBuffer::new(8 << 10),
            answer: None,
            error: None,
            spoke_since_error: false,
            usage: AttemptUsage::default(),
            model: None,
            refusals: 0,
        }
    }

    pub fn feed(&mut self, stream: OutputStream, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.lines[stream as usize];
            if line.len() <= MAX_LINE {
                line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line(stream);
            }
        }
    }

    /// A meter has seen every reply, so its totals take the place of the engine's own.
    pub fn read_meter(&mut self, meter: Option<&GeminiUsageMeter>) {
        let Some((usage, model)) = meter.and_then(GeminiUsageMeter::reading) else {
            return;
        };
        if self.model.is_none()
            && let Some(model) = model
        {
            self.note(AgentEvent::Model(model));
        }
        self.usage.update(usage);
    }

    pub fn finish(&mut self, exit_code: Option<i32>) {
        self.end_line(OutputStream::Out);
        self.end_line(OutputStream::Err);
        if self.answer.is_none() {
            for event in self.adapter.finish(exit_code, &self.stderr_tail.excerpt()) {
                self.note(event);
            }
        }
    }

    /// Whether the engine is only retrying what will not mend soon. The runner then decides what to do, and shows it.
    /// One refused sign-in may only mean that a token is due for renewal.
    pub fn is_held_up(&self) -> bool {
        self.refusals >= 3
            || self
                .error
                .as_ref()
                .is_some_and(|error| error.retry_after_seconds > Some(60.))
    }

    pub fn into_outcome(self, ending: AttemptEnding, duration: Duration, exit_code: Option<i32>) -> AgentOutcome {
        let tools = self
            .tools
            .into_iter()
            .filter(|call| call.has_ended)
            .map(|call| call.run)
            .collect();
        AgentOutcome {
            ending,
            usage: self.usage,
            model: self.model,
            tools,
            duration,
            exit_code,
            stderr_tail: self.stderr_tail.excerpt(),
        }
    }

    fn end_line(&mut self, stream: OutputStream) {
        let mut line = std::mem::take(&mut self.lines[stream as usize]);
        let text = || String::from_utf8_lossy(&line);
        let events = match stream {
            _ if line.len() > MAX_LINE => Vec::new(),
            // Every engine writes JSON objects, so anything else is passed over without being parsed.
            OutputStream::Out if !line.contains(&b'{') => Vec::new(),
            OutputStream::Out => self.adapter.decode(text().trim_end()),
            OutputStream::Err => {
                // A trace is there because an adapter asked for it.
                if !text().contains(" TRACE ") {
                    self.stderr_tail.push(&line);
                }
                self.adapter.decode_stderr(text().trim_end())
            }
        };
        for event in events {
            self.note(event);
        }
        line.clear();
        self.lines[stream as usize] = line;
    }

    /// An error that the engine has got past is not why it ends.
    fn forget_error(&mut self) {
        self.refusals = 0;
        self.error = None;
    }

    fn note(&mut self, mut event: AgentEvent) {
        match &mut event {
            AgentEvent::Report(text) | AgentEvent::ToolStart { command: text, .. } => {
                *text = redaction::known(text).into_owned()
            }
            AgentEvent::Text(text) | AgentEvent::Error(EngineError { message: text, .. }) => {
                *text = redaction::start(text, MAX_COMMAND);
            }
            _ => {}
        }
        (self.watcher)(&event);
        match event {
            AgentEvent::Usage(usage) => self.usage.update(usage),
            AgentEvent::Model(name) => self.model = Some(name.chars().take(200).collect()),
            _ if self.answer.is_some() => {}
            AgentEvent::Text(_) => self.spoke_since_error = true,
            AgentEvent::Streaming => self.forget_error(),
            AgentEvent::ToolStart { id, mut command } => {
                if self.tools.len() == MAX_TOOLS {
                    self.tools.pop_front();
                }
                self.forget_error();
                command.truncate(command.floor_char_boundary(MAX_COMMAND));
                self.tools.push_back(StartedToolCall {
                    id,
                    run: AgentShellCommand {
                        command,
                        exit_code: None,
                    },
                    has_ended: false,
                });
            }
            AgentEvent::ToolEnd { id, exit_code } => {
                if let Some(call) = self.tools.iter_mut().rfind(|call| call.id == id) {
                    call.run.exit_code = exit_code;
                    call.has_ended = true;
                }
            }
            AgentEvent::Error(mut error) => {
                error.message.truncate(error.message.floor_char_boundary(2000));
                if error.kind == EngineErrorKind::Auth {
                    self.refusals += 1;
                }
                self.error = Some(error);
                self.spoke_since_error = false;
            }
            AgentEvent::Report(answer) => self.answer = Some(answer),
        }
    }
}
