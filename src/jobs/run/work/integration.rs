//! Gathers a batch's work from its members' worktrees, and lands it in the run's own.
//! A reproduction lands the same way, and so do adopted work, a restored checkpoint, work on a new base and the Tester's tests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::commit_messages::commit_message;
use crate::checks::CheckRunner;
use crate::git::integration::BatchMemberPatch;
use crate::git::workspace::{BEFORE_ANY_BATCH, Workspace};
use crate::host::process::cores;
use crate::jobs::run::rules::state::{RunState, independent};
use crate::jobs::run::rules::types::batch::{Batch, BatchMember};
use crate::jobs::run::rules::types::batch_status::BatchMemberProgress;
use crate::jobs::run::rules::types::input::RunInput;
use crate::model::edits::{CombinedBatchCommits, SavedBuilderWork};

/// What one member's worktree holds when the batch is combined.
struct MemberWorktreeContents {
    /// The member's tree, if a person has edited it since its Builder ended.
    edited_tree: Option<PathBuf>,
    work: BatchMemberWork,
}

enum BatchMemberWork {
    /// The member is built, so its patch goes into the combined work.
    Built(BatchMemberPatch),
    /// The member was deferred, so its work is only kept.
    Unused(SavedBuilderWork),
}

pub fn combine(check_runner: &CheckRunner, workspace: &Workspace, state: &RunState) -> Result<RunInput> {
    let batch = state.batch.as_ref().context("there is no batch")?;
    let onto = workspace.observe(&batch.baseline)?;
    let gathered = cores::at_once(batch.members.iter(), |member| {
        gather(check_runner, state, batch, member)
    })?;
    let mut edited_trees = Vec::new();
    let mut patches = Vec::new();
    let mut unused = Vec::new();
    for member in gathered {
        edited_trees.extend(member.edited_tree);
        match member.work {
            BatchMemberWork::Built(patch) => patches.push(patch),
            BatchMemberWork::Unused(saved) if saved.from != saved.to => unused.push(saved),
            BatchMemberWork::Unused(_) => {}
        }
    }
    if onto.tree != batch.baseline.tree || onto.submodules != batch.baseline.submodules {
        edited_trees.push(workspace.tree.dir.clone());
    }
    let outcome = check_runner
        .repository
        .combine(&batch.baseline, onto, patches)?
        .map(|combined| CombinedBatchCommits { unused, ..combined });
    if let Ok(combined) = &outcome {
        workspace.keep_combined(batch.number, combined)?;
    }
    Ok(RunInput::Combined {
        edited: edited_trees.iter().map(|dir| dir.display().to_string()).collect(),
        outcome,
    })
}

fn gather(
    check_runner: &CheckRunner,
    state: &RunState,
    batch: &Batch,
    member: &BatchMember,
) -> Result<MemberWorktreeContents> {
    let workspace = check_runner
        .workspace
        .of_member(&state.start.workspace(), batch.number, &member.id);
    let built = &member.lane.source;
    let now = if workspace.tree.dir.exists() {
        workspace.observe(built)?
    } else {
        built.clone()
    };
    let milestone = state
        .contract()
        .and_then(|plan| plan.milestone(&member.id))
        .context("the plan has changed")?;
    let message = commit_message(
        &milestone.outcome,
        member.lane.assignment.build.as_ref().map_or("", |build| &build.summary),
    );
    let work = if member.progress() == BatchMemberProgress::Built {
        BatchMemberWork::Built(
            check_runner
                .repository
                .patch_of(&member.id, &batch.baseline, &now, message)?,
        )
    } else {
        let from = batch.baseline.commit.clone();
        BatchMemberWork::Unused(SavedBuilderWork {
            milestone: member.id.clone(),
            from,
            to: now.commit,
        })
    };
    Ok(MemberWorktreeContents {
        edited_tree: (now.tree != built.tree).then_some(workspace.tree.dir),
        work,
    })
}

pub fn land(check_runner: &CheckRunner, workspace: &Workspace, state: &RunState) -> Result<RunInput> {
    let (number, onto, source) = match (&state.batch, state.analysis.reproduction_tries.last()) {
        (
            Some(Batch {
                number,
                combined: Some(combined),
                ..
            }),
            _,
        ) => (*number, &combined.onto, &combined.source),
        (None, _) if let Some(sync) = &state.reopening.pending => (state.iteration, state.source(), &sync.source),
        (None, _) if let Some(point) = &state.restoring => (state.iteration, state.source(), &point.source),
        (None, _) if let Some(work) = state.work_to_adopt() => (BEFORE_ANY_BATCH, state.source(), &work.source),
        (None, _) if !state.is_analysing() => {
            let with_tests = independent::to_commit(state).context("no test is ready to be committed")?;
            (state.iteration, state.source(), with_tests)
        }
        (None, Some(reproduction)) => (BEFORE_ANY_BATCH, state.source(), &reproduction.source),
        _ => bail!("nothing is ready to land"),
    };
    workspace.land(number, onto, source)?;
    // Only a move onto another base can bring other commits of submodules, which a landing leaves as they are.
    if state.reopening.pending.is_some() && source.submodules != onto.submodules {
        workspace.move_submodules(source)?;
    }
    check_runner.discard(Path::new(&state.start.workspace().batch_place(number)))?;
    Ok(RunInput::Landed)
}
