//! One owner's policies, runs and jobs. Whatever is another owner's lies in another folder, and so does not exist.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;

use super::script_sandbox::ScriptSandboxes;
use super::storage::Storage;
use super::workflow::{self, ScienceWorkflow};
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::fs::records::Records;
use crate::host::process::cancel::CancelToken;
use crate::jobs::investigate::rules::job::{InvestigationJob, JobStage, JobStatus, Parameters, WorkflowRun};
use crate::jobs::investigate::rules::machine::{Investigation, Start};
use crate::jobs::investigate::rules::policy::{InvestigationPolicy, InvestigationUsage, PolicyRevision};
use crate::journal::database::{self, Journal, WriterLock};
use crate::model::settings::Settings;

pub const LOCAL_OWNER: &str = "local";
const RECORDS: &str = "investigations";
/// The record that is the default store.
const OBJECTS: &str = "objects";
const CONFIG: &str = ".autocode/investigation.toml";

#[derive(Debug, thiserror::Error)]
#[error("There is no such {0}.")]
pub struct NotFound(pub &'static str);

/// What the machine's keeper has set, for every owner.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct InvestigationConfig {
    storage: Option<String>,
    python: Option<PathBuf>,
    pub arxiv_url: Option<String>,
    pub crossref_url: Option<String>,
    pub openalex_url: Option<String>,
    /// Hosts that may be read although their addresses are private.
    pub trusted_hosts: Vec<String>,
    pub contact_email: Option<String>,
}

pub struct InvestigationService {
    pub root: PathBuf,
    pub owner: String,
    pub config: InvestigationConfig,
    records: Records,
}

pub fn ensure_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c));
    ensure!(
        is_plain && name.len() <= 80 && name.starts_with(char::is_alphanumeric),
        "{name:?} must be letters, digits, -, _ and ."
    );
    Ok(())
}

fn fresh_id(kind: &str) -> String {
    format!("{kind}-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S-%6f"))
}

impl InvestigationService {
    pub fn open(root: &Path, owner: &str) -> Result<InvestigationService> {
        ensure_name(owner).context("the owner")?;
        let text = files::read_settings(&root.join(CONFIG)).context(CONFIG)?;
        let config =
            text.map_or_else(|| Ok(InvestigationConfig::default()), |text| toml::from_str(&text)).context(CONFIG)?;
        let root = root.canonicalize()?;
        let records = match Repository::around(&root) {
            Ok(repository) if repository.root == root => repository.records(RECORDS),
            _ => Records::within(&root, RECORDS),
        };
        records.refresh_links();
        Ok(InvestigationService { root, owner: owner.to_owned(), config, records })
    }

    fn folder(&self, kind: &str) -> PathBuf {
        self.records.find("owners").join(&self.owner).join(kind)
    }

    /// `id` may come from anyone.
    fn place(&self, kind: &'static str, id: &str) -> Result<PathBuf> {
        ensure_name(id).map(|()| self.folder(kind).join(id)).map_err(|_| NotFound(kind).into())
    }

