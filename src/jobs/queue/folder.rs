//! The files of a checkout's one queue, which are kept beside its runs.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::git::repository::Repository;
use crate::host::fs::lock::FileLock;
use crate::journal::database::WriterLock;
use crate::model::ids::TaskId;

/// The folder that holds the queue's journal, its inbox and the files of its turns.
#[derive(Clone)]
pub struct QueueFolder(PathBuf);

impl QueueFolder {
    pub fn of(repository: &Repository) -> QueueFolder {
        QueueFolder(repository.runs().folder.with_file_name("queue"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// An engine's command may hold a key, so the folder is the user's alone.
    pub fn prepare(&self) -> Result<()> {
        let made = fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.0.join("turns"));
        made.with_context(|| format!("cannot create {}", self.0.display()))
    }

    /// `queue run` holds this for as long as it lasts. The journal's own lock is also taken by `queue add`.
    pub fn supervisor_lock(&self) -> PathBuf {
        self.0.join("supervisor.lock")
    }

    pub fn has_a_supervisor(&self) -> bool {
        FileLock::is_held(&self.supervisor_lock()) && WriterLock::is_held(&self.0)
    }

    /// Commands that change the queue take turns by this.
    pub fn change_lock(&self) -> PathBuf {
        self.0.join("change.lock")
    }

    /// For as long as this file is there, each turn's run pauses at its next boundary.
    pub fn pause_file(&self) -> PathBuf {
        self.0.join("pausing")
    }

    /// What the supervisor of the task's latest turn was told.
    pub fn turn_file(&self, task: TaskId) -> PathBuf {
        self.0.join(format!("turns/{task}.json"))
    }

    /// That supervisor holds this for as long as it lives.
    pub fn turn_lock(&self, task: TaskId) -> PathBuf {
        self.turn_file(task).with_extension("lock")
    }

    /// What the task's runs would have shown on a terminal.
    pub fn turn_log(&self, task: TaskId) -> PathBuf {
        self.turn_file(task).with_extension("log")
    }
}
