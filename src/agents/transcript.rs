//! Folds an engine's output, as it arrives or from its file, into what the rules need. Its memory is bounded.

use std::collections::VecDeque;
use std::time::Duration;

use super::adapters::gemini_meter::GeminiMeter;
use super::adapters::{Adapter, AgentEvent};
use super::attempt::AgentOutcome;
use crate::host::fs::files::Tail;
use crate::host::process::Stream;
use crate::host::secrets::redaction;
use crate::model::attempt::{AttemptEnding, ToolRun};
use crate::model::usage::{EngineError, ErrorKind, Usage};

/// A longer line is logged and not read.
pub const MAX_LINE: usize = 4 << 20;
const MAX_TOOLS: usize = 300;
const MAX_COMMAND: usize = 8 << 10;

pub struct Transcript<'a> {
    adapter: Box<dyn Adapter>,
    watcher: &'a dyn Fn(&AgentEvent),
    /// The unfinished line of each stream.
    lines: [Vec<u8>; 2],
    pub complaints: Tail,
    /// The latest tool calls by id, each with whether it has ended.
    tools: VecDeque<(String, ToolRun, bool)>,
    pub answer: Option<String>,
    pub error: Option<EngineError>,
    /// It may have got past the error, or only have been explaining it.
    pub spoke_since_error: bool,
    pub usage: Usage,
    pub model: Option<String>,
    /// Refused sign-ins since the last tool call.
    refusals: u32,
}

impl<'a> Transcript<'a> {
    pub fn new(adapter: Box<dyn Adapter>, watcher: &'a dyn Fn(&AgentEvent)) -> Self {
        Transcript {
            adapter,
            watcher,
            lines: Default::default(),
            tools: VecDeque::new(),
            complaints: Tail::new(8 << 10),
            answer: None,
            error: None,
            spoke_since_error: false,
            usage: Usage::default(),
            model: None,
            refusals: 0,
        }
    }

    pub fn feed(&mut self, stream: Stream, chunk: &[u8]) {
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
    pub fn read(&mut self, meter: Option<&GeminiMeter>) {
        let Some((usage, model)) = meter.and_then(GeminiMeter::reading) else { return };
        if let Some(model) = model.filter(|_| self.model.is_none()) {
            self.note(AgentEvent::Model(model));
        }
        self.usage.update(usage);
    }

    pub fn finish(&mut self, exit_code: Option<i32>) {
        [Stream::Out, Stream::Err].into_iter().for_each(|stream| self.end_line(stream));
        if self.answer.is_none() {
            self.adapter.finish(exit_code, &self.complaints.excerpt()).into_iter().for_each(|event| self.note(event));
        }
    }

    /// Whether the engine is only retrying what will not mend soon. The runner then decides what to do, and shows it.
    /// One refused sign-in may only mean that a token is due for renewal.
    pub fn is_held_up(&self) -> bool {
        self.refusals >= 3 || self.error.as_ref().is_some_and(|error| error.retry_after_seconds > Some(60.))
    }

    pub fn into_session(self, ending: AttemptEnding, duration: Duration, exit_code: Option<i32>) -> AgentOutcome {
        let tools = self.tools.into_iter().filter(|(_, _, ended)| *ended).map(|(_, tool, _)| tool).collect();
        AgentOutcome {
            ending,
            usage: self.usage,
            model: self.model,
            tools,
            duration,
            exit_code,
            complaints: self.complaints.excerpt(),
        }
    }

    fn end_line(&mut self, stream: Stream) {
        let mut line = std::mem::take(&mut self.lines[stream as usize]);
        let text = || String::from_utf8_lossy(&line);
        let events = match stream {
            _ if line.len() > MAX_LINE => Vec::new(),
            // Every engine writes JSON objects, so anything else is passed over without being parsed.
            Stream::Out if !line.contains(&b'{') => Vec::new(),
            Stream::Out => self.adapter.decode(text().trim_end()),
            Stream::Err => {
                // A trace is there because an adapter asked for it.
                if !text().contains(" TRACE ") {
                    self.complaints.push(&line);
                }
                self.adapter.decode_stderr(text().trim_end())
            }
        };
        events.into_iter().for_each(|event| self.note(event));
        line.clear();
        self.lines[stream as usize] = line;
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
            // An error that the engine got past is not why it ends.
            AgentEvent::Streaming => (self.refusals, self.error) = (0, None),
            AgentEvent::ToolStart { id, mut command } => {
                if self.tools.len() == MAX_TOOLS {
                    self.tools.pop_front();
                }
                (self.refusals, self.error) = (0, None);
                command.truncate(command.floor_char_boundary(MAX_COMMAND));
                self.tools.push_back((id, ToolRun { command, exit_code: None }, false));
            }
            AgentEvent::ToolEnd { id, exit_code } => {
                if let Some((_, tool, ended)) = self.tools.iter_mut().rfind(|(started, ..)| *started == id) {
                    (tool.exit_code, *ended) = (exit_code, true);
                }
            }
            AgentEvent::Error(mut error) => {
                error.message.truncate(error.message.floor_char_boundary(2000));
                self.refusals += u32::from(error.kind == ErrorKind::Auth);
                (self.error, self.spoke_since_error) = (Some(error), false);
            }
            AgentEvent::Report(answer) => self.answer = Some(answer),
        }
    }
}
