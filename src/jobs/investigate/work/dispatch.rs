//! Does a job's next piece of work: a turn of its engine, or one tool call.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::context::InvestigationContext;
use super::tool_step::ToolCallInProgress;
use super::usage_meter::ToolCallUsageMeter;
use super::{agent_turn, csv_export, literature, science};
use crate::agents::call::DeadlineKeeper;
use crate::host::process::cancel::CancelToken;
use crate::host::secrets::redaction;
use crate::jobs::investigate::rules::assessment;
use crate::jobs::investigate::rules::job::InvestigationStatus;
use crate::jobs::investigate::rules::machine::{InvestigationEvent, InvestigationState, ToolCallReceipt};
use crate::jobs::investigate::rules::tools::{self, InvestigationTool, UncheckedToolCall};
use crate::model::fault::Fault;

/// The number of characters that one read gives.
const PAGE: usize = 12_000;

impl InvestigationContext {
    /// The standing policy is read again each time, so a change to it takes effect at the next step.
    pub fn work(
        &self,
        state: &InvestigationState,
        deadline_keeper: &dyn DeadlineKeeper,
        cancel_token: &CancelToken,
    ) -> Result<InvestigationEvent, Fault> {
        if let Some(used) = ToolCallUsageMeter::left_in(&self.folder)? {
            return Ok(InvestigationEvent::CutOff { used, analysis: None });
        }
        let policy = self.service.policy(&state.job.workflow_id)?.policy;
        if !policy.delegates() {
            return Ok(InvestigationEvent::Stopped(
                InvestigationStatus::Revoked,
                "The standing policy no longer allows it.".to_owned(),
            ));
        }
        let Some(call) = state.pending.front() else {
            return agent_turn::ask(self, state, &policy, deadline_keeper, cancel_token);
        };
        let ((outcome, mut receipt), milliseconds) = ToolCallUsageMeter::around(&self.folder, |meter| {
            let mut step = ToolCallInProgress {
                job_context: self,
                job: &state.job,
                policy: &policy,
                cancel_token,
                meter,
                receipt: ToolCallReceipt::default(),
            };
            let outcome = dispatch(&mut step, call);
            (outcome, step.receipt)
        })?;
        receipt.used.milliseconds = milliseconds;
        match outcome {
            Err(_) if cancel_token.is_cancelled() => {
                return Ok(InvestigationEvent::CutOff {
                    used: receipt.used,
                    analysis: receipt.analysis.map(Box::new),
                });
            }
            Err(error) => receipt.error = Some(redaction::start(&format!("{error:#}"), 3000)),
            Ok(result) => receipt.result = result,
        }
        Ok(InvestigationEvent::Executed(receipt.into()))
    }
}

fn dispatch(step: &mut ToolCallInProgress, call: &UncheckedToolCall) -> Result<Value> {
    let job = step.job;
    let refused = |why: String| anyhow!(why);
    if let Some(setting) =
        tools::missing_setting(&call.name, &job.policy).or(tools::missing_setting(&call.name, step.policy))
    {
        bail!("the policy does not allow it: {setting} is off");
    }
    match call.tool().map_err(refused)? {
        InvestigationTool::InvestigateRead { path, offset } => match job.analysis(&path) {
            Ok(analysis) => Ok(excerpt(&serde_json::to_string(analysis)?, offset)),
            Err(_) => Ok(excerpt(&String::from_utf8_lossy(&step.read(&path)?), offset)),
        },
        InvestigationTool::InvestigatePlan { steps } => {
            ensure!((1..=30).contains(&steps.len()), "a plan has from 1 to 30 steps");
            step.receipt.plan = Some(steps.iter().map(|text| redaction::line(text, 400)).collect());
            Ok(json!("noted"))
        }
        InvestigationTool::InvestigateAssess {
            subject,
            verdict,
            statement,
            evidence,
        } => {
            let read = |source: &str, part| quotable_text(step, source, part).map_err(|error| format!("{error:#}"));
            let claim = assessment::assess(job, subject, verdict, &statement, evidence, &read).map_err(refused)?;
            Ok(json!(step.receipt.claim.insert(claim)))
        }
        InvestigationTool::InvestigateFinish { summary } => {
            let presentation = assessment::present(job, &summary).map_err(refused)?;
            Ok(json!(step.receipt.presentation.insert(presentation)))
        }
        InvestigationTool::ScienceDescribe { path } => science::describe(step, &path),
        InvestigationTool::SciencePython { name, code } => science::python(step, &name, code),
        InvestigationTool::ScienceEvaluate { analysis } => {
            science::evaluate(step, job.analysis(&analysis).map_err(refused)?)
        }
        InvestigationTool::SciencePlot { path, x, y, lines } => science::plot(step, &path, &x, &y, lines == Some(true)),
        InvestigationTool::ScienceExport { analysis, pointer } => {
            csv_export::export(step, job.analysis(&analysis).map_err(refused)?, &pointer)
        }
        InvestigationTool::ScienceChildRun { name, parameters } => science::child_run(step, &name, parameters),
        InvestigationTool::LiteratureSearch { service, query, page } => {
            literature::search(step, service, &query, page.unwrap_or(1))
        }
        InvestigationTool::LiteratureFetch { target, via } => literature::fetch(step, target.trim(), via),
        InvestigationTool::LiteratureRead { source, part, offset } => {
            Ok(excerpt(&literature::text_of(step, &source, part)?, offset))
        }
        InvestigationTool::LiteratureRender { source, part } => literature::render(step, &source, part),
        InvestigationTool::LiteratureReferences { source, offset } => {
            literature::references(step, &source, offset.unwrap_or(0))
        }
    }
}

/// The text of one of the workflow's files, or of a part of a source. What a model has written cannot be quoted.
fn quotable_text(step: &ToolCallInProgress, source: &str, part: Option<usize>) -> Result<String> {
    if step.job.context.files.contains_key(source) {
        return Ok(String::from_utf8_lossy(&step.read(source)?).into_owned());
    }
    let Some(part) = part else {
        bail!("{source:?} is none of the workflow's files. For a source, give its part")
    };
    literature::text_of(step, source, part)
}

fn excerpt(text: &str, offset: Option<usize>) -> Value {
    let offset = offset.unwrap_or(0);
    let page: String = text.chars().skip(offset).take(PAGE).collect();
    let end = offset.saturating_add(PAGE);
    let next_offset = (end < text.chars().count()).then_some(end);
    json!({"untrusted_text": page, "next_offset": next_offset})
}
