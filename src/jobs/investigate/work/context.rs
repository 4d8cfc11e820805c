//! What all of one job's work shares.

use std::path::PathBuf;

use anyhow::Result;

use super::script_sandbox::ScriptSandboxFactory;
use super::service::InvestigationService;
use super::storage::ArtifactStorage;
use crate::host::process::cancel::CancelToken;
use crate::jobs::investigate::rules::job::InvestigationRecord;

/// The folder, the storage and the sandboxes that a job works with. `dispatch` does the work.
pub struct InvestigationContext {
    pub service: InvestigationService,
    pub folder: PathBuf,
    pub sandboxes: ScriptSandboxFactory,
    pub storage: ArtifactStorage,
    /// This is cancelled once a person has asked for a pause.
    pub pause_token: CancelToken,
}

impl InvestigationContext {
    /// The caller must hold the job's journal, since this empties the job's scratch folder.
    pub fn open(service: InvestigationService, job: &InvestigationRecord) -> Result<InvestigationContext> {
        let folder = service.job_folder(&job.id)?;
        let storage = service.storage(&job.context)?;
        let sandboxes = service.sandboxes(folder.join("scratch"), &job.context)?;
        Ok(InvestigationContext {
            service,
            folder,
            sandboxes,
            storage,
            pause_token: CancelToken::default(),
        })
    }
}
