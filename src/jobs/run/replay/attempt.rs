//! What an attempt gave the rules, put together again from the events that it led to and from its report.

use std::time::Duration;

use anyhow::Result;

use super::{RecordedOutput, ReplayIo};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::{AttemptOutcome, Event, Rejection, Spend, Validation};
use crate::jobs::run::rules::types::input::{AttemptResult, Input};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::recovery::{Delay, RecoverableFault};
use crate::model::attempt::{AttemptEnding, AttemptStop, ToolRun};
use crate::model::edits::Edits;
use crate::model::ids::AttemptId;
use crate::model::usage::{EngineError, ErrorKind};

pub fn ended<'a>(mut events: impl Iterator<Item = &'a Event>) -> Option<(&'a AttemptId, AttemptOutcome, &'a Spend)> {
    events.find_map(|event| match event {
        Event::AttemptEnded { id, outcome, spend } => Some((id, *outcome, spend)),
        _ => None,
    })
}

/// `lane` holds the events of the attempt's own member, or of the run if it is no member's.
pub fn input(state: &RunState, lane: &[&Event], replay_io: &mut impl ReplayIo) -> Result<Option<Input>> {
    let Some((id, outcome, spend)) = ended(lane.iter().copied()) else { return Ok(None) };
    let Some(launch) = state.attempt(id).map(|attempt| &attempt.launch) else { return Ok(None) };
    let has_answered = matches!(outcome, AttemptOutcome::Accepted | AttemptOutcome::Rejected);
    let RecordedOutput { answer, mut tools } =
        if has_answered { replay_io.report(launch)? } else { RecordedOutput::default() };
    let (mut transport, mut denials, mut edits) = (None, Vec::new(), Edits::Discarded(Vec::new()));
    for event in lane.iter().copied().cloned() {
        match (event, &mut edits) {
            (Event::EngineIdentified { transport: found, .. }, _) => transport = Some(found),
            (Event::Denied(met) | Event::Paused(Pause::Denied { denials: met, .. }), _) => denials = met,
            (Event::Edited { source, changes }, _) => edits = Edits::Kept { source, changes, scope_violation: None },
            (Event::ReproDrafted(source), _) => {
                edits = Edits::Kept { source, changes: Vec::new(), scope_violation: None }
            }
            (Event::ScopeViolated(undone), Edits::Kept { scope_violation, .. }) => *scope_violation = Some(undone),
            (Event::ScopeViolated(undone), _) => {
                let source =
                    launch.member.as_ref().map_or(state.source().clone(), |id| state.as_member(id).source().clone());
                edits = Edits::Kept { source, changes: Vec::new(), scope_violation: Some(undone) };
            }
            (
                Event::Validated(Validation { observed, .. }) | Event::ReportRejected(Rejection { observed, .. }),
                edits,
            ) => {
                tools = observed.tools;
                if let Edits::Discarded(edited) = edits {
                    *edited = observed.edited;
                }
            }
            _ => {}
        }
    }
    if spend.is_unpriced_work {
        // The rules went only by there being one.
        tools.push(ToolRun { command: String::new(), exit_code: None });
    }
    let faults = replay_io.faults(state, launch, &answer, &edits)?;
    let ending = match outcome {
        _ if has_answered => AttemptEnding::Answered(answer),
        AttemptOutcome::Failed | AttemptOutcome::TimedOut => {
            failure(lane.iter().skip_while(|event| !matches!(event, Event::AttemptEnded { .. })).nth(1).copied())
        }
        _ => AttemptEnding::Interrupted,
    };
    Ok(Some(Input::Attempted(Box::new(AttemptResult {
        id: id.clone(),
        usage: spend.usage,
        model: spend.model_used.clone(),
        backend: spend.tool_containment.clone(),
        output_sha256: spend.output_sha256.clone(),
        duration: Duration::try_from_secs_f64(spend.seconds).unwrap_or_default(),
        exit_code: spend.exit_code,
        ending,
        transport,
        denials,
        tools,
        edits,
        faults,
    }))))
}

/// The event after an attempt's end says as much of its failure as the rules went by.
fn failure(sequel: Option<&Event>) -> AttemptEnding {
    let silent = |detail: &str| AttemptEnding::Stopped(AttemptStop::NoReport(detail.to_owned()));
    match sequel.cloned() {
        Some(Event::FaultOccurred(RecoverableFault::Timeout { stall, .. })) => AttemptEnding::Stalled(stall),
        Some(
            Event::FaultOccurred(RecoverableFault::Capacity { error, .. }) | Event::Paused(Pause::Engine { error, .. }),
        ) => AttemptEnding::Failed(error),
        Some(Event::Delayed { reason: Delay::RateLimit, seconds }) => {
            let (kind, message) = (ErrorKind::RateLimit, String::new());
            AttemptEnding::Failed(EngineError { kind, message, retry_after_seconds: Some(seconds) })
        }
        Some(Event::Paused(Pause::Denied { failure, .. })) => silent(failure.split_once(": ").unwrap_or_default().1),
        Some(Event::Paused(Pause::NoReport { detail, .. })) => silent(&detail),
        Some(Event::Paused(Pause::Budget(_))) => AttemptEnding::Stopped(AttemptStop::OverCostCap),
        Some(Event::Paused(Pause::Sandbox(why))) => AttemptEnding::Stopped(AttemptStop::Sandbox(why)),
        _ => silent(""),
    }
}
