//! A worker: it takes a job from the queue for each free slot, keeps its deadline moving, and stores its result.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{AckKind, Message};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::select;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::RUNTIME;
use super::connection::Connection;
use super::wire::{CONSUMER, JOBS, JobKey, JobReport, JobRequest, PING, RESULTS, ROLL_CALL, WorkerStatus};
use super::worker_cache::WorkerCache;
use crate::host::faults;
use crate::host::process::cancel::CancelToken;
use crate::host::secrets::redaction::plain;
use crate::model::fault::{Fault, FaultKind};
use crate::model::settings::Settings;

/// From this delivery on, a job has the worker to itself, so that one which kills workers takes no other with it.
const ALONE_FROM: i64 = 3;
/// A slot that could not run its job takes no other for this long, so that a broken worker leaves the queue to others.
const REST: Duration = Duration::from_secs(2);
const MAX_DELIVERIES: i64 = 5;
/// A pull is never dropped half way, which could swallow a job. So this is how long a drain may take to begin.
const PULL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(500);
const STORE_TRIES: usize = 20;
/// Every so many heartbeats, a worker sees that its job is still in the queue.
const BEATS_A_LOOK: u32 = 4;

pub struct WorkerConfig {
    pub name: String,
    pub slots: usize,
    /// A job goes to another worker when its own has been silent for this long.
    pub deadline: Duration,
    pub allowances: Settings,
    /// Cut to take no more jobs.
    pub drain: CancelToken,
    /// Cut to hand the running ones back.
    pub abort: CancelToken,
}

struct Worker {
    worker_cache: WorkerCache,
    deadline: Duration,
    drain: CancelToken,
    abort: CancelToken,
    running: AtomicUsize,
    finished: AtomicU64,
}

/// Works until it is drained, and returns how many jobs it finished. `ready` is called once it takes them.
pub fn serve(url: &str, orders: WorkerConfig, ready: impl FnOnce()) -> Result<u64> {
    let WorkerConfig { name, slots, deadline, allowances, drain, abort } = orders;
    RUNTIME.block_on(async {
        let worker_cache = WorkerCache {
            name,
            allowances,
            slots,
            connection: Connection::connect(url).await?,
            accounts: Default::default(),
        };
        let worker = Arc::new(Worker { worker_cache, deadline, drain, abort, running: 0.into(), finished: 0.into() });
        let consumer = worker.join().await?;
        worker.clone().answer_calls().await?;
        ready();
        worker.clone().take_jobs(consumer).await?;
        timeout(PULL, worker.worker_cache.connection.client.flush()).await.ok();
        worker.worker_cache.accounts.lock().clear();
        Ok(worker.finished.load(Relaxed))
    })
}

fn deliveries(message: &Message) -> i64 {
    message.info().map_or(1, |info| info.delivered)
}

impl Worker {
    async fn join(&self) -> Result<PullConsumer> {
        self.worker_cache.connection.provision().await?;
        let config = pull::Config {
            durable_name: Some(CONSUMER.to_owned()),
            ack_wait: self.deadline,
            max_ack_pending: -1,
            max_waiting: 1 << 16,
            ..Default::default()
        };
        Ok(self.worker_cache.connection.jetstream.create_consumer_on_stream(config, JOBS).await?)
    }

    async fn answer_calls(self: Arc<Self>) -> Result<()> {
        let client = self.worker_cache.connection.client.clone();
        let mut calls = stream::select(
            client.subscribe(ROLL_CALL).await?,
            client.queue_subscribe(PING, CONSUMER.to_owned()).await?,
        );
        client.flush().await?;
        tokio::spawn(async move {
            while let Some(call) = calls.next().await {
                let presence = WorkerStatus {
                    name: self.worker_cache.name.clone(),
                    version: env!("CARGO_PKG_VERSION").to_owned(),
                    slots: self.worker_cache.slots,
                    running: self.running.load(Relaxed),
                    finished: self.finished.load(Relaxed),
                    draining: self.drain.is_cancelled(),
                };
                if let Some((reply, payload)) = call.reply.zip(serde_json::to_vec(&presence).ok()) {
                    client.publish(reply, payload.into()).await.ok();
                }
            }
        });
        Ok(())
    }

    async fn take_jobs(self: Arc<Self>, mut consumer: PullConsumer) -> Result<()> {
        let (free, mut jobs) = (Arc::new(Semaphore::new(self.worker_cache.slots)), JoinSet::new());
        loop {
            let slot = select! {
                biased;
                () = self.drain.until_cancelled() => break,
                slot = free.clone().acquire_owned() => slot?,
            };
            while jobs.try_join_next().is_some() {}
            match pull_one(&consumer).await {
                Ok(None) => {}
                Ok(Some(message)) if self.drain.is_cancelled() => drop(message.ack_with(AckKind::Nak(None)).await),
                Ok(Some(message)) if deliveries(&message) >= ALONE_FROM => {
                    self.clone().attend(message, slot, self.worker_cache.slots - 1).await;
                }
                Ok(Some(message)) => drop(jobs.spawn(self.clone().attend(message, slot, 0))),
                Err(error) => {
                    // The server may have come back with nothing.
                    tracing::debug!("cannot take a job: {error:#}");
                    sleep(RETRY).await;
                    consumer = self.join().await.unwrap_or(consumer);
                }
            }
        }
        while jobs.join_next().await.is_some() {}
        Ok(())
    }

