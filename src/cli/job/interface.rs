//! The one interface through which a command sees and steers a job of any kind.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;

use crate::jobs::run::views::overview::ActiveActor;
use crate::journal::database::WriterLock;
use crate::model::control::ControlRequest;
use crate::model::progress::ProgressMessage;

/// A run, a fix, an investigation or a farm run.
pub trait Job {
    /// What a message calls a job of this kind.
    fn noun(&self) -> &'static str;

    /// The folder that holds its journal and its inbox.
    fn folder(&self) -> &Path;

    /// The command line that applies `subcommand` to this job.
    fn command(&self, subcommand: &str) -> String;

    /// Whether a supervisor is at work on it.
    fn is_running(&mut self) -> Result<bool>;

    /// Leaves a request in the inbox, for the supervisor.
    fn send(&self, control: ControlRequest) -> Result<()>;

    /// Carries a request out while the job has no supervisor. Returns false if the job had already stopped in that way.
    fn stop_at_rest(&mut self, lock: WriterLock, control: ControlRequest) -> Result<bool>;

    /// Runs the job's `notify-command`, if it has one.
    fn notify(&self) {}

    /// Prints where the job stands.
    fn show_status(&mut self) -> Result<()>;

    /// Prints where the job has stopped, and returns the exit code of the command that started it.
    fn show_stop(&mut self) -> Result<ExitCode>;

    /// Looks at the job again, for `watch`.
    fn progress(&mut self) -> Result<JobProgress>;

    /// Looks at the job again, for `logs`.
    fn attempts(&mut self) -> Result<JobAttempts>;

    /// What `logs` says when there is no attempt.
    fn nothing_to_show(&self) -> &'static str;
}

/// What `watch` shows at one moment.
pub struct JobProgress {
    /// The latest messages, oldest first. Their numbers count from 1 through the whole job.
    pub messages: Vec<(u64, ProgressMessage)>,
    pub is_alive: bool,
    /// It is `None` unless the job is at work.
    pub activity: Option<JobActivity>,
}

/// The actors that are at work, and one line about the whole job.
pub struct JobActivity {
    pub actors: Vec<ActiveActor>,
    pub footer: String,
}

/// A job's attempts at one moment, oldest first.
pub struct JobAttempts {
    pub attempts: Vec<AttemptLog>,
    pub is_alive: bool,
}

/// One attempt of an agent, or one job of a farm run, as `logs` shows it.
#[derive(Clone)]
pub struct AttemptLog {
    pub id: String,
    /// The role as JSON spells it.
    pub role: String,
    /// What follows the id in the heading.
    pub title: String,
    pub started_at: Timestamp,
    /// The outcome as JSON spells it. It is `None` until the attempt has ended.
    pub outcome: Option<String>,
    pub error: Option<String>,
    pub source: LogSource,
}

/// Where the text of a log is kept.
#[derive(Clone)]
pub enum LogSource {
    /// The folder of an agent's attempt, which holds its transcript.
    AttemptFolder(PathBuf),
    /// The file that holds a command's output.
    OutputFile(PathBuf),
}
