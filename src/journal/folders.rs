//! A checkout's runs, and which of them a command means.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::host::fs::records::RecordsFolder;
use crate::model::ids::{AttemptId, RunId};

pub const SUPERVISOR_LOG: &str = "supervisor.log";
// These files are in an attempt's folder.
pub const PROMPT: &str = "prompt.md";
pub const STDIN: &str = "stdin";
pub const STDOUT: &str = "stdout.jsonl";
pub const STDERR: &str = "stderr.log";

/// Makes a new run's folder.
pub fn create(records: &RecordsFolder) -> Result<(RunId, PathBuf)> {
    records.prepare()?;
    let runs = &records.folder;
    loop {
        let id = RunId::made_at(Timestamp::now());
        let folder = runs.join(&id.0);
        // Its raw captures may hold secrets.
        match fs::DirBuilder::new().mode(0o700).create(&folder) {
            Ok(()) => return Ok((id, folder)),
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error).with_context(|| format!("cannot create a folder in {}", runs.display())),
        }
    }
}

pub fn id_of(run_dir: &Path) -> RunId {
    RunId(run_dir.file_name().unwrap_or_default().to_string_lossy().into_owned())
}

/// Where an attempt's prompt and output are kept, below its run's folder.
pub fn attempt_folder(id: &AttemptId) -> String {
    format!("attempts/{id}")
}
