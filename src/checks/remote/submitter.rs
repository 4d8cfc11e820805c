//! Sends jobs to the workers, and sees each through to one result. It trusts the server to remember nothing.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::Request;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::select;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::connection::FarmConnection;
use super::runtime::RUNTIME;
use super::source_server::SourcePackServer;
use super::status;
use super::wire::{
    BLOBS, Base64Bytes, FarmJobKey, FarmJobReport, FarmJobRequest, FarmSubmitterConfig, FarmWorkerStatus, JOBS, PING,
    RESULTS, TransferredFiles, source_of,
};
use crate::checks::job::spec::{CheckJob, CheckOutcome};
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::receipt::Receipt;

/// How long the first worker is waited for.
const FIRST_WAIT: Duration = Duration::from_secs(10);
/// How long a job waits out a server or workers that have gone.
const OUTAGE_WAIT: Duration = Duration::from_secs(60);
/// The seconds between looks at whether a job is still in the queue. The last interval repeats.
const POLL_SECONDS: [u64; 4] = [2, 3, 5, 10];
/// A job that workers cannot run stops the command once this many different workers have said so. On a smaller
/// farm, it does so once it has failed this often, and on every worker.
const MAX_FAILURES: usize = 3;
/// A job may leave the queue without a word this often.
const MAX_LOSSES: usize = 20;
/// A stop is not held up by a server that is away. The worker then finds the job gone from the queue, or finishes it.
const CANCEL_WAIT: Duration = Duration::from_millis(500);

/// The side of a farm that sends jobs, supplies their source, and waits for their results.
pub struct FarmSubmitter {
    connection: FarmConnection,
    config: FarmSubmitterConfig,
    pub capacity: usize,
    source_server: Arc<SourcePackServer>,
    source_task: AbortHandle,
    sent: AtomicU64,
    worker_seen: Mutex<Instant>,
}

impl Drop for FarmSubmitter {
    fn drop(&mut self) {
        self.source_task.abort();
    }
}

impl FarmSubmitter {
    pub fn connect(
        url: &str,
        repository: &Repository,
        config: FarmSubmitterConfig,
        cancel_token: &CancelToken,
    ) -> Result<FarmSubmitter, Fault> {
        let source_server = Arc::new(SourcePackServer::new(repository.clone(), config.project.clone()));
        let connect = async {
            let connection = FarmConnection::connect(url).await?;
            connection.provision().await?;
            let worker = first_worker(&connection).await?;
            let capacity = status::slots(&connection, &worker).await?;
            let source_requests = connection.client.subscribe(source_of(&config.submitter)).await?;
            let answer = {
                let connection = connection.clone();
                let source_server = source_server.clone();
                move |request| source_server.clone().answer(connection.clone(), request)
            };
            let source_task = tokio::spawn(source_requests.for_each(answer)).abort_handle();
            Ok(FarmSubmitter {
                connection,
                config,
                capacity,
                source_server,
                source_task,
                sent: AtomicU64::default(),
                worker_seen: Mutex::new(Instant::now()),
            })
        };
        until_cancelled(connect, cancel_token)
    }

    pub fn root(&self) -> &Path {
        &self.config.root
    }

    /// Leaves the log and the job's files where a run on this machine would have.
    pub fn run(
        &self,
        job: CheckJob,
        run_dir: &Path,
        log: &str,
        cancel_token: &CancelToken,
    ) -> Result<CheckOutcome, Fault> {
        let key = self.key_of(&job);
        self.source_server.offer(&job.revision);
        let files = job.files.as_deref().map(TransferredFiles::read).unwrap_or_default();
        let request = FarmJobRequest {
            config: self.config.clone(),
            job,
            files,
        };
        let report =
            until_cancelled(self.await_report(&key, &request), cancel_token).inspect_err(|_| self.cancel(&key))?;

        let (outcome, Base64Bytes(output)) = match report {
            FarmJobReport::Ran { had_services, .. } if !had_services && !self.config.services.is_empty() => {
                return Err(Fault::farm(
                    "A worker ran a job without its services. Upgrade it.".to_owned(),
                ));
            }
            FarmJobReport::ServiceFailed(cause) => return Err(Fault::service(cause)),
            FarmJobReport::Ran {
                outcome, log, files, ..
            } => {
                if let Some(folder) = &request.job.files {
                    files.write(folder)?;
                }
                (*outcome, log)
            }
            FarmJobReport::GivenUp(why) if request.job.ticket.is_some() => {
                let output = Base64Bytes(format!("The farm gave this job up: {why}.\n").into());
                (
                    Ok(Receipt {
                        stopped_because: Some(why),
                        ..Receipt::default()
                    }),
                    output,
                )
            }
            FarmJobReport::GivenUp(why) => return Err(Fault::farm(format!("A job was given up: {why}."))),
            FarmJobReport::Failed { worker, why } => {
                return Err(Fault::farm(format!("The worker {worker} cannot run a job: {why}")));
            }
        };
        let path = run_dir.join(log);
        std::fs::write(&path, output).with_context(|| format!("cannot write {}", path.display()))?;
        let log_sha256 = files::sha256(&path)?;
        let kept = |receipt| Receipt {
            log: log.to_owned(),
            log_sha256: log_sha256.clone(),
            ..receipt
        };
        Ok(outcome.map(kept).map_err(kept))
    }

    fn key_of(&self, job: &CheckJob) -> FarmJobKey {
        let name = match &job.ticket {
            Some(ticket) => ticket.name.clone(),
            None => format!(
                "{}-{}",
                self.config.started_micros,
                self.sent.fetch_add(1, Ordering::Relaxed)
            ),
        };
        FarmJobKey(format!("{}.{name}", self.config.submitter))
    }

