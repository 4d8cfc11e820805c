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

use super::failure::{classify, of_kind};
use super::{Adapter, AdapterRequest, AgentEvent, Invocation};
use crate::agents::transcript::MAX_LINE;
use crate::host::process::self_exec;
use crate::model::usage::{EngineError, ErrorKind, Usage};
use tools::ToolTracker;

#[derive(Default)]
pub struct Acp {
    /// The shell command that starts the agent. `None` is Gemini CLI.
    script: Option<String>,
    /// By its own word, so that a command which starts Gemini CLI is understood as well.
    is_gemini: bool,
    /// The message that is being written, and the one before it.
    message: String,
    message_id: Option<MessageId>,
    earlier: String,
    tools: ToolTracker,
}

impl Adapter for Acp {
    fn invocation(&self, request: &AdapterRequest) -> io::Result<Invocation> {
        let (agent, env, model) = match &self.script {
            Some(script) => (["/bin/sh", "-c", script].map(OsString::from).into(), Vec::new(), request.model),
            None => (gemini::argv(request)?, gemini::environment(request)?, None),
        };
        let orders = client::AcpClientConfig {
            prompt: request.prompt.into(),
            model: model.map(Into::into),
            effort: request.effort.map(Into::into),
        };
        let args = [vec![client::SUBCOMMAND.into()], agent].concat();
        Ok(Invocation { program: self_exec::program(), args, env, stdin: serde_json::to_vec(&orders)? })
    }

    fn decode(&mut self, line: &str) -> Vec<AgentEvent> {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        let events = match message["method"].as_str() {
            _ if message["jsonrpc"].is_null() => return Vec::new(),
            Some("session/update") => {
                SessionUpdate::deserialize(&message["params"]["update"]).map(|update| self.follow(update))
            }
            Some("session/request_permission") => {
                ToolCallUpdate::deserialize(&message["params"]["toolCall"]).map(|call| self.follow_tool(call, true))
            }
            Some(_) => return Vec::new(),
            None if message["error"].is_null() => Answer::deserialize(&message["result"]).map(|one| self.take(one)),
            None => Error::deserialize(&message["error"]).map(|error| vec![AgentEvent::Error(self.classify(&error))]),
        };
        events.unwrap_or_default()
    }
}

impl Acp {
    pub fn started_by(script: &str) -> Acp {
        Acp { script: Some(script.to_owned()), ..Acp::default() }
    }