    /// Held while a policy is set, and while a dependency is made or a deletion is decided.
    fn turn(&self) -> Result<Lock> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(self.folder(""))?;
        self.records.prepare()?;
        Lock::wait(&self.folder("lock"))
    }

    /// The ids of the workflows at the top of the project, or in its `workflows`.
    pub fn workflows(&self) -> Vec<(String, PathBuf)> {
        let below =
            [self.root.clone(), self.root.join("workflows")].into_iter().flat_map(fs::read_dir).flatten().flatten();
        let folders = below
            .map(|entry| entry.path())
            .chain([self.root.clone()])
            .filter(|folder| folder.join(workflow::FILE).is_file());
        let mut found: Vec<_> =
            folders.filter_map(|folder| Some((folder.file_name()?.to_str()?.to_owned(), folder))).collect();
        found.retain(|(id, _)| ensure_name(id).is_ok());
        found.sort();
        found
    }

    pub fn policy(&self, workflow_id: &str) -> Result<PolicyRevision> {
        let folder = self.place("workflow", workflow_id)?;
        let revisions = files::entries(&folder);
        match revisions.filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".json")?.parse::<u64>().ok()).max()
        {
            Some(last) => {
                serde_json::from_slice(&fs::read(folder.join(format!("{last}.json")))?).context("the policy is damaged")
            }
            None => Ok(PolicyRevision::default()),
        }
    }

    /// Every revision is kept.
    pub fn set_policy(
        &self,
        workflow_id: &str,
        policy: InvestigationPolicy,
        expected_revision: u64,
        actor: String,
    ) -> Result<PolicyRevision> {
        policy.fault().map_or(Ok(()), |fault| Err(anyhow::anyhow!(fault)))?;
        let (_turn, folder, now) =
            (self.turn()?, self.place("workflow", workflow_id)?, self.policy(workflow_id)?.revision);
        ensure!(
            now == expected_revision,
            "The policy is at revision {now}, and not {expected_revision}. Look at it again first."
        );
        let standing = PolicyRevision {
            revision: now + 1,
            actor: Some(actor),
            set_at: Some(Timestamp::now().to_string()),
            policy,
        };
        files::put(&folder.join(format!("{}.json", now + 1)), serde_json::to_vec_pretty(&standing)?).map(|()| standing)
    }

    /// The folders that hold holdout data or records.
    pub fn hidden(&self, run_folder: &str, storage: &str) -> Vec<PathBuf> {
        let stores = Some(storage).filter(|place| place.starts_with('/')).map(PathBuf::from);
        [self.root.clone(), self.records.folder.clone(), run_folder.into()].into_iter().chain(stores).collect()
    }

    pub fn cells(&self, scratch: PathBuf, run: &WorkflowRun) -> Result<ScriptSandboxes> {
        ScriptSandboxes::new(
            scratch,
            &self.hidden(&run.folder, &run.storage),
            self.config.python.as_ref().map(|python| self.root.join(python)),
        )
    }

    pub fn storage(&self, run: &WorkflowRun) -> Result<Storage> {
        // The default store goes where the records go, so the path that a run noted for it may be out of date.
        let noted = Path::new(&run.storage);
        let is_ours = noted.iter().any(|part| part == ".autocode" || part == ".git");
        match is_ours && noted.ends_with(Path::new(RECORDS).join(OBJECTS)) {
            true => Storage::open(&self.records.find(OBJECTS).to_string_lossy(), &self.owner),
            false => Storage::open(&run.storage, &self.owner),
        }
    }

    /// Executes the workflow, and seals what it made.
    pub fn execute(
        &self,
        workflow: &ScienceWorkflow,
        changes: Parameters,
        cancel_token: &CancelToken,
    ) -> Result<WorkflowRun> {
        let place = match &self.config.storage {
            Some(bucket) if bucket.starts_with("s3://") => bucket.clone(),
            folder => folder
                .as_ref()
                .map_or(self.records.find(OBJECTS), |folder| self.root.join(folder))
                .to_string_lossy()
                .into_owned(),
        };
        let (id, storage) = (fresh_id("run"), Storage::open(&place, &self.owner)?);
        drop(self.turn()?);
        let seal = || {
            let mut run = workflow.seal(&id, changes, &place, &storage)?;
            let cells = self.cells(self.folder("scratch").join(&id), &run)?;
            for (path, bytes) in
                workflow::execute(&run, &run.parameters, &cells, &storage, cancel_token).context("the workflow")?
            {
                run.files.insert(format!("outputs/{path}"), storage.put(&id, bytes)?);
            }
            run.report_sha256.clone_from(&run.files[&format!("outputs/{}", run.outputs[0])].sha256);
            run.finished_at = Timestamp::now().to_string();
            files::put(&self.place("run", &id)?, serde_json::to_vec_pretty(&run)?).map(|()| run)
        };
        seal().inspect_err(|_| drop(storage.remove(&id)))
    }

    pub fn run(&self, id: &str) -> Result<WorkflowRun> {
        Ok(serde_json::from_slice(&fs::read(self.place("run", id)?).map_err(|_| NotFound("run"))?)?)
    }

    /// Makes a job of a run, under the standing policy as it is now. `engine` says who will drive it.
    pub fn enqueue(&self, run_id: &str, settings: Settings, engine: Option<&str>) -> Result<InvestigationJob> {
        let (_turn, run) = (self.turn()?, self.run(run_id)?);
        let PolicyRevision { revision, policy, .. } = self.policy(&run.workflow_id)?;
        ensure!(policy.delegates(), "No model is called until the policy has both enabled and share_with_provider.");
        let id = fresh_id("job");
        let job = InvestigationJob {
            earlier_holdout_uses: self.holdout_uses_by_others(&id, &run),
            id,
            owner: self.owner.clone(),
            workflow_id: run.workflow_id.clone(),
            run_id: run_id.to_owned(),
            status: JobStatus::Queued,
            stop_reason: None,
            stage: JobStage::Context,
            policy,
            policy_revision: revision,
            engine: engine.map_or_else(|| settings.investigator_route().to_string(), str::to_owned),
            artifacts: run.files.clone(),
            context: run,
            usage: InvestigationUsage::default(),
            plans: Vec::new(),
            decisions: Vec::new(),
            sources: Vec::new(),
            claims: Vec::new(),
            analyses: Vec::new(),
            presentation: None,
            errors: Vec::new(),
        };
        let folder = self.place("job", &job.id)?;
        files::make_folder(&folder)?;
        Journal::<Investigation>::create(WriterLock::wait(&folder)?, Start { job: job.clone(), settings }, None)
            .map(|_| job)
    }

    /// A use is noted by the data's digest and outside its job, so that deleting the job does not undo it.
    pub fn note_holdout_use(&self, job: &InvestigationJob) -> Result<()> {
        job.context.holdout.values().try_for_each(|held| {
            let folder = self.folder("holdout").join(&held.sha256);
            files::put(&folder.join(format!("{}-{}", job.id, job.usage.steps)), "")
        })
    }

    pub fn holdout_uses_by_others(&self, job_id: &str, run: &WorkflowRun) -> u64 {
        let folders = run.holdout.values().flat_map(|held| fs::read_dir(self.folder("holdout").join(&held.sha256)));
        let uses: BTreeSet<_> = folders.flatten().flatten().map(|entry| entry.file_name()).collect();
        uses.iter().filter(|name| !name.to_string_lossy().starts_with(job_id)).count() as u64
    }

    pub fn job_folder(&self, id: &str) -> Result<PathBuf> {
        Some(self.place("job", id)?).filter(|folder| database::file(folder).exists()).ok_or(NotFound("job").into())
    }

    /// The folders of all of the owner's jobs, in no order.
    pub fn job_folders(&self) -> Vec<PathBuf> {
        files::paths_in(&self.folder("job")).collect()
    }

    pub fn get(&self, id: &str) -> Result<InvestigationJob> {
        let folder = self.job_folder(id)?;
        let (was_held, mut job) =
            (WriterLock::is_held(&folder), database::read::<Investigation>(&folder)?.ok_or(NotFound("job"))?.job);
        if job.status == JobStatus::Running && !was_held && !WriterLock::is_held(&folder) {
            job.status = JobStatus::Interrupted;
        }
        Ok(job)
    }

    fn all(&self) -> impl Iterator<Item = Result<InvestigationJob>> {
        let folders = files::entries(&self.folder("job"));
        folders
            .filter(|entry| database::file(&entry.path()).exists())
            .map(|entry| self.get(&entry.file_name().to_string_lossy()))
    }

    /// Newest first. One damaged job must not hide the others.
    pub fn list(&self, workflow_id: Option<&str>) -> Result<Vec<InvestigationJob>> {
        let mut jobs: Vec<_> =
            self.all().flat_map(|job| job.inspect_err(|error| tracing::warn!("{error:#}"))).collect();
        jobs.retain(|job| workflow_id.is_none_or(|id| job.workflow_id == id));
        jobs.sort_by(|one, other| other.id.cmp(&one.id));
        Ok(jobs)
    }

    /// Verified bytes.
    pub fn artifact(&self, job: &InvestigationJob, path: &str) -> Result<Vec<u8>> {
        self.storage(&job.context)?.get(job.artifacts.get(path).ok_or(NotFound("artifact"))?)
    }

    /// Removes a job that has ended or is damaged, or a run that no job depends on.
    pub fn delete(&self, id: &str) -> Result<()> {
        let _turn = self.turn()?;
        let (run, place) = if let Ok(run) = self.run(id) {
            let jobs: Vec<_> =
                self.all().collect::<Result<_>>().context("A damaged job may depend on this run. Delete that first")?;
            if let Some(job) = jobs.iter().find(|job| job.run_id == id) {
                bail!("{} depends on this run. Delete that first.", job.id);
            }
            (run, self.place("run", id)?)
        } else {
            let folder = self.job_folder(id)?;
            // Only its journal could say where its artifacts are.
            let job = match self.get(id) {
                Err(_) if !WriterLock::is_held(&folder) => return files::remove(&folder),
                job => job?,
            };
            ensure!(job.status.is_final() && !WriterLock::is_held(&folder), "This job has not ended. Cancel it first.");
            (job.context, folder)
        };
        let storage = self.storage(&run)?;
        files::remove(&place).and_then(|()| storage.remove(id))
    }
}
