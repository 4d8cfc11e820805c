//! What a run gives to each of its workers.

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::RunWork;

/// One piece of a run's work. For a parallel Builder, both parts are as that member of the batch sees them.
pub struct RunTask {
    pub work: RunWork,
    /// The run as it was when the work became due.
    pub state: RunState,
}
