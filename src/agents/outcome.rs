//! What comes of one launch of an engine.

use std::time::Duration;

use crate::model::attempt::{AgentShellCommand, AttemptEnding};
use crate::model::usage::AttemptUsage;

/// How one launch of an engine ended, and what it used.
pub struct AgentOutcome {
    pub ending: AttemptEnding,
    pub usage: AttemptUsage,
    /// The model that the engine says it used.
    pub model: Option<String>,
    pub tools: Vec<AgentShellCommand>,
    pub duration: Duration,
    pub exit_code: Option<i32>,
    /// The end of the engine's stderr.
    pub stderr_tail: String,
}

impl AgentOutcome {
    /// The outcome of a launch about which nothing is known.
    pub(super) fn unknown() -> AgentOutcome {
        AgentOutcome {
            ending: AttemptEnding::Interrupted,
            usage: AttemptUsage::default(),
            model: None,
            tools: Vec::new(),
            duration: Duration::ZERO,
            exit_code: None,
            stderr_tail: String::new(),
        }
    }
}
