//! Sends jobs to the workers, and sees each through to one result. It trusts the server to remember nothing.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::Request;
use futures_util::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::select;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::hub::Hub;
use super::stock::Stock;
use super::wire::{BLOBS, Bytes, Files, JOBS, Key, Order, PING, Presence, RESULTS, Report, Terms, source_of};
use super::{RUNTIME, census};
use crate::farm::Farm;
use crate::farm::job::{Job, Outcome};
use crate::host::leash::Leash;
use crate::host::{self, files};
use crate::run::budget::Bound;
use crate::run::ids::{digest, list};
use crate::run::pause::Pause;
use crate::run::receipt::Receipt;
use crate::source::dependencies::Dependencies;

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
    hub: Hub,
    terms: Terms,
    pub capacity: usize,
    stock: Arc<Stock>,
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
    /// The error may be a [`Pause`].
    pub(in crate::farm) fn connect(url: &str, farm: &Farm, leash: &Leash) -> Result<Submitter> {
        let terms = terms_of(farm)?;
        let stock = Arc::new(Stock::new(farm.repository.clone(), terms.project.clone()));
        let connect = async {
            let hub = Hub::connect(url).await?;
            hub.provision().await?;
            let capacity = census::slots(&hub, &first_worker(&hub).await?).await?;
            let wants = hub.client.subscribe(source_of(&terms.submitter)).await?;
            let (server, supplier) = (hub.clone(), stock.clone());
            let supplying = tokio::spawn(wants.for_each(move |want| supplier.clone().answer(server.clone(), want)));
            let (supplying, worker_seen) = (supplying.abort_handle(), Mutex::new(Instant::now()));
            Ok(Submitter { hub, terms, capacity, stock, supplying, sent: AtomicU64::default(), worker_seen })
        };
        until_cut(connect, leash)
    }

    pub fn root(&self) -> &Path {
        &self.terms.root
    }

    /// Leaves the log and the job's files where a run on this machine would have. The error may be a [`Pause`].
    pub fn run(&self, job: Job, run_dir: &Path, log: &str, leash: &Leash) -> Result<Outcome> {
        let own = || format!("{}-{}", self.terms.sitting, self.sent.fetch_add(1, Ordering::Relaxed));
        let key = Key(format!(
            "{}.{}",
            self.terms.submitter,
            job.ticket.as_ref().map_or_else(own, |ticket| ticket.name.clone())
        ));
        self.stock.offer(&job.revision);
        let files = job.files.as_deref().map(Files::read).unwrap_or_default();
        let order = Order { terms: self.terms.clone(), job, files };
        let report = until_cut(self.see_through(&key, &order), leash).inspect_err(|_| self.cancel(&key))?;

        let (outcome, Bytes(output)) = match report {
            Report::Ran { outcome, log, files } => {
                order.job.files.iter().try_for_each(|folder| files.write(folder))?;
                (*outcome, log)
            }
            Report::GivenUp(why) if order.job.ticket.is_some() => {
                let output = Bytes(format!("The farm gave this job up: {why}.\n").into());
                (Ok(Receipt { stopped_because: Some(why), ..Receipt::default() }), output)
            }
            Report::GivenUp(why) => return Err(Pause::Farm(format!("A job was given up: {why}.")).into()),
            Report::Failed { worker, why } => {
                return Err(Pause::Farm(format!("The worker {worker} cannot run a job: {why}")).into());
            }
        };
        let path = run_dir.join(log);
        std::fs::write(&path, output).with_context(|| format!("cannot write {}", path.display()))?;
        let log_sha256 = files::sha256(&path)?;
        let kept = |receipt| Receipt { log: log.to_owned(), log_sha256: log_sha256.clone(), ..receipt };
        Ok(outcome.map(kept).map_err(kept))
    }

    async fn see_through(&self, key: &Key, order: &Order) -> Result<Report> {
        let mut results = self.hub.client.subscribe(key.result()).await?;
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
            let reconnected = self.hub.reconnected.notified();
            let trouble = match self.keep_queued(key, order, may_be_there, &mut sendings).await {
                Ok(Some(report)) => return Ok(report),
                Ok(None) if may_be_there && !self.has_a_worker().await => Some(no_worker(&self.hub.url)),
                Ok(None) => None,
                Err(error) => {
                    self.hub.provision().await.ok();
                    Some(error.context(format!("The server at {} does not take jobs", self.hub.url)))
                }
            };
            match trouble {
                Some(trouble) if all_was_well.elapsed() > PATIENCE => return Err(trouble),
                Some(_) => {}
                None => all_was_well = Instant::now(),
            }
            may_be_there = true;
            select! {
                Some(result) = results.next() => if let Ok(report) = self.hub.open(&result.payload).await {
                    *self.worker_seen.lock() = Instant::now();
                    let Report::Failed { worker, .. } = &report else { return Ok(report) };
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
        Ok(census::roll_call(&self.hub).await?.iter().all(|worker| tried.contains(&worker.name)))
    }

    /// Its result if that is stored. Otherwise it is in the queue when this returns.
    async fn keep_queued(
        &self,
        key: &Key,
        order: &Order,
        may_be_there: bool,
        sendings: &mut usize,
    ) -> Result<Option<Report>> {
        // A worker stores the result before it takes the job off the queue, so in this order no job slips between.
        if may_be_there {
            let is_queued = self.hub.look_up(JOBS, &key.job()).await?.is_some();
            if let Some(payload) = self.hub.look_up(RESULTS, &key.result()).await? {
                match self.hub.open(&payload).await {
                    // A worker's trouble may have been mended since.
                    Ok(Report::Failed { .. }) | Err(_) => self.hub.purge(RESULTS, key.result()).await?,
                    Ok(report) => return Ok(Some(report)),
                }
            }
            if is_queued {
                return Ok(None);
            }
        }
        self.hub.publish(key.job(), order).await?;
        *sendings += 1;
        Ok(None)
    }

    async fn has_a_worker(&self) -> bool {
        let seen = || self.worker_seen.lock();
        if seen().elapsed().as_secs() < LOOKS[0] {
            return true;
        }
        ping(&self.hub).await.map(|_| *seen() = Instant::now()).is_ok()
    }

    /// The queue is what a worker goes by. The notice only makes it look at once.
    fn cancel(&self, key: &Key) {
        let cancel = async {
            self.hub.purge(JOBS, key.job()).await?;
            self.hub.client.publish(key.cancel(), Default::default()).await?;
            anyhow::Ok(self.hub.client.flush().await?)
        };
        RUNTIME.block_on(async { timeout(CANCEL_WAIT, cancel).await }).ok();
    }
}

fn until_cut<T>(work: impl Future<Output = Result<T>>, leash: &Leash) -> Result<T> {
    RUNTIME.block_on(async {
        select! {
            biased;
            () = leash.until_cut() => bail!("It was interrupted."),
            outcome = work => outcome.map_err(|error| Pause::Farm(format!("{error:#}")).into()),
        }
    })
}

fn terms_of(farm: &Farm) -> Result<Terms> {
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
    Ok(Terms {
        submitter: digest(&(host::name(), farm.run_dir.as_os_str()), 16),
        sitting: Timestamp::now().as_microsecond(),
        project: digest(&(host::name(), &farm.home), 16),
        setup_command: setup_command.map(|command| farm.redirect(&command, &root)),
        root,
        package: settings.package.clone(),
        setup_seconds: settings.limit(Bound::CheckSeconds).unwrap_or(0.),
        processes: settings.max_check_processes,
        secrets: farm.secrets()?,
    })
}

async fn ping(hub: &Hub) -> Result<Presence> {
    let answer = hub.client.send_request(PING, Request::new().timeout(Some(Duration::from_secs(2)))).await?;
    Ok(serde_json::from_slice(&answer.payload)?)
}

async fn first_worker(hub: &Hub) -> Result<Presence> {
    let started = Instant::now();
    loop {
        if let Ok(worker) = ping(hub).await {
            return Ok(worker);
        }
        ensure!(started.elapsed() < FIRST_WAIT, no_worker(&hub.url));
        sleep(Duration::from_millis(100)).await;
    }
}

fn no_worker(url: &str) -> anyhow::Error {
    anyhow!("No worker answers at {url}.\nStart one: autocode farm worker --farm {url}")
}
