//! Pushes the id of each run that changes to every open page, as server-sent events.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::thread;
use std::time::Duration;

use actix::clock::interval;
use actix_web::web::Bytes;
use anyhow::Result;
use futures_util::{Stream, StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::broadcast;

use crate::host::fs::records::RecordsFolder;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::run::store::run_watcher::{RunWatcher, SETTLE};
use crate::journal::folders;
use crate::model::ids::RunId;

/// Ages move on, and a result can go stale, with no event in any journal.
const PERIOD: Duration = Duration::from_secs(10);

/// Says that a run has changed.
#[derive(Clone, Default, Serialize, JsonSchema)]
#[schemars(rename = "Changed")]
pub struct RunChangedEvent {
    /// Null if any run may have changed: at the start, every ten seconds, when the queue changes, and when the reader has
    /// fallen behind.
    run_id: Option<RunId>,
}

/// The channel on which every open page hears of changes.
pub struct RunChangeBroadcast(broadcast::Sender<RunChangedEvent>);

impl RunChangeBroadcast {
    pub fn of(records: &RecordsFolder, queue: QueueFolder) -> Result<RunChangeBroadcast> {
        records.prepare()?;
        let folder = records.folder.clone();
        let (sender, receiver) = crossbeam_channel::unbounded();
        let mut watcher = RunWatcher::new(move |run_dir| {
            sender.send(run_dir).ok();
        })?;
        watcher.watch(&folder)?;
        queue.prepare()?;
        watcher.watch(queue.path())?;
        // A run that cannot be watched is still looked at in each period.
        for run_dir in &records.all() {
            watcher.watch(run_dir).ok();
        }
        let events = broadcast::Sender::new(64);
        let pages = events.clone();
        thread::Builder::new().spawn(move || {
            while let Ok(first) = receiver.recv() {
                thread::sleep(SETTLE);
                let changed: BTreeSet<_> = receiver.try_iter().chain([first]).collect();
                if changed.contains(queue.path()) {
                    pages.send(RunChangedEvent::default()).ok();
                }
                for run_dir in changed.iter().filter(|changed| changed.parent() == Some(&folder)) {
                    watcher.watch(run_dir).ok();
                    pages
                        .send(RunChangedEvent {
                            run_id: Some(folders::id_of(run_dir)),
                        })
                        .ok();
                }
            }
        })?;
        Ok(RunChangeBroadcast(events))
    }

    pub fn stream(&self) -> impl Stream<Item = Result<Bytes, Infallible>> + use<> {
        let changes = stream::unfold(
            (self.0.subscribe(), interval(PERIOD)),
            async |(mut receiver, mut clock)| {
                let changed = tokio::select! {
                    _ = clock.tick() => RunChangedEvent::default(),
                    changed = receiver.recv() => changed.unwrap_or_default(),
                };
                Some((changed, (receiver, clock)))
            },
        );
        changes.map(|changed| Ok(format!("data: {}\n\n", serde_json::json!(changed)).into()))
    }
}
