//! Codex, through `codex exec --json`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::{env, fs, io};

use serde::Deserialize;
use serde_json::Value;

use super::adapter::{AdapterRequest, AgentEvent, EngineAdapter, EngineInvocation};
use super::codex_log::{self, CodexLogEntry, CodexTokenUsage};
use super::codex_tools;
use super::failure::{classify, of_kind};
use crate::host::secrets::environment::user_folder;
use crate::model::usage::{AttemptUsage, EngineError, EngineErrorKind};

/// The adapter for Codex.
#[derive(Default)]
pub struct CodexAdapter {
    /// The stream does not mark the final answer: it is the message that the turn ends on.
    last_message: Option<String>,
    running_tools: Vec<String>,
    model: String,
    last_piece: String,
    /// How long Codex last meant to wait out a rate limit. Only its log tells.
    rate_limit_wait: Option<f64>,
    /// The tokens of each reply in the log, by its id, and the totals that the stream gives at the end of the turn.
    logged: HashMap<String, CodexTokenUsage>,
    stated: CodexTokenUsage,
    earlier_usage: AttemptUsage,
}

const FLAGS: &[&[&str]] = &[
    &["exec", "--json", "--skip-git-repo-check"],
    &["--config", "approval_policy=\"never\""],
    // A login shell would reset PATH, and the agent would test with other tools than the runner does.
    &["--config", "allow_login_shell=false"],
    // It would try a dead connection for ever, where the runner has a ceiling and says what is wrong.
    &["--config", "features.unbounded_connection_retries=false"],
];

impl EngineAdapter for CodexAdapter {
    fn invocation(&self, request: &AdapterRequest) -> io::Result<EngineInvocation> {
        let schema = request.files.join("report-schema.json");
        fs::write(&schema, request.report_schema.to_string())?;

        let mut args: Vec<OsString> = FLAGS.concat().into_iter().map(OsString::from).collect();
        args.extend(["--output-schema".into(), schema.into()]);
        args.extend(
            codex_tools::overrides(request)
                .into_iter()
                .map(|setting| format!("--config={setting}").into()),
        );
        if request.is_contained {
            args.push("--sandbox=danger-full-access".into());
        } else {
            // Without the network a test cannot even listen on loopback.
            args.extend(
                [
                    "--sandbox=workspace-write",
                    "--config=sandbox_workspace_write.network_access=true",
                ]
                .map(Into::into),
            );
            // Go and uv run no test unless they can write here.
            if let Some(cache) = user_folder("XDG_CACHE_HOME", ".cache")
                && cache.is_dir()
            {
                args.extend(["--add-dir".into(), cache.into()]);
            }
        }
        // `exclude` would replace the user's own list.
        for name in &request.requirements.withheld {
            args.push(format!("--config=shell_environment_policy.set.{name}=\"\"").into());
        }
        if let Some(model) = request.model {
            args.push(format!("--model={model}").into());
        }
        if let Some(effort) = request.effort {
            args.extend([
                "--config".into(),
                format!("model_reasoning_effort={}", Value::from(effort)).into(),
            ]);
        }
        // The filter is for Codex alone, and would silence the logs of a Rust project's tests.
        let own_filter = Value::from(env::var("RUST_LOG").unwrap_or_default());
        args.extend([
            "--config".into(),
            format!("shell_environment_policy.set.RUST_LOG={own_filter}").into(),
        ]);
        if request.continues_a_session() {
            args.extend(["resume", "--last"].map(Into::into));
        } else if request.session.is_none() {
            args.push("--ephemeral".into());
        }
        args.push("-".into());
        let env = vec![("RUST_LOG", codex_log::FILTER.into())];
        Ok(EngineInvocation {
            program: "codex",
            args,
            env,
            stdin: request.prompt.into(),
        })
    }

    fn continue_after(&mut self, earlier: AttemptUsage) {
        self.earlier_usage = earlier;
    }

    fn decode(&mut self, line: &str) -> Vec<AgentEvent> {
        match serde_json::from_str(line) {
            Ok(CodexStreamLine::ItemStarted { item }) => self.start_tool(&item).into_iter().collect(),
            Ok(CodexStreamLine::ItemCompleted { item }) => self.complete(item),
            Ok(CodexStreamLine::TurnCompleted { usage }) => {
                self.stated = usage;
                vec![
                    self.usage(),
                    AgentEvent::Report(self.last_message.take().unwrap_or_default()),
                ]
            }
            Ok(
                CodexStreamLine::TurnFailed {
                    error: CodexError { message },
                }
                | CodexStreamLine::Error(CodexError { message }),
            ) => {
                vec![self.fail(classify(None, &message, ""))]
            }
            Err(_) => Vec::new(),
        }
    }

