//! Who is at work on a farm, and how much waits.

use std::time::Duration;

use anyhow::Result;
use async_nats::jetstream::consumer::Info;
use futures_util::StreamExt;
use serde::Serialize;
use tokio::time::timeout;

use super::RUNTIME;
use super::hub::Hub;
pub use super::wire::Presence;
use super::wire::{CONSUMER, JOBS, ROLL_CALL};

/// The roll call ends when nobody more has answered for this long.
const QUIET: Duration = Duration::from_millis(400);

#[derive(Serialize)]
pub struct Census {
    pub farm: String,
    pub server_version: String,
    pub queued: u64,
    pub running: u64,
    pub workers: Vec<Presence>,
}

pub fn take(url: &str) -> Result<Census> {
    RUNTIME.block_on(async {
        let hub = Hub::connect(url).await?;
        hub.provision().await?;
        let workers = roll_call(&hub).await?;
        let stored = hub.jetstream.get_stream(JOBS).await?.cached_info().state.messages;
        let running = workers.iter().map(|worker| worker.running as u64).sum();
        let server_version = hub.client.server_info().version;
        Ok(Census { farm: hub.url, server_version, queued: stored.saturating_sub(running), running, workers })
    })
}

pub(super) async fn roll_call(hub: &Hub) -> Result<Vec<Presence>> {
    let inbox = hub.client.new_inbox();
    let (mut answers, mut workers) = (hub.client.subscribe(inbox.clone()).await?, Vec::<Presence>::new());
    hub.client.publish_with_reply(ROLL_CALL, inbox, Default::default()).await?;
    while let Ok(Some(answer)) = timeout(QUIET, answers.next()).await {
        workers.extend(serde_json::from_slice(&answer.payload));
    }
    workers.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(workers)
}

/// About how many slots the farm has, if its workers are like this one. Each that has one free has a pull waiting.
pub(super) async fn slots(hub: &Hub, like: &Presence) -> Result<usize> {
    let Info { num_waiting, num_ack_pending, .. } =
        hub.jetstream.get_stream_no_info(JOBS).await?.consumer_info(CONSUMER).await?;
    Ok((num_waiting * like.slots + num_ack_pending).max(like.slots))
}
