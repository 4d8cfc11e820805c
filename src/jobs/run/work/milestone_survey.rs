//! What the choice of the next milestones rests on: the source's links, and whether carried work is as it was.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::check_replay::is_intact;
use crate::checks::CheckRunner;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::checkpoint::MilestoneCheckpoint;
use crate::jobs::run::rules::types::input::MilestoneSurvey;
use crate::model::edits::FileChange;
use crate::model::scope::{is_within, overlap};

pub fn run(check_runner: &CheckRunner, state: &RunState) -> Result<MilestoneSurvey> {
    let repository = &check_runner.repository;
    let entries = repository.entries(&state.source().tree)?;
    let (paths, links): (Vec<_>, Vec<_>) = entries.iter().filter(|(_, entry)| entry.is_link()).unzip();
    let targets = repository
        .contents(&links)?
        .into_iter()
        .map(|target| String::from_utf8_lossy(&target).into_owned());
    let mut survey = MilestoneSurvey {
        links: paths.into_iter().cloned().zip(targets).collect(),
        ..MilestoneSurvey::default()
    };

    let opaque: Vec<_> = entries
        .iter()
        .filter(|(_, entry)| !entry.is_file())
        .map(|(path, _)| path)
        .collect();
    let mut changes_since = BTreeMap::new();
    for (id, checkpoint) in &state.execution.carried {
        let changes = changes_since
            .entry(&checkpoint.tree)
            .or_insert_with(|| repository.changes(&checkpoint.tree, &state.source().tree).ok());
        if let Some(why) = drift(checkpoint, changes.as_deref(), &opaque, &check_runner.run_dir) {
            survey.drifted.insert(id.clone(), why);
        }
    }
    Ok(survey)
}

/// Why a carried milestone cannot be shown to be as it was accepted, if it cannot.
///
/// `changes` lead from its checkpoint to the source. `opaque` are the source's links and submodules.
fn drift(
    checkpoint: &MilestoneCheckpoint,
    changes: Option<&[FileChange]>,
    opaque: &[&String],
    run_dir: &Path,
) -> Option<String> {
    let Some(changes) = changes else {
        return Some("Git no longer has the source that it was accepted on".to_owned());
    };
    let owned = &checkpoint.paths;
    if let Some(change) = changes
        .iter()
        .find(|change| owned.iter().any(|own| is_within(&change.path, own)))
    {
        return Some(format!("{} has changed since it was accepted", change.path));
    }
    if let Some(path) = opaque.iter().find(|path| owned.iter().any(|own| overlap(path, own))) {
        return Some(format!(
            "{path} is a link or a submodule, which may have changed unseen"
        ));
    }
    let (log, _) = checkpoint
        .logs
        .iter()
        .find(|(log, hash)| !is_intact(run_dir, log, hash))?;
    Some(format!("its log {log} no longer matches its receipt"))
}
