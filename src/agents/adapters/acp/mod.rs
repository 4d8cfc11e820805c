//! Any agent that speaks the Agent Client Protocol. [`client`] talks to it, and this reads what the agent said.

pub mod client;
mod gemini;
mod tools;

use std::ffi::OsString;
use std::io;

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, MessageId, SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory,
    SessionUpdate, StopReason, ToolCallUpdate,
};
use agent_client_protocol::{Error, ErrorCode};
use serde::Deserialize;
use serde_json::Value;

use super::adapter::{AdapterRequest, AgentEvent, EngineAdapter, EngineInvocation, MAX_LINE};
use super::failure::{classify, of_kind};
use crate::host::process::self_exec;
use crate::model::usage::{AttemptUsage, EngineError, EngineErrorKind, total};
use tools::AcpToolCallTracker;

const SESSION_ID_FILE: &str = "acp-session-id";

/// The adapter for Gemini CLI, and for any other agent that speaks the protocol.
#[derive(Default)]
pub struct AcpAdapter {
    /// The shell command that starts the agent. `None` is Gemini CLI.
    script: Option<String>,
    /// Whether the agent says that it is Gemini CLI, so that a command which starts Gemini CLI is understood as well.
    is_gemini: bool,
    /// The message that is being written, and the one before it.
    message: String,
    message_id: Option<MessageId>,
    previous_message: String,
    tools: AcpToolCallTracker,
}

impl EngineAdapter for AcpAdapter {
    fn invocation(&self, request: &AdapterRequest) -> io::Result<EngineInvocation> {
        let (agent, env, model) = match &self.script {
            Some(script) => (
                ["/bin/sh", "-c", script].map(OsString::from).into(),
                Vec::new(),
                request.model,
            ),
            None => (gemini::argv(request)?, gemini::environment(request)?, None),
        };
        // Where any other agent keeps its sessions is not known, so those are gone with its private home.
        let session = request.session.filter(|_| self.script.is_none());
        let config = client::AcpClientConfig {
            session_id_file: session.map(|session| session.folder.join(SESSION_ID_FILE)),
            prompt: request.prompt.into(),
            model: model.map(Into::into),
            effort: request.effort.map(Into::into),
        };
        let args = [vec![client::SUBCOMMAND.into()], agent].concat();
        Ok(EngineInvocation {
            program: self_exec::program(),
            args,
            env,
            stdin: serde_json::to_vec(&config)?,
        })
    }

    fn decode(&mut self, line: &str) -> Vec<AgentEvent> {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        if message["jsonrpc"].is_null() {
            return Vec::new();
        }
        let events = match message["method"].as_str() {
            Some("session/update") => {
                SessionUpdate::deserialize(&message["params"]["update"]).map(|update| self.follow(update))
            }
            Some("session/request_permission") => {
                ToolCallUpdate::deserialize(&message["params"]["toolCall"]).map(|call| self.follow_tool(call, true))
            }
            Some(_) => return Vec::new(),
            None if message["error"].is_null() => {
                AcpRequestResult::deserialize(&message["result"]).map(|result| self.read_result(result))
            }
            None => Error::deserialize(&message["error"]).map(|error| vec![AgentEvent::Error(self.classify(&error))]),
        };
        events.unwrap_or_default()
    }
}

impl AcpAdapter {
    pub fn started_by(script: &str) -> AcpAdapter {
        AcpAdapter {
            script: Some(script.to_owned()),
            ..AcpAdapter::default()
        }
    }

