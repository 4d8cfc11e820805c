//! `autocode logs`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::json;

use crate::agents::transcript_file::{self, TranscriptEntry, TranscriptKind};
use crate::cli::Common;
use crate::cli::output::terminal::{self, BAD, BOLD, DIM, GOOD, plain, styled};
use crate::cli::session::RunSession;
use crate::jobs::run::rules::state::{Attempt, RunState};
use crate::jobs::run::rules::types::event::AttemptOutcome;
use crate::jobs::run::store::run_watcher::ChangeSignal;
use crate::jobs::run::views::live_run::LiveRun;
use crate::journal::folders;
use crate::model::ids::list;
use crate::model::spelling::spelled;

#[derive(Args)]
pub struct Arguments {
    /// An attempt's id, or a part of one, such as `builder` or `M2`, for the latest that has it [default: the latest]
    attempt: Option<String>,
    /// Keep printing until the attempt ends
    #[arg(long, short, conflicts_with = "json")]
    follow: bool,
}

pub fn main(common: &Common, arguments: &Arguments) -> Result<ExitCode> {
    let (session, state) = RunSession::look(common)?;
    let attempt = choose(&state, arguments.attempt.as_deref().unwrap_or_default())?;
    let (id, folder) = (&attempt.launch.id, session.run_dir.join(folders::attempt_folder(&attempt.launch.id)));
    let mut entries = transcript_file::open(&folder);
    if common.json {
        let entries: Vec<_> = entries.into_iter().flatten().collect();
        terminal::json(
            &json!({"attempt_id": id, "role": attempt.launch.role, "outcome": attempt.outcome, "entries": entries}),
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    terminal::print(&styled(BOLD, plain(&format!("{id}: {} ({})", attempt.launch.role, attempt.launch.route))));
    let bell = arguments.follow.then(|| ChangeSignal::on(&session.run_dir)).transpose()?;
    let mut followed = LiveRun::new(session.run_dir.clone());
    loop {
        let snapshot = followed.look()?;
        let now = snapshot.state.attempt(id).context("The attempt was withdrawn before it began.")?;
        entries = entries.or_else(|| transcript_file::open(&folder));
        entries.iter_mut().flatten().for_each(|entry| terminal::print(&told(&entry, now)));
        match &bell {
            Some(bell) if now.outcome == AttemptOutcome::Running && snapshot.supervisor_alive => {
                bell.wait(Duration::from_secs(1))
            }
            _ => {
                let is_cancelled = now.outcome == AttemptOutcome::Running && !snapshot.supervisor_alive;
                let outcome = spelled(if is_cancelled { &AttemptOutcome::Interrupted } else { &now.outcome });
                let lack = if entries.is_none() { "It has no transcript. " } else { "" };
                let why = now.error.as_ref().map_or(String::new(), |error| format!(": {error}"));
                let ending =
                    format!("{lack}Outcome: {}{why}\nIts prompt and raw output: {}", outcome, folder.display());
                terminal::print(&styled(DIM, plain(&ending)));
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}

fn choose<'a>(state: &'a RunState, part: &str) -> Result<&'a Attempt> {
    let ids = || state.attempts.iter().map(|attempt| &attempt.launch.id);
    let has_it = |attempt: &&Attempt| {
        let id = attempt.launch.id.0.to_lowercase();
        // Whole words, so that M1 is not M12.
        format!("-{}-", id.replace('/', "-")).contains(&format!("-{}-", part.to_lowercase().replace('/', "-")))
    };
    match state.attempts.iter().rfind(|attempt| part.is_empty() || has_it(attempt)) {
        Some(attempt) => Ok(attempt),
        None if state.attempts.is_empty() => bail!("No agent has been started in this run yet."),
        None => bail!("No attempt is named {part}. The latest: {}.", list(ids().rev().take(10))),
    }
}

fn told(entry: &TranscriptEntry, attempt: &Attempt) -> String {
    let seconds = entry.at.duration_since(attempt.started_at).as_secs().max(0);
    let text = plain(&entry.text).replace('\n', "\n         ");
    let text = match (entry.kind, entry.exit_code) {
        (TranscriptKind::Text, _) => text,
        (TranscriptKind::ToolStart, _) => styled(BOLD, format!("$ {text}")),
        (TranscriptKind::ToolEnd, None) => styled(DIM, format!("  done {text}")),
        (TranscriptKind::ToolEnd, Some(code)) => {
            styled(if code == 0 { GOOD } else { BAD }, format!("  exit {code} {text}").trim_end())
        }
        (TranscriptKind::Error, _) => styled(BAD, format!("error: {text}")),
        (TranscriptKind::Report, _) => format!("{} {text}", styled(BOLD, "report:")),
    };
    format!("{}  {text}", styled(DIM, format!("{:4}:{:02}", seconds / 60, seconds % 60)))
}
