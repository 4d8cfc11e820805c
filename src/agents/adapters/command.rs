//! The command engine: any program that reads one JSON request and writes JSON Lines.

use std::io;

use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::{AdapterRequest, AgentEvent, EngineAdapter, EngineInvocation};
use crate::model::usage::{AttemptUsage, EngineError};

/// The adapter for a person's own command.
pub struct CommandEngineAdapter {
    script: String,
    last_text: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CommandEngineLine {
    Text { text: String },
    ToolStart { id: Value, command: String },
    ToolEnd { id: Value, exit_code: Option<i32> },
    Usage(AttemptUsage),
    Error(EngineError),
    Report { report: Value },
}

impl CommandEngineAdapter {
    pub fn new(script: &str) -> Self {
        CommandEngineAdapter {
            script: script.to_owned(),
            last_text: None,
        }
    }
}

impl EngineAdapter for CommandEngineAdapter {
    fn invocation(&self, request: &AdapterRequest) -> io::Result<EngineInvocation> {
        let AdapterRequest {
            role,
            attempt_id,
            model,
            effort,
            prompt,
            report_schema,
            handoff,
            session,
            ..
        } = request;
        let session = session
            .map(|session| json!({"folder": session.folder.to_string_lossy(), "continued": session.is_continued()}));
        let request = json!({
            "protocol": 1, "role": role, "attempt_id": attempt_id, "model": model, "effort": effort,
            "prompt": prompt, "report_schema": report_schema, "handoff": handoff, "session": session,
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
            CommandEngineLine::Text { text } => {
                self.last_text = Some(text.clone());
                AgentEvent::Text(text)
            }
            CommandEngineLine::ToolStart { id, command } => AgentEvent::ToolStart {
                id: text_of(id),
                command,
            },
            CommandEngineLine::ToolEnd { id, exit_code } => AgentEvent::ToolEnd {
                id: text_of(id),
                exit_code,
            },
            CommandEngineLine::Usage(usage) => AgentEvent::Usage(usage),
            CommandEngineLine::Error(error) => {
                self.last_text = None;
                AgentEvent::Error(error)
            }
            CommandEngineLine::Report { report } => AgentEvent::Report(text_of(report)),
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
