//! A worker's own copy of each project: it fetches the source that a job needs, and runs the job in a local slot.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use async_nats::Request;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::connection::FarmConnection;
use super::runtime::RUNTIME;
use super::wire::{
    Base64Bytes, FarmJobReport, FarmJobRequest, FarmSubmitterConfig, SourcePackReply, SourcePackRequest,
    TransferredFiles, source_of,
};
use crate::checks::runner::CheckRunner;
use crate::git::repository::{self, Repository};
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;
use crate::model::check_config::CheckConfig;
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::{CommitId, Revision, TreeId, digest};
use crate::model::limits::LimitKind;
use crate::model::receipt::Receipt;
use crate::model::settings::Settings;

/// A project or a set-up that has not been used for this long is removed.
const MAX_UNUSED: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A submitter is told of this many of the latest commits.
const MAX_COMMITS_LISTED: usize = 8;
/// A pack that takes longer to make is ready when the job comes round again.
const SUPPLY_WAIT: Duration = Duration::from_secs(20);
/// No project's own home has an underscore in its name, so none is taken for a worker's and removed.
const HOME_PREFIX: &str = "worker_";

/// What a worker keeps from one job to the next.
pub struct FarmWorkerCache {
    pub name: String,
    /// What the worker's operator allows. No job widens it.
    pub allowances: Settings,
    pub slots: usize,
    pub connection: FarmConnection,
    pub submitters: Mutex<Vec<Arc<SubmitterCheckRunner>>>,
}

/// The check runner for one submitter's jobs.
pub struct SubmitterCheckRunner {
    config_digest: String,
    check_runner: CheckRunner,
    /// The revisions that are known to be here.
    present_revisions: Mutex<BTreeSet<(CommitId, TreeId)>>,
    _logs: TempDir,
}

impl FarmWorkerCache {
    /// `None` if the job's submitter is not there to supply the source. It sends the job again when it is.
    pub fn run_job(
        &self,
        request: &FarmJobRequest,
        cancel_token: &CancelToken,
    ) -> Result<Option<FarmJobReport>, Fault> {
        let FarmJobRequest { config, job, files } = request;
        let checks = self.checks_for(config, &job.revision)?;
        let check_runner = &checks.check_runner;
        check_runner.ensure_servers_are_installed()?;
        if !self.obtain_source(&checks, config, &job.revision)? {
            return Ok(None);
        }
        let folder = if job.files.is_some() {
            Some(tempfile::tempdir_in(&check_runner.run_dir)?)
        } else {
            None
        };
        let folder = folder.as_ref().map(TempDir::path);
        if let Some(folder) = folder {
            files.write(folder)?;
        }
        let log = tempfile::NamedTempFile::new_in(&check_runner.run_dir)?.into_temp_path();
        let mut slot = check_runner
            .slots
            .lease(&job.revision, job.build.as_ref(), cancel_token)?;
        let outcome = check_runner.run_in(&mut slot, job, folder, &log.to_string_lossy(), cancel_token);
        cancel_token.ensure_not_cancelled()?;
        let outcome = match outcome {
            Err(fault) if fault.kind == FaultKind::Service => {
                let cause = format!("On the worker {}: {}", self.name, fault.message);
                return Ok(Some(FarmJobReport::ServiceFailed(cause)));
            }
            outcome => outcome?,
        };

        let (Ok(receipt) | Err(receipt)) = &outcome;
        let output = fs::read(check_runner.run_dir.join(&receipt.log))?;
        let signed = |receipt| Receipt {
            worker: Some(self.name.clone()),
            ..receipt
        };
        Ok(Some(FarmJobReport::Ran {
            outcome: Box::new(outcome.map(signed).map_err(signed)),
            log: Base64Bytes(output),
            files: folder.map(TransferredFiles::read).unwrap_or_default(),
            had_services: !config.services.is_empty(),
        }))
    }

