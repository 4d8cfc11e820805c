//! The command engine: any program that reads one JSON request and writes JSON Lines.

use std::io;

use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::{Adapter, AdapterRequest, AgentEvent, EngineInvocation};
use crate::model::usage::{EngineError, Usage};

/// The adapter for a person's own command.
pub struct CommandEngine {
    script: String,
    last_text: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    Text { text: String },
    ToolStart { id: Value, command: String },
    ToolEnd { id: Value, exit_code: Option<i32> },
    Usage(Usage),
    Error(EngineError),
    Report { report: Value },
}

impl CommandEngine {
    pub fn new(script: &str) -> Self {
        CommandEngine {
            script: script.to_owned(),
            last_text: None,
        }
    }
}

impl Adapter for CommandEngine {
    fn invocation(&self, request: &AdapterRequest) -> io::Result<EngineInvocation> {
        let AdapterRequest {
            role,
            attempt_id,
            model,
            effort,
            prompt,
            report_schema,
            handoff,
            ..
        } = request;
        let request = json!({
            "protocol": 1, "role": role, "attempt_id": attempt_id, "model": model, "effort": effort,
            "prompt": prompt, "report_schema": report_schema, "handoff": handoff,
        });
        let args = vec!["-c".into(), (&self.script).into()];
        Ok(EngineInvocation {
            program: "/bin/sh",
            args,
            env: Vec::new(),
            stdin: format!("{request}\n").into(),
        })
    }

    fn decode(&mut self, line: &str) -> Vec<AgentEvent> {
        let Ok(line) = serde_json::from_str(line.trim_start_matches('\u{feff}')) else {
            return Vec::new();
        };
        let event = match line {
            Line::Text { text } => {
                self.last_text = Some(text.clone());
                AgentEvent::Text(text)
            }
            Line::ToolStart { id, command } => AgentEvent::ToolStart {
                id: text_of(id),
                command,
            },
            Line::ToolEnd { id, exit_code } => AgentEvent::ToolEnd {
                id: text_of(id),
                exit_code,
            },
            Line::Usage(usage) => AgentEvent::Usage(usage),
            Line::Error(error) => {
                self.last_text = None;
                AgentEvent::Error(error)
            }
            Line::Report { report } => AgentEvent::Report(text_of(report)),
        };
        vec![event]
    }

    /// A thin wrapper around a model may know no better than to print its last words as text.
    fn finish(&mut self, exit_code: Option<i32>, _stderr: &str) -> Vec<AgentEvent> {
        match self.last_text.take() {
            Some(text) if exit_code == Some(0) && text.contains("\"binding\"") => vec![AgentEvent::Report(text)],
            _ => Vec::new(),
        }
    }
}

fn text_of(value: Value) -> String {
    if let Value::String(text) = value {
        text
    } else {
        value.to_string()
    }
}
