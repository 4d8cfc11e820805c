//! `autocode follow-up`

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;

use super::run;
use crate::cli::global_options::GlobalOptions;
use crate::cli::new_run::{NewRunRequest, StartingPoint};
use crate::cli::options::{RunOptions, config, held_out, settle_engines};
use crate::cli::session::RunSession;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::earlier_run;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::settings::Settings;

// The arguments of `autocode follow-up`.
#[derive(Args)]
pub struct FollowUpArguments {
    /// What you want done next, such as 'now fix those findings'
    text: String,
    /// For a small change: call only a Builder and a Tester, with no plan to approve
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    options: RunOptions,
}

pub fn main(global: &GlobalOptions, arguments: FollowUpArguments) -> Result<ExitCode> {
    let request = arguments.text.trim().to_owned();
    ensure!(
        !request.is_empty(),
        "The text is empty. Say what you want done next: autocode follow-up 'Now ...'"
    );
    let (session, state) = RunSession::look(global)?;
    ensure!(
        state.step() == RunStep::Complete,
        "Only a complete run can be followed up, and {} is not. See: {}",
        state.start.run_id,
        session.command("status")
    );
    let starting_point = starting_point(&session, &state)?;
    let new_run = NewRunRequest {
        request,
        starting_point,
        follows: Some(earlier_run::of(&state)),
        is_quick: arguments.quick,
        is_uncontained: arguments.options.allow_uncontained_tools,
        settings: settings(&session, &state, arguments.options)?,
        ..NewRunRequest::default()
    };
    let for_the_new_run = GlobalOptions {
        run_dir: None,
        ..global.clone()
    };
    run::start(&for_the_new_run, session.repository, new_run)
}

/// The checkout, unless the earlier run's source is something that the checkout does not have.
fn starting_point(session: &RunSession, state: &RunState) -> Result<StartingPoint> {
    let start = &state.start;
    let has_a_result_apart = !state.is_analysing() && !start.in_place && !state.merged;
    if !has_a_result_apart && !start.reviews_a_named_change {
        return Ok(StartingPoint::Checkout);
    }
    let source = state.source();
    let head = session.repository.revision("HEAD", source)?;
    if session.repository.has_the_work_of(&head, &source.commit)? {
        return Ok(StartingPoint::Checkout);
    }
    // Its commits hold the person's own files, which a new run would put on a branch.
    ensure!(
        !start.workspace().is_dirty(),
        "That run began with your uncommitted changes, so its result has to join them first: {}",
        session.command("merge")
    );
    session.ensure_unchanged(state)?;
    // A change that was only reviewed is not proven, so it cannot be the base of a proof.
    match &start.against {
        Some(against) => Ok(StartingPoint::Adopted([against.clone(), source.clone()])),
        None => Ok(StartingPoint::Commit(source.clone())),
    }
}

/// The earlier run's settings, with the flags over them. Who approves a plan is as the project says now.
fn settings(session: &RunSession, state: &RunState, flags: RunOptions) -> Result<Settings> {
    let project = &session.repository.root;
    ensure!(
        flags.package.is_none(),
        "A follow-up is held to the same package as its run. Leave --package out."
    );
    let saved = config::saved(project)?;
    let inherited = Settings {
        approve_by_policy: saved.approve_by_policy && state.start.issue.is_none(),
        require_approver: saved.require_approver,
        preserves: false,
        ..state.settings.clone()
    };
    let mut settings = flags.apply_over(inherited, project)?;
    held_out::ensure_outside(project, &settings)?;
    settle_engines(&mut settings)?;
    Ok(settings)
}