    fn checks_for(&self, config: &FarmSubmitterConfig, revision: &Revision) -> Result<Arc<SubmitterCheckRunner>> {
        let mut submitters = self.submitters.lock();
        let config_digest = digest(config, 16);
        if let Some(known) = submitters.iter().find(|checks| checks.config_digest == config_digest) {
            return Ok(known.clone());
        }
        // The check runners that no job is using are dropped, so that their slots can serve the new one.
        submitters.retain(|checks| Arc::strong_count(checks) > 1);
        let home = home_of(config)?;
        let _lock = FileLock::wait(&repository_lock(&home))?;
        let repository = Repository::receiver(&home.join("repository"), &revision.commit, config.root.clone())?;
        let mut settings = Settings {
            package: config.package.clone(),
            setup_command: config.setup_command.clone(),
            services: config.services.clone(),
            max_check_processes: config.processes,
            ..self.allowances.clone()
        };
        settings.limits.insert(LimitKind::CheckSeconds, config.setup_seconds);
        let logs = tempfile::tempdir_in(home.join("logs"))?;
        let check_config = CheckConfig::scratch(
            "worker".into(),
            home.to_string_lossy().into(),
            revision.clone(),
            settings,
        );
        let mut check_runner = CheckRunner::new(&repository, logs.path(), check_config);
        check_runner.given_secrets = Some(config.secrets.clone());
        check_runner.resize(self.slots);
        if submitters.iter().all(|other| other.check_runner.home != home) {
            remove_unused(&check_runner.workspace.setup_folder(), "");
            remove_unused(&home.join("logs"), "");
        }
        let checks = Arc::new(SubmitterCheckRunner {
            config_digest,
            check_runner,
            present_revisions: Mutex::default(),
            _logs: logs,
        });
        submitters.push(checks.clone());
        Ok(checks)
    }

    /// Fetches the commits of `revision` that are not here. False if one is missing, and there is nobody to ask for it.
    fn obtain_source(
        &self,
        checks: &SubmitterCheckRunner,
        config: &FarmSubmitterConfig,
        revision: &Revision,
    ) -> Result<bool> {
        let Revision {
            commit,
            tree,
            submodules,
        } = revision;
        let repository = &checks.check_runner.repository;
        if submodules.is_empty()
            && checks
                .present_revisions
                .lock()
                .contains(&(commit.clone(), tree.clone()))
        {
            return Ok(true);
        }
        let _lock = FileLock::wait(&repository_lock(&checks.check_runner.home))?;
        for path in submodules.keys() {
            repository.stand_in_at(path)?;
        }
        for commit in submodules.values().chain([commit]) {
            let held = repository.received();
            if held.contains(commit) {
                continue;
            }
            let latest = &held[held.len().saturating_sub(MAX_COMMITS_LISTED)..];
            let wanted = SourcePackRequest {
                commit: commit.clone(),
                held: latest.into(),
            };
            let Some(pack) = RUNTIME.block_on(self.fetch(config, &wanted, &checks.check_runner.run_dir))? else {
                return Ok(false);
            };
            repository.receive(commit, pack)?;
        }
        let found = repository.trees_of(std::slice::from_ref(commit))?;
        ensure!(
            found.first() == Some(tree),
            "the commit {commit} does not have the tree {tree}"
        );
        checks.present_revisions.lock().insert((commit.clone(), tree.clone()));
        Ok(true)
    }

    async fn fetch(
        &self,
        config: &FarmSubmitterConfig,
        wanted: &SourcePackRequest,
        folder: &Path,
    ) -> Result<Option<File>> {
        let request = Request::new()
            .payload(serde_json::to_vec(wanted)?.into())
            .timeout(Some(SUPPLY_WAIT));
        let Ok(answer) = self
            .connection
            .client
            .send_request(source_of(&config.submitter), request)
            .await
        else {
            return Ok(None);
        };
        let supply: SourcePackReply = serde_json::from_slice(&answer.payload)?;
        let name = match supply {
            Ok(Some(name)) => name,
            Ok(None) => return Ok(None),
            Err(error) => bail!("the submitter cannot supply {}: {error}", wanted.commit),
        };
        let mut pack = tokio::fs::File::from_std(tempfile::tempfile_in(folder)?);
        if let Err(error) = self.connection.download(&name, &mut pack).await {
            // The stored pack may have lost chunks. The submitter makes it again once it is gone.
            self.connection.blobs().await?.delete(&name).await.ok();
            return Err(error).context("cannot download a pack");
        }
        let mut pack = pack.into_std().await;
        pack.rewind()?;
        Ok(Some(pack))
    }
}

fn home_of(config: &FarmSubmitterConfig) -> Result<PathBuf> {
    let state = repository::state_folder()?;
    let name = format!("{HOME_PREFIX}{}", digest(&config.project, 16));
    let home = PathBuf::from(repository::make_home(&state.join(name))?);
    File::open(&home)?.set_modified(SystemTime::now())?;
    remove_unused(&state, HOME_PREFIX);
    files::make_folder(&home.join("logs"))?;
    Ok(home)
}

/// Two workers on one machine take turns at writing a project's repository.
fn repository_lock(home: &Path) -> PathBuf {
    home.join("repository.lock")
}

fn remove_unused(folder: &Path, prefix: &str) {
    let is_ours = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(prefix))
    };
    for path in files::older_than(folder, MAX_UNUSED).filter(is_ours) {
        files::remove(&path).ok();
    }
}
