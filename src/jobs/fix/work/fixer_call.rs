//! Asks the Fixer for a proposal.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::agent::{FixAgentAnswer, FixAgentQuestion};
use super::attempt_inputs::FixAttemptInputs;
use super::proposal::{FixProposal, SavedFixProposal};
use crate::agents::call::DeadlineKeeper;
use crate::host::fs::files;
use crate::jobs::fix::rules::record::{FixRejectionCause, FixerLaunchRecord};
use crate::model::fault::Fault;
use crate::proof::layout::{self, FileRole};
use crate::proof::syntax::Language;

pub fn ask(
    inputs: FixAttemptInputs,
    deadline_keeper: &dyn DeadlineKeeper,
) -> Result<FixAgentAnswer<FixProposal>, Fault> {
    let FixAttemptInputs {
        config,
        state,
        contract,
        ..
    } = inputs;
    (config.progress)("the Fixer");
    // The contract may be an earlier command's, of which only an answer that is paid for is taken.
    let is_of_this_command = state.policy.route == contract.engine;
    let route = if is_of_this_command {
        &config.fixer_route
    } else {
        &contract.engine
    };
    let route = route.as_ref().context("the contract names no engine")?;
    let folder = inputs.folder();
    let question = inputs.question_for("fixer", route, &folder, deadline_keeper);
    if !question.was_launched()? && !is_of_this_command {
        let launch = FixerLaunchRecord {
            contract_hash: contract.hash(),
            model: None,
            output_sha256: None,
            micro_usd: Some(0),
        };
        return Ok(FixAgentAnswer {
            launch,
            report: Err(FixRejectionCause::Interrupted.because("its engine is no longer named")),
            stop: None,
        });
    }
    let question = FixAgentQuestion {
        inputs,
        question,
        prompt: include_str!("../../../../config/prompts/fixer.md"),
        handoff: handoff(inputs)?,
    };
    let answer = question.ask::<FixProposal>()?;
    if let Ok(proposal) = &answer.report {
        let finding = contract.findings[0].clone();
        let saved = SavedFixProposal {
            finding_id: finding.id,
            fingerprint: finding.fingerprint,
            proposal: proposal.clone(),
        };
        files::replace(&folder.join("proposal.json"), serde_json::to_vec_pretty(&saved)?)?;
    }
    Ok(answer)
}

fn handoff(inputs: FixAttemptInputs) -> Result<Value> {
    let FixAttemptInputs {
        contract,
        sources,
        state,
        ..
    } = inputs;
    let target = contract.findings[0].target.as_deref().unwrap_or_default();
    let is_a_similar_test =
        |path: &&str| Language::of(path) == Language::of(target) && layout::role_of(path) == FileRole::Test;
    let paths = sources.own.iter().filter_map(|path| path.to_str());
    let rejected = state
        .rejections_of(&contract.findings[0].fingerprint)
        .map(|tried| tried.reason);
    let is_new = |path: &&String| !sources.has_file(path);
    let is_open = |path: &&String| contract.test_for.is_none() || is_new(path);
    Ok(json!({
        "binding": contract.hash(),
        "job": if contract.test_for.is_some() { "test" } else { "repair" },
        "contract": {
            "findings": contract.findings,
            "postcondition": contract.postcondition,
            "permitted_paths": Vec::from_iter(contract.permitted_paths.iter().filter(is_open)),
            "permitted_tests": Vec::from_iter(contract.permitted_tests.iter().filter(is_new)),
            "limits": contract.limits,
            "spent": contract.spent,
        },
        "files": {target: fs::read_to_string(sources.root.join(target))?},
        "other_tests": Vec::from_iter(paths.filter(is_a_similar_test).take(3)),
        "rejected": Vec::from_iter(rejected),
    }))
}
