//! What a replay needs from outside the journal.

use anyhow::Result;

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::AttemptLaunch;
use crate::jobs::run::rules::types::input::{Input, Work};
use crate::model::attempt::ToolRun;
use crate::model::edits::Edits;

/// Gives a replay what the journal does not hold.
pub trait ReplayIo {
    fn report(&mut self, launch: &AttemptLaunch) -> Result<RecordedOutput>;

    /// What the runner has against a report before the rules see it.
    fn faults(&self, state: &RunState, launch: &AttemptLaunch, answer: &str, edits: &Edits) -> Result<Vec<String>>;

    /// Does a piece of the runner's own work.
    fn perform(&mut self, state: &RunState, work: &Work) -> Result<Input>;
}

/// What an attempt left in its folder.
#[derive(Default)]
pub struct RecordedOutput {
    pub answer: String,
    pub tools: Vec<ToolRun>,
}