    /// It first waits for `others` more slots.
    async fn attend(self: Arc<Self>, message: Message, slot: OwnedSemaphorePermit, others: usize) {
        let (key, cancel_token) = (JobKey::of_job(&message.subject), CancelToken::default());
        let work = async {
            let others = slot.semaphore().clone().acquire_many_owned(others as u32).await;
            self.running.fetch_add(1, Relaxed);
            let outcome = self.clone().work_on(&message, &key, &cancel_token).await;
            self.running.fetch_sub(1, Relaxed);
            drop(others);
            if outcome.is_err() && !cancel_token.is_cancelled() {
                tokio::spawn(sleep(REST).map(|()| drop(slot)));
            } else {
                drop(slot);
            }
            let report = match outcome {
                Ok(report) => report,
                Err(_) if self.abort.is_cancelled() => return AckKind::Nak(None),
                Err(_) if cancel_token.is_cancelled() => None,
                Err(fault) => {
                    let why = match fault.kind {
                        FaultKind::Sandbox { why } => format!("jobs cannot be contained: {why}"),
                        _ => fault.message,
                    };
                    tracing::warn!("cannot run a job: {}", plain(&why));
                    Some(JobReport::Failed { worker: self.worker_cache.name.clone(), why })
                }
            };
            match report {
                Some(report) if !self.store(&key, &report).await => AckKind::Nak(None),
                _ => AckKind::Ack,
            }
        };
        let answer = select! {
            answer = work => answer,
            never = self.hold(&message, &key, &cancel_token) => match never {},
        };
        message.ack_with(answer).await.ok();
    }

    /// `None` if there is nothing to report. A submitter that still wants the job then sends it again.
    async fn work_on(
        self: Arc<Self>,
        message: &Message,
        key: &JobKey,
        cancel_token: &CancelToken,
    ) -> Result<Option<JobReport>, Fault> {
        let (connection, count) = (&self.worker_cache.connection, deliveries(message));
        if count > 1 && connection.look_up(RESULTS, &key.result()).await?.is_some() {
            return Ok(None);
        }
        if count > MAX_DELIVERIES {
            return Ok(Some(JobReport::GivenUp(format!(
                "{MAX_DELIVERIES} workers in turn died or fell silent while they had it"
            ))));
        }
        let (order, cancel_token): (JobRequest, _) = match connection.open(&message.payload).await {
            Err(error) if !error.is::<serde_json::Error>() => return Ok(None),
            opened => (opened?, cancel_token.clone()),
        };
        spawn_blocking(move || {
            faults::point("job");
            self.worker_cache.fill(&order, &cancel_token)
        })
        .await?
    }

    async fn store(&self, key: &JobKey, report: &JobReport) -> bool {
        for _ in 0..STORE_TRIES {
            match self.worker_cache.connection.publish(key.result(), report).await {
                Ok(()) => {
                    self.finished.fetch_add(1, Relaxed);
                    return true;
                }
                Err(error) => tracing::warn!("cannot store a result: {error:#}"),
            }
            if self.abort.is_cancelled() {
                break;
            }
            sleep(RETRY).await;
            self.worker_cache.connection.provision().await.ok();
        }
        false
    }

    /// Keeps the job ours, and stops it once it is gone from the queue: cancelled, or finished by another worker.
    async fn hold(&self, message: &Message, key: &JobKey, cancel_token: &CancelToken) -> std::convert::Infallible {
        let (connection, beat) = (&self.worker_cache.connection, (self.deadline / 4).min(Duration::from_secs(2)));
        let heartbeat = async {
            loop {
                sleep(beat).await;
                message.ack_with(AckKind::Progress).await.ok();
            }
        };
        let withdrawn = async {
            let mut notices =
                stream::iter(connection.client.subscribe(key.cancel()).await).flatten().chain(stream::pending());
            loop {
                timeout(beat * BEATS_A_LOOK, notices.next()).await.ok();
                if matches!(connection.look_up(JOBS, &key.job()).await, Ok(None)) {
                    break;
                }
            }
        };
        let stop = async {
            select! {
                () = withdrawn => cancel_token.cancel(),
                () = self.abort.until_cancelled() => cancel_token.cancel(),
            }
        };
        tokio::join!(heartbeat, stop).0
    }
}

async fn pull_one(consumer: &PullConsumer) -> Result<Option<Message>> {
    let mut batch = consumer.batch().max_messages(1).expires(PULL).messages().await?;
    // A pull for a consumer that is gone gets no answer at all.
    timeout(3 * PULL, batch.next()).await?.transpose().map_err(|error| anyhow!(error))
}
