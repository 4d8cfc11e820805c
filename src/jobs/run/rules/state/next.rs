//! The work that a state calls for.

use super::{RunState, package_scope, proving};
use crate::jobs::run::rules::types::input::Work;
use crate::jobs::run::rules::types::step::Step;

impl RunState {
    /// All the work that should be under way now.
    pub fn work_due(&self) -> Vec<Work> {
        let work = match (self.running(), self.step()) {
            _ if !self.driven => None,
            (_, Step::Batch) if !self.members_work().is_empty() => return self.members_work(),
            // Half a landing would be taken for a person's edit.
            (_, Step::Land) => Some(Work::Land),
            (Some(launch), _) if self.batch.is_none() => Some(Work::Attempt(launch.id.clone())),
            _ if self.uninspected || package_scope::is_due_a_check(self) => Some(Work::Inspect),
            _ if self.lane().recovery.wait.is_some() => Some(Work::Wait),
            (_, Step::Preflight) => Some(Work::Preflight),
            (_, Step::Reproduce) => Some(Work::Reproduce),
            (_, Step::Verify) => Some(Work::Verify),
            (_, Step::Schedule) => Some(Work::Survey),
            (_, Step::Combine) => Some(Work::Combine),
            (_, Step::Replay) => Some(Work::Check(self.round().checked.len())),
            (_, Step::Proof) => proving::due(self).map(Work::Prove),
            (_, Step::Gate) => Some(Work::Inspect),
            _ => None,
        };
        work.into_iter().collect()
    }
}
