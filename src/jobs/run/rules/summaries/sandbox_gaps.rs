//! What the evidence has to say about a sandbox that was missing, or that a person widened.

use crate::jobs::run::rules::state::RunState;
use crate::model::ids::list;

pub fn of_the_sandbox(state: &RunState) -> Option<String> {
    if state.is_uncontained {
        return Some("Agents and checks ran without containment, so they could have reached the evidence.".to_owned());
    }
    let allowances = state.settings.allowances();
    if allowances.is_empty() {
        return None;
    }
    Some(format!("The sandbox was widened by {}.", list(allowances)))
}
