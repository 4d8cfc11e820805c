//! What a look from outside adds to a run's journal.

use crate::model::clocks::ActiveAttempt;
use crate::model::flag::quoted;

/// What only the world outside the journal can say.
#[derive(Clone, Debug, Default)]
pub struct LiveRunInfo {
    pub project: String,
    pub run_dir: String,
    pub workspace: String,
    pub supervisor_alive: bool,
    pub completion_current: bool,
    /// It began with uncommitted changes, and its own change has not been parted from them.
    pub lacks_a_branch: bool,
    pub active_stages: Vec<ActiveAttempt>,
    /// What the plan that waits for approval should cost, if earlier runs give any ground to say.
    pub likely_cost: Option<String>,
    /// What a command needs to reach this run from where the person is.
    pub selector: Vec<String>,
}

impl LiveRunInfo {
    /// A command line that reaches this run, quoted for a shell.
    pub fn command<S: AsRef<str>>(&self, arguments: impl IntoIterator<Item = S>) -> String {
        let arguments = arguments.into_iter().map(|argument| argument.as_ref().to_owned());
        let words = arguments.chain(self.selector.iter().cloned());
        let mut line = "autocode".to_owned();
        for word in words {
            line.push(' ');
            line.push_str(&quoted(&word));
        }
        line
    }
}
