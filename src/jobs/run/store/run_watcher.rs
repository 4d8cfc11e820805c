//! Has the kernel say when a run has changed: its journal, its live clocks, or whether it has a supervisor.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, bounded};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use crate::journal::{database, live_file};

/// Changes come in bursts, and the kernel tells of a closed lock file just before it frees the lock.
pub const SETTLE: Duration = Duration::from_millis(50);

/// Watches the folders of runs for changes, until it is dropped.
pub struct RunWatcher(RecommendedWatcher);

impl RunWatcher {
    /// `changed` is given the folder of a run that has changed, or that is new in a watched folder.
    pub fn new(changed: impl Fn(PathBuf) + Send + 'static) -> Result<RunWatcher> {
        // A supervisor that is killed writes nothing, but its lock file is closed.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let handle = move |event: notify::Result<Event>| {
            let shows_a_change = |path: &Path| {
                [database::LENGTH, database::LOCK, live_file::FILE]
                    .iter()
                    .any(|name| path.ends_with(name))
            };
            let Ok(event) = event else { return };
            for path in event.paths {
                match path.parent() {
                    Some(folder) if shows_a_change(&path) => changed(folder.to_owned()),
                    _ if event.kind.is_create() && path.is_dir() => changed(path),
                    _ => {}
                }
            }
        };
        let watcher = RecommendedWatcher::new(handle, Config::default().with_event_kinds(kinds));
        watcher.map(RunWatcher).context("cannot watch for changes")
    }

    pub fn watch(&mut self, folder: &Path) -> Result<()> {
        self.0
            .watch(folder, RecursiveMode::NonRecursive)
            .with_context(|| format!("cannot watch {}", folder.display()))
    }
}

/// Lets a command sleep until a run has changed.
pub struct RunChangeSignal {
    _watcher: RunWatcher,
    changes: Receiver<()>,
}

impl RunChangeSignal {
    pub fn on(run_dir: &Path) -> Result<RunChangeSignal> {
        let (sender, changes) = bounded(1);
        let mut watcher = RunWatcher::new(move |_| {
            // A full channel already holds word of a change.
            sender.try_send(()).ok();
        })?;
        watcher.watch(run_dir)?;
        Ok(RunChangeSignal {
            _watcher: watcher,
            changes,
        })
    }

    pub fn wait(&self, at_most: Duration) {
        if self.changes.recv_timeout(at_most).is_ok() {
            thread::sleep(SETTLE);
        }
    }
}
