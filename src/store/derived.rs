//! The files in a run's folder that are views of its journal: `state.json`, `activity.jsonl` and `evidence.*`.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::journal::Follower;
use super::markdown;
use crate::host::{files, redaction};
use crate::run::activity::Activity;
use crate::run::event::Event;
use crate::run::evidence::Evidence;
use crate::run::state::State;
use crate::run::status::{Status, Surroundings};

pub struct Derived {
    folder: PathBuf,
    around: Surroundings,
    activity: Activity,
}

impl Derived {
    pub fn new(folder: PathBuf, around: Surroundings) -> Box<Derived> {
        Box::new(Derived { folder, around, activity: Activity::default() })
    }

    fn write(&mut self, state: &State) -> Result<()> {
        let (json, text) = (self.folder.join("evidence.json"), self.folder.join("evidence.md"));
        match Evidence::of(state) {
            Some(evidence) => {
                files::replace(&json, redaction::json(&evidence)? + "\n")?;
                files::replace(&text, markdown::render(&evidence)?)?;
            }
            None => [json, text].iter().try_for_each(|outdated| files::remove(outdated))?,
        }
        (self.around.supervisor_alive, self.around.completion_current) = (state.driven, state.completion.is_some());
        let status = redaction::json(&Status::new(state, &self.around))?;
        files::replace(&self.folder.join("state.json"), status + "\n")?;
        files::replace(&self.folder.join("activity.jsonl"), &self.activity.text)
    }
}

impl Follower<State> for Derived {
    fn started(&mut self, state: &State) {
        self.activity.started(state);
    }

    fn applied(&mut self, at: Timestamp, event: &Event, state: &State) {
        self.activity.record(at, event, state);
    }

    fn committed(&mut self, state: &State) {
        if let Err(error) = self.write(state) {
            tracing::warn!("{error:#}; the next command that writes to the run will try again");
        }
    }
}
