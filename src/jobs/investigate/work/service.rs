//! One owner's policies, runs and jobs. Whatever is another owner's lies in another folder, and so does not exist.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;

pub use super::names::ensure_name;
use super::script_sandbox::ScriptSandboxFactory;
use super::storage::ArtifactStorage;
use super::workflow::{self, ScienceWorkflow};
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::fs::records::RecordsFolder;
use crate::host::process::cancel::CancelToken;
use crate::jobs::investigate::rules::job::{
    InvestigationRecord, InvestigationStage, InvestigationStatus, ScienceWorkflowRun, WorkflowParameters,
};
use crate::jobs::investigate::rules::machine::{InvestigationStart, InvestigationState};
use crate::jobs::investigate::rules::policy::{InvestigationPolicy, InvestigationUsage, PolicyRevision};
use crate::journal::database::{self, Journal, WriterLock};
use crate::model::settings::Settings;

pub const LOCAL_OWNER: &str = "local";
const RECORDS: &str = "investigations";
/// The record that is the default store.
const OBJECTS: &str = "objects";
const CONFIG: &str = ".autocode/investigation.toml";

/// The content of `.autocode/investigation.toml`, which applies to every owner.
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

/// One owner's access to the policies, the runs and the jobs of a project.
pub struct InvestigationService {
    pub root: PathBuf,
    pub owner: String,
    pub config: InvestigationConfig,
    records: RecordsFolder,
}

/// The message for a job, a run, a workflow or an artifact that the owner does not have.
pub fn no_such(kind: &str) -> String {
    format!("There is no such {kind}.")
}

fn fresh_id(kind: &str) -> String {
    format!("{kind}-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S-%6f"))
}

impl InvestigationService {
    pub fn open(root: &Path, owner: &str) -> Result<InvestigationService> {
        ensure_name(owner).context("the owner")?;
        let text = files::read_settings(&root.join(CONFIG)).context(CONFIG)?;
        let config = match text {
            Some(text) => toml::from_str(&text).context(CONFIG)?,
            None => InvestigationConfig::default(),
        };
        let root = root.canonicalize()?;
        let records = match Repository::around(&root) {
            Ok(repository) if repository.root == root => repository.records(RECORDS),
            _ => RecordsFolder::within(&root, RECORDS),
        };
        records.refresh_links();
        Ok(InvestigationService {
            root,
            owner: owner.to_owned(),
            config,
            records,
        })
    }

    fn folder(&self, kind: &str) -> PathBuf {
        self.records.find("owners").join(&self.owner).join(kind)
    }

    /// Where the record with this id is kept. `id` may come from anyone, and one that is not a plain name has no place.
    fn path_of(&self, kind: &str, id: &str) -> Option<PathBuf> {
        ensure_name(id).ok()?;
        Some(self.folder(kind).join(id))
    }

    fn record_path(&self, kind: &str, id: &str) -> Result<PathBuf> {
        self.path_of(kind, id).with_context(|| no_such(kind))
    }

