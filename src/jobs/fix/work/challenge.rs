//! Asks a second model whether it objects to an agent's candidate. It can reject one, and can never accept one.

use std::fs;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::agent::{FixAgentAnswer, FixAgentQuestion};
use super::attempt_inputs::FixAttemptInputs;
use super::output_tree::CANDIDATE_PATCH;
use crate::agents::call::DeadlineKeeper;
use crate::host::fs::files;
use crate::jobs::fix::rules::record::{FixCandidate, FixRecord, FixRejectionCause};
use crate::model::fault::Fault;
use crate::model::ids::digest;
use crate::model::settings::Route;

// The Challenger's answer. A doc comment here would become part of its schema.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Challenge")]
struct ChallengerReport {
    /// Each way in which the patch is wrong, with an input or a line that shows it. Empty if you find none.
    objections: Vec<String>,
}

/// The answer has a rejection if the Challenger objects, or gives no report. The candidate must be in its working place.
pub fn ask(
    inputs: FixAttemptInputs,
    route: &Route,
    candidate: &FixCandidate,
    record: &FixRecord,
    deadline_keeper: &dyn DeadlineKeeper,
) -> Result<FixAgentAnswer<()>, Fault> {
    let FixAttemptInputs { contract, sources, .. } = inputs;
    (inputs.config.progress)("the Challenger");
    let folder = inputs.folder().join("challenger");
    files::make_folder(&folder)?;
    let mut question = inputs.question_for("challenger", route, &folder, deadline_keeper);
    question.spent_usd += record.launches().filter_map(|launch| launch.micro_usd).sum::<u64>() as f64 / 1e6;
    let target = contract.findings[0].target.as_deref().unwrap_or_default();
    // The Fixer's own account is left out, so that it cannot argue for its patch.
    let handoff = json!({
        "binding": digest(&(contract.hash(), &candidate.inventory), 32),
        "findings": contract.findings,
        "patch": String::from_utf8_lossy(&fs::read(inputs.folder().join(CANDIDATE_PATCH))?),
        "files": {target: fs::read_to_string(sources.root.join(target))?},
        "behaviour_changes": record.verification.as_ref().map(|seen| &seen.behaviour_changes),
    });
    let question = FixAgentQuestion {
        inputs,
        question,
        prompt: include_str!("../../../../config/prompts/challenger.md"),
        handoff,
    };
    let FixAgentAnswer { launch, report, stop } = question.ask()?;
    let report = report.and_then(|ChallengerReport { mut objections }| {
        objections.retain(|objection| !objection.trim().is_empty());
        if objections.is_empty() {
            return Ok(());
        }
        Err(FixRejectionCause::Challenged.because(format!("the Challenger objects: {}", objections.join(" "))))
    });
    Ok(FixAgentAnswer { launch, report, stop })
}
