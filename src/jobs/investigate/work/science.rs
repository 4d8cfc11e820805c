//! The `science_` tools. Whatever they run, whether it fails or not, becomes an analysis in the record.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::InvestigationContext;
use super::script_sandbox::ScriptSandbox;
use super::tool_step::ToolCallInProgress;
use super::workflow;
use crate::host::secrets::redaction::{line, start};
use crate::jobs::investigate::rules::claims::ClaimCaveat;
use crate::jobs::investigate::rules::job::{DataAnalysis, DataAnalysisKind, InvestigationRecord, WorkflowParameters};
use crate::jobs::investigate::rules::policy::InvestigationBudgetKind;

const PROGRAMS: [(&str, &str); 2] = [
    ("harness.py", include_str!("../../../../config/science/harness.py")),
    ("tables.py", include_str!("../../../../config/science/tables.py")),
];
const PACKAGES: [&str; 4] = ["numpy", "scipy", "pandas", "matplotlib"];
const MAX_SECONDS: u64 = 120;
const MAX_CODE: usize = 64 << 10;
const MAX_RESULT: usize = 256 << 10;
/// More could carry the holdout data itself out.
const MAX_HOLDOUT_NUMBERS: usize = 32;
const MAX_HOLDOUT_DEPTH: usize = 3;

/// What one run of a script leaves behind.
#[derive(PartialEq, Deserialize)]
struct ScriptOutcome {
    result: Value,
    reads: Vec<String>,
    runtime: String,
    #[serde(skip)]
    files: BTreeMap<String, Vec<u8>>,
}

pub fn describe(step: &mut ToolCallInProgress, path: &str) -> Result<Value> {
    let code = format!(
        "import tables\nresult = tables.describe(INPUTS / {})\n",
        quoted_artifact(step, path)?
    );
    let analysis = DataAnalysis {
        kind: DataAnalysisKind::Description,
        name: path.into(),
        code: Some(code),
        ..DataAnalysis::default()
    };
    analyse(step, analysis)
}

pub fn plot(step: &mut ToolCallInProgress, path: &str, x: &str, y: &[String], has_lines: bool) -> Result<Value> {
    let arguments = format!(
        "INPUTS / {}, {}, {}, {}",
        quoted_artifact(step, path)?,
        json!(x),
        json!(y),
        u8::from(has_lines)
    );
    let name = format!("{} against {x}", y.join(", "));
    let code = format!("import matplotlib, tables\nresult = tables.plot({arguments})\n");
    analyse(
        step,
        DataAnalysis {
            kind: DataAnalysisKind::Plot,
            name,
            code: Some(code),
            ..DataAnalysis::default()
        },
    )
}

/// The path of an artifact as a JSON string, which Python reads as a string too.
fn quoted_artifact(step: &ToolCallInProgress, path: &str) -> Result<Value> {
    ensure!(
        step.job.artifacts.contains_key(path),
        "{path:?} is not one of the artifacts"
    );
    Ok(json!(path))
}

pub fn python(step: &mut ToolCallInProgress, name: &str, code: String) -> Result<Value> {
    ensure!(code.len() <= MAX_CODE, "a script may have {} KiB", MAX_CODE >> 10);
    analyse(
        step,
        DataAnalysis {
            name: name.into(),
            code: Some(code),
            ..DataAnalysis::default()
        },
    )
}

pub fn evaluate(step: &mut ToolCallInProgress, frozen: &DataAnalysis) -> Result<Value> {
    ensure!(!step.job.context.holdout.is_empty(), "the workflow has no holdout data");
    let is_sound = frozen.kind == DataAnalysisKind::Generated
        && frozen.error.is_none()
        && !frozen.labels.contains(&ClaimCaveat::NotReproduced);
    ensure!(
        is_sound,
        "only a script that has run, and has reproduced, can be frozen"
    );
    step.job_context.service.note_holdout_use(step.job)?;
    step.receipt.used.holdout_uses = 1;
    let analysis = DataAnalysis {
        kind: DataAnalysisKind::HoldoutEvaluation,
        name: frozen.name.clone(),
        parent: Some(frozen.id.clone()),
        code: frozen.code.clone(),
        labels: vec![ClaimCaveat::Holdout],
        ..DataAnalysis::default()
    };
    analyse(step, analysis)
}

