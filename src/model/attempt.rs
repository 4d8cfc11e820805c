//! How an agent's attempt ended, and what it ran.

use serde::{Deserialize, Serialize};

use super::clocks::AttemptTimeout;
use super::usage::EngineError;

/// A command that an agent's own shell tool ran, as its engine reported it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentShellCommand {
    pub command: String,
    pub exit_code: Option<i32>,
}

/// How an agent's attempt came to its end.
#[derive(Clone, Debug)]
pub enum AttemptEnding {
    /// The model's final answer, not yet read.
    Answered(String),
    /// Its supervisor ended before it did, or ended it.
    Interrupted,
    Stalled(AttemptTimeout),
    Failed(EngineError),
    Stopped(AttemptStopReason),
}

/// Why an attempt gave no answer, when its engine reported no error and no clock ran out.
#[derive(Clone, Debug)]
pub enum AttemptStopReason {
    /// The engine ended, or had to be ended, as this text says.
    NoReport(String),
    /// The job's cost passed its cap.
    OverCostCap,
    /// The sandbox could not be made, or failed its probe.
    Sandbox(String),
}

impl AttemptEnding {
    /// The model's final answer, or an empty text if there is none.
    pub fn answer(&self) -> &str {
        if let AttemptEnding::Answered(answer) = self {
            answer
        } else {
            ""
        }
    }
}
