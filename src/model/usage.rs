//! What an attempt consumed, and how an engine can fail. A missing count is unknown, never zero.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An attempt's totals so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Usage")]
pub struct AttemptUsage {
    /// Every token read, cached or not.
    pub input_tokens: Option<u64>,
    /// The part of them that came from the vendor's cache, at a lower price.
    pub cached_input_tokens: Option<u64>,
    /// Every token written, reasoning included.
    pub output_tokens: Option<u64>,
    /// Only a cost that the engine itself reported.
    pub cost_usd: Option<f64>,
}

impl AttemptUsage {
    /// Adds what another try consumed. A count stays unknown only if neither has it.
    pub fn add(&mut self, more: AttemptUsage) {
        self.input_tokens = add_counts(self.input_tokens, more.input_tokens);
        self.cached_input_tokens = add_counts(self.cached_input_tokens, more.cached_input_tokens);
        self.output_tokens = add_counts(self.output_tokens, more.output_tokens);
        self.cost_usd = add_costs(self.cost_usd, more.cost_usd);
    }

    /// Takes the totals that `newer` states, and keeps the rest.
    pub fn update(&mut self, newer: AttemptUsage) {
        self.input_tokens = newer.input_tokens.or(self.input_tokens);
        self.cached_input_tokens = newer.cached_input_tokens.or(self.cached_input_tokens);
        self.output_tokens = newer.output_tokens.or(self.output_tokens);
        self.cost_usd = newer.cost_usd.filter(|usd| *usd >= 0.0).or(self.cost_usd);
    }
}

/// The sum of two counts, which is unknown only if both are.
pub fn add_counts(left: Option<u64>, right: Option<u64>) -> Option<u64> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left.saturating_add(right)),
        _ => left.or(right),
    }
}

/// The sum of two costs, which is unknown only if both are.
pub fn add_costs(left: Option<f64>, right: Option<f64>) -> Option<f64> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left + right),
        _ => left.or(right),
    }
}

/// Adds counts without overflow, since an engine could report any count.
pub fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// A failure that the engine reported in an error event of its own. Tool output is never classified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineError {
    pub kind: EngineErrorKind,
    #[serde(default)]
    pub message: String,
    pub retry_after_seconds: Option<f64>,
}

/// The class of an engine's error, which decides whether another try can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineErrorKind {
    RateLimit,
    Capacity,
    Quota,
    Auth,
    ContentFilter,
    OutputLimit,
    #[serde(other)]
    Other,
}
