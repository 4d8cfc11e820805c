//! What an attempt consumed, and how an engine can fail. A missing count is unknown, never zero.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An attempt's totals so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Every token read, cached or not.
    pub input_tokens: Option<u64>,
    /// The part of them that came from the vendor's cache, at a lower price.
    pub cached_input_tokens: Option<u64>,
    /// Every token written, reasoning included.
    pub output_tokens: Option<u64>,
    /// Only a cost that the engine itself reported.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// Adds what another try consumed. A count stays unknown only if neither has it.
    pub fn add(&mut self, more: Usage) {
        let sum = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).reduce(u64::saturating_add);
        self.input_tokens = sum(self.input_tokens, more.input_tokens);
        self.cached_input_tokens = sum(self.cached_input_tokens, more.cached_input_tokens);
        self.output_tokens = sum(self.output_tokens, more.output_tokens);
        self.cost_usd = self.cost_usd.into_iter().chain(more.cost_usd).reduce(|one, other| one + other);
    }

    /// Takes the totals that `newer` states, and keeps the rest.
    pub fn update(&mut self, newer: Usage) {
        self.input_tokens = newer.input_tokens.or(self.input_tokens);
        self.cached_input_tokens = newer.cached_input_tokens.or(self.cached_input_tokens);
        self.output_tokens = newer.output_tokens.or(self.output_tokens);
        self.cost_usd = newer.cost_usd.filter(|usd| *usd >= 0.0).or(self.cost_usd);
    }
}

/// An engine could report any count.
pub fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// A failure that the engine reported in an error event of its own. Tool output is never classified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineError {
    pub kind: ErrorKind,
    #[serde(default)]
    pub message: String,
    pub retry_after_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    RateLimit,
    Capacity,
    Quota,
    Auth,
    ContentFilter,
    OutputLimit,
    #[serde(other)]
    Other,
}
