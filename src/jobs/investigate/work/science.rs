//! The `science_` tools. Whatever they run, whether it fails or not, becomes an analysis in the record.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::ToolStep;
use super::script_sandbox::ScriptSandbox;
use super::workflow;
use crate::host::secrets::redaction::{line, start};
use crate::jobs::investigate::rules::claims::Label;
use crate::jobs::investigate::rules::job::{Analysis, AnalysisKind, InvestigationJob, Parameters};
use crate::jobs::investigate::rules::policy::BudgetKind;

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

/// What the harness leaves.
#[derive(PartialEq, Deserialize)]
struct Outcome {
    result: Value,
    reads: Vec<String>,
    runtime: String,
    #[serde(skip)]
    files: BTreeMap<String, Vec<u8>>,
}

pub fn describe(step: &mut ToolStep, path: &str) -> Result<Value> {
    let code = format!("import tables\nresult = tables.describe(INPUTS / {})\n", table(step, path)?);
    analyse(
        step,
        Analysis { kind: AnalysisKind::Description, name: path.into(), code: Some(code), ..Analysis::default() },
    )
}

pub fn plot(step: &mut ToolStep, path: &str, x: &str, y: &[String], has_lines: bool) -> Result<Value> {
    let arguments = format!("INPUTS / {}, {}, {}, {}", table(step, path)?, json!(x), json!(y), u8::from(has_lines));
    let (name, code) = (
        format!("{} against {x}", y.join(", ")),
        format!("import matplotlib, tables\nresult = tables.plot({arguments})\n"),
    );
    analyse(step, Analysis { kind: AnalysisKind::Plot, name, code: Some(code), ..Analysis::default() })
}

/// As a string of Python's.
fn table(step: &ToolStep, path: &str) -> Result<Value> {
    step.job
        .artifacts
        .contains_key(path)
        .then(|| json!(path))
        .with_context(|| format!("{path:?} is not one of the artifacts"))
}

pub fn python(step: &mut ToolStep, name: &str, code: String) -> Result<Value> {
    ensure!(code.len() <= MAX_CODE, "a script may have {} KiB", MAX_CODE >> 10);
    analyse(step, Analysis { name: name.into(), code: Some(code), ..Analysis::default() })
}

pub fn evaluate(step: &mut ToolStep, frozen: &Analysis) -> Result<Value> {
    ensure!(!step.job.context.holdout.is_empty(), "the workflow has no holdout data");
    let is_sound = frozen.kind == AnalysisKind::Generated
        && frozen.error.is_none()
        && !frozen.labels.contains(&Label::NotReproduced);
    ensure!(is_sound, "only a script that has run, and has reproduced, can be frozen");
    step.job_context.service.note_holdout_use(step.job)?;
    step.receipt.used.holdout_uses = 1;
    let (kind, name, parent) = (AnalysisKind::HoldoutEvaluation, frozen.name.clone(), Some(frozen.id.clone()));
    analyse(
        step,
        Analysis { kind, name, parent, code: frozen.code.clone(), labels: vec![Label::Holdout], ..Analysis::default() },
    )
}

pub fn child_run(step: &mut ToolStep, name: &str, changes: Parameters) -> Result<Value> {
    if let Some(spent) = step.job.policy.budgets.spent(BudgetKind::ChildRuns, &step.job.usage) {
        bail!("the budget {spent}");
    }
    let run = &step.job.context;
    let parameters = workflow::overlay(&run.parameters, changes)?;
    step.receipt.used.child_runs = 1;
    step.meter.note(step.receipt.used)?;
    let analysis = Analysis {
        kind: AnalysisKind::ChildRun,
        name: name.into(),
        parent: Some(run.report_id.clone()),
        ..Analysis::default()
    };
    record(
        step,
        Analysis { result: json!({"parameters": parameters}), runtime: run.command.clone(), ..analysis },
        |step, analysis| {
            let outputs = workflow::execute(
                run,
                &parameters,
                &step.job_context.cells,
                &step.job_context.storage,
                step.cancel_token,
            )?;
            let report = Some(&outputs[0].1).filter(|report| report.len() <= MAX_RESULT);
            analysis.result["report"] =
                report.and_then(|report| serde_json::from_slice(report).ok()).unwrap_or_default();
            Ok(outputs.into_iter().collect())
        },
    )
}

