//! A checkout's runs, and which of them a command means.

use std::path::PathBuf;

use anyhow::Result;

use crate::host::fs::records::Records;
use crate::jobs::run::rules::state::RunState;
use crate::journal::database;

/// Every run, newest first, each read when it is reached.
pub fn all(records: &Records) -> impl Iterator<Item = (PathBuf, Result<RunState>)> + use<> {
    records.all().into_iter().filter_map(|folder| Some((folder.clone(), database::read(&folder).transpose()?)))
}

/// The one unfinished run, else the newest.
pub fn current(records: &Records) -> Option<(PathBuf, Result<RunState>)> {
    let is_unfinished =
        |(_, state): &(PathBuf, Result<RunState>)| state.as_ref().is_ok_and(|state| !state.is_finished());
    let mut runs = all(records);
    let newest = runs.next()?;
    if is_unfinished(&newest) {
        return Some(newest);
    }
    let mut unfinished = runs.filter(is_unfinished);
    unfinished.next().filter(|_| unfinished.next().is_none()).or(Some(newest))
}
