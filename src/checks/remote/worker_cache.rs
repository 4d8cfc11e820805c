//! A worker's own copy of each project: it fetches what an order lacks, and runs the job in a local farm.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::Request;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::RUNTIME;
use super::connection::Connection;
use super::wire::{
    JobReport, JobRequest, SourceReply, SourceRequest, SubmitterConfig, WireBytes, WireFiles, source_of,
};
use crate::checks::CheckRunner;
use crate::git::repository::{self, Repository};
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::process::cancel::CancelToken;
use crate::model::check_config::CheckConfig;
use crate::model::fault::Fault;
use crate::model::ids::{CommitId, Revision, TreeId, digest};
use crate::model::limits::LimitKind;
use crate::model::receipt::Receipt;
use crate::model::settings::Settings;

/// A project or a set-up that has not been used for this long is removed.
const KEPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A submitter is told of this many of the latest commits.
const TOLD: usize = 8;
/// A pack that takes longer to make is ready when the job comes round again.
const SUPPLY_WAIT: Duration = Duration::from_secs(20);
/// No project's own home has an underscore in its name, so none is taken for a worker's and removed.
const HOME: &str = "worker_";

pub struct WorkerCache {
    pub name: String,
    /// What the worker's operator allows. No order widens it.
    pub allowances: Settings,
    pub slots: usize,
    pub connection: Connection,
    pub accounts: Mutex<Vec<Arc<SubmitterChecks>>>,
}

/// The farm for one submitter's jobs.
pub struct SubmitterChecks {
    terms: String,
    check_runner: CheckRunner,
    /// The revisions that are known to be here.
    stocked: Mutex<BTreeSet<(CommitId, TreeId)>>,
    _logs: TempDir,
}

impl WorkerCache {
    /// `None` if its submitter is not there to supply the source. It sends the job again when it is.
    pub fn fill(&self, order: &JobRequest, cancel_token: &CancelToken) -> Result<Option<JobReport>, Fault> {
        let JobRequest { terms, job, files } = order;
        let account = self.account(terms, &job.revision)?;
        let check_runner = &account.check_runner;
        if !self.source_server(&account, terms, &job.revision)? {
            return Ok(None);
        }
        let folder = job.files.as_ref().map(|_| tempfile::tempdir_in(&check_runner.run_dir)).transpose()?;
        let folder = folder.as_ref().map(TempDir::path);
        folder.iter().try_for_each(|folder| files.write(folder))?;
        let log = tempfile::NamedTempFile::new_in(&check_runner.run_dir)?.into_temp_path();
        let mut slot = check_runner.slots.lease(&job.revision, job.build.as_ref(), cancel_token)?;
        let outcome = check_runner.run_in(&mut slot, job, folder, &log.to_string_lossy(), cancel_token)?;
        cancel_token.ensure_not_cancelled()?;
        let (Ok(receipt) | Err(receipt)) = &outcome;
        let (log, files) = (WireBytes(fs::read(check_runner.run_dir.join(&receipt.log))?), folder.map(WireFiles::read));
        let signed = |receipt| Receipt { worker: Some(self.name.clone()), ..receipt };
        Ok(Some(JobReport::Ran {
            outcome: outcome.map(signed).map_err(signed).into(),
            log,
            files: files.unwrap_or_default(),
        }))
    }

