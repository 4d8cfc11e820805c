//! Counts Gemini's tokens as its replies pass through the broker. Gemini CLI itself tells them only when its turn ends.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Deserialize;

use crate::host::sandbox::broker::ReplyUsageMeter;
use crate::model::usage::{AttemptUsage, total};

/// The tokens of one launch of Gemini CLI, as the broker has seen them.
#[derive(Default)]
pub struct GeminiUsageMeter(Mutex<GeminiUsageTotals>);

#[derive(Default)]
struct GeminiUsageTotals {
    /// Each event of a reply repeats its counts so far.
    by_reply: BTreeMap<u64, GeminiTokenUsage>,
    model: Option<String>,
}

impl GeminiUsageMeter {
    /// The totals so far, and the model of the conversation. `None` before the first reply.
    pub fn reading(&self) -> Option<(AttemptUsage, Option<String>)> {
        let GeminiUsageTotals { by_reply, model } = &*self.0.lock();
        if by_reply.is_empty() {
            return None;
        }
        let sum = |count: fn(&GeminiTokenUsage) -> u64| Some(total(by_reply.values().map(count)));
        let usage = AttemptUsage {
            input_tokens: sum(|tokens| tokens.prompt_token_count),
            cached_input_tokens: sum(|tokens| tokens.cached_content_token_count),
            output_tokens: sum(|tokens| total([tokens.candidates_token_count, tokens.thoughts_token_count])),
            cost_usd: None,
        };
        Some((usage, model.clone()))
    }
}

impl ReplyUsageMeter for GeminiUsageMeter {
    fn read(&self, reply: u64, json: &[u8], is_streamed: bool) {
        let Ok(mut event) = serde_json::from_slice::<GeminiApiReply>(json) else {
            return;
        };
        let GeminiApiReply {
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
struct GeminiApiReply {
    usage_metadata: Option<GeminiTokenUsage>,
    model_version: Option<String>,
    /// Code Assist wraps each reply.
    response: Option<Box<GeminiApiReply>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GeminiTokenUsage {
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
        let meter = GeminiUsageMeter::default();
        let event =
            |written| format!(r#"{{"usageMetadata": {{"promptTokenCount": 100, "candidatesTokenCount": {written}}}}}"#);
        meter.read(1, event(1).as_bytes(), true);
        meter.read(2, format!(r#"{{"response": {}}}"#, event(5)).as_bytes(), true);
        meter.read(1, event(7).as_bytes(), true);
        let (usage, _) = meter.reading().unwrap();
        assert_eq!([usage.input_tokens, usage.output_tokens], [Some(200), Some(12)]);
    }
}
