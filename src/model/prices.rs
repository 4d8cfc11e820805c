//! What is known about each model: its list price, its efforts, and the one above it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::usage::AttemptUsage;

/// The table of known models, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelPriceList(pub BTreeMap<String, ModelPrice>);

/// One model's row in the table. Prices are in USD for a million tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ModelPrice {
    pub input: f64,
    /// `None` prices it as any other input.
    pub cached_input: Option<f64>,
    pub output: f64,
    /// The efforts that the model takes, the weakest first.
    #[serde(default)]
    pub efforts: Vec<String>,
    pub default_effort: Option<String>,
    pub stronger: Option<String>,
}

impl ModelPriceList {
    /// Finds a model by its name. It looks past a provider's prefix, a date, and a tag such as `[1m]`.
    pub fn find(&self, name: &str) -> Option<&ModelPrice> {
        let bare = name.rsplit('/').next()?.split('[').next()?;
        if let Some(model) = self.0.get(name).or_else(|| self.0.get(bare)) {
            return Some(model);
        }
        for (at, _) in bare.match_indices("-20") {
            let (undated, date) = bare.split_at(at);
            let is_a_date = date.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit());
            if is_a_date && let Some(model) = self.0.get(undated) {
                return Some(model);
            }
        }
        None
    }

    /// What the engine reported, or else the price at the first of these names that is known.
    pub fn cost<'a>(&self, usage: &AttemptUsage, names: impl IntoIterator<Item = &'a String>) -> Option<f64> {
        usage
            .cost_usd
            .or_else(|| names.into_iter().find_map(|name| self.price(name, usage)))
    }

    /// The list price of `usage`. It is `None` unless the model and both counts are known.
    pub fn price(&self, name: &str, usage: &AttemptUsage) -> Option<f64> {
        let model = self.find(name)?;
        let input = usage.input_tokens?;
        let output = usage.output_tokens?;
        let cached = usage.cached_input_tokens.unwrap_or(0).min(input);
        let rates = [
            (input - cached, model.input),
            (cached, model.cached_input.unwrap_or(model.input)),
            (output, model.output),
        ];
        Some(rates.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_needs_the_very_model_and_both_counts() {
        let model = ModelPrice {
            input: 2.,
            cached_input: Some(0.5),
            output: 10.,
            ..ModelPrice::default()
        };
        let models = ModelPriceList([("big-4".to_owned(), model)].into());
        let million = Some(1_000_000);
        let usage = AttemptUsage {
            input_tokens: Some(3_000_000),
            cached_input_tokens: million,
            output_tokens: million,
            cost_usd: None,
        };
        for name in ["big-4", "vendor/big-4-20260101", "big-4-2026-01-01", "big-4[1m]"] {
            assert_eq!(models.price(name, &usage), Some(14.5), "{name}");
        }
        assert_eq!(models.price("big-4-1", &usage), None);
        assert_eq!(
            models.price(
                "big-4",
                &AttemptUsage {
                    output_tokens: None,
                    ..usage
                }
            ),
            None
        );
    }
}
