//! Gathers a batch's work from its members' worktrees, and lands it in the run's own. A reproduction lands the same way.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::attempt::commit_message;
use crate::checks::CheckRunner;
use crate::git::workspace::BEFORE_ANY_BATCH;
use crate::host::process::cores;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::batch::Batch;
use crate::jobs::run::rules::types::batch_status::MemberProgress;
use crate::jobs::run::rules::types::input::Input;
use crate::model::edits::{CombinedWork, SavedWork};

pub fn combine(check_runner: &CheckRunner, state: &RunState) -> Result<Input> {
    let batch = state.batch.as_ref().context("there is no batch")?;
    let onto = check_runner.workspace.observe(&batch.baseline)?;
    let gathered = cores::at_once(batch.members.iter(), |member| {
        let workspace = check_runner.workspace.of_member(&state.start.workspace(), batch.number, &member.id);
        let built = &member.lane.source;
        let now = if workspace.tree.dir.exists() { workspace.observe(built)? } else { built.clone() };
        let milestone = state.contract().and_then(|plan| plan.milestone(&member.id)).context("the plan has changed")?;
        let message =
            commit_message(milestone, member.lane.assignment.build.as_ref().map_or("", |build| &build.summary));
        let work = match member.progress() {
            MemberProgress::Built => {
                Ok(check_runner.repository.patch_of(&member.id, &batch.baseline, &now, message)?)
            }
            _ => Err(SavedWork { milestone: member.id.clone(), from: batch.baseline.commit.clone(), to: now.commit }),
        };
        Ok(((now.tree != built.tree).then_some(workspace.tree.dir), work))
    })?;
    let (mut edited, mut patches, mut unused) = (Vec::new(), Vec::new(), Vec::new());
    for (tree, work) in gathered {
        edited.push(tree);
        work.map_or_else(|saved| unused.extend((saved.from != saved.to).then_some(saved)), |patch| patches.push(patch));
    }
    let is_edited = (&onto.tree, &onto.submodules) != (&batch.baseline.tree, &batch.baseline.submodules);
    edited.push(is_edited.then(|| check_runner.workspace.tree.dir.clone()));
    let outcome = check_runner
        .repository
        .combine(&batch.baseline, onto, patches)?
        .map(|combined| CombinedWork { unused, ..combined });
    outcome.iter().try_for_each(|combined| check_runner.workspace.keep_combined(batch.number, combined))?;
    Ok(Input::Combined { edited: edited.iter().flatten().map(|dir| dir.display().to_string()).collect(), outcome })
}

pub fn land(check_runner: &CheckRunner, state: &RunState) -> Result<Input> {
    let (number, onto, source) = match (&state.batch, state.analysis.reproduction_tries.last()) {
        (Some(Batch { number, combined: Some(combined), .. }), _) => (*number, &combined.onto, &combined.source),
        (None, Some(seen)) => (BEFORE_ANY_BATCH, state.source(), &seen.source),
        _ => bail!("nothing is ready to land"),
    };
    check_runner.workspace.land(number, onto, source)?;
    check_runner.discard(Path::new(&state.start.workspace().batch_place(number)))?;
    Ok(Input::Landed)
}
