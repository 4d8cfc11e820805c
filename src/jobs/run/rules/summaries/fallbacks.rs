//! The attempts that a limit has moved to another engine, for the evidence.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::jobs::run::rules::state::RunState;
use crate::model::ids::{AttemptId, Role};

/// One attempt that did not take its role's own route.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Fallback")]
pub struct FallbackAttempt<'a> {
    pub attempt_id: &'a AttemptId,
    pub role: Role,
    /// The role's own engine, model and effort.
    pub from: String,
    pub to: String,
}

pub fn of(state: &RunState) -> Vec<FallbackAttempt<'_>> {
    let mut moved = Vec::new();
    for launch in state.attempts.iter().map(|attempt| &attempt.launch) {
        if let Some(own) = &launch.in_place_of {
            moved.push(FallbackAttempt {
                attempt_id: &launch.id,
                role: launch.role,
                from: own.to_string(),
                to: launch.route.to_string(),
            });
        }
    }
    moved
}

impl fmt::Display for FallbackAttempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let FallbackAttempt {
            attempt_id,
            role,
            from,
            to,
        } = self;
        write!(
            f,
            "During a limit, the {role}'s attempt {attempt_id} fell back from {from} to {to}."
        )
    }
}