    fn decode_stderr(&mut self, line: &str) -> Vec<AgentEvent> {
        match codex_log::read(line) {
            Some(CodexLogEntry::Model(model)) if model != self.model => {
                self.model.clone_from(&model);
                vec![AgentEvent::Model(model)]
            }
            Some(CodexLogEntry::Piece(piece)) if piece != self.last_piece => {
                self.last_piece = piece.to_owned();
                self.rate_limit_wait = None;
                vec![AgentEvent::Streaming]
            }
            Some(CodexLogEntry::Reply { id, tokens }) => {
                let is_new = self.logged.insert(id, tokens).is_none();
                if is_new { vec![self.usage()] } else { Vec::new() }
            }
            // The stream has an error for this too. Either may be read first, and the later one must have the wait.
            Some(CodexLogEntry::RateLimited { wait_seconds }) => {
                self.rate_limit_wait = Some(wait_seconds);
                vec![self.fail(of_kind(
                    EngineErrorKind::RateLimit,
                    "The service answered 429 Too Many Requests.",
                ))]
            }
            _ => Vec::new(),
        }
    }
}

impl CodexAdapter {
    /// The log and the stream count the same replies, and either may be read first.
    fn usage(&self) -> AgentEvent {
        let mut logged = AttemptUsage::default();
        for tokens in self.logged.values() {
            logged.add(tokens.usage());
        }
        let stated = self.stated.usage().without_earlier(self.earlier_usage, logged);
        AgentEvent::Usage(AttemptUsage {
            input_tokens: logged.input_tokens.max(stated.input_tokens),
            cached_input_tokens: logged.cached_input_tokens.max(stated.cached_input_tokens),
            output_tokens: logged.output_tokens.max(stated.output_tokens),
            cost_usd: None,
        })
    }

    fn fail(&self, mut error: EngineError) -> AgentEvent {
        if error.kind == EngineErrorKind::RateLimit && error.retry_after_seconds.is_none() {
            error.retry_after_seconds = self.rate_limit_wait;
        }
        AgentEvent::Error(error)
    }

    fn start_tool(&mut self, item: &CodexTurnItem) -> Option<AgentEvent> {
        let command = item.kind.as_tool()?;
        if self.running_tools.contains(&item.id) {
            return None;
        }
        self.running_tools.push(item.id.clone());
        Some(AgentEvent::ToolStart {
            id: item.id.clone(),
            command,
        })
    }

    fn complete(&mut self, item: CodexTurnItem) -> Vec<AgentEvent> {
        let exit_code = match &item.kind {
            CodexTurnItemKind::AgentMessage { text } => {
                self.last_message = Some(text.clone());
                return vec![AgentEvent::Text(text.clone())];
            }
            CodexTurnItemKind::Reasoning { text } => return vec![AgentEvent::Text(text.clone())],
            CodexTurnItemKind::CommandExecution { exit_code, .. } => *exit_code,
            CodexTurnItemKind::FileChange { .. }
            | CodexTurnItemKind::McpToolCall { .. }
            | CodexTurnItemKind::WebSearch { .. } => None,
        };
        // A tool can be reported for the first time when it has ended.
        let mut events = Vec::from_iter(self.start_tool(&item));
        self.running_tools.retain(|id| *id != item.id);
        events.push(AgentEvent::ToolEnd { id: item.id, exit_code });
        events
    }
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum CodexStreamLine {
    #[serde(rename = "item.started")]
    ItemStarted { item: CodexTurnItem },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: CodexTurnItem },
    #[serde(rename = "turn.completed")]
    TurnCompleted { usage: CodexTokenUsage },
    #[serde(rename = "turn.failed")]
    TurnFailed { error: CodexError },
    #[serde(rename = "error")]
    Error(CodexError),
}

