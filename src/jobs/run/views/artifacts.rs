//! The files of a run that may be shown: those that its journal names, and no other.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::secrets;
use crate::git::repository::Repository;
use crate::host::secrets::redaction::plain;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::store::derived_files::EVIDENCE;
use crate::journal::folders;
use crate::model::settings::Settings;

/// One file of a run that may be shown to a person.
pub struct RunArtifact {
    path: PathBuf,
    run_dir: PathBuf,
    /// The runner wrote it, with its secrets out already.
    pub is_derived: bool,
    settings: Settings,
}

/// `name` may come from anyone. An engine's raw output is not among them, since it can hold the engine's own sign-in.
pub fn find(run_dir: &Path, state: &RunState, name: &str) -> Option<RunArtifact> {
    let rounds = [state.round(), &state.execution.previous];
    let stopped_by = match &state.lane().pause {
        Some(Pause::SetupFailed(receipt) | Pause::SuiteCannotRun { receipt, .. }) => Some(&**receipt),
        _ => None,
    };
    let receipts = state.baseline.iter().chain(stopped_by).map(|receipt| &receipt.log);
    let mut logs = rounds
        .iter()
        .flat_map(|round| round.logs())
        .map(|(log, _)| log)
        .chain(receipts);
    let mut prompts = state
        .attempts
        .iter()
        .map(|attempt| folders::attempt_folder(&attempt.launch.id) + "/" + folders::PROMPT);
    let is_derived = state.completion.is_some() && EVIDENCE.contains(&name);
    let is_named = is_derived || logs.any(|log| log == name) || prompts.any(|prompt| prompt == name);
    if !is_named {
        return None;
    }
    // A link could lead anywhere.
    let path = run_dir.canonicalize().ok()?.join(name);
    if path.canonicalize().ok()? != path || !path.is_file() {
        return None;
    }
    Some(RunArtifact {
        path,
        run_dir: run_dir.into(),
        is_derived,
        settings: state.settings.clone(),
    })
}

impl RunArtifact {
    pub fn read(&self, repository: &Repository) -> Result<String> {
        let text = String::from_utf8_lossy(&fs::read(&self.path)?).into_owned();
        secrets::load_secrets(repository, &self.run_dir, &self.settings);
        Ok(if self.is_derived {
            text
        } else {
            plain(&anstream::adapter::strip_str(&text).to_string())
        })
    }
}
