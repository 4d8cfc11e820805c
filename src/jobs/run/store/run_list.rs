//! A checkout's runs, and which of them a command means.
//!
//! A run that was once read and found finished gets an empty file of its name in a folder beside the runs. Its journal
//! is then not read again to find the current run. Whoever opens it to write takes that file away.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::host::fs::files;
use crate::host::fs::records::RecordsFolder;
use crate::jobs::run::rules::state::RunState;
use crate::journal::database::{self, WriterLock};

/// A run's folder, and what its journal holds.
pub type ListedRun = (PathBuf, Result<RunState>);

/// Every run, newest first, each read when it is reached.
pub fn all(records: &RecordsFolder) -> impl Iterator<Item = ListedRun> + use<> {
    records.all().into_iter().filter_map(read)
}

/// The one unfinished run, else the newest.
pub fn current(records: &RecordsFolder) -> Option<ListedRun> {
    let is_unfinished = |(_, state): &ListedRun| state.as_ref().is_ok_and(|state| !state.is_finished());
    let mut names = records.names().into_iter();
    let newest = names.by_ref().find_map(|name| read(records.find(name)))?;
    if is_unfinished(&newest) {
        return Some(newest);
    }
    let finished: HashSet<_> = files::entries(&marks(records)).map(|mark| mark.file_name()).collect();
    let others = names
        .filter(|name| !finished.contains(name))
        .filter_map(|name| read(records.find(name)));
    let mut unfinished = others
        .inspect(|run| mark_if_finished(records, run))
        .filter(is_unfinished);
    match unfinished.next() {
        Some(only) if unfinished.next().is_none() => Some(only),
        _ => Some(newest),
    }
}

/// Is called by whoever has just taken the lock of a run in order to write to it.
pub fn unmark(records: &RecordsFolder, run_dir: &Path) -> Result<()> {
    files::remove(&mark_of(records, run_dir))
}

fn read(folder: PathBuf) -> Option<ListedRun> {
    let state = database::read(&folder).transpose()?;
    Some((folder, state))
}

fn mark_if_finished(records: &RecordsFolder, (run_dir, state): &ListedRun) {
    let is_finished = |state: Option<&RunState>| state.is_some_and(RunState::is_finished);
    if !is_finished(state.as_ref().ok()) || files::put(&mark_of(records, run_dir), "").is_err() {
        return;
    }
    // A writer may have come between the reading and the mark.
    if WriterLock::is_held(run_dir) || !is_finished(database::read(run_dir).ok().flatten().as_ref()) {
        unmark(records, run_dir).ok();
    }
}

fn marks(records: &RecordsFolder) -> PathBuf {
    records.folder.with_file_name("finished-runs")
}

fn mark_of(records: &RecordsFolder, run_dir: &Path) -> PathBuf {
    marks(records).join(run_dir.file_name().unwrap_or_default())
}
