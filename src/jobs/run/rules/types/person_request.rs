//! What the Resolver asks a person, and what they can answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pause::Pause;

/// The one message that takes a recommended revision. Any other is information.
pub const ACCEPT_REVISION: &str = "Accept recommended revision";

/// The Resolver's question to a person about one pause.
#[derive(Clone, Debug)]
pub struct ResolverQuestion {
    pub number: u32,
    pub about: Pause,
    /// How many attempts there had been. The same stop with none since is the same question.
    pub attempts: usize,
    pub response: Option<ResolverQuestionResponse>,
}

/// A person's response to the Resolver's request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Response")]
pub enum ResolverQuestionResponse {
    /// It reaches every later agent, and is no leave to retry or to spend.
    ProvideInformation(String),
    LeavePaused,
}

impl ResolverQuestion {
    pub fn id(&self) -> String {
        format!("R{}", self.number)
    }
}
