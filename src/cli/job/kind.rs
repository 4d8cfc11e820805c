//! What sets a fix, an investigation and a farm run apart, as far as the shared commands go.

use std::path::Path;
use std::process::ExitCode;

use jiff::Timestamp;

use super::interface::AttemptLog;
use crate::model::control::ControlRequest;
use crate::model::limits::Budget;
use crate::model::machine::Machine;
use crate::model::progress::ProgressMessage;
use crate::model::restart::RestartCounts;
use crate::model::stop::Stop;

/// The state of a job whose folder says all that there is to say about it. A run needs its repository too.
pub trait JobKind: Machine {
    /// The `kind` in `status --json`.
    const KIND: &'static str;
    /// What a message calls it.
    const NOUN: &'static str;
    /// What `logs` says when there is no attempt.
    const NO_ATTEMPT: &'static str;

    /// It is `None` while the journal says that the job is at work.
    fn recorded_stop(&self) -> Option<Stop>;

    /// The exit code of the command that drove the job to this state.
    fn exit_code(&self) -> ExitCode;

    /// One line on how far the job has come.
    fn progress(&self) -> String;

    /// Each budget, under the name of the setting that limits it.
    fn budgets(&self) -> Vec<(&'static str, Budget)>;

    /// The restarts of each actor since the job was last begun or resumed.
    fn restarts(&self) -> &RestartCounts;

    /// The input that stops the job when it has no supervisor. It is `None` if there is nothing to record.
    fn input_at_rest(&self, control: ControlRequest) -> Option<Self::Input>;

    /// What `watch` says of the event that led to this state.
    fn message(&self, event: &Self::Event) -> Option<ProgressMessage>;

    /// Brings `attempts` up to date with the event that led to this state.
    fn record_attempt(&self, at: Timestamp, event: &Self::Event, folder: &Path, attempts: &mut Vec<AttemptLog>);
}
