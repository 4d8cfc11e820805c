//! Claude Code, through `claude --print --output-format stream-json`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::{fs, io};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::adapter::{AdapterRequest, AgentEvent, EngineAdapter, EngineInvocation, WEB_SEARCH};
use super::failure::{classify, of_kind};
use crate::agents::user_settings::{UserSettings, read};
use crate::model::usage::{AttemptUsage, EngineError, EngineErrorKind, total};

/// The wait for a reset that this machine's clock has passed, and the service's has not.
const CLOCK_DRIFT_SECONDS: f64 = 30.;

/// The adapter for Claude Code.
#[derive(Default)]
pub struct ClaudeAdapter {
    /// By id, the name of each tool that has not ended.
    running_tools: HashMap<String, String>,
    /// Each block of a message repeats the message's usage.
    counted_message: String,
    usage: AttemptUsage,
    earlier_usage: AttemptUsage,
    model: String,
    /// The id of the last line that held a piece of the reply.
    last_piece: String,
    /// When a subscription's limit ends, in seconds since 1970.
    resets_at: Option<f64>,
    /// How long Claude Code last waited before it tried again.
    last_wait: Option<f64>,
    /// The last report that the model offered, whether or not it fitted the schema.
    offered_report: Option<Value>,
    /// Claude Code's name for the failure that its result is about to describe.
    error_code: String,
}

const FLAGS: &[&[&str]] = &[
    &["--print", "--output-format", "stream-json", "--verbose"],
    &["--include-partial-messages"],
    &["--strict-mcp-config"],
    // Edit and Write are left to `acceptEdits`, which keeps them inside the tree. Bypassing is refused to root.
    &["--permission-mode", "acceptEdits", "--permission-prompts", "none"],
];

const ENV: [(&str, &str); 2] = [
    // A command in the background has no exit code in the stream.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // Memory is kept by path, which all roles share, so a Builder could leave notes for its Tester.
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
];

const REPORT_TOOL: &str = "StructuredOutput";

impl EngineAdapter for ClaudeAdapter {
    fn invocation(&self, request: &AdapterRequest) -> io::Result<EngineInvocation> {
        let mut args: Vec<OsString> = FLAGS.concat().into_iter().map(OsString::from).collect();
        if request.continues_a_session() {
            args.push("--continue".into());
        } else if request.session.is_none() {
            args.push("--no-session-persistence".into());
        }
        args.extend(tool_flags(request)?);
        args.push(format!("--json-schema={}", request.report_schema).into());
        if let Some(model) = request.model {
            args.push(format!("--model={model}").into());
        }
        if let Some(effort) = request.effort {
            args.push(format!("--effort={effort}").into());
        }
        let mut env: Vec<_> = ENV.map(|(name, value)| (name, value.into())).into();
        if request.is_contained {
            // These hold over the project's settings, which could otherwise name an endpoint in the broker's place.
            let variables = Value::from_iter(request.requirements.variables.iter().cloned());
            args.push(
                format!(
                    "--settings={}",
                    json!({"sandbox": {"enabled": false}, "env": variables})
                )
                .into(),
            );
            // With this set, its state is in its private folder too, and not beside it.
            env.push(("CLAUDE_CONFIG_DIR", UserSettings::THIS.claude().into()));
        }
        env.push(("CLAUDE_ENV_FILE", request.preamble("CLAUDE_ENV_FILE")?));
        Ok(EngineInvocation {
            program: "claude",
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
            Ok(ClaudeStreamLine::Assistant { error: Some(code), .. }) => {
                self.error_code = code;
                Vec::new()
            }
            Ok(ClaudeStreamLine::Assistant { message, error: None }) => self.read_message(message),
            Ok(ClaudeStreamLine::User {
                message,
                tool_use_result,
            }) => message
                .content
                .into_iter()
                .filter_map(|block| self.end_tool(block, &tool_use_result))
                .collect(),
            Ok(ClaudeStreamLine::System(ClaudeSystemMessage::ApiRetry {
                error,
                error_status,
                retry_delay_ms,
            })) => {
                let error = classify(error_status, &format!("The request failed: {error}"), "");
                self.last_wait = Some(retry_delay_ms / 1000.0);
                vec![AgentEvent::Error(EngineError {
                    retry_after_seconds: self.last_wait,
                    ..error
                })]
            }
            Ok(ClaudeStreamLine::System(ClaudeSystemMessage::Init { model })) => {
                self.name_model(model).into_iter().collect()
            }
            Ok(ClaudeStreamLine::StreamEvent { event, uuid }) if uuid != self.last_piece => {
                self.last_piece = uuid;
                self.read_partial(event).into_iter().collect()
            }
            Ok(ClaudeStreamLine::RateLimitEvent { rate_limit_info: limit }) => {
                self.resets_at = if limit.status == "rejected" {
                    limit.resets_at
                } else {
                    None
                };
                Vec::new()
            }
            Ok(ClaudeStreamLine::Result(turn)) => {
                let usage = turn.usage().without_earlier(self.earlier_usage, self.usage);
                vec![AgentEvent::Usage(usage), self.conclude(turn)]
            }
            Ok(ClaudeStreamLine::StreamEvent { .. }) | Err(_) => Vec::new(),
        }
    }
}

impl ClaudeAdapter {
    fn name_model(&mut self, model: String) -> Option<AgentEvent> {
        // A suffix such as "[1m]" only asks for a longer context, and "<synthetic>" is Claude Code itself.
        let model = model.split(['[', '<']).next()?;
        if model.is_empty() || model == self.model {
            return None;
        }
        self.model = model.to_owned();
        Some(AgentEvent::Model(self.model.clone()))
    }

