//! Every run of a project, kept in memory so that a look costs only what has changed.

use std::collections::BTreeMap;
use std::mem::replace;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::live_info;
use super::live_run::{LiveRun, RunSnapshot};
use super::summary::RunSummary;
use crate::git::repository::Repository;
use crate::host::fs::records::RecordsFolder;
use crate::journal::database::{self, JournalVersion, WriterLock};
use crate::journal::folders;

/// A finished run with fewer records is read again when it is wanted, which takes a few milliseconds.
const WORTH_KEEPING: i64 = 2000;
/// No journal shows that a result has gone stale, and a look at one takes Git. Such looks may take one part in so many
/// of the time, and at most so long at once. With many results, each is therefore looked at in its turn.
const SHARE_FOR_CHECKS: u32 = 20;
const MAX_TIME_FOR_CHECKS: Duration = Duration::from_millis(300);

/// The runs of one project, each with what was last read of it.
pub struct RunIndex {
    repository: Repository,
    records: RecordsFolder,
    /// The time that may still go into looks for stale results, and when that was worked out.
    time_for_checks: Mutex<(Duration, Instant)>,
    entries: Mutex<BTreeMap<PathBuf, Arc<Mutex<RunIndexEntry>>>>,
}

#[derive(Default)]
struct RunIndexEntry {
    /// The summary, with the journal's version and whether the run had a supervisor when it was made.
    summary: Option<((JournalVersion, bool), RunSummary)>,
    live_run: Option<LiveRun>,
    /// When its result was last compared with its source.
    checked_at: Option<Instant>,
}

impl RunIndex {
    pub fn of(repository: &Repository) -> RunIndex {
        RunIndex {
            repository: repository.clone(),
            records: repository.runs(),
            time_for_checks: Mutex::new((MAX_TIME_FOR_CHECKS, Instant::now())),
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
        if self.find_stale_results() {
            all = folders.iter().filter_map(|run_dir| self.summary(run_dir)).collect();
        }
        all.sort_by_key(|summary| summary.group);
        all
    }

    /// Looks at the results that have gone longest without it, as far as there is time. Returns whether any has changed.
    pub fn find_stale_results(&self) -> bool {
        let mut time_for_checks = self.time_for_checks.lock();
        let (left, since) = *time_for_checks;
        let allowed = MAX_TIME_FOR_CHECKS.min(left + since.elapsed() / SHARE_FOR_CHECKS);
        let started = Instant::now();
        let entries: Vec<_> = self.entries.lock().clone().into_iter().rev().collect();
        let mut results: Vec<_> = entries
            .iter()
            .filter(|(_, entry)| entry.lock().has_an_open_result())
            .collect();
        results.sort_by_cached_key(|(_, entry)| entry.lock().checked_at);
        let mut has_any_changed = false;
        for (run_dir, entry) in results.into_iter().take_while(|_| started.elapsed() < allowed) {
            has_any_changed |= entry.lock().check_the_result(&self.repository, run_dir);
        }
        *time_for_checks = (allowed.saturating_sub(started.elapsed()), Instant::now());
        has_any_changed
    }

    /// `None` if the folder holds no run.
    pub fn summary(&self, run_dir: &Path) -> Option<RunSummary> {
        let now = (database::stamp(run_dir)?, WriterLock::is_held(run_dir));
        let entry = self.entry(run_dir);
        let mut entry = entry.lock();
        if entry.summary.as_ref().is_none_or(|(then, _)| *then != now) {
            let summary = entry.look(run_dir, |snapshot| Ok(RunSummary::of(snapshot, false)));
            entry.checked_at = None;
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
    fn has_an_open_result(&self) -> bool {
        let summary = self.summary.as_ref();
        summary.is_some_and(|(_, run)| run.status == "COMPLETE" && !run.merged && run.conclusion.is_none())
    }

    /// Returns whether the result has gone stale, or has ceased to be so.
    fn check_the_result(&mut self, repository: &Repository, run_dir: &Path) -> bool {
        self.checked_at = Some(Instant::now());
        let checked = self.look(run_dir, |snapshot| {
            let is_stale =
                snapshot.state.completion.is_some() && !live_info::is_unchanged(repository, run_dir, snapshot.state)?;
            Ok(RunSummary::of(snapshot, is_stale))
        });
        let Some(((_, known), checked)) = self.summary.as_mut().zip(checked.ok()) else {
            return false;
        };
        replace(known, checked).stale != known.stale
    }

    fn look<T>(&mut self, run_dir: &Path, see: impl FnOnce(RunSnapshot) -> Result<T>) -> Result<T> {
        let mut live_run = self.live_run.take().unwrap_or_else(|| LiveRun::new(run_dir.to_owned()));
        let snapshot = live_run.look()?;
        let seen = see(snapshot);
        let is_kept = !snapshot.state.is_finished() || snapshot.records >= WORTH_KEEPING;
        self.live_run = is_kept.then_some(live_run);
        seen
    }
}
