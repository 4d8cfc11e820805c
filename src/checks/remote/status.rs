//! Who is at work on a farm, and how much waits.

use std::time::Duration;

use anyhow::Result;
use async_nats::jetstream::consumer::Info;
use futures_util::StreamExt;
use serde::Serialize;
use tokio::time::timeout;

use super::connection::FarmConnection;
use super::runtime::RUNTIME;
pub use super::wire::FarmWorkerStatus;
use super::wire::{CONSUMER, JOBS, ROLL_CALL};

/// The roll call ends when nobody more has answered for this long.
const QUIET: Duration = Duration::from_millis(400);

/// A farm's server, its queue and its workers at one moment.
#[derive(Serialize)]
pub struct FarmStatus {
    pub farm: String,
    pub server_version: String,
    pub queued: u64,
    pub running: u64,
    pub workers: Vec<FarmWorkerStatus>,
}

pub fn take(url: &str) -> Result<FarmStatus> {
    RUNTIME.block_on(async {
        let connection = FarmConnection::connect(url).await?;
        connection.provision().await?;
        let workers = list_workers(&connection).await?;
        let stored = connection
            .jetstream
            .get_stream(JOBS)
            .await?
            .cached_info()
            .state
            .messages;
        let running = workers.iter().map(|worker| worker.running as u64).sum();
        let server_version = connection.client.server_info().version;
        Ok(FarmStatus {
            farm: connection.url,
            server_version,
            queued: stored.saturating_sub(running),
            running,
            workers,
        })
    })
}

pub(super) async fn list_workers(connection: &FarmConnection) -> Result<Vec<FarmWorkerStatus>> {
    let inbox = connection.client.new_inbox();
    let mut answers = connection.client.subscribe(inbox.clone()).await?;
    let mut workers = Vec::<FarmWorkerStatus>::new();
    connection
        .client
        .publish_with_reply(ROLL_CALL, inbox, Default::default())
        .await?;
    while let Ok(Some(answer)) = timeout(QUIET, answers.next()).await {
        if let Ok(worker) = serde_json::from_slice(&answer.payload) {
            workers.push(worker);
        }
    }
    workers.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(workers)
}

/// About how many slots the farm has, if its workers are like `sample`.
/// Each worker with a free slot has a pull waiting.
pub(super) async fn slots(connection: &FarmConnection, sample: &FarmWorkerStatus) -> Result<usize> {
    let Info {
        num_waiting,
        num_ack_pending,
        ..
    } = connection
        .jetstream
        .get_stream_no_info(JOBS)
        .await?
        .consumer_info(CONSUMER)
        .await?;
    Ok((num_waiting * sample.slots + num_ack_pending).max(sample.slots))
}