    /// Takes the owner's lock. It is held while a policy is set, and while a dependency is made or a deletion is
    /// decided.
    fn lock(&self) -> Result<FileLock> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.folder(""))?;
        self.records.prepare()?;
        FileLock::wait(&self.folder("lock"))
    }

    /// The ids of the workflows at the top of the project, or in its `workflows`.
    pub fn workflows(&self) -> Vec<(String, PathBuf)> {
        let mut folders: Vec<_> = files::paths_in(&self.root).collect();
        folders.extend(files::paths_in(&self.root.join("workflows")));
        folders.push(self.root.clone());
        let mut found = Vec::new();
        for folder in folders {
            let Some(id) = folder.file_name().and_then(|name| name.to_str()) else {
                continue;
            };
            if ensure_name(id).is_ok() && folder.join(workflow::FILE).is_file() {
                found.push((id.to_owned(), folder));
            }
        }
        found.sort();
        found
    }

    pub fn policy(&self, workflow_id: &str) -> Result<PolicyRevision> {
        let folder = self.record_path("workflow", workflow_id)?;
        let revision_of = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".json")?.parse::<u64>().ok();
        let Some(latest) = files::entries(&folder).filter_map(revision_of).max() else {
            return Ok(PolicyRevision::default());
        };
        let bytes = fs::read(folder.join(format!("{latest}.json")))?;
        serde_json::from_slice(&bytes).context("the policy is damaged")
    }

    /// Adds a revision of the policy, unless another has been added since `expected_revision`. The old ones are kept.
    pub fn set_policy(
        &self,
        workflow_id: &str,
        policy: InvestigationPolicy,
        expected_revision: u64,
        actor: String,
    ) -> Result<PolicyRevision> {
        if let Some(fault) = policy.fault() {
            bail!(fault);
        }
        let _lock = self.lock()?;
        let folder = self.record_path("workflow", workflow_id)?;
        let current = self.policy(workflow_id)?.revision;
        ensure!(
            current == expected_revision,
            "The policy is at revision {current}, and not {expected_revision}. Look at it again first."
        );
        let revised = PolicyRevision {
            revision: current + 1,
            actor: Some(actor),
            set_at: Some(Timestamp::now().to_string()),
            policy,
        };
        files::put(
            &folder.join(format!("{}.json", revised.revision)),
            serde_json::to_vec_pretty(&revised)?,
        )?;
        Ok(revised)
    }

    /// The folders that hold holdout data or records.
    pub fn hidden_folders(&self, run_folder: &str, storage: &str) -> Vec<PathBuf> {
        let mut folders = vec![self.root.clone(), self.records.folder.clone(), run_folder.into()];
        if storage.starts_with('/') {
            folders.push(storage.into());
        }
        folders
    }

    pub fn sandboxes(&self, scratch: PathBuf, run: &ScienceWorkflowRun) -> Result<ScriptSandboxFactory> {
        let hidden = self.hidden_folders(&run.folder, &run.storage);
        let python = self.config.python.as_ref().map(|python| self.root.join(python));
        ScriptSandboxFactory::new(scratch, &hidden, python)
    }

    pub fn storage(&self, run: &ScienceWorkflowRun) -> Result<ArtifactStorage> {
        // The default store goes where the records go, so the path that a run noted for it may be out of date.
        let noted = Path::new(&run.storage);
        let is_ours = noted.iter().any(|part| part == ".autocode" || part == ".git");
        if is_ours && noted.ends_with(Path::new(RECORDS).join(OBJECTS)) {
            ArtifactStorage::open(&self.records.find(OBJECTS).to_string_lossy(), &self.owner)
        } else {
            ArtifactStorage::open(&run.storage, &self.owner)
        }
    }

    /// Where a new run's artifacts go: a bucket's address, or the path of a folder.
    fn storage_location(&self) -> String {
        let folder = match &self.config.storage {
            Some(bucket) if bucket.starts_with("s3://") => return bucket.clone(),
            Some(folder) => self.root.join(folder),
            None => self.records.find(OBJECTS),
        };
        folder.to_string_lossy().into_owned()
    }

    /// Executes the workflow, and seals what it made.
    pub fn execute(
        &self,
        workflow: &ScienceWorkflow,
        changes: WorkflowParameters,
        cancel_token: &CancelToken,
    ) -> Result<ScienceWorkflowRun> {
        let location = self.storage_location();
        let id = fresh_id("run");
        let storage = ArtifactStorage::open(&location, &self.owner)?;
        // Taking the lock makes the owner's folders. It is not held while the workflow runs.
        drop(self.lock()?);
        let sealed = workflow.seal(&id, changes, &location, &storage);
        let finished = sealed.and_then(|run| self.finish_run(run, &storage, cancel_token));
        if finished.is_err() {
            storage.remove(&id).ok();
        }
        finished
    }

    /// Executes a run whose inputs are sealed, stores its outputs and writes its record.
    fn finish_run(
        &self,
        mut run: ScienceWorkflowRun,
        storage: &ArtifactStorage,
        cancel_token: &CancelToken,
    ) -> Result<ScienceWorkflowRun> {
        let sandboxes = self.sandboxes(self.folder("scratch").join(&run.report_id), &run)?;
        let outputs =
            workflow::execute(&run, &run.parameters, &sandboxes, storage, cancel_token).context("the workflow")?;
        for (path, bytes) in outputs {
            run.files
                .insert(format!("outputs/{path}"), storage.put(&run.report_id, bytes)?);
        }
        let report = &run.files[&format!("outputs/{}", run.outputs[0])];
        run.report_sha256 = report.sha256.clone();
        run.finished_at = Timestamp::now().to_string();
        files::put(
            &self.record_path("run", &run.report_id)?,
            serde_json::to_vec_pretty(&run)?,
        )?;
        Ok(run)
    }

    pub fn run(&self, id: &str) -> Result<ScienceWorkflowRun> {
        let Ok(bytes) = fs::read(self.record_path("run", id)?) else {
            bail!(no_such("run"))
        };
        Ok(serde_json::from_slice(&bytes)?)
    }

    /// Makes a job of a run, under the standing policy as it is now. `engine` says who will drive it.
    pub fn enqueue(&self, run_id: &str, settings: Settings, engine: Option<&str>) -> Result<InvestigationRecord> {
        let _lock = self.lock()?;
        let run = self.run(run_id)?;
        let PolicyRevision { revision, policy, .. } = self.policy(&run.workflow_id)?;
        ensure!(
            policy.delegates(),
            "No model is called until the policy has both enabled and share_with_provider."
        );
        let id = fresh_id("job");
        let job = InvestigationRecord {
            earlier_holdout_uses: self.holdout_uses_by_others(&id, &run),
            id,
            owner: self.owner.clone(),
            workflow_id: run.workflow_id.clone(),
            run_id: run_id.to_owned(),
            status: InvestigationStatus::Queued,
            stop_reason: None,
            stage: InvestigationStage::Context,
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
        let folder = self.record_path("job", &job.id)?;
        files::make_folder(&folder)?;
        let writer_lock = WriterLock::wait(&folder)?;
        Journal::<InvestigationState>::create(
            writer_lock,
            InvestigationStart {
                job: job.clone(),
                settings,
            },
            None,
        )?;
        Ok(job)
    }

    /// A use is noted by the data's digest and outside its job, so that deleting the job does not undo it.
    pub fn note_holdout_use(&self, job: &InvestigationRecord) -> Result<()> {
        for artifact in job.context.holdout.values() {
            let folder = self.folder("holdout").join(&artifact.sha256);
            files::put(&folder.join(format!("{}-{}", job.id, job.usage.steps)), "")?;
        }
        Ok(())
    }

    pub fn holdout_uses_by_others(&self, job_id: &str, run: &ScienceWorkflowRun) -> u64 {
        let mut uses = BTreeSet::new();
        for artifact in run.holdout.values() {
            let folder = self.folder("holdout").join(&artifact.sha256);
            uses.extend(files::entries(&folder).map(|entry| entry.file_name()));
        }
        uses.iter()
            .filter(|name| !name.to_string_lossy().starts_with(job_id))
            .count() as u64
    }

    fn find_job_folder(&self, id: &str) -> Option<PathBuf> {
        self.path_of("job", id).filter(|folder| database::file(folder).exists())
    }

    pub fn job_folder(&self, id: &str) -> Result<PathBuf> {
        self.find_job_folder(id).with_context(|| no_such("job"))
    }

    /// The folders of all of the owner's jobs, in no order.
    pub fn job_folders(&self) -> Vec<PathBuf> {
        files::paths_in(&self.folder("job")).collect()
    }

    /// The job with this id, or `None` if the owner has none.
    pub fn find(&self, id: &str) -> Result<Option<InvestigationRecord>> {
        let Some(folder) = self.find_job_folder(id) else {
            return Ok(None);
        };
        // The lock is tested on both sides of the read, so that a job which has just ended does not look dead.
        let was_held = WriterLock::is_held(&folder);
        let Some(state) = database::read::<InvestigationState>(&folder)? else {
            return Ok(None);
        };
        let mut job = state.job;
        if job.status == InvestigationStatus::Running && !was_held && !WriterLock::is_held(&folder) {
            job.status = InvestigationStatus::Interrupted;
        }
        Ok(Some(job))
    }

    /// The job with this id, which must exist.
    pub fn get(&self, id: &str) -> Result<InvestigationRecord> {
        self.find(id)?.with_context(|| no_such("job"))
    }

    fn all(&self) -> impl Iterator<Item = Result<InvestigationRecord>> {
        let folders = files::entries(&self.folder("job"));
        folders
            .filter(|entry| database::file(&entry.path()).exists())
            .map(|entry| self.get(&entry.file_name().to_string_lossy()))
    }

    /// Newest first. One damaged job must not hide the others.
    pub fn list(&self, workflow_id: Option<&str>) -> Result<Vec<InvestigationRecord>> {
        let mut jobs = Vec::new();
        for job in self.all() {
            match job {
                Ok(job) if workflow_id.is_none_or(|id| job.workflow_id == id) => jobs.push(job),
                Ok(_) => {}
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        jobs.sort_by(|left, right| right.id.cmp(&left.id));
        Ok(jobs)
    }

    /// The verified bytes of an artifact, or `None` if the job has none at this path.
    pub fn find_artifact(&self, job: &InvestigationRecord, path: &str) -> Result<Option<Vec<u8>>> {
        let storage = self.storage(&job.context)?;
        let Some(artifact) = job.artifacts.get(path) else {
            return Ok(None);
        };
        storage.get(artifact).map(Some)
    }

    /// The verified bytes of an artifact, which must exist.
    pub fn artifact(&self, job: &InvestigationRecord, path: &str) -> Result<Vec<u8>> {
        self.find_artifact(job, path)?.with_context(|| no_such("artifact"))
    }

    /// Removes a job that has ended or is damaged, or a run that no job depends on.
    pub fn delete(&self, id: &str) -> Result<()> {
        let _lock = self.lock()?;
        let (run, record) = if let Ok(run) = self.run(id) {
            let jobs: Vec<_> = self
                .all()
                .collect::<Result<_>>()
                .context("A damaged job may depend on this run. Delete that first")?;
            if let Some(job) = jobs.iter().find(|job| job.run_id == id) {
                bail!("{} depends on this run. Delete that first.", job.id);
            }
            (run, self.record_path("run", id)?)
        } else {
            let folder = self.job_folder(id)?;
            // Only its journal could say where its artifacts are.
            let job = match self.get(id) {
                Err(_) if !WriterLock::is_held(&folder) => return files::remove(&folder),
                job => job?,
            };
            ensure!(
                job.status.is_final() && !WriterLock::is_held(&folder),
                "This job has not ended. Cancel it first."
            );
            (job.context, folder)
        };
        let storage = self.storage(&run)?;
        files::remove(&record)?;
        storage.remove(id)
    }
}