pub fn child_run(step: &mut ToolCallInProgress, name: &str, changes: WorkflowParameters) -> Result<Value> {
    if let Some(spent) = step
        .job
        .policy
        .budgets
        .spent(InvestigationBudgetKind::ChildRuns, &step.job.usage)
    {
        bail!("the budget {spent}");
    }
    let run = &step.job.context;
    let parameters = workflow::overlay(&run.parameters, changes)?;
    step.receipt.used.child_runs = 1;
    step.meter.note(step.receipt.used)?;
    let analysis = DataAnalysis {
        kind: DataAnalysisKind::ChildRun,
        name: name.into(),
        parent: Some(run.report_id.clone()),
        result: json!({"parameters": parameters}),
        runtime: run.command.clone(),
        ..DataAnalysis::default()
    };
    record(step, analysis, |step, analysis| {
        let InvestigationContext { sandboxes, storage, .. } = step.job_context;
        let outputs = workflow::execute(run, &parameters, sandboxes, storage, step.cancel_token)?;
        let (_, report) = &outputs[0];
        analysis.result["report"] = if report.len() <= MAX_RESULT {
            serde_json::from_slice(report).unwrap_or_default()
        } else {
            Value::Null
        };
        Ok(outputs.into_iter().collect())
    })
}

fn analyse(step: &mut ToolCallInProgress, analysis: DataAnalysis) -> Result<Value> {
    record(step, analysis, run_script)
}

/// Runs the analysis's code, and again to see whether it reproduces. It returns the files that the first run wrote.
fn run_script(step: &ToolCallInProgress, analysis: &mut DataAnalysis) -> Result<BTreeMap<String, Vec<u8>>> {
    let code = analysis.code.as_deref().unwrap_or_default();
    let has_holdout = analysis.kind == DataAnalysisKind::HoldoutEvaluation;
    let given = inputs(step, code, has_holdout)?;
    let mut first = match execute(step, code, &given) {
        // What it prints or raises could be the holdout data.
        Err(_) if has_holdout => bail!("it failed on the holdout data, and what it said is withheld"),
        outcome => outcome?,
    };
    let is_reproduced =
        analysis.kind == DataAnalysisKind::Plot || execute(step, code, &given).is_ok_and(|second| second == first);
    step.cancel_token.ensure_not_cancelled()?;
    if let Some(id) = &analysis.parent
        && let Ok(frozen) = step.job.analysis(id)
    {
        ensure_no_holdout_leaks(&first, code, frozen)?;
        first.files.clear();
        first.runtime = frozen.runtime.clone();
    }
    first.reads.retain(|path| is_known_data(step.job, path));
    analysis
        .labels
        .extend(labels_for(step.job, &first.reads, is_reproduced));
    analysis.result = first.result;
    analysis.reads = first.reads;
    analysis.runtime = line(&first.runtime, 200);
    Ok(first.files)
}

fn ensure_no_holdout_leaks(outcome: &ScriptOutcome, code: &str, frozen: &DataAnalysis) -> Result<()> {
    ensure!(
        outcome.reads.iter().any(|path| path.starts_with("holdout/")),
        "it opened none of the holdout data"
    );
    let count = count_numbers(&outcome.result, &format!("{code}{}", frozen.result), MAX_HOLDOUT_DEPTH);
    ensure!(
        count.is_some_and(|count| count <= MAX_HOLDOUT_NUMBERS),
        "a result on the holdout data may be only {MAX_HOLDOUT_NUMBERS} numbers, at most {MAX_HOLDOUT_DEPTH} deep, \
         under keys that its code or its earlier result has"
    );
    Ok(())
}

fn is_known_data(job: &InvestigationRecord, path: &str) -> bool {
    job.artifacts.contains_key(path)
        || path
            .strip_prefix("holdout/")
            .is_some_and(|path| job.context.holdout.contains_key(path))
}

/// The labels of an analysis that opened `reads`. A file passes on the labels of the analysis that made it.
fn labels_for(job: &InvestigationRecord, reads: &[String], is_reproduced: bool) -> Vec<ClaimCaveat> {
    let inherits = |path: &String, label| {
        job.analysis_producing(path)
            .is_some_and(|maker| maker.labels.contains(&label))
    };
    let mut labels = Vec::new();
    if !is_reproduced || reads.iter().any(|path| inherits(path, ClaimCaveat::NotReproduced)) {
        labels.push(ClaimCaveat::NotReproduced);
    }
    if reads.iter().all(|path| inherits(path, ClaimCaveat::ReadsNoData)) {
        labels.push(ClaimCaveat::ReadsNoData);
    }
    let is_circular = |path: &String| path.starts_with("outputs/") || inherits(path, ClaimCaveat::Circular);
    if !reads.is_empty() && reads.iter().all(is_circular) {
        labels.push(ClaimCaveat::Circular);
    }
    labels
}

