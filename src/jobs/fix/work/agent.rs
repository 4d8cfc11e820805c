//! Asks an engine for a proposal. It sees one file, read-only, in a repository that holds nothing else.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::config::FixConfig;
use super::error::stop_for;
use super::inventory::FilesToScan;
use super::proposal::{FixProposal, SavedFixProposal};
use super::runners::FixCheckRunners;
use crate::agents::ask::{AgentQuestion, NoAnswerReason};
use crate::agents::attempt::AgentOutcome;
use crate::agents::call::{AgentCall, AgentTask, DeadlineKeeper};
use crate::agents::prompt;
use crate::git::dependencies::DependencyPaths;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::contract::FixContract;
use crate::jobs::fix::rules::record::{FixRejection, FixRejectionCause, FixerLaunchRecord};
use crate::jobs::fix::rules::state::FixState;
use crate::jobs::fix::rules::stop::{FixStop, FixStopReason};
use crate::model::answer;
use crate::model::fault::Fault;
use crate::model::schema::generate;
use crate::proof::layout::{self, FileRole};
use crate::proof::syntax::Language;

/// All that is needed to ask the Fixer for a proposal under one contract.
#[derive(Clone, Copy)]
pub struct FixProposalRequest<'a> {
    pub config: &'a FixConfig,
    pub fix_runners: &'a FixCheckRunners,
    pub state: &'a FixState,
    pub contract: &'a FixContract,
    pub sources: &'a FilesToScan,
    /// Where its prompt, its output and its proposal are kept.
    pub folder: &'a Path,
    pub pause_token: &'a CancelToken,
}

/// What came of asking the Fixer.
pub struct FixProposalAnswer {
    pub execution: FixerLaunchRecord,
    pub proposal: Result<FixProposal, FixRejection>,
    /// Why the loop must stop, if another launch would fail too.
    pub stop: Option<FixStop>,
}

impl FixProposalRequest<'_> {
    /// Runs the engine, or reads back what it wrote before a crash.
    pub fn ask(
        &self,
        deadline_keeper: &dyn DeadlineKeeper,
        cancel_token: &CancelToken,
    ) -> Result<FixProposalAnswer, Fault> {
        // The contract may be an earlier command's, of which only an answer that is paid for is taken.
        let is_of_this_command = self.state.policy.route == self.contract.engine;
        let route = if is_of_this_command {
            &self.config.fixer_route
        } else {
            &self.contract.engine
        };
        let route = route.as_ref().context("the contract names no engine")?;
        let settings = &self.config.settings;
        let question = AgentQuestion {
            role: "fixer",
            number: self.contract.attempt,
            route,
            folder: self.folder,
            settings,
            spent_usd: self.state.spent.micro_usd as f64 / 1e6,
            time_left: self.state.time_left(),
            pause_token: self.pause_token,
            deadline_keeper,
        };
        if !question.was_launched()? && !is_of_this_command {
            let execution = FixerLaunchRecord {
                contract_hash: self.contract.hash(),
                model: None,
                output_sha256: None,
                micro_usd: Some(0),
            };
            return Ok(FixProposalAnswer {
                execution,
                proposal: Err(FixRejectionCause::Interrupted.because("its engine is no longer named")),
                stop: None,
            });
        }
        let reply = question.ask(cancel_token, |call| self.launch(call, cancel_token))?;
        let execution = FixerLaunchRecord {
            contract_hash: self.contract.hash(),
            model: reply.model,
            output_sha256: reply.output_sha256,
            micro_usd: reply
                .cost_usd
                .or(settings.unpriced_usd)
                .map(|usd| (usd * 1e6).round() as u64),
        };
        let mut stop = None;
        let mut stop_with = |cause: FixStop| {
            let rejection = FixRejectionCause::Interrupted.because(cause.detail.clone());
            stop = Some(cause);
            rejection
        };
        let proposal = match reply.answer {
            Ok(answer) => self.read(&answer)?,
            Err(NoAnswerReason::Interrupted) => {
                Err(FixRejectionCause::Interrupted.because("its engine was interrupted"))
            }
            Err(NoAnswerReason::NoReport(why)) => {
                Err(FixRejectionCause::NoReport.because(format!("there is no proposal: {why}")))
            }
            Err(NoAnswerReason::EngineFailed(why)) => Err(stop_with(FixStopReason::EngineFailed.because(why))),
            Err(NoAnswerReason::Fault(fault)) => Err(stop_with(stop_for(fault))),
        };
        Ok(FixProposalAnswer {
            execution,
            proposal,
            stop,
        })
    }

    /// Reads the answer as a proposal, and saves it. The outer error is a failure to save.
    fn read(&self, answer: &str) -> Result<Result<FixProposal, FixRejection>> {
        let proposal = answer::read::<FixProposal>(answer, &self.contract.hash());
        if let Ok(proposal) = proposal.clone() {
            let finding = self.contract.findings[0].clone();
            let saved = SavedFixProposal {
                finding_id: finding.id,
                fingerprint: finding.fingerprint,
                proposal,
            };
            files::replace(&self.folder.join("proposal.json"), serde_json::to_vec_pretty(&saved)?)?;
        }
        Ok(proposal.map_err(|why| FixRejectionCause::Malformed.because(format!("its report cannot be read: {why}"))))
    }

    fn launch(&self, call: &AgentCall, cancel_token: &CancelToken) -> Result<AgentOutcome, Fault> {
        let FixProposalRequest {
            config,
            fix_runners,
            contract,
            sources,
            ..
        } = *self;
        let target = contract.findings[0].target.as_deref().unwrap_or_default();
        let scratch = fix_runners.folder("fixer");
        files::remove(&scratch)?;
        let store = config.repository.raw_store(&scratch.join("store"))?;
        let revision = store.record(None, sources.public_among([Path::new(target)].into_iter()))?;
        let check_runner = fix_runners.sealed(config, &store, &revision, "/fixer", &scratch);
        let tree = Tree::within(&store, scratch.join("copy"));
        tree.reset(&revision, &[])?;

        let handoff = self.handoff(target)?;
        let schema = generate::<FixProposal>();
        let task = AgentTask {
            prompt: &prompt::render_standalone(include_str!("../../../../config/prompts/fixer.md"), &handoff, &schema)?,
            schema: &schema,
            handoff: &handoff,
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

    fn handoff(&self, target: &str) -> Result<Value> {
        let FixProposalRequest {
            contract,
            sources,
            state,
            ..
        } = *self;
        let mut other_tests = Vec::new();
        if contract.test_for.is_some() {
            let is_a_similar_test =
                |path: &&str| Language::of(path) == Language::of(target) && layout::role_of(path) == FileRole::Test;
            let paths = sources.own.iter().filter_map(|path| path.to_str());
            other_tests.extend(paths.filter(is_a_similar_test).take(3));
        }
        let rejected = state
            .rejections_of(&contract.findings[0].fingerprint)
            .map(|tried| tried.reason);
        let is_open = |path: &&String| contract.test_for.is_none() || !sources.has_file(path);
        Ok(json!({
            "binding": contract.hash(),
            "job": if contract.test_for.is_some() { "test" } else { "repair" },
            "contract": {
                "findings": contract.findings,
                "postcondition": contract.postcondition,
                "permitted_paths": contract.permitted_paths.iter().filter(is_open).collect::<Vec<_>>(),
                "limits": contract.limits,
                "spent": contract.spent,
            },
            "files": {target: fs::read_to_string(sources.root.join(target))?},
            "other_tests": other_tests,
            "rejected": rejected.collect::<Vec<_>>(),
        }))
    }
}