#[derive(Deserialize)]
struct CodexTurnItem {
    id: String,
    #[serde(flatten)]
    kind: CodexTurnItemKind,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CodexTurnItemKind {
    AgentMessage { text: String },
    Reasoning { text: String },
    CommandExecution { command: String, exit_code: Option<i32> },
    FileChange { changes: Vec<CodexChangedFile> },
    McpToolCall { server: String, tool: String },
    WebSearch { query: String },
}

impl CodexTurnItemKind {
    fn as_tool(&self) -> Option<String> {
        match self {
            CodexTurnItemKind::AgentMessage { .. } | CodexTurnItemKind::Reasoning { .. } => None,
            CodexTurnItemKind::CommandExecution { command, .. } => Some(command.clone()),
            CodexTurnItemKind::FileChange { changes } => Some(
                changes
                    .iter()
                    .fold("apply_patch".to_owned(), |text, change| text + " " + &change.path),
            ),
            CodexTurnItemKind::McpToolCall { server, tool } => Some(format!("{server}.{tool}")),
            CodexTurnItemKind::WebSearch { query } => Some(format!("web_search {query}")),
        }
    }
}

#[derive(Deserialize)]
struct CodexChangedFile {
    path: String,
}

#[derive(Deserialize)]
struct CodexError {
    message: String,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::adapters::recorded::{RecordedStream, replay, with_lines_doubled};

    #[test]
    fn a_working_turn_gives_its_tools_then_usage_without_a_cost_then_the_report() {
        let replay = replay!(CodexAdapter, "codex/works");
        assert_eq!(replay.events[0], AgentEvent::Text("Let me look.".into()));
        assert_eq!(
            replay.tools(),
            [
                ("/bin/bash -c 'echo rate limit 429; exit 3'", Some(3)),
                ("/bin/bash -c 'echo a > a.txt'", Some(0))
            ]
        );
        let usage = AttemptUsage {
            input_tokens: Some(4800),
            cached_input_tokens: Some(800),
            output_tokens: Some(200),
            cost_usd: None,
        };
        assert_eq!(
            replay.ending(),
            (usage, r#"{"binding": "b", "questions": [], "contract": null}"#)
        );
        assert_eq!(replay.failure(), None);
    }

    #[test]
    fn the_log_gives_the_model_once_and_each_piece_of_a_reply_once() {
        let log = include_str!("../../../tests/streams/codex/works.stderr");
        let replay = RecordedStream::of(CodexAdapter::default(), "", log);
        assert_eq!(replay.models(), ["gpt-6.3-astra"]);
        assert_eq!(replay.pieces(), log.matches(r#".delta", "#).count());
        assert_eq!(
            RecordedStream::of(CodexAdapter::default(), "", &with_lines_doubled(log)).events,
            replay.events
        );
    }

    #[test]
    fn the_log_gives_the_totals_after_each_reply_and_the_end_of_the_turn_adds_nothing() {
        let inputs = replay!(CodexAdapter, "codex/works", with stderr)
            .events
            .into_iter()
            .filter_map(|event| match event {
                AgentEvent::Usage(usage) => usage.input_tokens.zip(usage.cached_input_tokens),
                _ => None,
            });
        assert_eq!(
            inputs.collect::<Vec<_>>(),
            [(1200, 200), (2400, 400), (3600, 600), (4800, 800), (4800, 800)]
        );
    }

    #[test]
    fn a_rate_limit_has_the_wait_from_the_log() {
        let replay = replay!(CodexAdapter, "codex/rate-limit", with stderr);
        replay.assert_fails(EngineErrorKind::RateLimit);
        assert_eq!(replay.failure().unwrap().retry_after_seconds.map(f64::round), Some(1.0));
    }

    #[test]
    fn a_patch_is_a_tool_without_an_exit_code() {
        assert_eq!(
            replay!(CodexAdapter, "codex/patches").tools(),
            [("apply_patch /run/lab/project/a.txt", None)]
        );
    }

    #[test]
    fn a_tool_that_is_only_reported_as_ended_still_starts() {
        let line = r#"{"type":"item.completed","item":{"id":"1","type":"web_search","query":"serde"}}"#;
        assert_eq!(
            RecordedStream::of(CodexAdapter::default(), line, "").tools(),
            [("web_search serde", None)]
        );
    }

    #[test]
    fn each_failure_has_its_kind_and_no_report() {
        replay!(CodexAdapter, "codex/signed-out").assert_fails(EngineErrorKind::Auth);
        replay!(CodexAdapter, "codex/rate-limit").assert_fails(EngineErrorKind::RateLimit);
        replay!(CodexAdapter, "codex/quota").assert_fails(EngineErrorKind::Quota);
        replay!(CodexAdapter, "codex/overloaded").assert_fails(EngineErrorKind::Capacity);
        replay!(CodexAdapter, "codex/server-error").assert_fails(EngineErrorKind::Capacity);
        replay!(CodexAdapter, "codex/output-limit").assert_fails(EngineErrorKind::OutputLimit);
        replay!(CodexAdapter, "codex/content-filter").assert_fails(EngineErrorKind::ContentFilter);
    }
}
