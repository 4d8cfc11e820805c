//! Sends jobs to the workers, and sees each through to one result. It trusts the server to remember nothing.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::Request;
use futures_util::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::select;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::source_server::SourceServer;
use super::wire::{
    BLOBS, JOBS, JobKey, JobReport, JobRequest, PING, RESULTS, SubmitterConfig, WireBytes, WireFiles, WorkerStatus,
    source_of,
};
use super::{RUNTIME, status};
use crate::checks::CheckRunner;
use crate::checks::job::{CheckJob, CheckOutcome};
use crate::git::dependencies::Dependencies;
use crate::host;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::ids::{digest, list};
use crate::model::limits::LimitKind;
use crate::model::receipt::Receipt;

/// How long the first worker is waited for.
const FIRST_WAIT: Duration = Duration::from_secs(10);
/// How long a job waits out a server or workers that have gone.
const PATIENCE: Duration = Duration::from_secs(60);
/// The seconds between looks at whether a job is still there. The last goes on.
const LOOKS: [u64; 4] = [2, 3, 5, 10];
/// A job that workers cannot run stops the command once this many have said so, or all that there are, this often in all.
const MAX_FAILURES: usize = 3;
/// A job may leave the queue without a word this often.
const MAX_LOSSES: usize = 20;
/// A stop is not held up by a server that is away. The worker then finds the job gone from the queue, or finishes it.
const CANCEL_WAIT: Duration = Duration::from_millis(500);

pub struct Submitter {
    connection: Connection,
    terms: SubmitterConfig,
    pub capacity: usize,
    source_server: Arc<SourceServer>,
    supplying: AbortHandle,
    sent: AtomicU64,
    worker_seen: Mutex<Instant>,
}

impl Drop for Submitter {
    fn drop(&mut self) {
        self.supplying.abort();
    }
}

impl Submitter {
    pub(in crate::checks) fn connect(
        url: &str,
        farm: &CheckRunner,
        cancel_token: &CancelToken,
    ) -> Result<Submitter, Fault> {
        let terms = terms_of(farm)?;
        let source_server = Arc::new(SourceServer::new(farm.repository.clone(), terms.project.clone()));
        let connect = async {
            let connection = Connection::connect(url).await?;
            connection.provision().await?;
            let capacity = status::slots(&connection, &first_worker(&connection).await?).await?;
            let wants = connection.client.subscribe(source_of(&terms.submitter)).await?;
            let (server, supplier) = (connection.clone(), source_server.clone());
            let supplying = tokio::spawn(wants.for_each(move |want| supplier.clone().answer(server.clone(), want)));
            let (supplying, worker_seen) = (supplying.abort_handle(), Mutex::new(Instant::now()));
            Ok(Submitter {
                connection,
                terms,
                capacity,
                source_server,
                supplying,
                sent: AtomicU64::default(),
                worker_seen,
            })
        };
        until_cancelled(connect, cancel_token)
    }

    pub fn root(&self) -> &Path {
        &self.terms.root
    }

    /// Leaves the log and the job's files where a run on this machine would have.
    pub fn run(
        &self,
        job: CheckJob,
        run_dir: &Path,
        log: &str,
        cancel_token: &CancelToken,
    ) -> Result<CheckOutcome, Fault> {
        let own = || format!("{}-{}", self.terms.sitting, self.sent.fetch_add(1, Ordering::Relaxed));
        let key = JobKey(format!(
            "{}.{}",
            self.terms.submitter,
            job.ticket.as_ref().map_or_else(own, |ticket| ticket.name.clone())
        ));
        self.source_server.offer(&job.revision);
        let files = job.files.as_deref().map(WireFiles::read).unwrap_or_default();
        let order = JobRequest { terms: self.terms.clone(), job, files };
        let report =
            until_cancelled(self.see_through(&key, &order), cancel_token).inspect_err(|_| self.cancel(&key))?;

        let (outcome, WireBytes(output)) = match report {
            JobReport::Ran { outcome, log, files } => {
                order.job.files.iter().try_for_each(|folder| files.write(folder))?;
                (*outcome, log)
            }
            JobReport::GivenUp(why) if order.job.ticket.is_some() => {
                let output = WireBytes(format!("The farm gave this job up: {why}.\n").into());
                (Ok(Receipt { stopped_because: Some(why), ..Receipt::default() }), output)
            }
            JobReport::GivenUp(why) => return Err(Fault::farm(format!("A job was given up: {why}."))),
            JobReport::Failed { worker, why } => {
                return Err(Fault::farm(format!("The worker {worker} cannot run a job: {why}")));
            }
        };
        let path = run_dir.join(log);
        std::fs::write(&path, output).with_context(|| format!("cannot write {}", path.display()))?;
        let log_sha256 = files::sha256(&path)?;
        let kept = |receipt| Receipt { log: log.to_owned(), log_sha256: log_sha256.clone(), ..receipt };
        Ok(outcome.map(kept).map_err(kept))
    }

