//! Every run of a project, kept in memory so that a look costs only what has changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::live_run::{LiveRun, RunSnapshot};
use super::summary::RunSummary;
use crate::host::fs::records::RecordsFolder;
use crate::journal::database::{self, JournalVersion, WriterLock};
use crate::journal::folders;

/// A finished run with fewer records is read again when it is wanted, which takes a few milliseconds.
const WORTH_KEEPING: i64 = 2000;

/// The runs of one project, each with what was last read of it.
pub struct RunIndex {
    records: RecordsFolder,
    entries: Mutex<BTreeMap<PathBuf, Arc<Mutex<RunIndexEntry>>>>,
}

#[derive(Default)]
struct RunIndexEntry {
    /// The summary, with the journal's version and whether the run had a supervisor when it was made.
    summary: Option<((JournalVersion, bool), RunSummary)>,
    live_run: Option<LiveRun>,
}

impl RunIndex {
    pub fn of(records: RecordsFolder) -> RunIndex {
        RunIndex {
            records,
            entries: Mutex::default(),
        }
    }

    /// A summary of each run: those that need a person first, and then the newest.
    pub fn summaries(&self) -> Vec<RunSummary> {
        let folders = self.records.all();
        self.entries.lock().retain(|kept, _| {
            folders
                .binary_search_by(|folder| kept.file_name().cmp(&folder.file_name()))
                .is_ok()
        });
        let mut all: Vec<_> = folders.iter().filter_map(|run_dir| self.summary(run_dir)).collect();
        all.sort_by_key(|summary| summary.group);
        all
    }

    /// `None` if the folder holds no run.
    pub fn summary(&self, run_dir: &Path) -> Option<RunSummary> {
        let now = (database::stamp(run_dir)?, WriterLock::is_held(run_dir));
        let entry = self.entry(run_dir);
        let mut entry = entry.lock();
        if entry.summary.as_ref().is_none_or(|(then, _)| *then != now) {
            let summary = entry.look(run_dir, |snapshot| Ok(RunSummary::of(snapshot)));
            entry.summary = Some((
                now,
                summary.unwrap_or_else(|error| RunSummary::unreadable(&folders::id_of(run_dir), &error)),
            ));
        }
        entry.summary.as_ref().map(|(_, summary)| summary.clone())
    }

    /// The folder of the run with this id, which may come from anyone.
    pub fn find(&self, id: &str) -> Option<PathBuf> {
        let run_dir = self.records.find(id);
        (folders::id_of(&run_dir).0 == id && database::file(&run_dir).is_file()).then_some(run_dir)
    }

    pub fn look<T>(&self, run_dir: &Path, see: impl FnOnce(RunSnapshot) -> Result<T>) -> Result<T> {
        self.entry(run_dir).lock().look(run_dir, see)
    }

    fn entry(&self, run_dir: &Path) -> Arc<Mutex<RunIndexEntry>> {
        self.entries.lock().entry(run_dir.to_owned()).or_default().clone()
    }
}

impl RunIndexEntry {
    fn look<T>(&mut self, run_dir: &Path, see: impl FnOnce(RunSnapshot) -> Result<T>) -> Result<T> {
        let mut live_run = self.live_run.take().unwrap_or_else(|| LiveRun::new(run_dir.to_owned()));
        let snapshot = live_run.look()?;
        let seen = see(snapshot);
        let is_kept = !snapshot.state.is_finished() || snapshot.records >= WORTH_KEEPING;
        self.live_run = is_kept.then_some(live_run);
        seen
    }
}
