//! What a job says to a person who follows it.

use schemars::JsonSchema;
use serde::Serialize;

/// The speaker of the runner's own messages.
pub const RUNNER: &str = "runner";

/// One line of a job's progress, with who says it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Message")]
pub struct ProgressMessage {
    pub who: String,
    pub tone: MessageTone,
    /// The runner's own words, which the tone is about.
    pub lead: String,
    /// The rest, which may be anyone's and of any length.
    pub text: String,
}

/// How a message is to be shown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Tone")]
pub enum MessageTone {
    /// Work is now under way.
    Begins,
    Plain,
    Good,
    Bad,
    Notice,
    Person,
}
