//! `autocode logs`

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::json;

use crate::agents::transcript_file::{self, TranscriptEntry, TranscriptEntryKind};
use crate::cli::global_options::GlobalOptions;
use crate::cli::job::find::FoundJob;
use crate::cli::job::interface::{AttemptLog, Job, LogSource};
use crate::cli::output::terminal::{self, BAD, BOLD, DIM, GOOD, plain, styled};
use crate::host::fs::files;
use crate::jobs::run::store::run_watcher::RunChangeSignal;
use crate::model::ids::list;

/// So much of the end of a command's output is shown.
const MAX_OUTPUT_BYTES: u64 = 8 << 20;

// The arguments of `autocode logs`.
#[derive(Args)]
pub struct LogsArguments {
    /// An attempt's id, or a part of one, such as `builder` or `M2`, for the latest that has it [default: the latest]
    attempt: Option<String>,
    /// Keep printing until the attempt ends
    #[arg(long, short, conflicts_with = "json")]
    follow: bool,
}

pub fn main(global: &GlobalOptions, arguments: &LogsArguments) -> Result<ExitCode> {
    let mut found = FoundJob::find_to_read(global)?;
    let job = found.job();
    let attempt = choose(job, arguments.attempt.as_deref().unwrap_or_default())?;
    if global.json {
        let entries = match &attempt.source {
            LogSource::AttemptFolder(folder) => transcript_file::open(folder).into_iter().flatten().collect(),
            LogSource::OutputFile(file) => {
                let text = read_output(file)?;
                vec![TranscriptEntry {
                    at: attempt.started_at,
                    kind: TranscriptEntryKind::Text,
                    text,
                    exit_code: None,
                }]
            }
        };
        let outcome = attempt.outcome.as_deref().unwrap_or("running");
        terminal::json(
            &json!({"attempt_id": attempt.id, "role": attempt.role, "outcome": outcome, "entries": entries}),
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    terminal::print(&styled(BOLD, plain(&format!("{}: {}", attempt.id, attempt.title))));
    let ending = match &attempt.source {
        LogSource::AttemptFolder(folder) => print_transcript(job, &attempt.id, folder, arguments.follow)?,
        LogSource::OutputFile(file) => {
            terminal::print(&plain(&read_output(file)?));
            format!("{}\nIts output: {}", describe_outcome(&attempt, true), file.display())
        }
    };
    terminal::print(&styled(DIM, plain(&ending)));
    Ok(ExitCode::SUCCESS)
}

/// The latest attempt whose id has `part` in it.
fn choose(job: &mut dyn Job, part: &str) -> Result<AttemptLog> {
    let attempts = job.attempts()?.attempts;
    // Only whole words match, so that M1 is not M12.
    let as_words = |text: &str| format!("-{}-", text.to_lowercase().replace('/', "-"));
    let wanted = as_words(part);
    if let Some(attempt) = attempts
        .iter()
        .rfind(|attempt| part.is_empty() || as_words(&attempt.id).contains(&wanted))
    {
        return Ok(attempt.clone());
    }
    if attempts.is_empty() {
        bail!("{}", job.nothing_to_show());
    }
    let latest = attempts.iter().rev().take(10).map(|attempt| &attempt.id);
    bail!("No attempt is named {part}. The latest: {}.", list(latest))
}

/// Prints the transcript so far, or with `follows` until the attempt ends. Returns the lines that close it.
fn print_transcript(job: &mut dyn Job, id: &str, folder: &Path, follows: bool) -> Result<String> {
    let changes = if follows {
        Some(RunChangeSignal::on(job.folder())?)
    } else {
        None
    };
    let mut transcript = None;
    loop {
        let now = job.attempts()?;
        let attempt = now.attempts.iter().rfind(|attempt| attempt.id == id);
        let attempt = attempt.context("The attempt was withdrawn before it began.")?;
        if transcript.is_none() {
            transcript = transcript_file::open(folder);
        }
        if let Some(entries) = &mut transcript {
            for entry in entries {
                terminal::print(&describe_entry(&entry, attempt));
            }
        }
        match &changes {
            Some(changes) if attempt.outcome.is_none() && now.is_alive => changes.wait(Duration::from_secs(1)),
            _ => {
                let lack = if transcript.is_none() {
                    "It has no transcript. "
                } else {
                    ""
                };
                let outcome = describe_outcome(attempt, now.is_alive);
                return Ok(format!(
                    "{lack}{outcome}\nIts prompt and raw output: {}",
                    folder.display()
                ));
            }
        }
    }
}

fn read_output(file: &Path) -> Result<String> {
    let (bytes, _) =
        files::read_end(file, MAX_OUTPUT_BYTES).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn describe_outcome(attempt: &AttemptLog, is_alive: bool) -> String {
    let unfinished = if is_alive { "running" } else { "interrupted" };
    let outcome = attempt.outcome.as_deref().unwrap_or(unfinished);
    match &attempt.error {
        Some(error) => format!("Outcome: {outcome}: {error}"),
        None => format!("Outcome: {outcome}"),
    }
}

fn describe_entry(entry: &TranscriptEntry, attempt: &AttemptLog) -> String {
    let seconds = entry.at.duration_since(attempt.started_at).as_secs().max(0);
    let text = plain(&entry.text).replace('\n', "\n         ");
    let text = match (entry.kind, entry.exit_code) {
        (TranscriptEntryKind::Text, _) => text,
        (TranscriptEntryKind::ToolStart, _) => styled(BOLD, format!("$ {text}")),
        (TranscriptEntryKind::ToolEnd, None) => styled(DIM, format!("  done {text}")),
        (TranscriptEntryKind::ToolEnd, Some(code)) => styled(
            if code == 0 { GOOD } else { BAD },
            format!("  exit {code} {text}").trim_end(),
        ),
        (TranscriptEntryKind::Error, _) => styled(BAD, format!("error: {text}")),
        (TranscriptEntryKind::Report, _) => format!("{} {text}", styled(BOLD, "report:")),
    };
    format!(
        "{}  {text}",
        styled(DIM, format!("{:4}:{:02}", seconds / 60, seconds % 60))
    )
}
