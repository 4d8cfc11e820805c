//! One turn of the engine. It works in a folder that holds only the job's figures, so its own shell reaches no data.

use anyhow::Result;
use serde_json::{Value, json};

use super::context::InvestigationContext;
use crate::agents::ask::{AgentQuestion, AgentReply, NoAnswer};
use crate::agents::attempt::AgentOutcome;
use crate::agents::call::{AgentCall, AgentTask, DeadlineKeeper};
use crate::agents::prompt;
use crate::checks::CheckRunner;
use crate::git::dependencies::Dependencies;
use crate::git::repository::Repository;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::process::suspension::Stopwatch;
use crate::host::secrets::redaction;
use crate::jobs::investigate::rules::job::figure_type;
use crate::jobs::investigate::rules::machine::{Event, Investigation};
use crate::jobs::investigate::rules::policy::{InvestigationPolicy, InvestigationUsage};
use crate::jobs::investigate::rules::tools::{self, AgentTurn};
use crate::model::answer;
use crate::model::check_config::CheckConfig;
use crate::model::fault::Fault;
use crate::model::ids::{RunId, digest};
use crate::model::schema::generate;

const MAX_CALLS: usize = 16;
/// Of an analysis's result, in the handoff.
const MAX_RESULT: usize = 1500;

/// What the engine is given for one turn.
struct TurnPrompt<'a> {
    prompt: &'a str,
    schema: &'a Value,
    handoff: &'a Value,
}

/// Runs the engine, or reads back what it wrote before a crash.
pub fn ask(
    job_context: &InvestigationContext,
    state: &Investigation,
    policy: &InvestigationPolicy,
    deadline_keeper: &dyn DeadlineKeeper,
    cancel_token: &CancelToken,
) -> Result<Event, Fault> {
    let route = state.settings.investigator_route();
    let number = state.job.usage.provider_calls as usize + 1;
    let (binding, schema) = (digest(&(&state.job.id, number), 16), generate::<AgentTurn>());
    let handoff = redaction::document(&handoff(state, policy, &binding))?;
    let prompt = prompt::alone(include_str!("../../../../config/prompts/investigator.md"), &handoff, &schema)?;
    let question = AgentQuestion {
        role: "investigator",
        number,
        route: &route,
        folder: &job_context.folder.join(format!("turns/{number:03}")),
        settings: &state.settings,
        spent_usd: state.counted_usd(),
        deadline_keeper,
    };
    let turn = TurnPrompt { prompt: &prompt, schema: &schema, handoff: &handoff };
    let started = Stopwatch::start();
    let reply = question.ask(cancel_token, |call| launch(job_context, state, call, &turn, cancel_token))?;
    let AgentReply { usage, duration, cost_usd: cost, has_worked, .. } = reply;
    let answer = reply.answer.as_deref().unwrap_or_default();
    // An engine that gives no count must not get its tokens for nothing.
    let count = |given: Option<u64>, text: &str| given.unwrap_or(text.len().div_ceil(4) as u64);
    let tokens = count(usage.input_tokens, &prompt).saturating_add(count(usage.output_tokens, answer));
    let milliseconds = duration.max(started.elapsed()).as_millis().try_into()?;
    let (cost_usd, unpriced_calls) = (cost.unwrap_or(0.), u64::from(cost.is_none() && has_worked));
    let used = InvestigationUsage {
        provider_calls: 1,
        tokens,
        milliseconds,
        cost_usd,
        unpriced_calls,
        ..InvestigationUsage::default()
    };
    let fits = |AgentTurn { tool_calls }| match tool_calls.len() {
        1..=MAX_CALLS => Ok(tool_calls),
        _ => Err(format!("give from 1 to {MAX_CALLS} tool_calls")),
    };
    let (calls, is_unable) = match reply.answer {
        Ok(answer) => (answer::read(&answer, &binding).and_then(fits), false),
        Err(NoAnswer::Interrupted) => (Err("its engine was interrupted".to_owned()), false),
        Err(NoAnswer::NoReport(why)) => (Err(why), false),
        Err(NoAnswer::EngineFailed(why)) => (Err(why), true),
        Err(NoAnswer::Fault(fault)) => (Err(fault.to_string()), true),
    };
    let calls = calls.map_err(|why| redaction::start(&why, 2000));
    Ok(Event::Asked { stop: calls.clone().err().filter(|_| is_unable), calls, used })
}

