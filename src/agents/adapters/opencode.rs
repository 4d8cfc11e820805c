//! OpenCode, through `opencode run --format json`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::{env, fs, io};

use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::{AdapterRequest, AgentEvent, EngineAdapter, EngineInvocation};
use super::failure::{classify, of_kind};
use crate::agents::user_settings::UserSettings;
use crate::host::secrets::credential_command::CredentialCommand;
use crate::model::usage::{AttemptUsage, EngineError, EngineErrorKind, total};

/// The adapter for OpenCode.
#[derive(Default)]
pub struct OpenCodeAdapter {
    /// What the model wrote in this step. `run` has no structured output, so the last step's text is the report.
    step_text: Vec<String>,
    step_used_tools: bool,
    /// Text that ended a step, and is the report only if OpenCode now exits.
    possible_report: Option<String>,
    /// The number of the plugin's last line about a growing reply.
    pieces: u64,
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
    cost_usd: f64,
}

const FLAGS: &[&[&str]] = &[
    &["run", "--format", "json"],
    // Otherwise the first question, such as a write to /tmp, is refused and ends the run. A "deny" rule still holds.
    &["--auto"],
    // Only the log says why OpenCode could not start.
    &["--print-logs", "--log-level", "ERROR"],
];

const PLUGIN: &str = include_str!("../../../config/opencode-plugin.mjs");

const LOADS_PLUGINS: (&str, &str) = ("OPENCODE_PURE", "false");

pub const UNREADABLE_INLINE: &str = "OPENCODE_CONFIG_CONTENT is not JSON, so autocode cannot add its plugin to it.\n\
                                     Put each {env:NAME} in it between quotes, or move it to a file.";

/// Before it loads any plugin, OpenCode tries to fetch a package that ours does not need. Offline, that takes 70 s.
const NPM_FAILS_FAST: [(&str, &str); 2] = [("npm_config_fetch_retries", "0"), ("npm_config_fetch_timeout", "10000")];

/// Inside a sandbox each download would be refused, and then be blamed for whatever else went wrong.
const NO_DOWNLOADS: [&str; 3] = [
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_MODELS_FETCH",
];

