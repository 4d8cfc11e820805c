//! `autocode compare-baseline`

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::TextPage;
use crate::cli::output::terminal::{self, BAD, DIM, GOOD};
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::proof::baseline::{self, BaselineRun};

const MAX_LOG_MIB: u64 = 256;

// The arguments of `autocode compare-baseline`.
#[derive(Args)]
pub struct CompareBaselineArguments {
    /// A finished run's log from Vitest's default reporter, or its JUnit XML
    baseline: PathBuf,
    candidate: PathBuf,
    /// Write the comparison there, as JSON
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The checkout that the baseline ran in, taken as the same place as the candidate's
    #[arg(long, value_name = "DIR", requires = "candidate_root")]
    baseline_root: Option<String>,
    #[arg(long, value_name = "DIR", requires = "baseline_root")]
    candidate_root: Option<String>,
    /// Ignore how far up node_modules is, in stack frames
    #[arg(long)]
    normalize_dependency_prefixes: bool,
}

pub fn main(global: &GlobalOptions, arguments: &CompareBaselineArguments) -> Result<ExitCode> {
    let CompareBaselineArguments {
        baseline,
        candidate,
        baseline_root,
        candidate_root,
        normalize_dependency_prefixes,
        ..
    } = arguments;
    if let Some(output) = &arguments.output
        && let Ok(output) = output.canonicalize()
    {
        let is_the_output = |log: &Path| log.canonicalize().is_ok_and(|log| log == output);
        ensure!(
            !is_the_output(baseline) && !is_the_output(candidate),
            "--output names one of the logs."
        );
    }
    let read_log = |path: &Path, root: &Option<String>| {
        read(path, root.as_deref(), *normalize_dependency_prefixes).with_context(|| path.display().to_string())
    };
    let old = read_log(baseline, baseline_root);
    let new = read_log(candidate, candidate_root);
    let old_side = describe_log(baseline, &old);
    let new_side = describe_log(candidate, &new);
    let comparison = old.and_then(|old| baseline::compare(&old, &new?));
    let (verdict, code) = match &comparison {
        Ok(found) if found.new_failures.is_empty() && found.changed_failures.is_empty() => ("MATCH", 0),
        Ok(_) => ("DIFFERENT", 1),
        Err(_) => ("INVALID", STOPPED),
    };
    let mut report = json!({
        "verdict": verdict, "error": comparison.as_ref().err().map(|error| format!("{error:#}")),
        "baseline": old_side, "candidate": new_side, "baseline_root": baseline_root, "candidate_root": candidate_root,
        "normalize_dependency_prefixes": normalize_dependency_prefixes,
    });
    for (key, value) in json!(comparison.as_ref().ok()).as_object().into_iter().flatten() {
        report[key] = value.clone();
    }
    if let Some(path) = &arguments.output {
        files::replace(path, redaction::json(&report)? + "\n")?;
    }
    if global.json {
        terminal::json(&report)?;
        return Ok(code.into());
    }
    let found = comparison.context("The logs cannot be compared")?;
    let mut page = TextPage::default();
    page.styled(
        if code == 0 { GOOD } else { BAD }.bold(),
        &format!("{verdict}: {} failures are as they were", found.matching_failures.len()),
    );
    for (style, label, names) in [
        (BAD, "new", found.new_failures),
        (BAD, "changed", found.changed_failures),
        (DIM, "baseline only", found.baseline_only_failures),
    ] {
        for name in &names {
            page.row(style, &format!("  {label:14}"), anstyle::Style::new(), name);
        }
    }
    terminal::print(&String::from(page));
    Ok(code.into())
}

fn describe_log(path: &Path, run: &Result<BaselineRun>) -> Value {
    let sha256 = if path.is_file() { files::sha256(path).ok() } else { None };
    json!({"path": path.to_string_lossy(), "sha256": sha256, "run": run.as_ref().ok()})
}

fn read(path: &Path, root: Option<&str>, drops_prefixes: bool) -> Result<BaselineRun> {
    baseline::read(&files::read_text(File::open(path)?, MAX_LOG_MIB)?, root, drops_prefixes)
}
