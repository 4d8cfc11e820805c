//! One turn of the engine. It works in a folder that holds only the job's figures, so its own shell reaches no data.

use anyhow::Result;
use serde_json::{Value, json};

use super::context::InvestigationContext;
use crate::agents::ask::{AgentQuestion, AgentReply, NoAnswerReason};
use crate::agents::attempt::AgentOutcome;
use crate::agents::call::{AgentCall, AgentTask, DeadlineKeeper};
use crate::agents::prompt;
use crate::checks::CheckRunner;
use crate::git::dependencies::DependencyPaths;
use crate::git::repository::Repository;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::process::suspension::Stopwatch;
use crate::host::secrets::redaction;
use crate::jobs::investigate::rules::job::{DataAnalysis, figure_type};
use crate::jobs::investigate::rules::machine::{InvestigationEvent, InvestigationState};
use crate::jobs::investigate::rules::policy::{InvestigationPolicy, InvestigationUsage};
use crate::jobs::investigate::rules::tools::{self, InvestigatorTurn, UncheckedToolCall};
use crate::model::answer;
use crate::model::check_config::CheckConfig;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, RunId, digest};
use crate::model::schema::generate;

const MAX_CALLS: usize = 16;
/// The most of an analysis's result that the handoff holds.
const MAX_RESULT: usize = 1500;

/// What the engine is given for one turn.
struct InvestigatorPrompt<'a> {
    prompt: &'a str,
    schema: &'a Value,
    handoff: &'a Value,
}

/// Runs the engine, or reads back what it wrote before a crash.
pub fn ask(
    job_context: &InvestigationContext,
    state: &InvestigationState,
    policy: &InvestigationPolicy,
    deadline_keeper: &dyn DeadlineKeeper,
    cancel_token: &CancelToken,
) -> Result<InvestigationEvent, Fault> {
    let route = state.settings.investigator_route();
    let number = state.job.usage.provider_calls as usize + 1;
    let binding = digest(&(&state.job.id, number), 16);
    let schema = generate::<InvestigatorTurn>();
    let handoff = redaction::document(&handoff(state, policy, &binding))?;
    let prompt = prompt::render_standalone(
        include_str!("../../../../config/prompts/investigator.md"),
        &handoff,
        &schema,
    )?;
    let question = AgentQuestion {
        role: "investigator",
        number,
        route: &route,
        folder: &job_context.folder.join(format!("turns/{number:03}")),
        settings: &state.settings,
        spent_usd: state.counted_usd(),
        time_left: state.time_left(),
        pause_token: &job_context.pause_token,
        deadline_keeper,
    };
    let turn = InvestigatorPrompt {
        prompt: &prompt,
        schema: &schema,
        handoff: &handoff,
    };
    let started = Stopwatch::start();
    let reply = question.ask(cancel_token, |call| {
        launch(job_context, state, call, &turn, cancel_token)
    })?;
    let used = usage_of(&reply, &prompt, &started)?;
    let (calls, is_unable) = match reply.answer {
        Ok(answer) => (read_calls(&answer, &binding), false),
        Err(NoAnswerReason::Interrupted) => (Err("its engine was interrupted".to_owned()), false),
        Err(NoAnswerReason::NoReport(why)) => (Err(why), false),
        Err(NoAnswerReason::EngineFailed(why)) => (Err(why), true),
        Err(NoAnswerReason::Fault(fault)) => (Err(fault.to_string()), true),
    };
    let calls = calls.map_err(|why| redaction::start(&why, 2000));
    let stop = if is_unable { calls.as_ref().err().cloned() } else { None };
    Ok(InvestigationEvent::Asked { calls, used, stop })
}

