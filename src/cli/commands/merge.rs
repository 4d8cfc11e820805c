//! `autocode merge`

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;

use crate::checks::{CheckRunner, ResultReuse};
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::progress::ProgressDisplay;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::git::merge::{PreparedMerge, target_name};
use crate::git::workspace::Workspace;
use crate::host::faults;
use crate::host::process::cancel::CancelToken;
use crate::host::process::signals;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::state::proving::is_unproven;
use crate::jobs::run::rules::summaries::status;
use crate::jobs::run::rules::types::input::RunInput;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::work::merge_check;
use crate::journal::database::Journal;
use crate::model::ids::Revision;

/// How often a merge starts again because the checkout changed while it was being tested.
const MAX_TRIES: usize = 5;

// The arguments of `autocode merge`.
#[derive(Args)]
pub struct MergeArguments {
    /// The branch to merge into, which must be checked out, or HEAD for a detached one [default: the one that the run began on]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
}

pub fn main(global: &GlobalOptions, arguments: &MergeArguments) -> Result<ExitCode> {
    let session = RunSession::find(global)?;
    let _turn = session.wait_for_other_merges()?;
    let mut journal = session.open()?;
    let state = journal.state().clone();
    let name = status::name(&state);
    let see = session.command("status");
    ensure!(
        state.step() == RunStep::Complete,
        "Only a complete run can be merged, and this one is {name}.\nSee: {see}"
    );
    ensure!(
        !state.is_analysing(),
        "This run changed nothing, so there is nothing to merge.\nSee: {see}"
    );
    let message = if state.merged && arguments.into.is_none() {
        let target = state
            .merged_into
            .as_deref()
            .map_or(String::new(), |target| format!(", into {}", target_name(target)));
        format!("This run is merged already{target}. To merge it once more, name the branch with --into.")
    } else {
        let resume = session.command("resume");
        ensure!(
            session.is_unchanged(&state)?,
            "The result is stale: its source or evidence changed after it was checked.\nCheck it again: {resume}"
        );
        let label = if is_unproven(&state) { " (unproven)" } else { "" };
        if state.start.in_place {
            format!("This run worked in place, so its result{label} is in your checkout already.")
        } else {
            merge(&session, &mut journal, state.source(), arguments.into.as_deref(), label)?
        }
    };
    let state = journal.state().clone();
    drop(journal);
    faults::point("merge_ends");
    session.tell_the_queue(&state);
    if global.json {
        session.show(&state)?;
    } else {
        terminal::print(&terminal::plain(&message));
    }
    Ok(ExitCode::SUCCESS)
}

/// Merges `result`, which has the files of the run's source, and returns the message for the person.
pub fn merge(
    session: &RunSession,
    journal: &mut Journal<RunState>,
    result: &Revision,
    asked: Option<&str>,
    label: &str,
) -> Result<String> {
    // This is given up before the turn is, so that the next merge finds the checkout free.
    let _checkout = session.lock_checkout()?;
    let state = journal.state().clone();
    let (cancel_token, _listening) = signals::cancel_token()?;
    let (merge, was_tested) = tested_merge(session, &state, result, asked, &cancel_token)?;
    cancel_token.ensure_not_cancelled()?;
    merge.land()?;
    let target = target_name(&merge.target);
    let commit = merge.commits.then(|| merge.after.commit.clone());
    let recorded = journal.submit(RunInput::Merged {
        target: Some(merge.target.clone()),
        commit: commit.clone(),
    });
    recorded.with_context(|| format!("The result is in {target}, but that is not on record. Merge again"))?;
    if state
        .completion
        .as_ref()
        .is_some_and(|completion| completion.left_out.as_slice().is_empty())
    {
        Workspace::of(&session.repository, &state.start.workspace()).remove()?;
    }
    let done = if merge.after.tree == merge.before.tree {
        format!(
            "No file changed, since {target} has had the run's change already. If it was reverted there, revert that."
        )
    } else if let Some(commit) = commit {
        let branch = state.start.workspace().branch().unwrap_or_default();
        format!("Merged {branch}{label} into {target} as {commit:.12}.")
    } else {
        format!(
            "Applied the run's change{label} to your working tree, on {target}. Your files as they were are kept as {}.",
            merge.backup
        )
    };
    Ok(if was_tested {
        done + "\nThe merged tree passed the run's checks and tests."
    } else {
        done
    })
}

/// A merge whose tree has passed, and that still fits the checkout as it is now. The flag says whether that took a test.
fn tested_merge(
    session: &RunSession,
    state: &RunState,
    result: &Revision,
    asked: Option<&str>,
    cancel_token: &CancelToken,
) -> Result<(PreparedMerge, bool)> {
    let prepare = || PreparedMerge::prepare(&session.repository, &state.start.workspace(), result, asked);
    let mut merge = prepare()?;
    terminal::note(&terminal::plain(&format!(
        "Merging into {}.",
        target_name(&merge.target)
    )));
    for _ in 0..MAX_TRIES {
        let content_of = |revision| session.repository.content_of(revision);
        if content_of(&merge.after)? == content_of(state.source())? || merge.after.tree == merge.before.tree {
            return Ok((merge, false));
        }
        let change = if merge.head == state.start.head {
            "Your working tree has changed".to_owned()
        } else {
            format!("{} has moved", merge.target)
        };
        terminal::note(&terminal::plain(&format!(
            "{change} since the run began, so the merged tree is tested first."
        )));
        let broken = breakages(session, state, &merge, cancel_token)?;
        cancel_token.ensure_not_cancelled()?;
        let latest = prepare()?;
        if latest.has_the_outcome_of(&merge) {
            ensure!(
                broken.is_empty(),
                "Nothing was merged. {change} since the run began, and the merged tree fails.\n{}\nMend that on your \
                 side and merge again, or have a Builder mend it: autocode sync",
                broken.join("\n")
            );
            return Ok((latest, true));
        }
        merge = latest;
    }
    bail!("Nothing was merged: your checkout changed during each of {MAX_TRIES} tests. Merge again when it is at rest.")
}

fn breakages(
    session: &RunSession,
    state: &RunState,
    merge: &PreparedMerge,
    cancel_token: &CancelToken,
) -> Result<Vec<String>> {
    let check_runner =
        CheckRunner::new(&session.repository, &session.run_dir, state.check_config()).reusing(ResultReuse::Full);
    let progress = ProgressDisplay::new();
    let outcome = merge_check::breakages(
        &check_runner,
        state,
        [&merge.before, &merge.after],
        cancel_token,
        &|what| progress.running(what),
    );
    progress.finish();
    outcome.map_err(|fault| {
        anyhow!(
            "Nothing was merged, since the merged tree cannot be tested. {}",
            check_runner.explain(fault).message
        )
    })
}
