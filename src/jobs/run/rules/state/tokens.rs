//! The digests that bind an approval, an answer or a report to exactly what it is about.

use super::RunState;
use crate::jobs::run::rules::types::incident::without_incidentals;
use crate::model::ids::{Role, digest};

impl RunState {
    /// Names exactly the draft that a person is shown.
    pub fn plan_token(&self) -> String {
        let revision = self.planning.revision;
        format!(
            "r{revision}-{}",
            digest(&(&self.start.run_id, revision, &self.planning.contract), 6)
        )
    }

    /// Names the questions that are open, whose ids a later attempt may use again.
    pub fn questions_token(&self) -> String {
        format!("a-{}", digest(&(&self.start.run_id, self.attempts.len()), 8))
    }

    /// Names exactly the work and the validation that a person is shown.
    pub fn review_token(&self) -> String {
        format!(
            "v-{}",
            digest(&(self.plan_token(), self.source(), &self.round().validation), 8)
        )
    }

    /// Names a report's fault together with the task and source that it came up on.
    pub fn fault_of(&self, role: Role, error: &str) -> String {
        digest(&(self.binding(role), without_incidentals(error)), 12)
    }

    pub fn binding(&self, role: Role) -> String {
        digest(
            &(self.plan_token(), role, self.iteration, &self.focus, self.source()),
            12,
        )
    }
}
