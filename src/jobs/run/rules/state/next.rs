//! The work that a state calls for.

use super::{RunState, package_scope, proving, quick};
use crate::jobs::run::rules::types::input::RunWork;
use crate::jobs::run::rules::types::step::RunStep;

impl RunState {
    /// All the work that should be under way now.
    pub fn work_due(&self) -> Vec<RunWork> {
        if !self.driven {
            return Vec::new();
        }
        if self.step() == RunStep::Batch {
            let members_work = self.members_work();
            if !members_work.is_empty() {
                return members_work;
            }
        }
        self.own_work_due().into_iter().collect()
    }

    /// Whether the runner has to look at the source before the run goes on. The gate has a look of its own.
    pub fn is_due_a_look(&self) -> bool {
        self.uninspected || package_scope::is_due_a_check(self) || quick::is_due_a_measure(self)
    }

    /// The one piece of work that is due while no member of a batch has any.
    fn own_work_due(&self) -> Option<RunWork> {
        // Half a landing would be taken for a person's edit.
        if self.step() == RunStep::Land {
            return Some(RunWork::Land);
        }
        if self.batch.is_none()
            && let Some(launch) = self.running()
        {
            return Some(RunWork::Attempt(launch.id.clone()));
        }
        if self.is_due_a_look() {
            return Some(RunWork::Inspect);
        }
        if self.lane().recovery.wait.is_some() {
            return Some(RunWork::Wait);
        }
        match self.step() {
            RunStep::Preflight => Some(RunWork::Preflight),
            RunStep::Reproduce => Some(RunWork::Reproduce),
            RunStep::Verify => Some(RunWork::Verify),
            RunStep::Schedule => Some(RunWork::Survey),
            RunStep::Combine => Some(RunWork::Combine),
            RunStep::Replay => Some(RunWork::Check(self.round().checked.len())),
            RunStep::Proof => proving::due(self).map(RunWork::Prove),
            RunStep::IndependentTests => Some(RunWork::TryIndependentTests),
            RunStep::Gate => Some(RunWork::Inspect),
            _ => None,
        }
    }
}