    /// Sends the job, and sends it again whenever it is lost, until a worker reports on it.
    async fn await_report(&self, key: &FarmJobKey, request: &FarmJobRequest) -> Result<FarmJobReport> {
        let mut results = self.connection.client.subscribe(key.result()).await?;
        let mut may_be_sent = request.job.ticket.as_ref().is_some_and(|ticket| ticket.may_be_known);
        let mut last_healthy = Instant::now();
        let mut times_sent = 0;
        let mut failed_on = Vec::new();
        for look in 0.. {
            ensure!(
                times_sent <= failed_on.len() + MAX_LOSSES,
                "Workers dropped a job {MAX_LOSSES} times. They must be able to read the object store {BLOBS}, and to \
                 ask for the source at {}.",
                source_of("*")
            );
            let reconnected = self.connection.reconnected.notified();
            let trouble = match self.keep_queued(key, request, may_be_sent, &mut times_sent).await {
                Ok(Some(report)) => return Ok(report),
                Ok(None) if may_be_sent && !self.has_a_worker().await => Some(no_worker(&self.connection.url)),
                Ok(None) => None,
                Err(error) => {
                    self.connection.provision().await.ok();
                    Some(error.context(format!("The server at {} does not take jobs", self.connection.url)))
                }
            };
            match trouble {
                Some(trouble) if last_healthy.elapsed() > OUTAGE_WAIT => return Err(trouble),
                Some(_) => {}
                None => last_healthy = Instant::now(),
            }
            may_be_sent = true;
            select! {
                Some(result) = results.next() => if let Ok(report) = self.connection.read_message(&result.payload).await {
                    *self.worker_seen.lock() = Instant::now();
                    let FarmJobReport::Failed { worker, .. } = &report else { return Ok(report) };
                    failed_on.push(worker.clone());
                    if self.is_hopeless(&failed_on).await? {
                        return Ok(report);
                    }
                },
                () = reconnected => {}
                () = sleep(Duration::from_secs(POLL_SECONDS[look.min(POLL_SECONDS.len() - 1)])) => {}
            }
        }
        unreachable!("the looks never run out")
    }

    /// `failed_on` names the worker of each failure so far.
    async fn is_hopeless(&self, failed_on: &[String]) -> Result<bool> {
        let tried = BTreeSet::from_iter(failed_on);
        if tried.len() >= MAX_FAILURES {
            return Ok(true);
        }
        if failed_on.len() < MAX_FAILURES {
            return Ok(false);
        }
        let workers = status::list_workers(&self.connection).await?;
        Ok(workers.iter().all(|worker| tried.contains(&worker.name)))
    }

    /// Gives the job's result if that is stored. Otherwise the job is in the queue when this returns.
    async fn keep_queued(
        &self,
        key: &FarmJobKey,
        request: &FarmJobRequest,
        may_be_sent: bool,
        times_sent: &mut usize,
    ) -> Result<Option<FarmJobReport>> {
        // A worker stores the result before it takes the job off the queue, so in this order no job slips between.
        if may_be_sent {
            let is_queued = self.connection.look_up(JOBS, &key.job()).await?.is_some();
            if let Some(payload) = self.connection.look_up(RESULTS, &key.result()).await? {
                match self.connection.read_message(&payload).await {
                    // A worker's trouble may have been mended since.
                    Ok(FarmJobReport::Failed { .. } | FarmJobReport::ServiceFailed(_)) | Err(_) => {
                        self.connection.purge(RESULTS, key.result()).await?
                    }
                    Ok(report) => return Ok(Some(report)),
                }
            }
            if is_queued {
                return Ok(None);
            }
        }
        self.connection.publish(key.job(), request).await?;
        *times_sent += 1;
        Ok(None)
    }

    async fn has_a_worker(&self) -> bool {
        if self.worker_seen.lock().elapsed().as_secs() < POLL_SECONDS[0] {
            return true;
        }
        let has_answered = ping(&self.connection).await.is_ok();
        if has_answered {
            *self.worker_seen.lock() = Instant::now();
        }
        has_answered
    }

    /// The queue is what a worker goes by. The notice only makes it look at once.
    fn cancel(&self, key: &FarmJobKey) {
        let cancel = async {
            self.connection.purge(JOBS, key.job()).await?;
            self.connection.client.publish(key.cancel(), Default::default()).await?;
            self.connection.client.flush().await?;
            anyhow::Ok(())
        };
        RUNTIME.block_on(async { timeout(CANCEL_WAIT, cancel).await }).ok();
    }
}

fn until_cancelled<T>(work: impl Future<Output = Result<T>>, cancel_token: &CancelToken) -> Result<T, Fault> {
    RUNTIME.block_on(async {
        select! {
            biased;
            () = cancel_token.until_cancelled() => Err(Fault::other("It was interrupted.")),
            outcome = work => outcome.map_err(|error| Fault::farm(format!("{error:#}"))),
        }
    })
}

async fn ping(connection: &FarmConnection) -> Result<FarmWorkerStatus> {
    let answer = connection
        .client
        .send_request(PING, Request::new().timeout(Some(Duration::from_secs(2))))
        .await?;
    Ok(serde_json::from_slice(&answer.payload)?)
}

async fn first_worker(connection: &FarmConnection) -> Result<FarmWorkerStatus> {
    let started = Instant::now();
    loop {
        if let Ok(worker) = ping(connection).await {
            return Ok(worker);
        }
        ensure!(started.elapsed() < FIRST_WAIT, no_worker(&connection.url));
        sleep(Duration::from_millis(100)).await;
    }
}

fn no_worker(url: &str) -> anyhow::Error {
    anyhow!("No worker answers at {url}.\nStart one: autocode farm worker --farm {url}")
}
