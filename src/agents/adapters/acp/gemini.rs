//! What is particular to Gemini CLI: how it is started, and what it says outside the protocol's forms.

use std::ffi::OsString;
use std::{fs, io};

use serde_json::Value;

use crate::agents::adapters::adapter::{AdapterRequest, WEB_SEARCH};
use crate::agents::adapters::failure::{self, of_kind};
use crate::agents::user_settings::{UserSettings, read};
use crate::model::usage::{EngineError, EngineErrorKind};

/// The name by which Gemini CLI introduces itself.
pub const NAME: &str = "gemini-cli";
/// When Google's sign-in has lapsed it prints this in place of any message, and waits five minutes for a code.
pub const ASKS_TO_SIGN_IN: &str = "Please visit the following URL to authorize";

const VARIABLES: [(&str, &str); 6] = [
    // Otherwise it reads neither the project's GEMINI.md nor the user's own `.gemini/.env`.
    ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
    // On a terminal, a command that asks a question would wait for ever.
    ("GEMINI_PTY_INFO", "child_process"),
    // Before it starts its sandbox it reads stdin to the end, and the protocol is there.
    ("GEMINI_SANDBOX", "false"),
    // It would load itself twice, only to have a larger heap.
    ("GEMINI_CLI_NO_RELAUNCH", "true"),
    // Set when autocode is run from Gemini's own shell, where it expects a second copy to fight over the terminal.
    ("GEMINI_CLI_IN_SHELL", ""),
    ("NO_BROWSER", "true"),
];

/// A tool that is denied outright is not offered to the model.
const NO_WEB: &str = "[[rule]]\ntoolName = ['google_web_search', 'web_fetch']\ndecision = 'deny'\npriority = 999\n";

pub fn argv(request: &AdapterRequest) -> io::Result<Vec<OsString>> {
    // The user's own default may be the mode that only plans.
    let mut argv = Vec::from(["gemini", "--acp", "--approval-mode=default"].map(OsString::from));
    if let Some(model) = request.model {
        argv.push(format!("--model={model}").into());
    }
    argv.extend(extension_flags(request));
    if !request.allows(WEB_SEARCH) {
        for path in policies_without_web(request)? {
            argv.extend(["--policy".into(), path]);
        }
    }
    Ok(argv)
}

/// The flags that leave only the extensions and MCP servers that a person has allowed.
fn extension_flags(request: &AdapterRequest) -> [OsString; 2] {
    let user = UserSettings::THIS;
    let mut extensions = Vec::new();
    let mut servers = request.allowed_tools.to_vec();
    for name in user.gemini_extensions(request.allowed_tools) {
        let manifest = read(
            &user
                .gemini()
                .join("extensions")
                .join(name)
                .join("gemini-extension.json"),
        );
        if let Some(own_servers) = manifest["mcpServers"].as_object() {
            servers.extend(own_servers.keys().cloned());
        }
        extensions.push(name.clone());
    }
    // An empty list would allow them all.
    let list = |names: Vec<String>, none: &str| {
        if names.is_empty() {
            none.to_owned()
        } else {
            names.join(",")
        }
    };
    [
        format!("--extensions={}", list(extensions, "none")).into(),
        format!("--allowed-mcp-server-names={}", list(servers, "autocode-allows-none")).into(),
    ]
}

/// Writes a policy that denies the web tools. Its path comes after those that Gemini CLI would read by itself, since
/// `--policy` takes their place.
fn policies_without_web(request: &AdapterRequest) -> io::Result<Vec<OsString>> {
    let no_web = request.files.join("no-web.toml");
    fs::write(&no_web, NO_WEB)?;
    let home = UserSettings::THIS.gemini();
    let layers = [request.tree.join(".gemini"), home.clone()].map(|folder| read(&folder.join("settings.json")));
    let named = layers.iter().find_map(|settings| settings["policyPaths"].as_array());
    let mut paths: Vec<OsString> = named
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(Into::into)
        .collect();
    if paths.is_empty() {
        paths.push(home.join("policies").into());
    }
    paths.push(no_web.into());
    Ok(paths)
}

pub fn environment(request: &AdapterRequest) -> io::Result<Vec<(&'static str, OsString)>> {
    let fixed = VARIABLES.into_iter().map(|(name, value)| (name, value.into()));
    Ok(fixed.chain([("BASH_ENV", request.preamble("BASH_ENV")?)]).collect())
}

/// Gemini CLI tells of a retry as a thought.
/// The model's own thoughts open with a subject in bold, so they cannot pass for one.
pub fn is_about_a_retry(thought: &str) -> bool {
    thought.starts_with("[Retry ") || thought.starts_with("_[Stream interrupted")
}

/// Reads a thought such as "[Retry 2/10] CAUSE. Retrying in 12s...".
pub fn cause_of_retry(thought: &str) -> Option<EngineError> {
    let (cause, wait) = thought.split_once("] ")?.1.rsplit_once(". Retrying in ")?;
    if cause.ends_with("_BLOCKED") {
        return Some(of_kind(EngineErrorKind::ContentFilter, cause));
    }
    if cause == "MAX_TOKENS_EXCEEDED" {
        return Some(of_kind(EngineErrorKind::OutputLimit, cause));
    }
    let error = classify(None, cause);
    // Gemini CLI retries only what may pass.
    let kind = match error.kind {
        EngineErrorKind::Quota => EngineErrorKind::RateLimit,
        EngineErrorKind::Other => EngineErrorKind::Capacity,
        kind => kind,
    };
    Some(EngineError {
        kind,
        retry_after_seconds: wait.trim_end_matches(['s', '.']).parse().ok(),
        ..error
    })
}

/// `message` may be the service's whole response.
pub fn classify(status: Option<u16>, message: &str) -> EngineError {
    let response: Value = serde_json::from_str(message).unwrap_or_default();
    let status = response["error"]["code"]
        .as_u64()
        .and_then(|code| code.try_into().ok())
        .or(status);
    let message = response["error"]["message"].as_str().unwrap_or(message);
    let error = failure::classify(status, message, "");
    // Google calls every limit a quota. These are the ones that no wait of minutes will lift.
    let lasting_limits = ["daily quota", "limit: 0", "spending cap", "quota will reset"];
    let kind = if lasting_limits.iter().any(|sign| message.contains(sign)) {
        EngineErrorKind::Quota
    } else if status == Some(429) && error.kind == EngineErrorKind::Quota {
        EngineErrorKind::RateLimit
    } else {
        error.kind
    };
    EngineError { kind, ..error }
}

/// The model that read the most. When Gemini CLI picks one itself, it books all but the first request to `auto`.
pub fn model_in(meta: &Value) -> Option<String> {
    let uses = meta["quota"]["model_usage"].as_array()?.iter();
    let named =
        uses.filter_map(|usage| Some((usage["token_count"]["input_tokens"].as_u64(), usage["model"].as_str()?)));
    named
        .filter(|(_, model)| !model.starts_with("auto"))
        .max()
        .map(|(_, model)| model.to_owned())
}
