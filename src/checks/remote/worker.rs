//! A worker: it takes a job from the queue for each free slot, keeps its deadline moving, and stores its result.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{AckKind, Message};
use futures_util::{StreamExt, stream};
use tokio::select;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::connection::{FarmConnection, FarmMessageError};
use super::runtime::RUNTIME;
use super::wire::{
    CONSUMER, FarmJobKey, FarmJobReport, FarmJobRequest, FarmWorkerStatus, JOBS, PING, RESULTS, ROLL_CALL,
};
use super::worker_cache::FarmWorkerCache;
use crate::host::faults;
use crate::host::process::cancel::CancelToken;
use crate::host::secrets::redaction::plain;
use crate::model::fault::{Fault, FaultKind};
use crate::model::settings::Settings;

/// From this delivery on, a job has the worker to itself, so that one which kills workers takes no other with it.
const ALONE_FROM: i64 = 3;
/// A slot that could not run its job takes no other for this long, so that a broken worker leaves the queue to others.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(2);
const MAX_DELIVERIES: i64 = 5;
/// A pull is never dropped half way, which could swallow a job. So this is how long a drain may take to begin.
const PULL_WAIT: Duration = Duration::from_secs(1);
const RETRY_WAIT: Duration = Duration::from_millis(500);
const STORE_TRIES: usize = 20;
/// Every so many heartbeats, a worker sees that its job is still in the queue.
const HEARTBEATS_PER_POLL: u32 = 4;

/// How a worker is set up, and the tokens that stop it.
pub struct FarmWorkerConfig {
    pub name: String,
    pub slots: usize,
    /// A job goes to another worker when its own has been silent for this long.
    pub deadline: Duration,
    pub allowances: Settings,
    /// Once this is cancelled, the worker takes no more jobs.
    pub drain: CancelToken,
    /// Once this is cancelled, the worker hands its running jobs back.
    pub abort: CancelToken,
}

struct FarmWorker {
    worker_cache: FarmWorkerCache,
    deadline: Duration,
    drain: CancelToken,
    abort: CancelToken,
    running: AtomicUsize,
    finished: AtomicU64,
}

/// Works until it is drained, and returns how many jobs it finished. `ready` is called once it takes them.
pub fn serve(url: &str, config: FarmWorkerConfig, ready: impl FnOnce()) -> Result<u64> {
    let FarmWorkerConfig {
        name,
        slots,
        deadline,
        allowances,
        drain,
        abort,
    } = config;
    RUNTIME.block_on(async {
        let worker_cache = FarmWorkerCache {
            name,
            allowances,
            slots,
            connection: FarmConnection::connect(url).await?,
            submitters: Default::default(),
        };
        let worker = Arc::new(FarmWorker {
            worker_cache,
            deadline,
            drain,
            abort,
            running: 0.into(),
            finished: 0.into(),
        });
        let consumer = worker.join_queue().await?;
        worker.clone().answer_pings().await?;
        ready();
        worker.clone().take_jobs(consumer).await?;
        timeout(PULL_WAIT, worker.worker_cache.connection.client.flush())
            .await
            .ok();
        worker.worker_cache.submitters.lock().clear();
        Ok(worker.finished.load(Relaxed))
    })
}

fn deliveries(message: &Message) -> i64 {
    message.info().map_or(1, |info| info.delivered)
}

impl FarmWorker {
    async fn join_queue(&self) -> Result<PullConsumer> {
        self.worker_cache.connection.provision().await?;
        let config = pull::Config {
            durable_name: Some(CONSUMER.to_owned()),
            ack_wait: self.deadline,
            max_ack_pending: -1,
            max_waiting: 1 << 16,
            ..Default::default()
        };
        Ok(self
            .worker_cache
            .connection
            .jetstream
            .create_consumer_on_stream(config, JOBS)
            .await?)
    }

    async fn answer_pings(self: Arc<Self>) -> Result<()> {
        let client = self.worker_cache.connection.client.clone();
        let mut calls = stream::select(
            client.subscribe(ROLL_CALL).await?,
            client.queue_subscribe(PING, CONSUMER.to_owned()).await?,
        );
        client.flush().await?;
        tokio::spawn(async move {
            while let Some(call) = calls.next().await {
                let status = FarmWorkerStatus {
                    name: self.worker_cache.name.clone(),
                    version: env!("CARGO_PKG_VERSION").to_owned(),
                    slots: self.worker_cache.slots,
                    running: self.running.load(Relaxed),
                    finished: self.finished.load(Relaxed),
                    draining: self.drain.is_cancelled(),
                };
                if let Some(reply) = call.reply
                    && let Ok(payload) = serde_json::to_vec(&status)
                {
                    client.publish(reply, payload.into()).await.ok();
                }
            }
        });
        Ok(())
    }

