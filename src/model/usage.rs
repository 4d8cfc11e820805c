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

    /// One attempt's share of the totals that an engine states at its end. A continued session may count its `earlier`
    /// attempts in those. It has done so if they are nearer to that sum than to the replies that were `counted` in this
    /// attempt alone.
    pub fn without_earlier(self, earlier: AttemptUsage, counted: AttemptUsage) -> AttemptUsage {
        let midway = add_counts(earlier.input_tokens.map(|tokens| tokens / 2), counted.input_tokens);
        if self.input_tokens < midway {
            return self;
        }
        let less = |all: Option<u64>, before: Option<u64>| Some(all?.saturating_sub(before.unwrap_or(0)));
        AttemptUsage {
            input_tokens: less(self.input_tokens, earlier.input_tokens),
            cached_input_tokens: less(self.cached_input_tokens, earlier.cached_input_tokens),
            output_tokens: less(self.output_tokens, earlier.output_tokens),
            cost_usd: self.cost_usd.map(|usd| usd - earlier.cost_usd.unwrap_or(0.0)),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_attempts_are_taken_off_only_where_the_totals_include_them() {
        let replies = |count: u64| AttemptUsage {
            input_tokens: Some(1000 * count),
            cached_input_tokens: Some(100 * count),
            output_tokens: Some(10 * count),
            cost_usd: Some(0.25 * count as f64),
        };
        assert_eq!(replies(5).without_earlier(replies(2), replies(3)), replies(3));
        assert_eq!(replies(6).without_earlier(replies(2), replies(3)), replies(4));
        assert_eq!(replies(6).without_earlier(replies(4), replies(3)), replies(2));
        assert_eq!(replies(3).without_earlier(replies(2), replies(3)), replies(3));
        assert_eq!(
            replies(3).without_earlier(AttemptUsage::default(), replies(3)),
            replies(3)
        );
    }
}
