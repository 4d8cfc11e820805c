//! Carries out one piece of a run's work, and gives the input that it leads to.

use std::time::Duration;

use jiff::Timestamp;

use super::{attempt, check_replay, inspection, integration, milestone_survey, preflight, prove, reproduction};
use crate::agents::call::DeadlineKeeper;
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{Input, Work};
use crate::model::fault::Fault;

/// Blocks until `work` is done. A fault becomes the input that pauses the run.
pub fn perform(
    check_runner: &CheckRunner,
    state: &RunState,
    work: &Work,
    deadline_keeper: &dyn DeadlineKeeper,
    cancel_token: &CancelToken,
) -> Input {
    try_to_perform(check_runner, state, work, deadline_keeper, cancel_token)
        .unwrap_or_else(|fault| Input::Halted(check_runner.explain(fault).into()))
}

fn try_to_perform(
    check_runner: &CheckRunner,
    state: &RunState,
    work: &Work,
    deadline_keeper: &dyn DeadlineKeeper,
    cancel_token: &CancelToken,
) -> Result<Input, Fault> {
    // An attempt may have been paid for already, and a wait needs no room.
    if !matches!(work, Work::Attempt(_) | Work::Wait | Work::Member(..))
        && let Some(fault) = check_runner.lack_of_room()
    {
        return Err(fault);
    }
    Ok(match work {
        Work::Attempt(_) => attempt::attempt(check_runner, state, cancel_token, deadline_keeper)?,
        Work::Wait => {
            let left = state.lane().recovery.wait.as_ref().map_or(0., |wait| wait.seconds_left(Timestamp::now()));
            cancel_token.sleep(Duration::from_secs_f64(left));
            Input::Waited
        }
        Work::Inspect => inspection::run(check_runner, state, cancel_token)?,
        Work::Survey => Input::Surveyed(milestone_survey::run(check_runner, state)?),
        Work::Member(_, work) => try_to_perform(check_runner, state, work, deadline_keeper, cancel_token)?,
        Work::Combine => integration::combine(check_runner, state)?,
        Work::Land => integration::land(check_runner, state)?,
        Work::Preflight => preflight::run(check_runner, state, cancel_token)?,
        Work::Reproduce => Input::ReproductionTried(reproduction::observe(check_runner, state, cancel_token)?.into()),
        Work::Verify => Input::Verified(prove::of_a_review(check_runner, state, cancel_token)?.into()),
        Work::Check(_) => Input::Checked(check_replay::next(check_runner, state, cancel_token)?),
        Work::Prove(part) => Input::Proved(prove::prove(check_runner, state, *part, cancel_token)?),
    })
}
