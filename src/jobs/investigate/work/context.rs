//! A job's work: each piece starts at a boundary, where the standing policy is read again.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::script_sandbox::ScriptSandboxes;
use super::service::InvestigationService;
use super::storage::Storage;
use super::usage_meter::UsageMeter;
use super::{agent_turn, literature, science};
use crate::agents::call::DeadlineKeeper;
use crate::host::process::cancel::CancelToken;
use crate::host::secrets::redaction;
use crate::jobs::investigate::rules::claims;
use crate::jobs::investigate::rules::job::{InvestigationJob, JobStatus, StoredArtifact};
use crate::jobs::investigate::rules::machine::{Event, Investigation, ToolReceipt};
use crate::jobs::investigate::rules::policy::InvestigationPolicy;
use crate::jobs::investigate::rules::tools::{self, InvestigationTool, ToolCall};
use crate::model::fault::Fault;

/// The characters that one read gives.
const PAGE: usize = 12_000;

pub struct InvestigationContext {
    pub service: InvestigationService,
    pub folder: PathBuf,
    pub cells: ScriptSandboxes,
    pub storage: Storage,
}

/// One tool call under way.
pub struct ToolStep<'a> {
    pub job_context: &'a InvestigationContext,
    pub job: &'a InvestigationJob,
    /// The standing one. A job has only what both this and its own snapshot allow.
    pub policy: &'a InvestigationPolicy,
    pub cancel_token: &'a CancelToken,
    pub meter: &'a UsageMeter,
    pub receipt: ToolReceipt,
}

impl InvestigationContext {
    /// The caller holds the job's journal.
    pub fn open(service: InvestigationService, job: &InvestigationJob) -> Result<InvestigationContext> {
        let (folder, storage) = (service.job_folder(&job.id)?, service.storage(&job.context)?);
        Ok(InvestigationContext {
            cells: service.cells(folder.join("scratch"), &job.context)?,
            service,
            folder,
            storage,
        })
    }

    pub fn work(
        &self,
        state: &Investigation,
        deadline_keeper: &dyn DeadlineKeeper,
        cancel_token: &CancelToken,
    ) -> Result<Event, Fault> {
        if let Some(used) = UsageMeter::left_in(&self.folder)? {
            return Ok(Event::CutOff { used, analysis: None });
        }
        let policy = self.service.policy(&state.job.workflow_id)?.policy;
        if !policy.delegates() {
            return Ok(Event::Stopped(JobStatus::Revoked, "The standing policy no longer allows it.".to_owned()));
        }
        let Some(call) = state.pending.front() else {
            return agent_turn::ask(self, state, &policy, deadline_keeper, cancel_token);
        };
        let ((outcome, mut receipt), milliseconds) = UsageMeter::around(&self.folder, |meter| {
            let mut step = ToolStep {
                job_context: self,
                job: &state.job,
                policy: &policy,
                cancel_token,
                meter,
                receipt: ToolReceipt::default(),
            };
            (step.dispatch(call), step.receipt)
        })?;
        receipt.used.milliseconds = milliseconds;
        match outcome {
            Err(_) if cancel_token.is_cancelled() => {
                return Ok(Event::CutOff { used: receipt.used, analysis: receipt.analysis.map(Box::new) });
            }
            Err(error) => receipt.error = Some(redaction::start(&format!("{error:#}"), 3000)),
            Ok(result) => receipt.result = result,
        }
        Ok(Event::Executed(receipt.into()))
    }
}

impl ToolStep<'_> {
    fn dispatch(&mut self, call: &ToolCall) -> Result<Value> {
        let (job, refused) = (self.job, |why: String| anyhow!(why));
        if let Some(setting) = tools::bar(&call.name, &job.policy).or(tools::bar(&call.name, self.policy)) {
            return Err(anyhow!("the policy does not allow it: {setting} is off"));
        }
        match call.tool().map_err(refused)? {
            InvestigationTool::InvestigateRead { path, offset } => match job.analysis(&path) {
                Ok(analysis) => Ok(excerpt(&serde_json::to_string(analysis)?, offset)),
                Err(_) => Ok(excerpt(&String::from_utf8_lossy(&self.read(&path)?), offset)),
            },
            InvestigationTool::InvestigatePlan { steps } => {
                ensure!((1..=30).contains(&steps.len()), "a plan has from 1 to 30 steps");
                self.receipt.plan = Some(steps.iter().map(|step| redaction::line(step, 400)).collect());
                Ok(json!("noted"))
            }
            InvestigationTool::InvestigateAssess { subject, verdict, statement, evidence } => {
                let read = |source: &str, part| self.passage(source, part).map_err(|error| format!("{error:#}"));
                let claim = claims::assess(job, subject, verdict, &statement, evidence, &read).map_err(refused)?;
                Ok(json!(self.receipt.claim.insert(claim)))
            }
            InvestigationTool::InvestigateFinish { summary } => {
                Ok(json!(self.receipt.presentation.insert(claims::present(job, &summary).map_err(refused)?)))
            }
            InvestigationTool::ScienceDescribe { path } => science::describe(self, &path),
            InvestigationTool::SciencePython { name, code } => science::python(self, &name, code),
            InvestigationTool::ScienceEvaluate { analysis } => {
                science::evaluate(self, job.analysis(&analysis).map_err(refused)?)
            }
            InvestigationTool::SciencePlot { path, x, y, lines } => {
                science::plot(self, &path, &x, &y, lines == Some(true))
            }
            InvestigationTool::ScienceExport { analysis, pointer } => {
                science::export(self, job.analysis(&analysis).map_err(refused)?, &pointer)
            }
            InvestigationTool::ScienceChildRun { name, parameters } => science::child_run(self, &name, parameters),
            InvestigationTool::LiteratureSearch { service, query, page } => {
                literature::search(self, service, &query, page.unwrap_or(1))
            }
            InvestigationTool::LiteratureFetch { target, via } => literature::fetch(self, target.trim(), via),
            InvestigationTool::LiteratureRead { source, part, offset } => {
                Ok(excerpt(&literature::text_of(self, &source, part)?, offset))
            }
            InvestigationTool::LiteratureRender { source, part } => literature::render(self, &source, part),
            InvestigationTool::LiteratureReferences { source, offset } => {
                literature::references(self, &source, offset.unwrap_or(0))
            }
        }
    }

    /// Only what no model has written can be quoted.
    fn passage(&self, source: &str, part: Option<usize>) -> Result<String> {
        match part {
            _ if self.job.context.files.contains_key(source) => {
                Ok(String::from_utf8_lossy(&self.read(source)?).into_owned())
            }
            Some(part) => literature::text_of(self, source, part),
            None => Err(anyhow!("{source:?} is none of the workflow's files. For a source, give its part")),
        }
    }

    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let artifact = self.job.artifacts.get(path).or(self.receipt.artifacts.get(path));
        self.job_context.storage.get(artifact.ok_or_else(|| anyhow!("{path:?} is not one of the artifacts"))?)
    }

    pub fn keep(&mut self, path: String, bytes: Vec<u8>) -> Result<&StoredArtifact> {
        let artifact = self.job_context.storage.put(&self.job.id, bytes)?;
        self.receipt.artifacts.insert(path.clone(), artifact);
        Ok(&self.receipt.artifacts[&path])
    }
}

fn excerpt(text: &str, offset: Option<usize>) -> Value {
    let (offset, length) = (offset.unwrap_or(0), text.chars().count());
    let next = Some(offset.saturating_add(PAGE)).filter(|next| *next < length);
    json!({"untrusted_text": text.chars().skip(offset).take(PAGE).collect::<String>(), "next_offset": next})
}
