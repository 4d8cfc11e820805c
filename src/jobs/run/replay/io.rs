//! What a replay needs from outside the journal.

use anyhow::Result;

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::AttemptLaunch;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::model::attempt::AgentShellCommand;
use crate::model::edits::AttemptEdits;

/// Gives a replay what the journal does not hold.
pub trait ReplayIo {
    fn report(&mut self, launch: &AttemptLaunch) -> Result<RecordedAttemptOutput>;

    /// What the runner has against a report before the rules see it.
    fn faults(
        &self,
        state: &RunState,
        launch: &AttemptLaunch,
        answer: &str,
        edits: &AttemptEdits,
    ) -> Result<Vec<String>>;

    /// Does a piece of the runner's own work.
    fn perform(&mut self, state: &RunState, work: &RunWork) -> Result<RunInput>;
}

/// What an attempt left in its folder.
#[derive(Default)]
pub struct RecordedAttemptOutput {
    pub answer: String,
    pub tools: Vec<AgentShellCommand>,
}
