//! The record of what `scan` and `fix` refuse.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::output::progress::ProgressDisplay;
use crate::cli::global_options::GlobalOptions;
use crate::git::repository::Repository;
use crate::host::secrets::redaction;

/// Runs `command` on the project. What it refuses goes on record in the state folder, since there may be no `--out` for it.
pub fn recorded(
    global: &GlobalOptions,
    command: impl FnOnce(Repository, &ProgressDisplay) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let repository = global.project()?;
    let progress = ProgressDisplay::new();
    let outcome = command(repository.clone(), &progress);
    progress.finish();
    if let Err(error) = &outcome
        && let Ok(home) = repository.home()
    {
        let reason = redaction::redact(&format!("{error:#}"));
        let line = json!({"at": jiff::Timestamp::now(), "command": global.typed, "reason": reason});
        let path = Path::new(&home).join("refusals.jsonl");
        if let Ok(mut file) = File::options().create(true).append(true).open(path) {
            file.write_all(format!("{line}\n").as_bytes()).ok();
        }
    }
    outcome
}