    fn follow(&mut self, update: SessionUpdate) -> Vec<AgentEvent> {
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(piece), message_id, ..
            }) => {
                let is_another = message_id.is_some() && message_id != self.message_id;
                let ended = is_another.then(|| self.end_message()).flatten();
                self.message_id = message_id.or(self.message_id.take());
                if self.message.len() < MAX_LINE {
                    self.message.push_str(&piece.text);
                }
                ended.into_iter().chain(growth(&piece.text)).collect()
            }
            SessionUpdate::AgentThoughtChunk(ContentChunk { content: ContentBlock::Text(piece), .. }) => {
                if !(self.is_gemini && gemini::is_about_a_retry(&piece.text)) {
                    return growth(&piece.text).into_iter().collect();
                }
                // The reply starts again from its beginning.
                self.message.clear();
                gemini::cause_of_retry(&piece.text).map(AgentEvent::Error).into_iter().collect()
            }
            SessionUpdate::ToolCall(call) => self.follow_tool(call.into(), false),
            SessionUpdate::ToolCallUpdate(call) => self.follow_tool(call, false),
            SessionUpdate::ConfigOptionUpdate(update) => model_in(&update.config_options).into_iter().collect(),
            SessionUpdate::UsageUpdate(update) => {
                let cost = update.cost.filter(|cost| cost.currency == "USD" && cost.amount > 0.0);
                let usage = cost.map(|cost| Usage { cost_usd: Some(cost.amount), ..Usage::default() });
                usage.map(AgentEvent::Usage).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    fn follow_tool(&mut self, call: ToolCallUpdate, is_permitted: bool) -> Vec<AgentEvent> {
        let events = self.tools.follow(call, is_permitted);
        let has_started = matches!(events.first(), Some(AgentEvent::ToolStart { .. }));
        has_started.then(|| self.end_message()).flatten().into_iter().chain(events).collect()
    }

    fn end_message(&mut self) -> Option<AgentEvent> {
        let message = Some(std::mem::take(&mut self.message)).filter(|message| !message.trim().is_empty())?;
        self.earlier.clone_from(&message);
        Some(AgentEvent::Text(message))
    }

    fn take(&mut self, answer: Answer) -> Vec<AgentEvent> {
        self.is_gemini |= answer.agent_info["name"] == gemini::NAME;
        let model = model_in(&answer.config_options).or_else(|| gemini::model_in(&answer.meta).map(AgentEvent::Model));
        let usage = answer.usage.map(|tokens| AgentEvent::Usage(tokens.usage(self.is_gemini)));
        let ending = answer.stop_reason.map(|reason| self.end_turn(reason)).unwrap_or_default();
        model.into_iter().chain(usage).chain(ending).collect()
    }

    fn end_turn(&mut self, reason: StopReason) -> Vec<AgentEvent> {
        let (kind, why) = match reason {
            StopReason::EndTurn => {
                // An agent may tick off its list of tasks after it has answered.
                let is_last = self.end_message().is_some();
                let answer = (is_last || self.earlier.contains("\"binding\"")).then(|| self.earlier.clone());
                return answer.map(AgentEvent::Report).into_iter().collect();
            }
            StopReason::MaxTokens => (ErrorKind::OutputLimit, "The answer hit the limit of tokens."),
            StopReason::Refusal => (ErrorKind::ContentFilter, "The agent refused to go on."),
            StopReason::MaxTurnRequests => (ErrorKind::Other, "The agent stopped at its own limit of requests."),
            _ => (ErrorKind::Other, "The agent called its turn off."),
        };
        self.end_message().into_iter().chain([AgentEvent::Error(of_kind(kind, why))]).collect()
    }

    fn classify(&self, error: &Error) -> EngineError {
        // Some agents give the service's status as the code, and some keep the cause for the data.
        let status = u16::try_from(i32::from(error.code)).ok();
        match &error.data {
            _ if error.code == ErrorCode::AUTH_REQUIRED => of_kind(ErrorKind::Auth, &error.message),
            None if self.is_gemini => gemini::classify(status, &error.message),
            None => classify(status, &error.message, ""),
            Some(data) => classify(status, &format!("{} {data}", error.message), ""),
        }
    }
}

fn growth(piece: &str) -> Option<AgentEvent> {
    (!piece.trim().is_empty()).then_some(AgentEvent::Streaming)
}

fn model_in(options: &[SessionConfigOption]) -> Option<AgentEvent> {
    options.iter().find_map(|option| match (&option.category, &option.kind) {
        (Some(SessionConfigOptionCategory::Model), SessionConfigKind::Select(choice)) => {
            Some(AgentEvent::Model(choice.current_value.to_string()))
        }
        _ => None,
    })
}

/// The result of any of the client's requests. Their keys do not clash, so it need not be known which it answers.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    agent_info: Value,
    #[serde(deserialize_with = "if_readable")]
    config_options: Vec<SessionConfigOption>,
    stop_reason: Option<StopReason>,
    #[serde(deserialize_with = "if_readable")]
    usage: Option<Tokens>,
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
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
    thought_tokens: Option<u64>,
    cached_read_tokens: Option<u64>,
    cached_write_tokens: Option<u64>,
}