fn launch(
    job_context: &InvestigationContext,
    state: &Investigation,
    call: &AgentCall,
    turn: &TurnPrompt,
    cancel_token: &CancelToken,
) -> Result<AgentOutcome, Fault> {
    let place = tempfile::tempdir_in(job_context.cells.scratch())?;
    let (figures, home) = (place.path().join("desk"), place.path().join("state/home"));
    files::put(
        &figures.join("README"),
        "The job's figures and rendered pages are here. Ask the runner for all else.\n",
    )?;
    for (path, artifact) in
        state.job.artifacts.iter().filter(|(path, _)| figure_type(path).is_some() && !path.contains("/."))
    {
        files::put(&figures.join(path), job_context.storage.get(artifact)?)?;
    }
    let repository = Repository::create(&figures, "Figures")?;
    let ((commit, tree), run) = (repository.head()?, &state.job.context);
    let revision = crate::model::ids::Revision { commit, tree, submodules: Default::default() };
    let id = RunId(state.job.id.clone());
    let config =
        CheckConfig::scratch(id, home.to_string_lossy().into_owned(), revision.clone(), state.settings.clone());
    let (mut check_runner, tree) =
        (CheckRunner::new(&repository, &home, config), Tree::within(&repository, home.join("copy")));
    check_runner.is_sealed = true;
    check_runner.conceal(job_context.service.hidden(&run.folder, &run.storage));
    tree.reset(&revision, &[])?;
    let task = AgentTask {
        prompt: turn.prompt,
        schema: turn.schema,
        handoff: turn.handoff,
        check_runner: &check_runner,
        tree: &tree,
        dependencies: &Dependencies::none(&tree.dir),
        files: &tree.fresh_files()?,
    };
    let (outcome, _denials) = call.launch(&task, cancel_token)?;
    Ok(outcome)
}

/// Every turn is a fresh session, so this is all that the engine knows.
fn handoff(state: &Investigation, standing: &InvestigationPolicy, binding: &str) -> Value {
    let (job, run) = (&state.job, &state.job.context);
    let mut tools = tools::definitions(&job.policy);
    tools.retain(|tool| tools::bar(tool["name"].as_str().unwrap_or_default(), standing).is_none());
    let analyses = job.analyses.iter().map(|one| {
        let result = if one.result.to_string().len() > MAX_RESULT { json!("long: use investigate_read") } else { one.result.clone() };
        json!({"id": one.id, "kind": one.kind, "name": one.name, "result": result, "error": one.error, "labels": one.labels})
    });
    json!({
        "binding": binding,
        "turn": job.usage.provider_calls + 1,
        "context": {
            "question": run.question,
            "command": run.command,
            "parameters": run.parameters,
            "report": format!("outputs/{}", run.outputs[0]),
            "holdout": run.holdout.keys().collect::<Vec<_>>(),
        },
        "tools": tools,
        "budgets": job.policy.budgets,
        "usage": job.usage,
        "artifacts": job.artifacts.keys().collect::<Vec<_>>(),
        "plan": job.plans.last(),
        "steps_so_far": job.decisions.iter().map(|one| format!("{} {:.100}", one.tool, one.arguments)).collect::<Vec<_>>(),
        "analyses": analyses.collect::<Vec<_>>(),
        "sources": job.sources,
        "claims": job.claims,
        "results": state.results,
    })
}