    fn follow(&mut self, update: SessionUpdate) -> Vec<AgentEvent> {
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(piece),
                message_id,
                ..
            }) => {
                let mut events = Vec::new();
                if message_id.is_some() && message_id != self.message_id {
                    events.extend(self.end_message());
                    self.message_id = message_id;
                }
                if self.message.len() < MAX_LINE {
                    self.message.push_str(&piece.text);
                }
                events.extend(streaming_event(&piece.text));
                events
            }
            SessionUpdate::AgentThoughtChunk(ContentChunk {
                content: ContentBlock::Text(piece),
                ..
            }) => {
                if self.is_gemini && gemini::is_about_a_retry(&piece.text) {
                    // The reply starts again from its beginning.
                    self.message.clear();
                    return Vec::from_iter(gemini::cause_of_retry(&piece.text).map(AgentEvent::Error));
                }
                Vec::from_iter(streaming_event(&piece.text))
            }
            SessionUpdate::ToolCall(call) => self.follow_tool(call.into(), false),
            SessionUpdate::ToolCallUpdate(call) => self.follow_tool(call, false),
            SessionUpdate::ConfigOptionUpdate(update) => model_in(&update.config_options).into_iter().collect(),
            SessionUpdate::UsageUpdate(update) => match update.cost {
                Some(cost) if cost.currency == "USD" && cost.amount > 0.0 => {
                    vec![AgentEvent::Usage(AttemptUsage {
                        cost_usd: Some(cost.amount),
                        ..AttemptUsage::default()
                    })]
                }
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    fn follow_tool(&mut self, call: ToolCallUpdate, is_permitted: bool) -> Vec<AgentEvent> {
        let mut events = self.tools.follow(call, is_permitted);
        let has_started = matches!(events.first(), Some(AgentEvent::ToolStart { .. }));
        if has_started && let Some(text) = self.end_message() {
            events.insert(0, text);
        }
        events
    }

    fn end_message(&mut self) -> Option<AgentEvent> {
        let message = std::mem::take(&mut self.message);
        if message.trim().is_empty() {
            return None;
        }
        self.previous_message.clone_from(&message);
        Some(AgentEvent::Text(message))
    }

    fn read_result(&mut self, result: AcpRequestResult) -> Vec<AgentEvent> {
        self.is_gemini |= result.agent_info["name"] == gemini::NAME;
        let model = model_in(&result.config_options).or_else(|| gemini::model_in(&result.meta).map(AgentEvent::Model));
        let mut events = Vec::from_iter(model);
        if let Some(tokens) = result.usage {
            events.push(AgentEvent::Usage(tokens.usage(self.is_gemini)));
        }
        if let Some(reason) = result.stop_reason {
            events.extend(self.end_turn(reason));
        }
        events
    }

    fn end_turn(&mut self, reason: StopReason) -> Vec<AgentEvent> {
        let (kind, why) = match reason {
            StopReason::EndTurn => {
                // An agent may tick off its list of tasks after it has answered.
                let is_last = self.end_message().is_some();
                if is_last || self.previous_message.contains("\"binding\"") {
                    return vec![AgentEvent::Report(self.previous_message.clone())];
                }
                return Vec::new();
            }
            StopReason::MaxTokens => (EngineErrorKind::OutputLimit, "The answer hit the limit of tokens."),
            StopReason::Refusal => (EngineErrorKind::ContentFilter, "The agent refused to go on."),
            StopReason::MaxTurnRequests => (
                EngineErrorKind::Other,
                "The agent stopped at its own limit of requests.",
            ),
            _ => (EngineErrorKind::Other, "The agent called its turn off."),
        };
        self.end_message()
            .into_iter()
            .chain([AgentEvent::Error(of_kind(kind, why))])
            .collect()
    }

    fn classify(&self, error: &Error) -> EngineError {
        if error.code == ErrorCode::AUTH_REQUIRED {
            return of_kind(EngineErrorKind::Auth, &error.message);
        }
        // Some agents give the service's status as the code, and some keep the cause for the data.
        let status = u16::try_from(i32::from(error.code)).ok();
        match &error.data {
            None if self.is_gemini => gemini::classify(status, &error.message),
            None => classify(status, &error.message, ""),
            Some(data) => classify(status, &format!("{} {data}", error.message), ""),
        }
    }
}

fn streaming_event(piece: &str) -> Option<AgentEvent> {
    (!piece.trim().is_empty()).then_some(AgentEvent::Streaming)
}

fn model_in(options: &[SessionConfigOption]) -> Option<AgentEvent> {
    options
        .iter()
        .find_map(|option| match (&option.category, &option.kind) {
            (Some(SessionConfigOptionCategory::Model), SessionConfigKind::Select(choice)) => {
                Some(AgentEvent::Model(choice.current_value.to_string()))
            }
            _ => None,
        })
}