    fn read_partial(&mut self, partial: ClaudePartialMessage) -> Option<AgentEvent> {
        self.last_wait = None;
        match partial {
            ClaudePartialMessage::ContentBlockDelta { delta } => {
                let has_grown = !delta.text.trim().is_empty() || delta.estimated_tokens > Some(0.0);
                has_grown.then_some(AgentEvent::Streaming)
            }
            ClaudePartialMessage::MessageDelta { usage } => {
                self.usage.output_tokens = Some(total([self.usage.output_tokens.unwrap_or(0), usage.output_tokens]));
                Some(AgentEvent::Usage(self.usage))
            }
        }
    }

    fn read_message(&mut self, message: ClaudeMessage) -> Vec<AgentEvent> {
        let mut events = Vec::from_iter(self.name_model(message.model));
        // The result has the totals, but an attempt that is stopped never reaches it.
        if let Some(tokens) = message.usage
            && message.id != self.counted_message
        {
            self.counted_message = message.id;
            self.usage.input_tokens = Some(total([self.usage.input_tokens.unwrap_or(0), tokens.read()]));
            self.usage.cached_input_tokens =
                Some(total([self.usage.cached_input_tokens.unwrap_or(0), tokens.cached()]));
            events.push(AgentEvent::Usage(self.usage));
        }
        for block in message.content {
            match block {
                ClaudeContentBlock::Text { text } | ClaudeContentBlock::Thinking { thinking: text } => {
                    events.push(AgentEvent::Text(text))
                }
                ClaudeContentBlock::ToolUse { name, input, .. } if name == REPORT_TOOL => {
                    self.offered_report = Some(input)
                }
                ClaudeContentBlock::ToolUse { id, name, input } => {
                    events.push(AgentEvent::ToolStart {
                        id: id.clone(),
                        command: describe(&name, &input),
                    });
                    self.running_tools.insert(id, name);
                }
                ClaudeContentBlock::ToolResult { .. } | ClaudeContentBlock::Other => {}
            }
        }
        events
    }

    fn end_tool(&mut self, block: ClaudeContentBlock, details: &Value) -> Option<AgentEvent> {
        let ClaudeContentBlock::ToolResult {
            tool_use_id: id,
            content,
            is_error,
        } = block
        else {
            return None;
        };
        let exit_code = match (self.running_tools.remove(&id)?.as_str(), is_error) {
            ("Bash", true) => content.as_str().and_then(stated_exit_code),
            // Claude Code excuses some failures, such as a `grep` that finds nothing, and withholds their code.
            ("Bash", false) if details["returnCodeInterpretation"].is_null() && details["interrupted"] != true => {
                Some(0)
            }
            _ => None,
        };
        Some(AgentEvent::ToolEnd { id, exit_code })
    }

