//! What a run has cost.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::AttemptOutcome;
use crate::model::limits::LimitKind;

/// What a run's finished attempts have cost together.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Cost")]
pub struct RunCost {
    /// A floor, while any stage is unpriced.
    pub usd: f64,
    /// The part of it that comes from the price table.
    pub estimated_usd: f64,
    pub unpriced_stages: usize,
    pub cap_usd: Option<f64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

impl RunCost {
    pub fn of(state: &RunState) -> RunCost {
        let ended = state
            .attempts
            .iter()
            .filter(|attempt| attempt.outcome != AttemptOutcome::Running);
        let spends = ended.map(|attempt| &attempt.spend);
        RunCost {
            usd: spends
                .clone()
                .filter_map(|spend| spend.usd())
                .fold(0., |sum, usd| sum + usd),
            estimated_usd: spends
                .clone()
                .filter_map(|spend| spend.estimated_usd)
                .fold(0., |sum, usd| sum + usd),
            unpriced_stages: spends.clone().filter(|spend| spend.usd().is_none()).count(),
            cap_usd: state.settings.limit(LimitKind::Cost),
            input_tokens: spends
                .clone()
                .filter_map(|spend| spend.usage.input_tokens)
                .reduce(u64::saturating_add),
            output_tokens: spends
                .filter_map(|spend| spend.usage.output_tokens)
                .reduce(u64::saturating_add),
        }
    }

    /// The cost as `$0.42`, with a plus if that is a floor.
    pub fn brief(&self) -> String {
        format!("${:.2}{}", self.usd, if self.unpriced_stages > 0 { "+" } else { "" })
    }
}

impl fmt::Display for RunCost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.unpriced_stages {
            0 => write!(f, "${:.2}", self.usd)?,
            count => write!(
                f,
                "at least ${:.2} ({count} unpriced stage{})",
                self.usd,
                if count == 1 { "" } else { "s" }
            )?,
        }
        if self.estimated_usd > 0. {
            write!(f, ", of which ${:.2} is estimated", self.estimated_usd)?;
        }
        if let Some(cap) = self.cap_usd {
            write!(f, "; cap ${cap:.2}")?;
        }
        if let Some(input) = self.input_tokens
            && let Some(output) = self.output_tokens
        {
            write!(f, "; {input} tokens in, {output} out")?;
        }
        Ok(())
    }
}