/// The result of any of the client's requests. Their keys do not clash, so it need not be known which it answers.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AcpRequestResult {
    agent_info: Value,
    #[serde(deserialize_with = "if_readable")]
    config_options: Vec<SessionConfigOption>,
    stop_reason: Option<StopReason>,
    #[serde(deserialize_with = "if_readable")]
    usage: Option<AcpTokenUsage>,
    #[serde(rename = "_meta")]
    meta: Value,
}

/// An extra in a form that we do not know must not cost the report that it comes with.
fn if_readable<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(input)?).unwrap_or_default())
}

/// The protocol has not settled on this yet, so the crate's stable types lack it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AcpTokenUsage {
    input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
    thought_tokens: Option<u64>,
    cached_read_tokens: Option<u64>,
    cached_write_tokens: Option<u64>,
}

impl AcpTokenUsage {
    /// Agents differ on whether input holds the cached tokens and output the thoughts. The total shows which, but
    /// Gemini CLI leaves thoughts out of that too.
    fn usage(&self, is_gemini: bool) -> AttemptUsage {
        let are_apart = self.total_tokens > self.input_tokens.saturating_add(self.output_tokens);
        let mut input_tokens = self.input_tokens;
        if are_apart {
            input_tokens = total([
                input_tokens,
                self.cached_read_tokens.unwrap_or(0),
                self.cached_write_tokens.unwrap_or(0),
            ]);
        }
        let mut output_tokens = self.output_tokens;
        if are_apart || is_gemini {
            output_tokens = output_tokens.saturating_add(self.thought_tokens.unwrap_or(0));
        }
        AttemptUsage {
            input_tokens: Some(input_tokens),
            cached_input_tokens: self.cached_read_tokens,
            output_tokens: Some(output_tokens),
            cost_usd: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agents::adapters::recorded::{RecordedStream, replay};

    fn update(kind: &str, mut fields: Value) -> Value {
        fields["sessionUpdate"] = kind.into();
        json!({"method": "session/update", "params": {"sessionId": "s", "update": fields}})
    }

    fn says(text: &str) -> Value {
        update(
            "agent_message_chunk",
            json!({"content": {"type": "text", "text": text}}),
        )
    }

    fn ends(reason: &str) -> Value {
        json!({"id": 3, "result": {"stopReason": reason}})
    }

    fn play(messages: impl IntoIterator<Item = Value>) -> RecordedStream {
        let line = |mut message: Value| {
            message["jsonrpc"] = "2.0".into();
            format!("{message}\n")
        };
        RecordedStream::of(
            AcpAdapter::default(),
            &messages.into_iter().map(line).collect::<String>(),
            "",
        )
    }

    #[test]
    fn a_working_turn_of_gemini_gives_its_tools_model_and_usage_and_then_the_last_message() {
        let replay = replay!(AcpAdapter, "gemini/works");
        assert!(replay.events.contains(&AgentEvent::Text("Let me look.".into())));
        assert_eq!(
            replay.tools(),
            [("echo rate limit 429; exit 3", None), ("echo a > a.txt", None)]
        );
        assert_eq!(replay.models(), ["gemini-3.8-flash"]);
        let usage = AttemptUsage {
            input_tokens: Some(4800),
            cached_input_tokens: Some(800),
            output_tokens: Some(200),
            cost_usd: None,
        };
        let report = json!({"binding": "b", "questions": [], "contract": null});
        assert_eq!(replay.ending(), (usage, &*format!("Done.\n```json\n{report:#}\n```")));
        assert!(replay.pieces() > 5 && replay.failure().is_none());
    }

    #[test]
    fn each_failure_of_gemini_has_its_kind_and_no_report() {
        replay!(AcpAdapter, "gemini/wrong-key").assert_fails(EngineErrorKind::Auth);
        replay!(AcpAdapter, "gemini/signed-out").assert_fails(EngineErrorKind::Auth);
        replay!(AcpAdapter, "gemini/quota").assert_fails(EngineErrorKind::Quota);
        replay!(AcpAdapter, "gemini/distant-reset").assert_fails(EngineErrorKind::RateLimit);
        replay!(AcpAdapter, "gemini/no-room-to-answer").assert_fails(EngineErrorKind::OutputLimit);
        replay!(AcpAdapter, "gemini/blocked").assert_fails(EngineErrorKind::ContentFilter);
        assert_eq!(
            replay!(AcpAdapter, "gemini/distant-reset")
                .failure()
                .unwrap()
                .retry_after_seconds,
            Some(7200.0)
        );
    }

    #[test]
    fn a_retry_of_geminis_is_an_error_with_its_wait_and_no_sign_of_life() {
        for (replay, kind) in [
            (replay!(AcpAdapter, "gemini/rate-limit"), EngineErrorKind::RateLimit),
            (replay!(AcpAdapter, "gemini/overloaded"), EngineErrorKind::Capacity),
            (replay!(AcpAdapter, "gemini/server-error"), EngineErrorKind::Capacity),
        ] {
            replay.assert_fails(kind);
            assert!(replay.errors().next().unwrap().retry_after_seconds > Some(1.0));
            assert_eq!(replay.pieces(), 0);
        }
    }

    #[test]
    fn a_tool_starts_once_its_command_is_known_and_a_late_update_does_not_start_it_again() {
        let of_tool = |kind, mut fields: Value| {
            fields["toolCallId"] = "t".into();
            update(kind, fields)
        };
        let replay = play([
            of_tool("tool_call", json!({"title": "Terminal", "rawInput": {}})),
            of_tool(
                "tool_call_update",
                json!({"rawInput": {"command": ["sh", "-c", "make all"]}}),
            ),
            of_tool(
                "tool_call_update",
                json!({"status": "failed", "rawOutput": {"exit_code": 2}}),
            ),
            of_tool("tool_call_update", json!({"status": "in_progress"})),
        ]);
        assert_eq!(replay.tools(), [("sh -c 'make all'", Some(2))]);
    }

    #[test]
    fn words_before_the_last_tool_are_the_report_only_if_they_look_like_one() {
        let tool = update(
            "tool_call",
            json!({"toolCallId": "t", "title": "Tick off", "status": "completed"}),
        );
        let last = |words| {
            play([says(words), tool.clone(), ends("end_turn")])
                .events
                .pop()
                .unwrap()
        };
        assert_eq!(
            last(r#"{"binding": "b"}"#),
            AgentEvent::Report(r#"{"binding": "b"}"#.into())
        );
        assert!(matches!(last("Let me look."), AgentEvent::ToolEnd { .. }));
    }

    #[test]
    fn a_turn_that_is_cut_short_has_no_report() {
        play([says("{}"), ends("max_tokens")]).assert_fails(EngineErrorKind::OutputLimit);
        play([says("{}"), ends("refusal")]).assert_fails(EngineErrorKind::ContentFilter);
        play([says("{}"), ends("cancelled")]).assert_fails(EngineErrorKind::Other);
        let error = json!({"code": -32603, "message": "Internal error", "data": {"details": "Rate limit reached"}});
        play([says("{}"), json!({"id": 3, "error": error})]).assert_fails(EngineErrorKind::RateLimit);
    }

    #[test]
    fn tokens_are_counted_once_however_they_are_told_and_a_strange_form_costs_no_report() {
        let ending = |usage: Value| {
            play([
                says("{}"),
                json!({"result": {"stopReason": "end_turn", "usage": usage}}),
            ])
        };
        for [input, output] in [[100, 10], [80, 6]] {
            let told = json!({
                "inputTokens": input, "cachedReadTokens": 20, "outputTokens": output, "thoughtTokens": 4, "totalTokens": 110,
            });
            let usage = ending(told).usage();
            assert_eq!([usage.input_tokens, usage.output_tokens], [Some(100), Some(10)]);
        }
        assert_eq!(
            ending(json!({"inputTokens": "many"})).events.last(),
            Some(&AgentEvent::Report("{}".into()))
        );
    }
}