fn usage_of(reply: &AgentReply, prompt: &str, started: &Stopwatch) -> Result<InvestigationUsage> {
    // An engine that gives no count must not get its tokens for nothing.
    let estimate = |text: &str| text.len().div_ceil(4) as u64;
    let answer = reply.answer.as_deref().unwrap_or_default();
    let input_tokens = reply.usage.input_tokens.unwrap_or(estimate(prompt));
    let output_tokens = reply.usage.output_tokens.unwrap_or(estimate(answer));
    Ok(InvestigationUsage {
        provider_calls: 1,
        tokens: input_tokens.saturating_add(output_tokens),
        milliseconds: reply.duration.max(started.elapsed()).as_millis().try_into()?,
        cost_usd: reply.cost_usd.unwrap_or(0.),
        unpriced_calls: u64::from(reply.cost_usd.is_none() && reply.has_worked),
        ..InvestigationUsage::default()
    })
}

fn read_calls(answer: &str, binding: &str) -> Result<Vec<UncheckedToolCall>, String> {
    let InvestigatorTurn { tool_calls } = answer::read(answer, binding)?;
    if !(1..=MAX_CALLS).contains(&tool_calls.len()) {
        return Err(format!("give from 1 to {MAX_CALLS} tool_calls"));
    }
    Ok(tool_calls)
}

fn launch(
    job_context: &InvestigationContext,
    state: &InvestigationState,
    call: &AgentCall,
    turn: &InvestigatorPrompt,
    cancel_token: &CancelToken,
) -> Result<AgentOutcome, Fault> {
    let scratch_dir = tempfile::tempdir_in(job_context.sandboxes.scratch())?;
    let figures = scratch_dir.path().join("figures");
    let home = scratch_dir.path().join("state/home");
    files::put(
        &figures.join("README"),
        "The job's figures and rendered pages are here. Ask the runner for all else.\n",
    )?;
    for (path, artifact) in &state.job.artifacts {
        if figure_type(path).is_some() && !path.contains("/.") {
            files::put(&figures.join(path), job_context.storage.get(artifact)?)?;
        }
    }
    let repository = Repository::create(&figures, "Figures")?;
    let (commit, tree) = repository.head()?;
    let revision = Revision {
        commit,
        tree,
        submodules: Default::default(),
    };
    let run = &state.job.context;
    let id = RunId(state.job.id.clone());
    let config = CheckConfig::scratch(
        id,
        home.to_string_lossy().into_owned(),
        revision.clone(),
        state.settings.clone(),
    );
    let mut check_runner = CheckRunner::new(&repository, &home, config);
    let tree = Tree::within(&repository, home.join("copy"));
    check_runner.is_sealed = true;
    check_runner.conceal(job_context.service.hidden_folders(&run.folder, &run.storage));
    tree.reset(&revision, &[])?;
    let task = AgentTask {
        prompt: turn.prompt,
        schema: turn.schema,
        handoff: turn.handoff,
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

/// Every turn is a fresh session, so this is all that the engine knows.
fn handoff(state: &InvestigationState, current_policy: &InvestigationPolicy, binding: &str) -> Value {
    let job = &state.job;
    let run = &job.context;
    let mut tools = tools::definitions(&job.policy);
    tools.retain(|tool| tools::missing_setting(tool["name"].as_str().unwrap_or_default(), current_policy).is_none());
    let analyses: Vec<_> = job.analyses.iter().map(summary_of).collect();
    let steps: Vec<_> = job
        .decisions
        .iter()
        .map(|step| format!("{} {:.100}", step.tool, step.arguments))
        .collect();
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
        "steps_so_far": steps,
        "analyses": analyses,

    "sources": job.sources,
        "claims": job.claims,
        "results": state.results,
    })
}

fn summary_of(analysis: &DataAnalysis) -> Value {
    let is_long = analysis.result.to_string().len() > MAX_RESULT;
    let result = if is_long {
        json!("long: use investigate_read")
    } else {
        analysis.result.clone()
    };
    json!({
        "id": analysis.id,
        "kind": analysis.kind,
        "name": analysis.name,
        "result": result,
        "error": analysis.error,
        "labels": analysis.labels,
    })
}
