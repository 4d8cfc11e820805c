//! Reads and changes the queue, whether or not it has a supervisor.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::folder::QueueFolder;
use super::rules::state::QueueState;
use super::rules::types::{QueueInput, QueueStart};
use crate::git::repository::Repository;
use crate::host::fs::lock::FileLock;
use crate::journal::database::{self, Journal, WriterLock};
use crate::journal::inbox::Inbox;
use crate::model::machine::Machine;

/// How often a command looks whether the supervisor has taken its message.
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A supervisor that has not taken a message after so many looks is suspended.
const MAX_LOOKS: usize = 3000;

/// A queue that nobody has used is empty.
pub fn read(folder: &QueueFolder) -> Result<QueueState> {
    Ok(database::read(folder.path())?.unwrap_or_default())
}

/// Opens the journal for its one writer. What an earlier supervisor left in the inbox is taken in first.
pub fn open(folder: &QueueFolder, lock: WriterLock) -> Result<Journal<QueueState>> {
    let mut journal = if database::file(folder.path()).exists() {
        Journal::open(lock, None)?
    } else {
        Journal::create(lock, QueueStart::default(), None)?
    };
    journal.submit(QueueInput::End)?;
    Inbox::of(folder.path()).drain(|input| journal.offer(input).map(drop))?;
    Ok(journal)
}

/// Commits the input that `make` gives for the queue as it is. Returns once that is done, or with the rules' refusal.
pub fn change(folder: &QueueFolder, make: impl FnOnce(&QueueState) -> Result<QueueInput>) -> Result<()> {
    folder.prepare()?;
    let _turn = FileLock::wait(&folder.change_lock())?;
    if let Some(lock) = WriterLock::try_take(folder.path())? {
        let mut journal = open(folder, lock)?;
        return journal.submit(make(journal.state())?);
    }
    let state = read(folder)?;
    let input = make(&state)?;
    // A supervisor says nothing of what it refuses.
    state.decide(Timestamp::now(), input.clone())?;
    let message = Inbox::of(folder.path()).send(&input)?;
    for _ in 0..MAX_LOOKS {
        if !message.exists() {
            return Ok(());
        }
        if let Some(lock) = WriterLock::try_take(folder.path())? {
            return open(folder, lock).map(drop);
        }
        thread::sleep(LOOK_EVERY);
    }
    ensure!(
        std::fs::remove_file(message).is_err(),
        "The queue's supervisor does not answer. Nothing was changed. If it is suspended, continue it."
    );
    Ok(())
}

/// The folders of the queue's runs that some command is working on.
pub fn busy_runs<'a>(repository: &Repository, queue: &'a QueueState) -> impl Iterator<Item = PathBuf> + use<'a> {
    let runs = repository.runs();
    let unfinished = queue.tasks.values().filter(|task| !task.is_finished());
    let folders = unfinished.filter_map(move |task| Some(runs.find(&task.run_id.as_ref()?.0)));
    folders.filter(|run_dir| WriterLock::is_held(run_dir))
}
