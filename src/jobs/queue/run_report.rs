//! Looks at a task's run, and tells the queue's rules what they need of it.

use std::path::Path;

use anyhow::Result;

use super::rules::types::{Landing, RunReport, RunStanding};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::{earlier_run, status};
use crate::jobs::run::rules::types::event::AttemptOutcome;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::step::RunStep;
use crate::journal::database::{self, WriterLock};
use crate::model::limits::LimitKind;

/// Returns `None` if the run has not been made.
pub fn read(run_dir: &Path) -> Result<Option<RunReport>> {
    let is_supervised = WriterLock::is_held(run_dir);
    Ok(database::read(run_dir)?.map(|state| of(&state, is_supervised)))
}

pub fn of(state: &RunState, is_supervised: bool) -> RunReport {
    let accepted = state
        .attempts
        .iter()
        .filter(|attempt| attempt.outcome == AttemptOutcome::Accepted);
    RunReport {
        standing: if is_supervised && state.driven {
            RunStanding::Busy
        } else {
            standing(state)
        },
        status: status::name(state).to_owned(),
        is_approved: state.contract().is_some(),
        usd: state.budget(LimitKind::Cost).spent,
        escapes_the_cap: state.attempt_that_escapes_the_cap().is_some(),
        usd_by_role: accepted
            .map(|attempt| (attempt.launch.role, state.counted_usd(attempt)))
            .collect(),
        landing: state.merged_as.clone().map(|commit| Landing {
            base: state.start.base.commit.clone(),
            commit,
            proven_tests: earlier_run::proven_tests(state),
            checks: state
                .contract()
                .into_iter()
                .flat_map(|plan| plan.commands())
                .cloned()
                .collect(),
            guarding_checks: state.reopening.guards.checks.clone(),
            may_have_changed_tests: !state.changeable_tests().is_empty() || !state.accepted_tests.names.is_empty(),
        }),
    }
}

pub fn standing(state: &RunState) -> RunStanding {
    match (state.pause(), state.step()) {
        _ if state.merged => RunStanding::Landed,
        (_, RunStep::Cancelled) => RunStanding::Cancelled,
        (Some(Pause::Queued), _) => RunStanding::AwaitsItsTurn,
        (Some(_), _) if state.is_held_by_the_queue() => RunStanding::OutOfMoney,
        (Some(pause), _) if pause.is_circumstantial() => RunStanding::Paused,
        (Some(_), _) | (None, RunStep::Answers | RunStep::HumanReview) => RunStanding::NeedsADecision,
        (None, RunStep::Approval) => RunStanding::AwaitsApproval,
        (None, RunStep::Complete) => RunStanding::Complete,
        (None, _) => RunStanding::Unfinished,
    }
}