fn analyse(step: &mut ToolStep, analysis: Analysis) -> Result<Value> {
    record(step, analysis, |step, analysis| {
        let (code, has_holdout) =
            (analysis.code.as_deref().unwrap_or_default(), analysis.kind == AnalysisKind::HoldoutEvaluation);
        // What it prints or raises could be the holdout data.
        let silence = |error| {
            if has_holdout { anyhow!("it failed on the holdout data, and what it said is withheld") } else { error }
        };
        let given = inputs(step, code, has_holdout)?;
        let mut first = execute(step, code, &given).map_err(silence)?;
        let is_reproduced =
            analysis.kind == AnalysisKind::Plot || execute(step, code, &given).is_ok_and(|second| second == first);
        step.cancel_token.ensure_not_cancelled()?;
        let frozen = analysis.parent.as_ref().and_then(|id| step.job.analysis(id).ok());
        if let Some(frozen) = frozen {
            ensure!(first.reads.iter().any(|path| path.starts_with("holdout/")), "it opened none of the holdout data");
            let count = count_numbers(&first.result, &format!("{code}{}", frozen.result), MAX_HOLDOUT_DEPTH);
            ensure!(
                count.is_some_and(|count| count <= MAX_HOLDOUT_NUMBERS),
                "a result on the holdout data may be only {MAX_HOLDOUT_NUMBERS} numbers, at most {MAX_HOLDOUT_DEPTH} deep, \
                 under keys that its code or its earlier result has"
            );
            (first.files, first.runtime) = (BTreeMap::new(), frozen.runtime.clone());
        }
        let is_known = |path: &String| {
            step.job.artifacts.contains_key(path)
                || path.strip_prefix("holdout/").is_some_and(|path| step.job.context.holdout.contains_key(path))
        };
        first.reads.retain(is_known);
        let inherits =
            |path: &String, label| step.job.maker_of(path).is_some_and(|maker| maker.labels.contains(&label));
        let labels = [
            (
                !is_reproduced || first.reads.iter().any(|path| inherits(path, Label::NotReproduced)),
                Label::NotReproduced,
            ),
            (first.reads.iter().all(|path| inherits(path, Label::ReadsNoData)), Label::ReadsNoData),
            (
                !first.reads.is_empty()
                    && first.reads.iter().all(|path| path.starts_with("outputs/") || inherits(path, Label::Circular)),
                Label::Circular,
            ),
        ];
        analysis.labels.extend(labels.into_iter().filter_map(|(applies, label)| applies.then_some(label)));
        (analysis.result, analysis.reads, analysis.runtime) = (first.result, first.reads, line(&first.runtime, 200));
        Ok(first.files)
    })
}

/// `None` if it holds a text that could have come from the data.
fn count_numbers(value: &Value, known: &str, depth: usize) -> Option<usize> {
    let items: Vec<_> = match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(map) if map.keys().all(|key| known.contains(key)) => map.values().collect(),
        Value::String(_) | Value::Object(_) => return None,
        _ => return Some(1),
    };
    let depth = depth.checked_sub(1)?;
    items.iter().map(|item| count_numbers(item, known, depth)).sum::<Option<usize>>().map(|count| count.max(1))
}

