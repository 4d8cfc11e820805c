//! A run that is kept up to date from its journal, with its conversation and its timeline.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::timeline::TimelineRecorder;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::messages;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::journal::database::{JournalFollower, JournalReader, WriterLock};
use crate::model::progress::ProgressMessage;
use crate::model::schema::UtcTimestamp;

const MAX_MESSAGES: usize = 100;

/// A run that is followed from outside, by reading what its journal has gained.
pub struct LiveRun {
    run_dir: PathBuf,
    reader: JournalReader<RunState>,
    history: RunHistory,
}

/// What a run's events have said and when, which its state does not keep.
#[derive(Default)]
pub struct RunHistory {
    /// The latest messages, oldest first.
    pub messages: VecDeque<NumberedMessage>,
    pub timeline: TimelineRecorder,
    pub updated_at: Timestamp,
}

/// A progress message with its place in the run.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Message")]
pub struct NumberedMessage {
    /// Counts from 1 through the whole run.
    pub number: u64,
    #[schemars(with = "UtcTimestamp")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub message: ProgressMessage,
}

/// The run at one moment.
#[derive(Clone, Copy)]
pub struct RunSnapshot<'a> {
    pub run_dir: &'a Path,
    pub state: &'a RunState,
    pub history: &'a RunHistory,
    pub records: i64,
    pub supervisor_alive: bool,
}

impl LiveRun {
    pub fn new(run_dir: PathBuf) -> LiveRun {
        LiveRun {
            run_dir,
            reader: JournalReader::default(),
            history: RunHistory::default(),
        }
    }

    /// Reads only what is new since the last look.
    pub fn look(&mut self) -> Result<RunSnapshot<'_>> {
        // A supervisor that ends or starts while the journal is read must not pass for one that has died.
        let was_alive = WriterLock::is_held(&self.run_dir);
        if let Err(error) = self.reader.catch_up(&self.run_dir, &mut self.history) {
            self.reader = JournalReader::default();
            self.history = RunHistory::default();
            return Err(error);
        }
        Ok(RunSnapshot {
            run_dir: &self.run_dir,
            state: self.reader.state.as_ref().context("the journal is empty")?,
            history: &self.history,
            records: self.reader.records,
            supervisor_alive: was_alive || WriterLock::is_held(&self.run_dir),
        })
    }
}

impl RunSnapshot<'_> {
    /// The seconds since the last event, if the run is at work.
    pub fn busy_for(&self) -> Option<f64> {
        let seconds = Timestamp::now()
            .duration_since(self.history.updated_at)
            .as_secs_f64()
            .max(0.);
        (self.state.driven && self.supervisor_alive).then_some(seconds)
    }
}

impl JournalFollower<RunState> for RunHistory {
    fn started(&mut self, state: &RunState) {
        self.updated_at = state.started_at;
    }

    fn applied(&mut self, at: Timestamp, event: &RunEvent, state: &RunState) {
        self.updated_at = at;
        self.timeline.record(at, event, state);
        for message in messages::progress(event, state)
            .into_iter()
            .chain(messages::turns(event, state))
        {
            let number = self.messages.back().map_or(1, |last| last.number + 1);
            if self.messages.len() == MAX_MESSAGES {
                self.messages.pop_front();
            }
            self.messages.push_back(NumberedMessage { number, at, message });
        }
    }
}