    fn conclude(&mut self, turn: ClaudeTurnResult) -> AgentEvent {
        let text = turn.result.unwrap_or_else(|| turn.errors.join("\n"));
        if !turn.is_error {
            return AgentEvent::Report(turn.structured_output.map_or(text, |report| report.to_string()));
        }
        match self.offered_report.take() {
            // The work is done and paid for, and the runner may still be able to read or repair the report.
            Some(report) if turn.subtype == "error_max_structured_output_retries" => {
                AgentEvent::Report(report.to_string())
            }
            _ if turn.stop_reason.as_deref() == Some("refusal") => {
                AgentEvent::Error(of_kind(EngineErrorKind::ContentFilter, &text))
            }
            _ => {
                let error = classify(turn.api_error_status, &text, &self.error_code);
                let until_reset = self.resets_at.map(|time| time - Timestamp::now().as_second() as f64);
                let until_reset = until_reset.map(|seconds| if seconds < 0. { CLOCK_DRIFT_SECONDS } else { seconds });
                let retry_after_seconds = until_reset.or(error.retry_after_seconds).or(self.last_wait);
                AgentEvent::Error(EngineError {
                    retry_after_seconds,
                    ..error
                })
            }
        }
    }
}

/// The MCP servers that a person has allowed, from the user's settings and the project's. A later scope overrides an
/// earlier one.
fn allowed_servers(request: &AdapterRequest) -> Map<String, Value> {
    let mut servers = Map::new();
    if request.allowed_tools.is_empty() {
        return servers;
    }
    let state = UserSettings::THIS.claude_state();
    let shared = read(&request.project.join(".mcp.json"));
    for scope in [&state, &shared, &state["projects"][&*request.project.to_string_lossy()]] {
        let Some(declared) = scope["mcpServers"].as_object() else {
            continue;
        };
        for (name, server) in declared {
            if request.allows(name) {
                servers.insert(name.clone(), server.clone());
            }
        }
    }
    servers
}

/// The flags that give Claude Code its tools, and those of its web tools and MCP servers that a person has allowed.
fn tool_flags(request: &AdapterRequest) -> io::Result<Vec<OsString>> {
    let servers = allowed_servers(request);
    let web = if request.allows(WEB_SEARCH) {
        ",WebSearch,WebFetch"
    } else {
        ""
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let named: String = servers
        .keys()
        .map(|name| format!(",mcp__{}", name.replace(|c| !is_plain(c), "_")))
        .collect();
    let mut flags = vec![
        format!("--tools=Bash,Read,Glob,Grep,Edit,Write{web}").into(),
        format!("--allowedTools=Bash,Read,Glob,Grep{web}{named}").into(),
    ];
    if !servers.is_empty() {
        let file = request.files.join("mcp.json");
        fs::write(&file, json!({"mcpServers": servers}).to_string())?;
        let mut flag = OsString::from("--mcp-config=");
        flag.push(file);
        flags.push(flag);
    }
    Ok(flags)
}

fn describe(tool: &str, input: &Value) -> String {
    match (
        input["command"].as_str(),
        input["file_path"].as_str().or(input["pattern"].as_str()),
    ) {
        (Some(command), _) if tool == "Bash" => command.to_owned(),
        (_, Some(subject)) => format!("{tool} {subject}"),
        _ => tool.to_owned(),
    }
}

fn stated_exit_code(result: &str) -> Option<i32> {
    result.lines().next()?.strip_prefix("Exit code ")?.parse().ok()
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ClaudeStreamLine {
    Assistant {
        message: ClaudeMessage,
        /// Set when the message is Claude Code's own account of a failure.
        error: Option<String>,
    },
    User {
        message: ClaudeMessage,
        #[serde(default)]
        tool_use_result: Value,
    },
    StreamEvent {
        event: ClaudePartialMessage,
        uuid: String,
    },
    RateLimitEvent {
        rate_limit_info: ClaudeRateLimit,
    },
    System(ClaudeSystemMessage),
    Result(ClaudeTurnResult),
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
enum ClaudeSystemMessage {
    Init {
        model: String,
    },
    ApiRetry {
        error: String,
        error_status: Option<u16>,
        retry_delay_ms: f64,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ClaudePartialMessage {
    ContentBlockDelta { delta: ClaudeContentDelta },
    MessageDelta { usage: ClaudeOutputTokens },
}

#[derive(Deserialize)]
struct ClaudeContentDelta {
    #[serde(default, alias = "thinking", alias = "partial_json")]
    text: String,
    /// All that shows of reasoning which the service withholds.
    estimated_tokens: Option<f64>,
}

#[derive(Deserialize)]
struct ClaudeOutputTokens {
    output_tokens: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaudeRateLimit {
    status: String,
    resets_at: Option<f64>,
}

#[derive(Deserialize)]
struct ClaudeMessage {
    #[serde(default)]
    id: String,
    #[serde(default)]
    model: String,
    content: Vec<ClaudeContentBlock>,
    usage: Option<ClaudeTokenUsage>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ClaudeContentBlock {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        tool_use_id: String,
        #[serde(default)]
        content: Value,
        #[serde(default)]
        is_error: bool,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct ClaudeTurnResult {
    subtype: String,
    is_error: bool,
    result: Option<String>,
    structured_output: Option<Value>,
    #[serde(default)]
    errors: Vec<String>,
    stop_reason: Option<String>,
    api_error_status: Option<u16>,
    total_cost_usd: Option<f64>,
    /// Unlike the result's `usage`, this counts side requests such as compaction.
    #[serde(default, rename = "modelUsage")]
    models: HashMap<String, ClaudeModelUsage>,
}

impl ClaudeTurnResult {
    fn usage(&self) -> AttemptUsage {
        let models = || self.models.values();
        // For a model that it has no price for, Claude Code makes the cost up from another model's.
        let is_priced = models().all(|model| model.cost_basis.as_deref() != Some("unknown"));
        AttemptUsage {
            input_tokens: Some(total(models().map(|model| model.tokens.read()))),
            cached_input_tokens: Some(total(models().map(|model| model.tokens.cached()))),
            output_tokens: Some(total(models().map(|model| model.output_tokens))),
            cost_usd: if is_priced { self.total_cost_usd } else { None },
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaudeModelUsage {
    #[serde(flatten)]
    tokens: ClaudeTokenUsage,
    output_tokens: u64,
    cost_basis: Option<String>,
}

#[derive(Deserialize)]
struct ClaudeTokenUsage {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
}

impl ClaudeTokenUsage {
    fn read(&self) -> u64 {
        total(
            [
                self.input_tokens,
                self.cache_read_input_tokens,
                self.cache_creation_input_tokens,
            ]
            .into_iter()
            .flatten(),
        )
    }

    fn cached(&self) -> u64 {
        self.cache_read_input_tokens.unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::adapters::recorded::{RecordedStream, replay, with_lines_doubled};

    #[test]
    fn a_working_turn_gives_its_tools_then_usage_and_cost_then_the_report() {
        let replay = replay!(ClaudeAdapter, "claude/works");
        assert!(replay.events.contains(&AgentEvent::Text("Let me look.".into())));
        assert_eq!(
            replay.tools(),
            [
                ("echo rate limit 429; exit 3", Some(3)),
                ("run_tests", None),
                ("echo a > a.txt", Some(0))
            ]
        );
        let usage = AttemptUsage {
            input_tokens: Some(4800),
            cached_input_tokens: Some(800),
            output_tokens: Some(200),
            cost_usd: Some(0.02016),
        };
        assert_eq!(
            replay.ending(),
            (usage, r#"{"binding":"b","questions":[],"contract":null}"#)
        );
        assert_eq!(replay.failure(), None);
    }

    #[test]
    fn an_attempt_stopped_before_its_result_has_counted_each_message_once() {
        let (unfinished, _) = include_str!("../../../tests/streams/claude/works.jsonl")
            .trim()
            .rsplit_once('\n')
            .unwrap();
        let usage = RecordedStream::of(ClaudeAdapter::default(), unfinished, "").usage();
        assert_eq!(
            usage,
            AttemptUsage {
                input_tokens: Some(4800),
                cached_input_tokens: Some(800),
                output_tokens: Some(200),
                cost_usd: None
            }
        );
    }

    #[test]
    fn the_model_is_named_once_and_each_piece_of_a_reply_counts_once() {
        let stream = include_str!("../../../tests/streams/claude/works.jsonl");
        let replay = RecordedStream::of(ClaudeAdapter::default(), &with_lines_doubled(stream), "");
        assert_eq!(replay.models(), ["claude-opus-5-6"]);
        assert_eq!(replay.pieces(), stream.matches("content_block_delta").count());
    }

    #[test]
    fn withheld_reasoning_is_streaming_and_an_empty_piece_is_not() {
        let pieces = |delta: &str| {
            let event = format!(r#"{{"type":"content_block_delta","delta":{delta}}}"#);
            RecordedStream::of(
                ClaudeAdapter::default(),
                &format!(r#"{{"type":"stream_event","uuid":"1","event":{event}}}"#),
                "",
            )
            .pieces()
        };
        assert_eq!(pieces(r#"{"type":"thinking_delta","thinking":"Hm"}"#), 1);
        assert_eq!(
            pieces(r#"{"type":"thinking_delta","thinking":"","estimated_tokens":50}"#),
            1
        );
        assert_eq!(pieces(r#"{"type":"input_json_delta","partial_json":""}"#), 0);
    }

    #[test]
    fn a_failure_that_claude_excuses_is_not_read_as_success() {
        assert_eq!(
            replay!(ClaudeAdapter, "claude/finds-nothing").tools(),
            [("grep -q needle /dev/null", None)]
        );
    }

    #[test]
    fn a_model_without_a_price_has_no_cost() {
        let usage = replay!(ClaudeAdapter, "claude/unpriced").usage();
        assert_eq!(
            usage,
            AttemptUsage {
                input_tokens: Some(1200),
                cached_input_tokens: Some(200),
                output_tokens: Some(50),
                cost_usd: None
            }
        );
    }

    #[test]
    fn a_report_that_misses_the_schema_or_the_tool_still_reaches_the_runner() {
        assert_eq!(
            replay!(ClaudeAdapter, "claude/guesses-keys").ending().1,
            r#"{"state":"DONE"}"#
        );
        assert_eq!(
            replay!(ClaudeAdapter, "claude/answers-in-prose").ending().1,
            r#"Here it is: {"status": "DONE"}"#
        );
    }

    #[test]
    fn each_failure_has_its_kind_and_no_report() {
        replay!(ClaudeAdapter, "claude/signed-out").assert_fails(EngineErrorKind::Auth);
        replay!(ClaudeAdapter, "claude/wrong-key").assert_fails(EngineErrorKind::Auth);
        replay!(ClaudeAdapter, "claude/rate-limit").assert_fails(EngineErrorKind::RateLimit);
        replay!(ClaudeAdapter, "claude/quota").assert_fails(EngineErrorKind::Quota);
        replay!(ClaudeAdapter, "claude/overloaded").assert_fails(EngineErrorKind::Capacity);
        replay!(ClaudeAdapter, "claude/server-error").assert_fails(EngineErrorKind::Capacity);
        replay!(ClaudeAdapter, "claude/output-limit").assert_fails(EngineErrorKind::OutputLimit);
        replay!(ClaudeAdapter, "claude/content-filter").assert_fails(EngineErrorKind::ContentFilter);
    }

    #[test]
    fn a_retry_is_an_error_with_its_wait() {
        let replay = replay!(ClaudeAdapter, "claude/rate-limit");
        let first = replay.errors().next().unwrap();
        assert_eq!(first.kind, EngineErrorKind::RateLimit);
        // The mock asks for one second, and Claude Code adds jitter.
        assert_eq!(first.retry_after_seconds.map(f64::floor), Some(1.0));
        assert!(replay.failure().unwrap().retry_after_seconds >= Some(1.0));
    }

    #[test]
    fn a_subscription_that_is_refused_waits_for_its_reset() {
        let wait = |status: &str| {
            let limit = serde_json::json!({"status": status, "resetsAt": Timestamp::now().as_second() + 7200});
            let stream = include_str!("../../../tests/streams/claude/quota.jsonl");
            let stream = format!("{{\"type\":\"rate_limit_event\",\"rate_limit_info\":{limit}}}\n{stream}");
            RecordedStream::of(ClaudeAdapter::default(), &stream, "")
                .failure()
                .unwrap()
                .retry_after_seconds
        };
        assert_eq!(wait("rejected").map(|seconds| (seconds / 3600.0).round()), Some(2.0));
        assert_eq!(wait("allowed"), None);
    }
}
