//! Each piece of a run's work as one blocking call, which gives the input that the work leads to.
//!
//! None of these fails. A fault becomes the input that pauses the run.

use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;

use super::{
    attempt, check_replay, independent_tests, inspection, integration, milestone_survey, preflight, prove, reproduction,
};
use crate::agents::call::DeadlineKeeper;
use crate::checks::CheckRunner;
use crate::git::workspace::Workspace;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::jobs::run::rules::types::proof_part::{ProofPart, ProofPartResult};
use crate::model::fault::Fault;

/// Does any piece of the runner's own work, as a replay needs to. In a run, each actor calls the function for its own.
pub fn perform(check_runner: &CheckRunner, state: &RunState, work: &RunWork, cancel_token: &CancelToken) -> RunInput {
    match work {
        RunWork::Inspect => inspect(check_runner, state, cancel_token),
        RunWork::Survey => survey(check_runner, state),
        RunWork::Combine => combine(check_runner, &check_runner.workspace, state),
        RunWork::Land => land(check_runner, &check_runner.workspace, state),
        RunWork::Preflight => preflight(check_runner, state, cancel_token),
        RunWork::Reproduce => try_reproduction(check_runner, state, cancel_token),
        RunWork::Verify => verify(check_runner, state, cancel_token),
        RunWork::Check(_) => replay_check(check_runner, state, cancel_token),
        RunWork::Prove(ProofPart::Tests) => prove_tests(check_runner, state, cancel_token),
        RunWork::Prove(ProofPart::Mutation) => run_mutants(check_runner, state, cancel_token),
        RunWork::Prove(ProofPart::Lifecycle) => observe_lifecycle(check_runner, state, cancel_token),
        RunWork::TryIndependentTests => try_independent_tests(check_runner, state, cancel_token),
        RunWork::Attempt(_) | RunWork::Wait | RunWork::Member(..) => {
            fault_input(check_runner, anyhow!("{work:?} is not the runner's own work").into())
        }
    }
}

/// The attempt may have been paid for already, so it is recovered however full the disk is.
pub fn run_attempt(
    check_runner: &CheckRunner,
    workspace: &Workspace,
    state: &RunState,
    deadline_keeper: &dyn DeadlineKeeper,
    cancel_token: &CancelToken,
) -> RunInput {
    attempt::attempt(check_runner, workspace, state, cancel_token, deadline_keeper)
        .unwrap_or_else(|fault| fault_input(check_runner, fault))
}

/// How much of the lane's delay has yet to pass.
pub fn delay_left(state: &RunState) -> Duration {
    match &state.lane().recovery.wait {
        Some(wait) => Duration::from_secs_f64(wait.seconds_left(Timestamp::now())),
        None => Duration::ZERO,
    }
}

pub fn inspect(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> RunInput {
    if_there_is_room(check_runner, || inspection::run(check_runner, state, cancel_token))
}

pub fn survey(check_runner: &CheckRunner, state: &RunState) -> RunInput {
    if_there_is_room(check_runner, || {
        milestone_survey::run(check_runner, state).map(RunInput::Surveyed)
    })
}

pub fn combine(check_runner: &CheckRunner, workspace: &Workspace, state: &RunState) -> RunInput {
    if_there_is_room(check_runner, || integration::combine(check_runner, workspace, state))
}

pub fn land(check_runner: &CheckRunner, workspace: &Workspace, state: &RunState) -> RunInput {
    if_there_is_room(check_runner, || integration::land(check_runner, workspace, state))
}

pub fn preflight(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> RunInput {
    if_there_is_room(check_runner, || preflight::run(check_runner, state, cancel_token))
}

pub fn try_reproduction(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> RunInput {
    if_there_is_room(check_runner, || {
        reproduction::observe(check_runner, state, cancel_token)
            .map(|result| RunInput::ReproductionTried(result.into()))
    })
}

pub fn verify(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> RunInput {
    if_there_is_room(check_runner, || {
        prove::of_a_review(check_runner, state, cancel_token).map(|proof| RunInput::Verified(proof.into()))
    })
}

pub fn replay_check(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> RunInput {
    if_there_is_room(check_runner, || {
        check_replay::next(check_runner, state, cancel_token).map(RunInput::Checked)
    })
}

pub fn prove_tests(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> RunInput {
    if_there_is_room(check_runner, || {
        prove::by_tests(check_runner, state, cancel_token)
            .map(|record| RunInput::Proved(ProofPartResult::Tests(record.into())))
    })
}

pub fn run_mutants(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> RunInput {
    if_there_is_room(check_runner, || {
        prove::by_mutants(check_runner, state, cancel_token).map(RunInput::Proved)
    })
}

pub fn observe_lifecycle(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> RunInput {
    if_there_is_room(check_runner, || {
        prove::by_lifecycle(check_runner, state, cancel_token).map(RunInput::Proved)
    })
}

pub fn try_independent_tests(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> RunInput {
    if_there_is_room(check_runner, || {
        independent_tests::try_all(check_runner, state, cancel_token)
            .map(|trial| RunInput::IndependentTestsTried(trial.into()))
    })
}

/// Does `work`, unless a disk that it writes to is nearly full.
fn if_there_is_room<E: Into<Fault>>(
    check_runner: &CheckRunner,
    work: impl FnOnce() -> Result<RunInput, E>,
) -> RunInput {
    if let Some(fault) = check_runner.lack_of_room() {
        return fault_input(check_runner, fault);
    }
    work().unwrap_or_else(|error| fault_input(check_runner, error.into()))
}

fn fault_input(check_runner: &CheckRunner, fault: Fault) -> RunInput {
    RunInput::Halted(check_runner.explain(fault).into())
}
