//! One tool call under way: what it may use, and the receipt that it fills in.

use anyhow::{Context, Result};

use super::context::InvestigationContext;
use super::usage_meter::ToolCallUsageMeter;
use crate::host::process::cancel::CancelToken;
use crate::jobs::investigate::rules::job::{InvestigationRecord, StoredArtifact};
use crate::jobs::investigate::rules::machine::ToolCallReceipt;
use crate::jobs::investigate::rules::policy::InvestigationPolicy;

/// One tool call under way.
pub struct ToolCallInProgress<'a> {
    pub job_context: &'a InvestigationContext,
    pub job: &'a InvestigationRecord,
    /// The workflow's policy as it is now. A job may do only what both this and its own snapshot allow.
    pub policy: &'a InvestigationPolicy,
    pub cancel_token: &'a CancelToken,
    pub meter: &'a ToolCallUsageMeter,
    pub receipt: ToolCallReceipt,
}

impl ToolCallInProgress<'_> {
    /// The verified bytes of an artifact, which may be one that this call has just made.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let artifact = self.job.artifacts.get(path).or(self.receipt.artifacts.get(path));
        let artifact = artifact.with_context(|| format!("{path:?} is not one of the artifacts"))?;
        self.job_context.storage.get(artifact)
    }

    /// Stores a new artifact, and notes it in the receipt.
    pub fn keep(&mut self, path: String, bytes: Vec<u8>) -> Result<&StoredArtifact> {
        let artifact = self.job_context.storage.put(&self.job.id, bytes)?;
        self.receipt.artifacts.insert(path.clone(), artifact);
        Ok(&self.receipt.artifacts[&path])
    }
}
