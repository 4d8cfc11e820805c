//! Folds an engine's output, as it arrives or from its file, into what the rules need. Its memory is bounded.

use std::collections::VecDeque;

use super::adapter::{Adapter, Event};
use crate::run::citation::ToolRun;
use crate::run::usage::{EngineError, ErrorKind, Usage};

/// A longer line is logged and not read.
const MAX_LINE: usize = 4 << 20;
const MAX_TOOLS: usize = 300;
const MAX_COMMAND: usize = 8 << 10;

pub struct Transcript<'a> {
    adapter: Box<dyn Adapter>,
    watcher: &'a dyn Fn(&Event),
    line: Vec<u8>,
    /// The latest tool calls by id, each with whether it has ended.
    tools: VecDeque<(String, ToolRun, bool)>,
    pub answer: Option<String>,
    pub error: Option<EngineError>,
    pub usage: Usage,
    /// Refused sign-ins since the last tool call.
    refusals: u32,
}

impl<'a> Transcript<'a> {
    pub fn new(adapter: Box<dyn Adapter>, watcher: &'a dyn Fn(&Event)) -> Self {
        let (line, tools) = (Vec::new(), VecDeque::new());
        Transcript { adapter, watcher, line, tools, answer: None, error: None, usage: Usage::default(), refusals: 0 }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.line.len() <= MAX_LINE {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    pub fn finish(&mut self, exit_code: Option<i32>, stderr: &str) {
        self.end_line();
        if self.answer.is_none() {
            self.adapter.finish(exit_code, stderr).into_iter().for_each(|event| self.note(event));
        }
    }

    /// One refusal may only mean that a token is due for renewal. Some programs go on asking for minutes.
    pub fn is_locked_out(&self) -> bool {
        self.refusals >= 3
    }

    /// The tool calls that ran to their end.
    pub fn tools(&self) -> Vec<ToolRun> {
        self.tools.iter().filter(|(_, _, ended)| *ended).map(|(_, tool, _)| tool.clone()).collect()
    }

    fn end_line(&mut self) {
        // Every engine writes JSON objects, so anything else is passed over without being parsed.
        if self.line.len() <= MAX_LINE && self.line.contains(&b'{') {
            let events = self.adapter.decode(String::from_utf8_lossy(&self.line).trim_end());
            events.into_iter().for_each(|event| self.note(event));
        }
        self.line.clear();
    }

    fn note(&mut self, event: Event) {
        (self.watcher)(&event);
        match event {
            Event::Usage(usage) => self.usage.update(usage),
            _ if self.answer.is_some() => {}
            Event::Text(_) | Event::Streaming | Event::Model(_) => {}
            Event::ToolStart { id, mut command } => {
                if self.tools.len() == MAX_TOOLS {
                    self.tools.pop_front();
                }
                self.refusals = 0;
                command.truncate(command.floor_char_boundary(MAX_COMMAND));
                self.tools.push_back((id, ToolRun { command, exit_code: None }, false));
            }
            Event::ToolEnd { id, exit_code } => {
                if let Some((_, tool, ended)) = self.tools.iter_mut().rfind(|(started, ..)| *started == id) {
                    (tool.exit_code, *ended) = (exit_code, true);
                }
            }
            Event::Error(mut error) => {
                error.message.truncate(error.message.floor_char_boundary(2000));
                self.refusals += u32::from(error.kind == ErrorKind::Auth);
                self.error = Some(error);
            }
            Event::Report(answer) => self.answer = Some(answer),
        }
    }
}