impl EngineAdapter for OpenCodeAdapter {
    fn invocation(&self, request: &AdapterRequest) -> io::Result<EngineInvocation> {
        let mut args: Vec<OsString> = FLAGS.concat().into_iter().map(OsString::from).collect();
        // A session without a title costs one more request.
        args.push(format!("--title=autocode {}", request.attempt_id).into());
        if let Some(model) = request.model {
            args.push(format!("--model={model}").into());
        }
        if let Some(effort) = request.effort {
            args.push(format!("--variant={effort}").into());
        }
        if request.continues_a_session() {
            args.push("--continue".into());
        }

        let mut env = load_plugin(request)?;
        if let Some(session) = request.session {
            env.push(("OPENCODE_DB", session.folder.join("opencode.db").into()));
        }
        if request.is_contained {
            env.extend(NO_DOWNLOADS.map(|name| (name, "1".into())));
        }
        // With no sign-in, OpenCode would send the project to a free hosted model that nobody chose.
        if request.model.is_none() && !is_set_up() {
            let config = request.files.join("opencode.json");
            fs::write(&config, r#"{"disabled_providers": ["opencode"]}"#)?;
            env.push(("OPENCODE_CONFIG", config.into()));
        }
        Ok(EngineInvocation {
            program: "opencode",
            args,
            env,
            stdin: request.prompt.into(),
        })
    }

    fn decode(&mut self, line: &str) -> Vec<AgentEvent> {
        match serde_json::from_str(line) {
            Ok(OpenCodeStreamLine::Text {
                part: OpenCodeTextPart { text },
            }) => {
                self.step_text.push(text.clone());
                vec![AgentEvent::Text(text)]
            }
            // A tool is reported once, when it has ended.
            Ok(OpenCodeStreamLine::ToolUse { part: tool }) => {
                self.step_used_tools = true;
                vec![
                    AgentEvent::ToolStart {
                        id: tool.id.clone(),
                        command: tool.describe(),
                    },
                    AgentEvent::ToolEnd {
                        id: tool.id,
                        exit_code: tool.state.metadata.exit,
                    },
                ]
            }
            Ok(OpenCodeStreamLine::StepStart) => {
                self.step_text.clear();
                self.step_used_tools = false;
                self.possible_report = None;
                Vec::new()
            }
            Ok(OpenCodeStreamLine::StepFinish { part }) => self.finish_step(part),
            Ok(OpenCodeStreamLine::Error { error }) => vec![AgentEvent::Error(error.classify())],
            Ok(OpenCodeStreamLine::AutocodeModel { model }) => vec![AgentEvent::Model(model)],
            Ok(OpenCodeStreamLine::AutocodeStreaming { count }) if count > self.pieces => {
                self.pieces = count;
                vec![AgentEvent::Streaming]
            }
            Ok(OpenCodeStreamLine::AutocodeRetry { message, wait_ms }) => {
                let retry_after_seconds = Some(wait_ms / 1000.0);
                // A retry comes without its status, and OpenCode retries only what may pass.
                let error = classify(None, &message, "");
                let kind = if error.kind == EngineErrorKind::Other {
                    EngineErrorKind::Capacity
                } else {
                    error.kind
                };
                vec![AgentEvent::Error(EngineError {
                    kind,
                    retry_after_seconds,
                    ..error
                })]
            }
            Ok(OpenCodeStreamLine::AutocodeStreaming { .. }) | Err(_) => Vec::new(),
        }
    }

    fn announces_tools(&self) -> bool {
        false
    }

    fn finish(&mut self, exit_code: Option<i32>, stderr: &str) -> Vec<AgentEvent> {
        let event = match exit_code {
            Some(0) => self.possible_report.take().map(AgentEvent::Report),
            _ => stderr.lines().rev().find_map(failure_to_start).map(AgentEvent::Error),
        };
        event.into_iter().collect()
    }
}

impl OpenCodeAdapter {
    fn finish_step(&mut self, OpenCodeStepFinish { reason, tokens, cost }: OpenCodeStepFinish) -> Vec<AgentEvent> {
        self.input_tokens = total([self.input_tokens, tokens.input, tokens.cache.read, tokens.cache.write]);
        self.cached_input_tokens = total([self.cached_input_tokens, tokens.cache.read]);
        self.output_tokens = total([self.output_tokens, tokens.output, tokens.reasoning]);
        self.cost_usd += cost;
        let mut events = vec![AgentEvent::Usage(AttemptUsage {
            input_tokens: Some(self.input_tokens),
            cached_input_tokens: Some(self.cached_input_tokens),
            output_tokens: Some(self.output_tokens),
            // OpenCode writes 0 for a model that it has no price for.
            cost_usd: if self.cost_usd > 0.0 { Some(self.cost_usd) } else { None },
        })];
        let text = self.step_text.join("\n");
        match reason.as_str() {
            // Some providers say "stop" after a tool call, and OpenCode carries on.
            "stop" if self.step_used_tools => {}
            "stop" if text.trim_end_matches(['`', ' ', '\n']).ends_with('}') => events.push(AgentEvent::Report(text)),
            // The summary that compacts a long conversation looks just like a final answer.
            "stop" => self.possible_report = Some(text),
            "length" => events.push(AgentEvent::Error(of_kind(
                EngineErrorKind::OutputLimit,
                "The answer hit the output limit.",
            ))),
            _ => {}
        }
        events
    }
}

/// Writes the plugin, and gives the variables that make OpenCode load it beside the user's own.
fn load_plugin(request: &AdapterRequest) -> io::Result<Vec<(&'static str, OsString)>> {
    let plugin = request.files.join("autocode-plugin.mjs");
    fs::write(&plugin, PLUGIN)?;
    let add_plugin = |inline: &str| with_plugin(inline, &plugin).ok_or_else(|| io::Error::other(UNREADABLE_INLINE));
    // The user's own configuration must be readable even where the brokered one takes its place.
    let mut config = add_plugin(&env::var("OPENCODE_CONFIG_CONTENT").unwrap_or_default())?;
    let mut npm_settings = Vec::from(NPM_FAILS_FAST);
    let mut routes = Vec::new();
    if request.is_contained {
        if let Some(brokered) = request.requirements.variable("OPENCODE_CONFIG_CONTENT") {
            config = add_plugin(brokered)?;
        }
        npm_settings.push(("npm_config_offline", "true"));
        for route in &request.requirements.routes {
            routes.push(json!([route.public_url(), route.base_url()]));
        }
    }
    let is_set = |name: &str| env::vars_os().any(|(set, _)| set.eq_ignore_ascii_case(name));
    npm_settings.retain(|(name, _)| !is_set(name));

    let plugin_config = json!({
        "startOnly": Value::from_iter(npm_settings.iter().map(|(name, _)| *name)),
        "withheld": request.requirements.withheld,
        "allowedTools": request.allowed_tools,
        "routes": routes,
    });
    let plugin_config = plugin_config.to_string();
    let ours = [
        ("OPENCODE_CONFIG_CONTENT", &*config),
        ("AUTOCODE_PLUGIN", &plugin_config),
        LOADS_PLUGINS,
    ];
    Ok(npm_settings
        .into_iter()
        .chain(ours)
        .map(|(name, value)| (name, value.into()))
        .collect())
}

/// OpenCode renews a sign-in only on its way to a request, which the plugin then stops. The files are for the folder
/// that the command runs in.
pub fn renewer(provider: &str, model: Option<&str>) -> (CredentialCommand, Vec<(&'static str, String)>) {
    let config = json!({"plugin": ["./autocode-plugin.mjs"], "enabled_providers": [provider], "snapshot": false, "permission": "deny"});
    let plugin_config = json!({"startOnly": [], "withheld": [], "allowedTools": [], "routes": [], "asksNoModel": true});
    let mut argv = Vec::from(["opencode", "run", "--title=renewal"].map(String::from));
    if let Some(model) = model {
        argv.push(format!("--model={model}"));
    }
    argv.push(".".into());
    let command = CredentialCommand::new(argv)
        .with([
            ("OPENCODE_CONFIG_CONTENT", config.to_string()),
            ("AUTOCODE_PLUGIN", plugin_config.to_string()),
        ])
        .with([LOADS_PLUGINS, ("npm_config_offline", "true")])
        .with(NO_DOWNLOADS.map(|name| (name, "1")));
    (command, vec![("autocode-plugin.mjs", PLUGIN.to_owned())])
}

/// OpenCode joins the plugin lists of all its configurations.
fn with_plugin(inline: &str, plugin: &Path) -> Option<String> {
    let mut config: Value = if inline.is_empty() {
        json!({})
    } else {
        json5::from_str(inline).ok()?
    };
    let plugins = config.as_object_mut()?.entry("plugin").or_insert(json!([]));
    plugins.as_array_mut()?.push(plugin.to_str()?.into());
    Some(config.to_string())
}

/// Whether the user has signed in to OpenCode, configured it, or picked a model in it.
fn is_set_up() -> bool {
    let user = UserSettings::THIS;
    let folders = user.opencode();
    // OpenCode's first start leaves a configuration that holds only a `$schema`.
    let says_something = |config: &Value| {
        config
            .as_object()
            .is_some_and(|keys| keys.keys().any(|key| key != "$schema"))
    };
    ["OPENCODE_API_KEY", "OPENCODE_AUTH_CONTENT", "OPENCODE_CONFIG"]
        .iter()
        .any(|name| user.text(name).is_some())
        || folders.data.join("auth.json").exists()
        || folders.state.join("model.json").exists()
        || user.opencode_settings().iter().any(says_something)
}

/// Reads a line of the log, for the failures that the stream calls only an "unexpected server error".
fn failure_to_start(line: &str) -> Option<EngineError> {
    let (_, fields) = line.split_once(" message=failed ")?;
    let (_, logged) = fields.split_once("error=\"")?;
    let (name, message) = logged.split('"').next()?.split_once(": ")?;
    Some(match name {
        "ProviderNoProvidersError" => of_kind(EngineErrorKind::Auth, "OpenCode is not signed in to any provider."),
        "ProviderModelNotFoundError" => match known_but_unavailable(message) {
            Some(provider) => of_kind(
                EngineErrorKind::Auth,
                &format!("OpenCode is not signed in to {provider}."),
            ),
            None => of_kind(EngineErrorKind::Other, message),
        },
        _ => of_kind(EngineErrorKind::Other, message),
    })
}

/// When a provider lacks credentials, OpenCode calls its model missing and then suggests that very model.
fn known_but_unavailable(message: &str) -> Option<&str> {
    let (wanted, suggestions) = message
        .strip_prefix("Model not found: ")?
        .split_once(". Did you mean: ")?;
    let (provider, model) = wanted.split_once('/')?;
    suggestions
        .trim_end_matches('?')
        .split(", ")
        .any(|suggestion| suggestion == model)
        .then_some(provider)
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum OpenCodeStreamLine {
    StepStart,
    Text { part: OpenCodeTextPart },
    ToolUse { part: OpenCodeToolCall },
    StepFinish { part: OpenCodeStepFinish },
    Error { error: OpenCodeError },
    // The plugin writes the rest.
    AutocodeModel { model: String },
    AutocodeStreaming { count: u64 },
    AutocodeRetry { message: String, wait_ms: f64 },
}

#[derive(Deserialize)]
struct OpenCodeTextPart {
    text: String,
}

#[derive(Deserialize)]
struct OpenCodeToolCall {
    id: String,
    tool: String,
    state: OpenCodeToolState,
}

impl OpenCodeToolCall {
    fn describe(&self) -> String {
        let input = |key| self.state.input.get(key).and_then(Value::as_str);
        match (
            input("command"),
            input("filePath").or(input("pattern")).or(input("tool")),
        ) {
            (Some(command), _) if self.tool == "bash" => command.to_owned(),
            (_, Some(subject)) => format!("{} {subject}", self.tool),
            _ => self.tool.clone(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OpenCodeToolState {
    input: Value,
    metadata: OpenCodeToolMetadata,
}

#[derive(Default, Deserialize)]
struct OpenCodeToolMetadata {
    exit: Option<i32>,
}

#[derive(Deserialize)]
struct OpenCodeStepFinish {
    reason: String,
    tokens: OpenCodeTokenUsage,
    cost: f64,
}

/// One step's tokens, each counted under one key only.
#[derive(Deserialize)]
struct OpenCodeTokenUsage {
    input: u64,
    output: u64,
    reasoning: u64,
    cache: OpenCodeCacheTokens,
}

#[derive(Deserialize)]
struct OpenCodeCacheTokens {
    read: u64,
    write: u64,
}

#[derive(Deserialize)]
struct OpenCodeError {
    name: String,
    #[serde(default)]
    data: OpenCodeErrorData,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OpenCodeErrorData {
    message: Option<String>,
    status_code: Option<u16>,
    response_body: String,
    response_headers: HashMap<String, String>,
}

impl OpenCodeError {
    fn classify(&self) -> EngineError {
        let OpenCodeError { name, data } = self;
        let message = data.message.as_ref().unwrap_or(name);
        let error = classify(data.status_code, message, &format!("{name} {}", data.response_body));
        let asked_wait = data
            .response_headers
            .get("retry-after")
            .and_then(|seconds| seconds.parse().ok());
        EngineError {
            retry_after_seconds: asked_wait.or(error.retry_after_seconds),
            ..error
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::adapters::recorded::{RecordedStream, replay, with_lines_doubled};

    #[test]
    fn a_working_turn_gives_its_tools_then_summed_usage_then_the_last_text_as_written() {
        let replay = replay!(OpenCodeAdapter, "opencode/works");
        assert!(replay.events.contains(&AgentEvent::Text("Let me look.".into())));
        assert_eq!(
            replay.tools(),
            [
                ("echo rate limit 429; exit 3", Some(3)),
                ("invalid run_tests", None),
                ("echo a > a.txt", Some(0))
            ]
        );
        let usage = AttemptUsage {
            input_tokens: Some(4800),
            cached_input_tokens: Some(800),
            output_tokens: Some(200),
            cost_usd: Some(4.0 * 0.00264),
        };
        let report = json!({"binding": "b", "questions": [], "contract": null});
        assert_eq!(replay.ending(), (usage, &*format!("Done.\n```json\n{report:#}\n```")));
        assert_eq!(replay.failure(), None);
    }

    #[test]
    fn the_plugin_gives_the_model_and_shows_both_text_and_arguments_growing() {
        let replay = replay!(OpenCodeAdapter, "opencode/works");
        assert_eq!(replay.models(), ["openai/gpt-5.6-terra"]);
        let is_end = |event: &AgentEvent| matches!(event, AgentEvent::Usage(_));
        let steps: Vec<_> = replay
            .events
            .split(is_end)
            .map(|step| step.contains(&AgentEvent::Streaming))
            .collect();
        assert!(
            steps[2] && steps[3],
            "the third step is only a tool call, and the fourth only text: {steps:?}"
        );
        let stream = with_lines_doubled(include_str!("../../../tests/streams/opencode/works.jsonl"));
        assert_eq!(
            RecordedStream::of(OpenCodeAdapter::default(), &stream, "").pieces(),
            replay.pieces()
        );
    }

    #[test]
    fn the_plugin_joins_the_users_inline_configuration() {
        let joined = |inline| with_plugin(inline, Path::new("/ours"));
        assert_eq!(joined("").unwrap(), r#"{"plugin":["/ours"]}"#);
        let own = r#"{"plugin": ["own"], /* Careful */ "permission": {"*": "allow", "bash": "deny"},}"#;
        assert_eq!(
            joined(own).unwrap(),
            r#"{"plugin":["own","/ours"],"permission":{"*":"allow","bash":"deny"}}"#
        );
        assert_eq!(joined(r#"{"share": {env:SHARE}}"#), None);
    }

    fn step(part: &str) -> String {
        let tokens = r#"{"input":1,"output":1,"reasoning":0,"cache":{"read":0,"write":0}}"#;
        let finish = format!(r#"{{"type":"step_finish","part":{{"reason":"stop","tokens":{tokens},"cost":0}}}}"#);
        [r#"{"type":"step_start"}"#, part, &finish].join("\n")
    }

    #[test]
    fn a_stop_that_does_not_end_in_json_is_the_report_only_once_opencode_has_exited_well() {
        let summary = step(r#"{"type":"text","part":{"text":"Goal: fix the bug"}}"#);
        let chatty = step(r#"{"type":"text","part":{"text":"{} Anything else?"}}"#);
        let mut adapter = OpenCodeAdapter::default();
        let events: Vec<_> = summary
            .lines()
            .chain(chatty.lines())
            .flat_map(|line| adapter.decode(line))
            .collect();
        assert!(
            !events.iter().any(|event| matches!(event, AgentEvent::Report(_))),
            "{events:?}"
        );
        assert_eq!(adapter.finish(Some(1), ""), []);
        assert_eq!(
            adapter.finish(Some(0), ""),
            [AgentEvent::Report("{} Anything else?".into())]
        );
    }

    #[test]
    fn a_stop_after_a_tool_call_is_not_the_report() {
        let tool = r#"{"type":"tool_use","part":{"id":"1","tool":"read","state":{}}}"#;
        let stream = step(&[r#"{"type":"text","part":{"text":"{}"}}"#, tool].join("\n"));
        let events = RecordedStream::of(OpenCodeAdapter::default(), &stream, "").events;
        assert!(
            matches!(events[..], [.., AgentEvent::ToolEnd { .. }, AgentEvent::Usage(_)]),
            "{events:?}"
        );
    }

    #[test]
    fn a_model_without_a_price_has_no_cost() {
        let usage = replay!(OpenCodeAdapter, "opencode/unpriced").usage();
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
    fn each_failure_has_its_kind_and_no_report() {
        replay!(OpenCodeAdapter, "opencode/wrong-key").assert_fails(EngineErrorKind::Auth);
        replay!(OpenCodeAdapter, "opencode/rate-limit").assert_fails(EngineErrorKind::RateLimit);
        replay!(OpenCodeAdapter, "opencode/quota").assert_fails(EngineErrorKind::Quota);
        replay!(OpenCodeAdapter, "opencode/overloaded").assert_fails(EngineErrorKind::Capacity);
        replay!(OpenCodeAdapter, "opencode/server-error").assert_fails(EngineErrorKind::Capacity);
        replay!(OpenCodeAdapter, "opencode/output-limit").assert_fails(EngineErrorKind::OutputLimit);
        replay!(OpenCodeAdapter, "opencode/content-filter").assert_fails(EngineErrorKind::ContentFilter);
    }

    #[test]
    fn the_log_tells_a_missing_sign_in_from_a_mistyped_model() {
        replay!(OpenCodeAdapter, "opencode/signed-out", with stderr).assert_fails(EngineErrorKind::Auth);
        replay!(OpenCodeAdapter, "opencode/signed-out-of-provider", with stderr).assert_fails(EngineErrorKind::Auth);
        let mistyped = replay!(OpenCodeAdapter, "opencode/mistyped-model", with stderr);
        mistyped.assert_fails(EngineErrorKind::Other);
        assert!(
            mistyped
                .failure()
                .unwrap()
                .message
                .starts_with("Model not found: anthropic/claude-sonet")
        );
    }

    #[test]
    fn a_rate_limit_keeps_the_wait_that_the_service_asked_for() {
        let replay = replay!(OpenCodeAdapter, "opencode/rate-limit");
        let waits: Vec<_> = replay
            .errors()
            .map(|error| (error.kind, error.retry_after_seconds.map(f64::ceil)))
            .collect();
        assert_eq!(
            waits,
            [(EngineErrorKind::RateLimit, Some(1.0)); 6],
            "five retries and the failure"
        );
    }
}