    fn account(&self, terms: &SubmitterConfig, revision: &Revision) -> Result<Arc<SubmitterChecks>> {
        let (mut accounts, wanted) = (self.accounts.lock(), digest(terms, 16));
        if let Some(known) = accounts.iter().find(|account| account.terms == wanted) {
            return Ok(known.clone());
        }
        // Their slots then serve the new one.
        accounts.retain(|account| Arc::strong_count(account) > 1);
        let home = home_of(terms)?;
        let _turn = Lock::wait(&turn_in(&home))?;
        let repository = Repository::receiver(&home.join("repository"), &revision.commit, terms.root.clone())?;
        let mut settings = Settings {
            package: terms.package.clone(),
            setup_command: terms.setup_command.clone(),
            max_check_processes: terms.processes,
            ..self.allowances.clone()
        };
        settings.limits.insert(LimitKind::CheckSeconds, terms.setup_seconds);
        let logs = tempfile::tempdir_in(home.join("logs"))?;
        let config = CheckConfig::scratch("worker".into(), home.to_string_lossy().into(), revision.clone(), settings);
        let mut check_runner = CheckRunner::new(&repository, logs.path(), config);
        check_runner.given_secrets = Some(terms.secrets.clone());
        check_runner.resize(self.slots);
        if accounts.iter().all(|other| other.check_runner.home != home) {
            [check_runner.workspace.depots(), home.join("logs")].iter().for_each(|folder| remove_unused(folder, ""));
        }
        let account = Arc::new(SubmitterChecks { terms: wanted, check_runner, stocked: Mutex::default(), _logs: logs });
        accounts.push(account.clone());
        Ok(account)
    }

    /// False if a commit is missing, and there is nobody to ask for it.
    fn source_server(&self, account: &SubmitterChecks, terms: &SubmitterConfig, revision: &Revision) -> Result<bool> {
        let (Revision { commit, tree, submodules }, repository) = (revision, &account.check_runner.repository);
        let stocked = || account.stocked.lock();
        if submodules.is_empty() && stocked().contains(&(commit.clone(), tree.clone())) {
            return Ok(true);
        }
        let _turn = Lock::wait(&turn_in(&account.check_runner.home))?;
        submodules.keys().try_for_each(|path| repository.stand_in_at(path))?;
        for commit in submodules.values().chain([commit]) {
            let held = repository.received();
            if !held.contains(commit) {
                let want =
                    SourceRequest { commit: commit.clone(), held: held[held.len().saturating_sub(TOLD)..].into() };
                let Some(pack) = RUNTIME.block_on(self.fetch(terms, &want, &account.check_runner.run_dir))? else {
                    return Ok(false);
                };
                repository.receive(commit, pack)?;
            }
        }
        let found = repository.trees_of(std::slice::from_ref(commit))?;
        ensure!(found.first() == Some(tree), "the commit {commit} does not have the tree {tree}");
        stocked().insert((commit.clone(), tree.clone()));
        Ok(true)
    }

    async fn fetch(&self, terms: &SubmitterConfig, want: &SourceRequest, folder: &Path) -> Result<Option<File>> {
        let request = Request::new().payload(serde_json::to_vec(want)?.into()).timeout(Some(SUPPLY_WAIT));
        let Ok(answer) = self.connection.client.send_request(source_of(&terms.submitter), request).await else {
            return Ok(None);
        };
        let supply: SourceReply = serde_json::from_slice(&answer.payload)?;
        let Some(name) = supply.map_err(|error| anyhow!("the submitter cannot supply {}: {error}", want.commit))?
        else {
            return Ok(None);
        };
        let mut pack = tokio::fs::File::from_std(tempfile::tempfile_in(folder)?);
        if let Err(error) = self.connection.download(&name, &mut pack).await {
            // It may have lost chunks, and is made again once it is gone.
            self.connection.blobs().await?.delete(&name).await.ok();
            return Err(error).context("cannot download a pack");
        }
        let mut pack = pack.into_std().await;
        Ok(Some(pack.rewind().map(|()| pack)?))
    }
}

fn home_of(terms: &SubmitterConfig) -> Result<PathBuf> {
    let state = repository::state_folder()?;
    let home = PathBuf::from(repository::make_home(&state.join(format!("{HOME}{}", digest(&terms.project, 16))))?);
    File::open(&home)?.set_modified(SystemTime::now())?;
    remove_unused(&state, HOME);
    files::make_folder(&home.join("logs")).map(|()| home)
}

/// Two workers on one machine take turns at writing a project's repository.
fn turn_in(home: &Path) -> PathBuf {
    home.join("repository.lock")
}

fn remove_unused(folder: &Path, prefix: &str) {
    let is_ours = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix));
    files::older_than(folder, KEPT).filter(is_ours).for_each(|path| drop(files::remove(&path)));
}
