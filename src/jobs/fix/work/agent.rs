//! Puts one question to an engine. It sees the finding's file, read-only, in a repository that holds nothing else.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::attempt_inputs::FixAttemptInputs;
use super::error::stop_for;
use crate::agents::ask::{AgentQuestion, NoAnswerReason};
use crate::agents::attempt::AgentOutcome;
use crate::agents::call::{AgentCall, AgentTask, DeadlineKeeper};
use crate::agents::prompt;
use crate::git::dependencies::DependencyPaths;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::jobs::fix::rules::record::{FixRejection, FixRejectionCause, FixerLaunchRecord};
use crate::jobs::fix::rules::stop::{FixStop, FixStopReason};
use crate::model::answer;
use crate::model::fault::Fault;
use crate::model::schema::generate;
use crate::model::settings::Route;

/// A question for the Fixer or the Challenger.
pub struct FixAgentQuestion<'a> {
    pub inputs: FixAttemptInputs<'a>,
    pub question: AgentQuestion<'a>,
    pub prompt: &'static str,
    /// It has the `binding` that the report must echo.
    pub handoff: Value,
}

/// What came of asking one of them.
pub struct FixAgentAnswer<Report> {
    pub launch: FixerLaunchRecord,
    pub report: Result<Report, FixRejection>,
    /// Why the loop must stop, if another launch would fail too.
    pub stop: Option<FixStop>,
}

impl<'a> FixAttemptInputs<'a> {
    /// `folder` is for the agent's prompt and output.
    pub fn question_for(
        self,
        role: &'static str,
        route: &'a Route,
        folder: &'a Path,
        deadline_keeper: &'a dyn DeadlineKeeper,
    ) -> AgentQuestion<'a> {
        AgentQuestion {
            role,
            number: self.contract.attempt,
            route,
            folder,
            settings: &self.config.settings,
            spent_usd: self.state.spent.micro_usd as f64 / 1e6,
            time_left: self.state.time_left(),
            pause_token: self.pause_token,
            deadline_keeper,
        }
    }
}

impl FixAgentQuestion<'_> {
    /// Runs the engine, or reads back what it wrote before a crash.
    pub fn ask<Report: DeserializeOwned + JsonSchema>(&self) -> Result<FixAgentAnswer<Report>, Fault> {
        let FixAttemptInputs { config, contract, .. } = self.inputs;
        let role = self.question.role;
        let schema = generate::<Report>();
        let reply = self
            .question
            .ask(self.inputs.cancel_token, |call| self.launch(call, &schema))?;
        let launch = FixerLaunchRecord {
            contract_hash: contract.hash(),
            model: reply.model,
            output_sha256: reply.output_sha256,
            micro_usd: reply
                .cost_usd
                .or(config.settings.unpriced_usd)
                .map(|usd| (usd * 1e6).round() as u64),
        };
        let mut stop = None;
        let mut stop_with = |cause: FixStop| {
            let rejection = FixRejectionCause::Interrupted.because(cause.detail.clone());
            stop = Some(cause);
            rejection
        };
        let report = match reply.answer {
            Ok(answer) => answer::read(&answer, self.handoff["binding"].as_str().unwrap_or_default()).map_err(|why| {
                FixRejectionCause::Malformed.because(format!("the {role}'s report cannot be read: {why}"))
            }),
            Err(NoAnswerReason::Interrupted) => {
                Err(FixRejectionCause::Interrupted.because("its engine was interrupted"))
            }
            Err(NoAnswerReason::NoReport(why)) => {
                Err(FixRejectionCause::NoReport.because(format!("the {role} gave no report: {why}")))
            }
            Err(NoAnswerReason::EngineFailed(why)) => Err(stop_with(FixStopReason::EngineFailed.because(why))),
            Err(NoAnswerReason::Fault(fault)) => Err(stop_with(stop_for(fault))),
        };
        Ok(FixAgentAnswer { launch, report, stop })
    }

    fn launch(&self, call: &AgentCall, schema: &Value) -> Result<AgentOutcome, Fault> {
        let FixAttemptInputs {
            config,
            fix_runners,
            contract,
            sources,
            cancel_token,
            ..
        } = self.inputs;
        let target = contract.findings[0].target.as_deref().unwrap_or_default();
        let scratch = fix_runners.folder("fixer");
        files::remove(&scratch)?;
        let store = config.repository.raw_store(&scratch.join("store"))?;
        let revision = store.record(None, sources.public_among([Path::new(target)].into_iter()))?;
        let check_runner = fix_runners.sealed(config, &store, &revision, "/fixer", &scratch);
        let tree = Tree::within(&store, scratch.join("copy"));
        tree.reset(&revision, &[])?;

        let task = AgentTask {
            prompt: &prompt::render_standalone(self.prompt, &self.handoff, schema)?,
            schema,
            handoff: &self.handoff,
            check_runner: &check_runner,
            tree: &tree,
            dependencies: &DependencyPaths::none(&tree.dir),
            files: &tree.fresh_files()?,
            build_cache: None,
            named_commits: &[],
            session: None,
        };
        let (outcome, _denials) = call.launch(&task, cancel_token)?;
        Ok(outcome)
    }
}
