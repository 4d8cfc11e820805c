//! A checkout's runs, and which of them a command means.

use std::path::PathBuf;

use anyhow::Result;

use crate::host::fs::records::RecordsFolder;
use crate::jobs::run::rules::state::RunState;
use crate::journal::database;

/// Every run, newest first, each read when it is reached.
pub fn all(records: &RecordsFolder) -> impl Iterator<Item = (PathBuf, Result<RunState>)> + use<> {
    records.all().into_iter().filter_map(|folder| {
        let state = database::read(&folder).transpose()?;
        Some((folder, state))
    })
}

/// The one unfinished run, else the newest.
pub fn current(records: &RecordsFolder) -> Option<(PathBuf, Result<RunState>)> {
    let is_unfinished =
        |(_, state): &(PathBuf, Result<RunState>)| state.as_ref().is_ok_and(|state| !state.is_finished());
    let mut runs = all(records);
    let newest = runs.next()?;
    if is_unfinished(&newest) {
        return Some(newest);
    }
    let mut unfinished = runs.filter(is_unfinished);
    match unfinished.next() {
        Some(only) if unfinished.next().is_none() => Some(only),
        _ => Some(newest),
    }
}
