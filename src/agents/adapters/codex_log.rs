//! Codex's log on stderr, which shows what its JSON stream leaves out: the model, a reply's growth
//! and tokens, and a retry.

use serde::Deserialize;

use crate::model::usage::AttemptUsage;

/// The service's events over HTTP and over a WebSocket, and the retries. Requests and headers are not logged.
pub const FILTER: &str = "error,opentelemetry_sdk=off,opentelemetry_otlp=off,codex_api::sse::responses=trace,\
                          tungstenite::protocol=trace,tungstenite::protocol::frame=off,codex_core::responses_retry=warn";

/// A line of Codex's log that the adapter has a use for.
#[derive(Debug, PartialEq)]
pub enum CodexLogEntry<'a> {
    Model(String),
    /// A piece of a reply. It holds the whole event, whose sequence number sets it apart from the one before.
    Piece(&'a str),
    /// A reply has ended.
    Reply {
        id: String,
        tokens: CodexTokenUsage,
    },
    RateLimited {
        wait_seconds: f64,
    },
}

pub fn read(line: &str) -> Option<CodexLogEntry<'_>> {
    // The time and the level come first, and then the source.
    let (source, text) = line.split_once(": ")?;
    match source.rsplit(' ').next()? {
        "codex_api::sse::responses" => service_event(text.strip_prefix("SSE event: ")?),
        "tungstenite::protocol" => service_event(text.strip_prefix("Received message ")?),
        "codex_core::responses_retry" => {
            let field = |name| text.split(' ').find_map(|field| field.strip_prefix(name));
            let wait_seconds = field("delay=")?.parse::<jiff::SignedDuration>().ok()?.as_secs_f64();
            (field("http_status_code=")? == "429").then_some(CodexLogEntry::RateLimited { wait_seconds })
        }
        _ => None,
    }
}

fn service_event(json: &str) -> Option<CodexLogEntry<'_>> {
    let CodexApiEvent { kind, delta, response } = serde_json::from_str(json).ok()?;
    match kind.as_str() {
        "response.created" => Some(CodexLogEntry::Model(response?.model?)),
        "response.completed" | "response.incomplete" | "response.failed" => {
            let CodexApiResponse { id, usage, .. } = response?;
            Some(CodexLogEntry::Reply { id, tokens: usage? })
        }
        _ => {
            let has_grown = kind.ends_with(".delta") && !delta?.trim().is_empty();
            has_grown.then_some(CodexLogEntry::Piece(json))
        }
    }
}

#[derive(Deserialize)]
struct CodexApiEvent {
    #[serde(rename = "type")]
    kind: String,
    delta: Option<String>,
    response: Option<CodexApiResponse>,
}

#[derive(Deserialize)]
struct CodexApiResponse {
    #[serde(default)]
    id: String,
    model: Option<String>,
    usage: Option<CodexTokenUsage>,
}

/// Counts of tokens, as the service or Codex's stream states them.
/// Cached and reasoning tokens are already a part of these.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct CodexTokenUsage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cached_input_tokens: Option<u64>,
    input_tokens_details: Option<CodexTokenDetails>,
}

impl CodexTokenUsage {
    pub fn usage(&self) -> AttemptUsage {
        let details = self.input_tokens_details.as_ref();
        AttemptUsage {
            input_tokens: self.input_tokens,
            cached_input_tokens: self
                .cached_input_tokens
                .or(details.and_then(|details| details.cached_tokens)),
            output_tokens: self.output_tokens,
            cost_usd: None,
        }
    }
}

#[derive(Debug, PartialEq, Deserialize)]
struct CodexTokenDetails {
    cached_tokens: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mock model has no WebSocket, so no recorded stream holds such a line.
    #[test]
    fn only_new_content_on_a_websocket_is_a_piece() {
        let logged = |json| format!("2026-12-25T20:19:41.398760Z TRACE tungstenite::protocol: Received message {json}");
        let piece = r#"{"type":"response.custom_tool_call_input.delta","delta":"text(","sequence_number":2}"#;
        assert_eq!(read(&logged(piece)), Some(CodexLogEntry::Piece(piece)));
        for idle in [
            r#"{"type":"keepalive"}"#,
            r#"{"type":"response.output_text.delta","delta":" "}"#,
            "Binary Data",
        ] {
            assert_eq!(read(&logged(idle)), None);
        }
    }
}
