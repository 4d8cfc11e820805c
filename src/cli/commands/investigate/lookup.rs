//! Finds the job or the workflow that an `investigate` command names.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::Args;

use crate::jobs::investigate::rules::job::InvestigationRecord;
use crate::jobs::investigate::work::service::{InvestigationService, no_such};
use crate::jobs::investigate::work::workflow::{self, ScienceWorkflow};

// The argument that names a job.
#[derive(Args)]
pub struct InvestigationIdArgument {
    /// [default: the newest]
    #[arg(value_name = "JOB")]
    id: Option<String>,
}

impl InvestigationIdArgument {
    pub fn find(&self, service: &InvestigationService) -> Result<InvestigationRecord> {
        if let Some(id) = &self.id {
            return service.get(id);
        }
        service
            .list(None)?
            .into_iter()
            .next()
            .context("There is no job yet. Try: autocode investigate demo")
    }
}

/// `name` is a folder, or the id of one of the project's own workflows.
pub fn find_workflow(service: &InvestigationService, name: &str) -> Result<ScienceWorkflow> {
    let named_folder = PathBuf::from(name);
    if named_folder.join(workflow::FILE).exists() {
        return ScienceWorkflow::read(&named_folder);
    }
    match service.workflows().into_iter().find(|(id, _)| id == name) {
        Some((_, folder)) => ScienceWorkflow::read(&folder),
        None => Err(anyhow!(no_such("workflow")).context(format!("{name} has no {}", workflow::FILE))),
    }
}