    async fn take_jobs(self: Arc<Self>, mut consumer: PullConsumer) -> Result<()> {
        let free_slots = Arc::new(Semaphore::new(self.worker_cache.slots));
        let mut jobs = JoinSet::new();
        loop {
            let slot = select! {
                biased;
                () = self.drain.until_cancelled() => break,
                slot = free_slots.clone().acquire_owned() => slot?,
            };
            while jobs.try_join_next().is_some() {}
            match pull_one(&consumer).await {
                Ok(None) => {}
                Ok(Some(message)) if self.drain.is_cancelled() => {
                    message.ack_with(AckKind::Nak(None)).await.ok();
                }
                Ok(Some(message)) if deliveries(&message) >= ALONE_FROM => {
                    self.clone()
                        .handle_job(message, slot, self.worker_cache.slots - 1)
                        .await;
                }
                Ok(Some(message)) => {
                    jobs.spawn(self.clone().handle_job(message, slot, 0));
                }
                Err(error) => {
                    // The server may have come back with nothing.
                    tracing::debug!("cannot take a job: {error:#}");
                    sleep(RETRY_WAIT).await;
                    consumer = self.join_queue().await.unwrap_or(consumer);
                }
            }
        }
        while jobs.join_next().await.is_some() {}
        Ok(())
    }

    /// Runs a job and acknowledges its message. It first waits for `extra_slots` more slots.
    async fn handle_job(self: Arc<Self>, message: Message, slot: OwnedSemaphorePermit, extra_slots: usize) {
        let key = FarmJobKey::of_job(&message.subject);
        let cancel_token = CancelToken::default();
        let work = async {
            let extra_permits = slot.semaphore().clone().acquire_many_owned(extra_slots as u32).await;
            self.running.fetch_add(1, Relaxed);
            let outcome = self.clone().work_on(&message, &key, &cancel_token).await;
            self.running.fetch_sub(1, Relaxed);
            drop(extra_permits);
            if outcome.is_err() && !cancel_token.is_cancelled() {
                let rest = sleep(REST_AFTER_FAILURE);
                tokio::spawn(async move {
                    rest.await;
                    drop(slot);
                });
            } else {
                drop(slot);
            }
            self.report(&key, outcome, &cancel_token).await
        };
        let answer = select! {
            answer = work => answer,
            never = self.keep_claim(&message, &key, &cancel_token) => match never {},
        };
        message.ack_with(answer).await.ok();
    }

    /// Stores what came of a job, and says whether the job leaves the queue or goes back to it.
    async fn report(
        &self,
        key: &FarmJobKey,
        outcome: Result<Option<FarmJobReport>, Fault>,
        cancel_token: &CancelToken,
    ) -> AckKind {
        let report = match outcome {
            Ok(Some(report)) => report,
            Ok(None) => return AckKind::Ack,
            Err(_) if self.abort.is_cancelled() => return AckKind::Nak(None),
            Err(_) if cancel_token.is_cancelled() => return AckKind::Ack,
            Err(fault) => {
                let why = match fault.kind {
                    FaultKind::Sandbox { why } => format!("jobs cannot be contained: {why}"),
                    _ => fault.message,
                };
                tracing::warn!("cannot run a job: {}", plain(&why));
                FarmJobReport::Failed {
                    worker: self.worker_cache.name.clone(),
                    why,
                }
            }
        };
        if self.store(key, &report).await {
            AckKind::Ack
        } else {
            AckKind::Nak(None)
        }
    }

    /// `None` if there is nothing to report. A submitter that still wants the job then sends it again.
    async fn work_on(
        self: Arc<Self>,
        message: &Message,
        key: &FarmJobKey,
        cancel_token: &CancelToken,
    ) -> Result<Option<FarmJobReport>, Fault> {
        let connection = &self.worker_cache.connection;
        let count = deliveries(message);
        if count > 1 && connection.look_up(RESULTS, &key.result()).await?.is_some() {
            return Ok(None);
        }
        if count > MAX_DELIVERIES {
            return Ok(Some(FarmJobReport::GivenUp(format!(
                "{MAX_DELIVERIES} workers in turn died or fell silent while they had it"
            ))));
        }
        let request: FarmJobRequest = match connection.read_message(&message.payload).await {
            Ok(request) => request,
            Err(FarmMessageError::Undecodable(error)) => return Err(error.into()),
            Err(FarmMessageError::Unavailable(_)) => return Ok(None),
        };
        let cancel_token = cancel_token.clone();
        spawn_blocking(move || {
            faults::point("job");
            self.worker_cache.run_job(&request, &cancel_token)
        })
        .await?
    }

    async fn store(&self, key: &FarmJobKey, report: &FarmJobReport) -> bool {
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
            sleep(RETRY_WAIT).await;
            self.worker_cache.connection.provision().await.ok();
        }
        false
    }

    /// Keeps the job ours, and stops it once it is gone from the queue: cancelled, or finished by another worker.
    async fn keep_claim(
        &self,
        message: &Message,
        key: &FarmJobKey,
        cancel_token: &CancelToken,
    ) -> std::convert::Infallible {
        let connection = &self.worker_cache.connection;
        let interval = (self.deadline / 4).min(Duration::from_secs(2));
        let heartbeat = async {
            loop {
                sleep(interval).await;
                message.ack_with(AckKind::Progress).await.ok();
            }
        };
        let withdrawn = async {
            // If the subscription fails or ends, the regular look at the queue still finds the job gone.
            let subscription = connection.client.subscribe(key.cancel()).await;
            let mut notices = stream::iter(subscription).flatten().chain(stream::pending());
            loop {
                timeout(interval * HEARTBEATS_PER_POLL, notices.next()).await.ok();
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
    let mut batch = consumer.batch().max_messages(1).expires(PULL_WAIT).messages().await?;
    // A pull for a consumer that is gone gets no answer at all.
    let pulled = timeout(3 * PULL_WAIT, batch.next()).await?;
    pulled.transpose().map_err(|error| anyhow!(error))
}
