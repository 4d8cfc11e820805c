//! `autocode merge`

mod of_fix;
mod tested;

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use self::tested::MergeRequest;
use crate::checks::{CheckRunner, ResultReuse};
use crate::cli::checkout_locks;
use crate::cli::global_options::GlobalOptions;
use crate::cli::job::find::JobWithAResult;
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

// The arguments of `autocode merge`.
#[derive(Args)]
pub struct MergeArguments {
    /// The branch to merge into, which must be checked out, or HEAD for a detached one [default: the one that the run began on]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
}

pub fn main(global: &GlobalOptions, arguments: &MergeArguments) -> Result<ExitCode> {
    let session = match JobWithAResult::find(global)? {
        JobWithAResult::Run(session) => session,
        JobWithAResult::Fix(fix) => return of_fix::merge(global, &fix, arguments.into.as_deref()),
    };
    let _turn = checkout_locks::wait_for_other_merges(&session.repository)?;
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
    let _checkout = checkout_locks::lock_checkout(&session.repository)?;
    let state = journal.state().clone();
    let (cancel_token, _listening) = signals::cancel_token()?;
    let request = MergeRequest {
        repository: &session.repository,
        workspace: &state.start.workspace(),
        result,
        checked: state.source(),
        asked,
        noun: "run",
        other_way: "have a Builder mend it: autocode sync",
    };
    let (merge, was_tested) = request.land(&cancel_token, |merge| breakages(session, &state, merge, &cancel_token))?;
    let target = target_name(&merge.target);
    let recorded = journal.submit(RunInput::Merged {
        target: Some(merge.target.clone()),
        commit: merge.commits.then(|| merge.after.commit.clone()),
    });
    recorded.with_context(|| format!("The result is in {target}, but that is not on record. Merge again"))?;
    if state
        .completion
        .as_ref()
        .is_some_and(|completion| completion.left_out.as_slice().is_empty())
    {
        Workspace::of(&session.repository, &state.start.workspace()).remove()?;
    }
    Ok(request.describe(&merge, was_tested, label))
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