/// How many numbers a result holds. It is `None` if the result is too deep, or holds a text that could have come
/// from the data.
fn count_numbers(value: &Value, known: &str, depth: usize) -> Option<usize> {
    let items: Vec<_> = match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(map) if map.keys().all(|key| known.contains(key)) => map.values().collect(),
        Value::String(_) | Value::Object(_) => return None,
        _ => return Some(1),
    };
    let depth = depth.checked_sub(1)?;
    let mut count = 0;
    for item in items {
        count += count_numbers(item, known, depth)?;
    }
    Some(count.max(1))
}

/// Puts an analysis on record, whether or not `work` fails. `work` fills it in, and returns the files to keep with
/// it.
fn record(
    step: &mut ToolCallInProgress,
    mut analysis: DataAnalysis,
    work: impl FnOnce(&ToolCallInProgress, &mut DataAnalysis) -> Result<BTreeMap<String, Vec<u8>>>,
) -> Result<Value> {
    let id = format!("A{}", step.job.analyses.len() + 1);
    analysis.id = id.clone();
    analysis.name = line(&analysis.name, 120);
    let job = step.job;
    let holdout_uses = job.usage.holdout_uses + step.job_context.service.holdout_uses_by_others(&job.id, &job.context);
    if holdout_uses > 0 {
        analysis.labels.push(ClaimCaveat::Exploratory);
    }
    let outcome = work(step, &mut analysis).and_then(|files| keep_files(step, &mut analysis, files));
    if let Err(error) = &outcome {
        analysis.error = Some(start(&format!("{error:#}"), 3000));
    }
    let answer = json!({"id": id, "result": analysis.result, "files": analysis.files, "labels": analysis.labels});
    step.receipt.analysis = Some(analysis);
    outcome.with_context(|| format!("{id} is on record as failed"))?;
    Ok(answer)
}

fn keep_files(
    step: &mut ToolCallInProgress,
    analysis: &mut DataAnalysis,
    files: BTreeMap<String, Vec<u8>>,
) -> Result<()> {
    for (name, bytes) in files {
        let path = format!("analyses/{}/{name}", analysis.id);
        analysis.files.push(path.clone());
        step.keep(path, bytes)?;
    }
    Ok(())
}

/// A sandbox that holds the script and the job's artifacts, for both of the script's runs.
fn inputs(step: &ToolCallInProgress, code: &str, has_holdout: bool) -> Result<ScriptSandbox> {
    let InvestigationContext { sandboxes, storage, .. } = step.job_context;
    let sandbox = sandboxes.for_untrusted_code()?;
    for (path, artifact) in &step.job.artifacts {
        sandbox.add_input(&format!("data/{path}"), &storage.get(artifact)?)?;
    }
    if has_holdout {
        for (path, artifact) in &step.job.context.holdout {
            sandbox.add_input(&format!("data/holdout/{path}"), &storage.get(artifact)?)?;
        }
    }
    for (name, text) in PROGRAMS {
        sandbox.add_input(name, text.as_bytes())?;
    }
    sandbox.add_input("script.py", code.as_bytes())?;
    Ok(sandbox)
}

fn execute(step: &ToolCallInProgress, code: &str, given: &ScriptSandbox) -> Result<ScriptOutcome> {
    let sandboxes = &step.job_context.sandboxes;
    let mut sandbox = sandboxes.with_inputs_of(given)?;
    let needs_packages = PACKAGES.iter().any(|package| code.contains(package));
    let python = sandboxes.python(&mut sandbox, needs_packages, step.cancel_token)?;
    sandbox.run(
        &format!("exec {python} /cell/in/harness.py"),
        Duration::from_secs(MAX_SECONDS),
        step.cancel_token,
    )?;
    let outcome_json = sandbox.read_output("outcome.json")?;
    ensure!(
        outcome_json.len() <= MAX_RESULT,
        "its result is larger than {} KiB. Write the rest to a file",
        MAX_RESULT >> 10
    );
    let files = sandbox.output_files()?;
    let outcome: ScriptOutcome = serde_json::from_slice(&outcome_json).context("its result is not finite JSON")?;
    Ok(ScriptOutcome { files, ..outcome })
}