    async fn see_through(&self, key: &JobKey, order: &JobRequest) -> Result<JobReport> {
        let mut results = self.connection.client.subscribe(key.result()).await?;
        let (mut may_be_there, mut all_was_well) =
            (order.job.ticket.as_ref().is_some_and(|ticket| ticket.may_be_known), Instant::now());
        let (mut sendings, mut failed_on) = (0, Vec::new());
        for look in 0.. {
            ensure!(
                sendings <= failed_on.len() + MAX_LOSSES,
                "Workers dropped a job {MAX_LOSSES} times. They must be able to read the object store {BLOBS}, and to \
                 ask for the source at {}.",
                source_of("*")
            );
            let reconnected = self.connection.reconnected.notified();
            let trouble = match self.keep_queued(key, order, may_be_there, &mut sendings).await {
                Ok(Some(report)) => return Ok(report),
                Ok(None) if may_be_there && !self.has_a_worker().await => Some(no_worker(&self.connection.url)),
                Ok(None) => None,
                Err(error) => {
                    self.connection.provision().await.ok();
                    Some(error.context(format!("The server at {} does not take jobs", self.connection.url)))
                }
            };
            match trouble {
                Some(trouble) if all_was_well.elapsed() > PATIENCE => return Err(trouble),
                Some(_) => {}
                None => all_was_well = Instant::now(),
            }
            may_be_there = true;
            select! {
                Some(result) = results.next() => if let Ok(report) = self.connection.open(&result.payload).await {
                    *self.worker_seen.lock() = Instant::now();
                    let JobReport::Failed { worker, .. } = &report else { return Ok(report) };
                    failed_on.push(worker.clone());
                    if self.is_hopeless(&failed_on).await? {
                        return Ok(report);
                    }
                },
                () = reconnected => {}
                () = sleep(Duration::from_secs(LOOKS[look.min(LOOKS.len() - 1)])) => {}
            }
        }
        unreachable!("the looks never run out")
    }

    async fn is_hopeless(&self, failed_on: &[String]) -> Result<bool> {
        let tried = BTreeSet::from_iter(failed_on);
        if failed_on.len() < MAX_FAILURES || tried.len() >= MAX_FAILURES {
            return Ok(tried.len() >= MAX_FAILURES);
        }
        Ok(status::roll_call(&self.connection).await?.iter().all(|worker| tried.contains(&worker.name)))
    }

    /// Its result if that is stored. Otherwise it is in the queue when this returns.
    async fn keep_queued(
        &self,
        key: &JobKey,
        order: &JobRequest,
        may_be_there: bool,
        sendings: &mut usize,
    ) -> Result<Option<JobReport>> {
        // A worker stores the result before it takes the job off the queue, so in this order no job slips between.
        if may_be_there {
            let is_queued = self.connection.look_up(JOBS, &key.job()).await?.is_some();
            if let Some(payload) = self.connection.look_up(RESULTS, &key.result()).await? {
                match self.connection.open(&payload).await {
                    // A worker's trouble may have been mended since.
                    Ok(JobReport::Failed { .. }) | Err(_) => self.connection.purge(RESULTS, key.result()).await?,
                    Ok(report) => return Ok(Some(report)),
                }
            }
            if is_queued {
                return Ok(None);
            }
        }
        self.connection.publish(key.job(), order).await?;
        *sendings += 1;
        Ok(None)
    }

    async fn has_a_worker(&self) -> bool {
        let seen = || self.worker_seen.lock();
        if seen().elapsed().as_secs() < LOOKS[0] {
            return true;
        }
        ping(&self.connection).await.map(|_| *seen() = Instant::now()).is_ok()
    }

    /// The queue is what a worker goes by. The notice only makes it look at once.
    fn cancel(&self, key: &JobKey) {
        let cancel = async {
            self.connection.purge(JOBS, key.job()).await?;
            self.connection.client.publish(key.cancel(), Default::default()).await?;
            anyhow::Ok(self.connection.client.flush().await?)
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

fn terms_of(farm: &CheckRunner) -> Result<SubmitterConfig> {
    let (settings, repository) = (&farm.settings, &farm.repository);
    let setup_command = settings.setup_command.clone().filter(|command| !command.trim().is_empty());
    if setup_command.is_none() {
        let own = Dependencies::of_checkout(repository, farm.workspace.place(), &settings.allow_read)?.entries;
        if !own.is_empty() {
            let names = list(own.iter().take(3).map(|path| path.display()));
            tracing::warn!("Workers do not get your ignored files ({names}). Give a --setup-command that makes them.");
        }
    }
    let name = repository.root.file_name().unwrap_or_default().to_string_lossy();
    let root = Path::new("/run/autocode/project").join(&*name);
    Ok(SubmitterConfig {
        submitter: digest(&(host::name(), farm.run_dir.as_os_str()), 16),
        sitting: Timestamp::now().as_microsecond(),
        project: digest(&(host::name(), &farm.home), 16),
        setup_command: setup_command.map(|command| farm.redirect(&command, &root)),
        root,
        package: settings.package.clone(),
        setup_seconds: settings.limit(LimitKind::CheckSeconds).unwrap_or(0.),
        processes: settings.max_check_processes,
        secrets: farm.secrets()?,
    })
}

async fn ping(connection: &Connection) -> Result<WorkerStatus> {
    let answer = connection.client.send_request(PING, Request::new().timeout(Some(Duration::from_secs(2)))).await?;
    Ok(serde_json::from_slice(&answer.payload)?)
}

async fn first_worker(connection: &Connection) -> Result<WorkerStatus> {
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