impl Tokens {
    /// Agents differ on whether input holds the cached tokens and output the thoughts. The total shows which, but
    /// Gemini CLI leaves thoughts out of that too.
    fn usage(&self, is_gemini: bool) -> Usage {
        let are_apart = self.total_tokens > self.input_tokens.saturating_add(self.output_tokens);
        let sum = |base: u64, more: &[Option<u64>], adds: bool| {
            Some(more.iter().flatten().filter(|_| adds).fold(base, |sum, count| sum.saturating_add(*count)))
        };
        Usage {
            input_tokens: sum(self.input_tokens, &[self.cached_read_tokens, self.cached_write_tokens], are_apart),
            cached_input_tokens: self.cached_read_tokens,
            output_tokens: sum(self.output_tokens, &[self.thought_tokens], are_apart || is_gemini),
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
        update("agent_message_chunk", json!({"content": {"type": "text", "text": text}}))
    }

    fn ends(reason: &str) -> Value {
        json!({"id": 3, "result": {"stopReason": reason}})
    }

    fn play(messages: impl IntoIterator<Item = Value>) -> RecordedStream {
        let line = |mut message: Value| {
            message["jsonrpc"] = "2.0".into();
            format!("{message}\n")
        };
        RecordedStream::of(Acp::default(), &messages.into_iter().map(line).collect::<String>(), "")
    }

    #[test]
    fn a_working_turn_of_gemini_gives_its_tools_model_and_usage_and_then_the_last_message() {
        let replay = replay!(Acp, "gemini/works");
        assert!(replay.events.contains(&AgentEvent::Text("Let me look.".into())));
        assert_eq!(replay.tools(), [("echo rate limit 429; exit 3", None), ("echo a > a.txt", None)]);
        assert_eq!(replay.models(), ["gemini-3.8-flash"]);
        let usage = Usage {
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
        replay!(Acp, "gemini/wrong-key").assert_fails(ErrorKind::Auth);
        replay!(Acp, "gemini/signed-out").assert_fails(ErrorKind::Auth);
        replay!(Acp, "gemini/quota").assert_fails(ErrorKind::Quota);
        replay!(Acp, "gemini/distant-reset").assert_fails(ErrorKind::RateLimit);
        replay!(Acp, "gemini/no-room-to-answer").assert_fails(ErrorKind::OutputLimit);
        replay!(Acp, "gemini/blocked").assert_fails(ErrorKind::ContentFilter);
        assert_eq!(replay!(Acp, "gemini/distant-reset").failure().unwrap().retry_after_seconds, Some(7200.0));
    }

    #[test]
    fn a_retry_of_geminis_is_an_error_with_its_wait_and_no_sign_of_life() {
        for (replay, kind) in [
            (replay!(Acp, "gemini/rate-limit"), ErrorKind::RateLimit),
            (replay!(Acp, "gemini/overloaded"), ErrorKind::Capacity),
            (replay!(Acp, "gemini/server-error"), ErrorKind::Capacity),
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
            of_tool("tool_call_update", json!({"rawInput": {"command": ["sh", "-c", "make all"]}})),
            of_tool("tool_call_update", json!({"status": "failed", "rawOutput": {"exit_code": 2}})),
            of_tool("tool_call_update", json!({"status": "in_progress"})),
        ]);
        assert_eq!(replay.tools(), [("sh -c 'make all'", Some(2))]);
    }

    #[test]
    fn words_before_the_last_tool_are_the_report_only_if_they_look_like_one() {
        let tool = update("tool_call", json!({"toolCallId": "t", "title": "Tick off", "status": "completed"}));
        let last = |words| play([says(words), tool.clone(), ends("end_turn")]).events.pop().unwrap();
        assert_eq!(last(r#"{"binding": "b"}"#), AgentEvent::Report(r#"{"binding": "b"}"#.into()));
        assert!(matches!(last("Let me look."), AgentEvent::ToolEnd { .. }));
    }

    #[test]
    fn a_turn_that_is_cut_short_has_no_report() {
        play([says("{}"), ends("max_tokens")]).assert_fails(ErrorKind::OutputLimit);
        play([says("{}"), ends("refusal")]).assert_fails(ErrorKind::ContentFilter);
        play([says("{}"), ends("cancelled")]).assert_fails(ErrorKind::Other);
        let error = json!({"code": -32603, "message": "Internal error", "data": {"details": "Rate limit reached"}});
        play([says("{}"), json!({"id": 3, "error": error})]).assert_fails(ErrorKind::RateLimit);
    }

    #[test]
    fn tokens_are_counted_once_however_they_are_told_and_a_strange_form_costs_no_report() {
        let ending = |usage: Value| play([says("{}"), json!({"result": {"stopReason": "end_turn", "usage": usage}})]);
        for [input, output] in [[100, 10], [80, 6]] {
            let told = json!({
                "inputTokens": input, "cachedReadTokens": 20, "outputTokens": output, "thoughtTokens": 4, "totalTokens": 110,
            });
            let usage = ending(told).usage();
            assert_eq!([usage.input_tokens, usage.output_tokens], [Some(100), Some(10)]);
        }
        assert_eq!(ending(json!({"inputTokens": "many"})).events.last(), Some(&AgentEvent::Report("{}".into())));
    }
}
