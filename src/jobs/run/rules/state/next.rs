//! The work that a state calls for.

use super::{RunState, package_scope, proving};
use crate::jobs::run::rules::types::input::Work;
use crate::jobs::run::rules::types::step::Step;

impl RunState {
    /// All the work that should be under way now.
    pub fn work_due(&self) -> Vec<Work> {
        if !self.driven {
            return Vec::new();
        }
        if self.step() == Step::Batch {
            let members_work = self.members_work();
            if !members_work.is_empty() {
                return members_work;
            }
        }
        self.own_work_due().into_iter().collect()
    }

    /// The one piece of work that is due while no member of a batch has any.
    fn own_work_due(&self) -> Option<Work> {
        // Half a landing would be taken for a person's edit.
        if self.step() == Step::Land {
            return Some(Work::Land);
        }
        if self.batch.is_none()
            && let Some(launch) = self.running()
        {
            return Some(Work::Attempt(launch.id.clone()));
        }
        if self.uninspected || package_scope::is_due_a_check(self) {
            return Some(Work::Inspect);
        }
        if self.lane().recovery.wait.is_some() {
            return Some(Work::Wait);
        }
        match self.step() {
            Step::Preflight => Some(Work::Preflight),
            Step::Reproduce => Some(Work::Reproduce),
            Step::Verify => Some(Work::Verify),
            Step::Schedule => Some(Work::Survey),
            Step::Combine => Some(Work::Combine),
            Step::Replay => Some(Work::Check(self.round().checked.len())),
            Step::Proof => proving::due(self).map(Work::Prove),
            Step::Gate => Some(Work::Inspect),
            _ => None,
        }
    }
}
