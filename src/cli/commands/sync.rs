//! `autocode sync`

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::continuation::ContinuationFlags;
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::git::merge::target_name;
use crate::git::workspace::Workspace;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::PersonAction;
use crate::jobs::run::rules::types::reopening::Guards;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::work::sync;
use crate::model::ids::{CommitId, Revision};

// The arguments of `autocode sync`.
#[derive(Args)]
pub struct SyncArguments {
    /// What to move it onto, such as origin/main [default: the branch that the run began on]
    #[arg(long, value_name = "REF")]
    onto: Option<String>,
    #[command(flatten)]
    flags: ContinuationFlags,
}

pub fn main(global: &GlobalOptions, arguments: SyncArguments) -> Result<ExitCode> {
    let session = RunSession::find(global)?;
    let repository = &session.repository;
    let journal = session.open()?;
    let state = journal.state().clone();
    let start = &state.start;
    ensure!(
        state.step() != RunStep::Cancelled,
        "This run was cancelled, so it is not moved."
    );
    if let Some(obstacle) = state.obstacle_to_a_sync() {
        bail!("{obstacle}\nSee: {}", session.command("status"));
    }
    let name = match arguments.onto.as_ref().or(start.checked_out.as_ref()) {
        Some(name) => name.clone(),
        None => repository.checked_out()?,
    };
    let tip = repository.revision(&name, &start.base);
    let tip = tip.context("Nothing was moved. Name another branch with --onto REF")?;
    let (head, base) = base_at(&session, &state, tip)?;
    let shown = terminal::plain(target_name(&name));
    if head == start.head && base.tree == start.base.tree {
        terminal::note(&format!("The run is on the head of {shown} already."));
        drop(journal);
        return session.show(&state);
    }
    if !repository.holds(&head.0, &start.head.0)? && !repository.has_the_work_of(&base, &start.head)? {
        let rests_on_another_run =
            start.follows.is_some() || start.queued.as_ref().is_some_and(|place| !place.after.is_empty());
        ensure!(
            !rests_on_another_run || arguments.onto.is_some(),
            "This run starts from another's result, which {shown} lacks. Nothing was moved.\n\
             Merge that first. To move this run's own change all the same, add --onto {shown}."
        );
        terminal::warn(&format!(
            "{shown} does not hold {:.12}, which the run started from, as after a forced push. Only the run's own change is moved.",
            start.head
        ));
    }
    let action = request(&session, &state, head, base, Guards::default())?;
    let actions = arguments.flags.actions_with(action, &state)?;
    session.act_and_continue(journal, actions)
}

/// A run that began with uncommitted changes rests on them, so it moves onto those that the checkout has now.
fn base_at(session: &RunSession, state: &RunState, tip: Revision) -> Result<(CommitId, Revision)> {
    let start = &state.start;
    if start.workspace().is_dirty() && session.repository.head()?.0 == tip.commit {
        return Workspace::capture(&session.repository, &start.home, &start.run_id, true);
    }
    Ok((tip.commit.clone(), tip))
}

/// The action that moves the run onto `base`, which is `head` or holds uncommitted changes to that.
pub fn request(
    session: &RunSession,
    state: &RunState,
    head: CommitId,
    base: Revision,
    guards: Guards,
) -> Result<PersonAction> {
    let config = state.start.workspace();
    let workspace = Workspace::of(&session.repository, &config);
    ensure!(
        workspace.is_at(state.source())?,
        "The run's source has edits that it has not saved. Have it take them in first: {}",
        session.command("resume")
    );
    let mut request = sync::prepare(&session.repository, state, head, base)?;
    ensure!(
        request.source != request.base || !request.conflicts.is_empty() || state.source().tree == config.base.tree,
        "The branch has all of the run's change already, so there is nothing to move."
    );
    request.guards = guards;
    if config.is_dirty() && request.head == request.base.commit {
        workspace.begin_its_branch(&request.source.commit)?;
    }
    Ok(PersonAction::Sync(Box::new(request)))
}
