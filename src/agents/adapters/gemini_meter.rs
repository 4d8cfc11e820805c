//! Counts Gemini's tokens as its replies pass through the broker. Gemini CLI itself tells them only when its turn ends.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Deserialize;

use crate::host::sandbox::broker::ReplyMeter;
use crate::model::usage::{Usage, total};

/// The tokens of one launch of Gemini CLI, as the broker has seen them.
#[derive(Default)]
pub struct GeminiMeter(Mutex<Reading>);

#[derive(Default)]
struct Reading {
    /// Each event of a reply repeats its counts so far.
    by_reply: BTreeMap<u64, Tokens>,
    model: Option<String>,
}

impl GeminiMeter {
    /// The totals so far, and the model of the conversation. `None` before the first reply.
    pub fn reading(&self) -> Option<(Usage, Option<String>)> {
        let Reading { by_reply, model } = &*self.0.lock();
        if by_reply.is_empty() {
            return None;
        }
        let sum = |count: fn(&Tokens) -> u64| Some(total(by_reply.values().map(count)));
        let usage = Usage {
            input_tokens: sum(|tokens| tokens.prompt_token_count),
            cached_input_tokens: sum(|tokens| tokens.cached_content_token_count),
            output_tokens: sum(|tokens| total([tokens.candidates_token_count, tokens.thoughts_token_count])),
            cost_usd: None,
        };
        Some((usage, model.clone()))
    }
}

impl ReplyMeter for GeminiMeter {
    fn read(&self, reply: u64, json: &[u8], is_streamed: bool) {
        let Ok(mut event) = serde_json::from_slice::<Reply>(json) else {
            return;
        };
        let Reply {
            usage_metadata,
            model_version,
            ..
        } = event.response.take().map_or(event, |inner| *inner);
        let mut reading = self.0.lock();
        if let Some(tokens) = usage_metadata {
            reading.by_reply.insert(reply, tokens);
        }
        // A request that is not streamed is one on the side, such as for the model that suits the task.
        if is_streamed && reading.model.is_none() {
            reading.model = model_version;
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    usage_metadata: Option<Tokens>,
    model_version: Option<String>,
    /// Code Assist wraps each reply.
    response: Option<Box<Reply>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_counts_once_however_many_of_its_events_state_its_tokens() {
        let meter = GeminiMeter::default();
        let event =
            |written| format!(r#"{{"usageMetadata": {{"promptTokenCount": 100, "candidatesTokenCount": {written}}}}}"#);
        meter.read(1, event(1).as_bytes(), true);
        meter.read(2, format!(r#"{{"response": {}}}"#, event(5)).as_bytes(), true);
        meter.read(1, event(7).as_bytes(), true);
        let (usage, _) = meter.reading().unwrap();
        assert_eq!([usage.input_tokens, usage.output_tokens], [Some(200), Some(12)]);
    }
}
