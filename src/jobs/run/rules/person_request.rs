//! What the Resolver asks of a person when a run cannot go on by itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pause::Pause;
use super::state::RunState;
use crate::model::ids::digest;

/// The one message that takes a recommended revision. Any other is information.
pub const ACCEPT_REVISION: &str = "Accept recommended revision";

#[derive(Clone, Debug)]
pub struct PersonRequest {
    pub number: u32,
    pub about: Pause,
    /// How many attempts there had been. The same stop with none since is the same question.
    pub attempts: usize,
    pub response: Option<PersonResponse>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Response")]
pub enum PersonResponse {
    /// It reaches every later agent, and is no leave to retry or to spend.
    ProvideInformation(String),
    LeavePaused,
}

impl PersonRequest {
    pub fn id(&self) -> String {
        format!("R{}", self.number)
    }

    /// Names this request about this plan and source.
    pub fn token(&self, state: &RunState) -> String {
        format!("q-{}", digest(&(self.number, state.plan_token(), &state.source), 8))
    }
}

impl RunState {
    /// The request about the current pause.
    pub fn open_request(&self) -> Option<&PersonRequest> {
        self.request.as_ref().filter(|request| self.pause.as_ref() == Some(&request.about))
    }
}
