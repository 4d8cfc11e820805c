//! Which attempts go on in the session of an earlier one.

use super::RunState;
use crate::jobs::run::rules::types::event::AttemptLaunch;
use crate::model::ids::{AttemptId, Role};

impl RunState {
    /// The attempt whose session `launch` may continue. A repair goes on from the report that it mends, and a Builder
    /// from its last try at the same milestone. A reviewer starts afresh, and so does a Builder that was stuck.
    pub fn attempt_to_continue(&self, launch: &AttemptLaunch) -> Option<&AttemptId> {
        let last = self.own_attempts().rfind(|attempt| {
            let earlier = &attempt.launch;
            earlier.id != launch.id && earlier.role == launch.role && earlier.member == launch.member
        })?;
        let route = &last.launch.route;
        let has_the_same_model = route.engine == launch.route.engine && route.model == launch.route.model;
        let is_rework = launch.role == Role::Builder
            && last.milestones == self.attempt(&launch.id)?.milestones
            && self.round().diagnosis.is_none();
        (has_the_same_model && (launch.is_repair || is_rework)).then_some(&last.launch.id)
    }
}
