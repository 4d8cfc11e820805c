//! What the choice of the next milestones rests on: the source's links, and whether carried work is as it was.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;

use super::check_replay::is_intact;
use crate::checks::CheckRunner;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::MilestoneSurvey;
use crate::model::scope::{is_within, overlap};

pub fn run(check_runner: &CheckRunner, state: &RunState) -> Result<MilestoneSurvey> {
    let (repository, entries) = (&check_runner.repository, check_runner.repository.entries(&state.source().tree)?);
    let (paths, links): (Vec<_>, Vec<_>) = entries.iter().filter(|(_, entry)| entry.is_link()).unzip();
    let targets = repository.contents(&links)?.into_iter().map(|target| String::from_utf8_lossy(&target).into_owned());
    let mut survey =
        MilestoneSurvey { links: paths.into_iter().cloned().zip(targets).collect(), ..MilestoneSurvey::default() };

    let opaque: Vec<_> = entries.iter().filter(|(_, entry)| !entry.is_file()).map(|(path, _)| path).collect();
    let mut changes = BTreeMap::new();
    for (id, checkpoint) in &state.execution.carried {
        let changes = match changes.entry(&checkpoint.tree) {
            Entry::Vacant(new) => new.insert(repository.changes(&checkpoint.tree, &state.source().tree).ok()),
            Entry::Occupied(known) => known.into_mut(),
        };
        let changed =
            changes.iter().flatten().find(|change| checkpoint.paths.iter().any(|own| is_within(&change.path, own)));
        let opaque = opaque.iter().find(|path| checkpoint.paths.iter().any(|own| overlap(path, own)));
        let damaged = checkpoint.logs.iter().find(|(log, hash)| !is_intact(&check_runner.run_dir, log, hash));
        let why = (changes.is_none().then(|| "Git no longer has the source that it was accepted on".to_owned()))
            .or(changed.map(|change| format!("{} has changed since it was accepted", change.path)))
            .or(opaque.map(|path| format!("{path} is a link or a submodule, which may have changed unseen")))
            .or(damaged.map(|(log, _)| format!("its log {log} no longer matches its receipt")));
        survey.drifted.extend(why.map(|why| (id.clone(), why)));
    }
    Ok(survey)
}