/// `work` fills the analysis in, and gives the files to keep with it.
fn record(
    step: &mut ToolStep,
    mut analysis: Analysis,
    work: impl FnOnce(&ToolStep, &mut Analysis) -> Result<BTreeMap<String, Vec<u8>>>,
) -> Result<Value> {
    (analysis.id, analysis.name) = (format!("A{}", step.job.analyses.len() + 1), line(&analysis.name, 120));
    let InvestigationJob { id, context, usage, .. } = step.job;
    let holdout_uses = usage.holdout_uses + step.job_context.service.holdout_uses_by_others(id, context);
    analysis.labels.extend((holdout_uses > 0).then_some(Label::Exploratory));
    let kept = work(step, &mut analysis).and_then(|files| {
        for (name, bytes) in files {
            analysis.files.push(format!("analyses/{}/{name}", analysis.id));
            step.keep(format!("analyses/{}/{name}", analysis.id), bytes)?;
        }
        Ok(())
    });
    analysis.error = kept.as_ref().err().map(|error| start(&format!("{error:#}"), 3000));
    let told =
        json!({"id": analysis.id, "result": analysis.result, "files": analysis.files, "labels": analysis.labels});
    let id = step.receipt.analysis.insert(analysis).id.clone();
    kept.map(|()| told).with_context(|| format!("{id} is on record as failed"))
}

/// Holds the script and the job's artifacts, each verified as it is read, for both of the script's runs.
fn inputs(step: &ToolStep, code: &str, has_holdout: bool) -> Result<ScriptSandbox> {
    let (cell, InvestigationJob { artifacts, context, .. }) = (step.job_context.cells.for_a_stranger()?, step.job);
    let holdout = context.holdout.iter().filter(|_| has_holdout).map(|(path, held)| (format!("holdout/{path}"), held));
    for (path, artifact) in artifacts.iter().map(|(path, artifact)| (path.clone(), artifact)).chain(holdout) {
        cell.give(&format!("data/{path}"), &step.job_context.storage.get(artifact)?)?;
    }
    for (name, text) in PROGRAMS.into_iter().chain([("script.py", code)]) {
        cell.give(name, text.as_bytes())?;
    }
    Ok(cell)
}

fn execute(step: &ToolStep, code: &str, given: &ScriptSandbox) -> Result<Outcome> {
    let cells = &step.job_context.cells;
    let mut cell = cells.beside(given)?;
    let python = cells.python(&mut cell, PACKAGES.iter().any(|package| code.contains(package)), step.cancel_token)?;
    cell.run(&format!("exec {python} /cell/in/harness.py"), Duration::from_secs(MAX_SECONDS), step.cancel_token)?;
    let left = cell.take("outcome.json")?;
    ensure!(left.len() <= MAX_RESULT, "its result is larger than {} KiB. Write the rest to a file", MAX_RESULT >> 10);
    Ok(Outcome { files: cell.products()?, ..serde_json::from_slice(&left).context("its result is not finite JSON")? })
}

pub fn export(step: &mut ToolStep, analysis: &Analysis, pointer: &str) -> Result<Value> {
    let rows: Vec<Vec<Value>> = match analysis.result.pointer(pointer) {
        Some(Value::Object(columns)) if columns.values().all(Value::is_array) => {
            let length = columns.values().filter_map(Value::as_array).map(Vec::len).max().unwrap_or(0);
            let body = (0..length).map(|row| columns.values().map(|column| column[row].clone()).collect());
            [columns.keys().map(|name| json!(name)).collect()].into_iter().chain(body).collect()
        }
        Some(Value::Object(map)) => vec![map.keys().map(|name| json!(name)).collect(), map.values().cloned().collect()],
        Some(Value::Array(items)) => {
            items.iter().map(|item| item.as_array().cloned().unwrap_or_else(|| vec![item.clone()])).collect()
        }
        _ => bail!("{} has no list or table at {pointer:?}", analysis.id),
    };
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            // A spreadsheet would run it as a formula.
            format!(
                "\"{}{}\"",
                if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" },
                text.replace('"', "\"\"")
            )
        }
    };
    let text: String = rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(",") + "\n").collect();
    let path = format!("exports/{}-{}.csv", analysis.id, step.job.usage.steps + 1);
    step.keep(path.clone(), text.into()).map(|_| json!({"path": path}))
}
