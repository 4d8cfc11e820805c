//! A fix, an investigation or a farm run as a [`Job`]. All that is known of one is read from its folder.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::interface::{AttemptLog, Job, JobActivity, JobAttempts, JobProgress, LogSource};
use super::kind::JobKind;
use super::summary::JobSummary;
use crate::cli::detach;
use crate::cli::global_options::GlobalOptions;
use crate::host::fs::lock::FileLock;
use crate::jobs::run::views::overview::ActiveActor;
use crate::journal::database::{Journal, JournalFollower, JournalReader, WriterLock};
use crate::journal::inbox::Inbox;
use crate::journal::{folders, live_file};
use crate::model::clocks::ActiveAttempt;
use crate::model::control::ControlRequest;
use crate::model::flag::quoted;
use crate::model::progress::ProgressMessage;
use crate::model::spelling::titled;
use crate::model::stop::Stop;

/// A fix lets go of its journal before it writes its result. It holds this lock until it has, so that it counts as alive.
pub const RESULT_LOCK: &str = "result.lock";
const MAX_MESSAGES: usize = 100;

/// The job in one folder, with what has been read of its journal so far.
pub struct JobFolder<M> {
    global: GlobalOptions,
    reader: JournalReader<M>,
    history: JobHistory,
}

struct JobHistory {
    folder: PathBuf,
    messages: VecDeque<(u64, ProgressMessage)>,
    attempts: Vec<AttemptLog>,
}

impl<M: JobKind> JournalFollower<M> for JobHistory {
    fn applied(&mut self, at: Timestamp, event: &M::Event, state: &M) {
        state.record_attempt(at, event, &self.folder, &mut self.attempts);
        if let Some(message) = state.message(event) {
            let number = self.messages.back().map_or(1, |(last, _)| last + 1);
            if self.messages.len() == MAX_MESSAGES {
                self.messages.pop_front();
            }
            self.messages.push_back((number, message));
        }
    }
}

/// Whether a supervisor holds the job in this folder.
pub fn has_a_supervisor(folder: &Path) -> bool {
    WriterLock::is_held(folder) || FileLock::is_held(&folder.join(RESULT_LOCK))
}

impl<M: JobKind> JobFolder<M> {
    pub fn at(global: &GlobalOptions, folder: PathBuf) -> JobFolder<M> {
        let history = JobHistory {
            folder,
            messages: VecDeque::new(),
            attempts: Vec::new(),
        };
        JobFolder {
            global: global.clone(),
            reader: JournalReader::default(),
            history,
        }
    }

    /// The job in `folder`, if its first record is of this kind. Damage further on is left for the command to report.
    pub fn recognise(global: &GlobalOptions, folder: &Path) -> Option<JobFolder<M>> {
        let mut job = JobFolder::at(global, folder.to_owned());
        job.catch_up().ok();
        job.reader.state.is_some().then_some(job)
    }

    /// The state as the journal has it now.
    pub fn read(&mut self) -> Result<&M> {
        self.catch_up()?;
        self.state()
    }

    /// Says that a copy of this program has taken the job on.
    pub fn show_detached(&mut self) -> Result<ExitCode> {
        if self.global.json {
            self.show_status()?;
        } else {
            detach::announce(M::NOUN, &self.id(), |subcommand| self.command(subcommand));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Reads the records that are new, and returns whether the job has a supervisor.
    fn catch_up(&mut self) -> Result<bool> {
        let folder = self.history.folder.clone();
        // A supervisor that ends or starts while the journal is read must not pass for one that has died.
        let was_alive = has_a_supervisor(&folder);
        self.reader.catch_up(&folder, &mut self.history)?;
        Ok(was_alive || has_a_supervisor(&folder))
    }

    fn state(&self) -> Result<&M> {
        self.reader.state.as_ref().context("the journal is empty")
    }

    fn id(&self) -> String {
        folders::id_of(self.folder()).0
    }

    fn summary(&mut self) -> Result<JobSummary> {
        let supervisor_alive = self.catch_up()?;
        let state = self.state()?;
        let stop = match state.recorded_stop() {
            None if !supervisor_alive => Some(Stop::interrupted()),
            stop => stop,
        };
        Ok(JobSummary {
            kind: M::KIND,
            noun: M::NOUN,
            id: self.id(),
            folder: self.folder().to_string_lossy().into_owned(),
            active_stages: if stop.is_none() {
                live_file::read(self.folder())
            } else {
                Vec::new()
            },
            stop,
            supervisor_alive,
            progress: state.progress(),
            budgets: state.budgets(),
            restarts: state.restarts().clone(),
            pause_command: self.command("pause"),
            resume_command: self.command("resume"),
        })
    }
}

impl<M: JobKind> Job for JobFolder<M> {
    fn noun(&self) -> &'static str {
        M::NOUN
    }

    fn folder(&self) -> &Path {
        &self.history.folder
    }

    fn command(&self, subcommand: &str) -> String {
        format!(
            "autocode {subcommand} --run-dir {}",
            quoted(&self.folder().to_string_lossy())
        )
    }

    fn is_running(&mut self) -> Result<bool> {
        Ok(self.summary()?.stop.is_none())
    }

    fn send(&self, control: ControlRequest) -> Result<()> {
        Inbox::of(self.folder()).send(&control)?;
        Ok(())
    }

    fn stop_at_rest(&mut self, lock: WriterLock, control: ControlRequest) -> Result<bool> {
        let mut journal = Journal::<M>::open(lock, None)?;
        let input = journal.state().input_at_rest(control);
        let is_news = input.is_some();
        if let Some(input) = input {
            journal.submit(input)?;
        }
        drop(journal);
        let result_lock = self.folder().join(RESULT_LOCK);
        if FileLock::is_held(&result_lock) {
            FileLock::wait(&result_lock)?;
        }
        Ok(is_news)
    }

    fn show_status(&mut self) -> Result<()> {
        let summary = self.summary()?;
        self.global.tell(&summary.document(), || summary.text())
    }

    fn show_stop(&mut self) -> Result<ExitCode> {
        self.show_status()?;
        Ok(self.state()?.exit_code())
    }

    fn progress(&mut self) -> Result<JobProgress> {
        let summary = self.summary()?;
        let activity = summary.stop.is_none().then(|| JobActivity {
            actors: summary.active_stages.into_iter().map(actor_of).collect(),
            footer: format!("{} · {}", summary.id, summary.progress),
        });
        let messages = self.history.messages.iter().cloned().collect();
        Ok(JobProgress {
            messages,
            is_alive: summary.supervisor_alive,
            activity,
        })
    }

    fn nothing_to_show(&self) -> &'static str {
        M::NO_ATTEMPT
    }

    fn attempts(&mut self) -> Result<JobAttempts> {
        let is_alive = self.catch_up()?;
        // An attempt can be due and never begin, when the job stops first.
        let has_begun = |attempt: &&AttemptLog| match &attempt.source {
            LogSource::AttemptFolder(folder) => attempt.outcome.is_some() || folder.exists(),
            LogSource::OutputFile(_) => true,
        };
        Ok(JobAttempts {
            attempts: self.history.attempts.iter().filter(has_begun).cloned().collect(),
            is_alive,
        })
    }
}

fn actor_of(stage: ActiveAttempt) -> ActiveActor {
    ActiveActor {
        who: titled(&stage.role),
        attempt_id: Some(stage.attempt_id),
        doing: stage.activity.doing.clone(),
        seconds: stage.activity.elapsed_seconds,
        clocks: Some(stage.activity),
    }
}
