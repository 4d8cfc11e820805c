//! What an attempt gave the rules, put together again from the events that it led to and from its report.

use std::time::Duration;

use anyhow::Result;

use super::io::{RecordedOutput, ReplayIo};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::{AttemptOutcome, Event, Rejection, Spend, Validation};
use crate::jobs::run::rules::types::input::{AttemptResult, Input};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::recovery::{Delay, RecoverableFault};
use crate::model::attempt::{AttemptEnding, AttemptStop, ToolRun};
use crate::model::edits::Edits;
use crate::model::ids::AttemptId;
use crate::model::usage::{EngineError, EngineErrorKind};

pub fn ended<'a>(mut events: impl Iterator<Item = &'a Event>) -> Option<(&'a AttemptId, AttemptOutcome, &'a Spend)> {
    events.find_map(|event| match event {
        Event::AttemptEnded { id, outcome, spend } => Some((id, *outcome, spend)),
        _ => None,
    })
}

/// `lane` holds the events of the attempt's own member, or of the run if it is no member's.
pub fn input(state: &RunState, lane: &[&Event], replay_io: &mut impl ReplayIo) -> Result<Option<Input>> {
    let Some((id, outcome, spend)) = ended(lane.iter().copied()) else {
        return Ok(None);
    };
    let Some(launch) = state.attempt(id).map(|attempt| &attempt.launch) else {
        return Ok(None);
    };
    let has_answered = matches!(outcome, AttemptOutcome::Accepted | AttemptOutcome::Rejected);
    let RecordedOutput { answer, mut tools } = if has_answered {
        replay_io.report(launch)?
    } else {
        RecordedOutput::default()
    };
    let mut transport = None;
    let mut denials = Vec::new();
    let mut edits = Edits::Discarded(Vec::new());
    for event in lane.iter().copied().cloned() {
        match (event, &mut edits) {
            (Event::EngineIdentified { transport: found, .. }, _) => transport = Some(found),
            (Event::Denied(met) | Event::Paused(Pause::Denied { denials: met, .. }), _) => denials = met,
            (Event::Edited { source, changes }, _) => {
                edits = Edits::Kept {
                    source,
                    changes,
                    scope_violation: None,
                }
            }
            (Event::ReproDrafted(source), _) => {
                edits = Edits::Kept {
                    source,
                    changes: Vec::new(),
                    scope_violation: None,
                }
            }
            (Event::ScopeViolated(undone), Edits::Kept { scope_violation, .. }) => *scope_violation = Some(undone),
            (Event::ScopeViolated(undone), _) => {
                let source = match &launch.member {
                    Some(id) => state.as_member(id).source().clone(),
                    None => state.source().clone(),
                };
                edits = Edits::Kept {
                    source,
                    changes: Vec::new(),
                    scope_violation: Some(undone),
                };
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
        // The rules asked only whether any tool had run.
        tools.push(ToolRun {
            command: String::new(),
            exit_code: None,
        });
    }
    let faults = replay_io.faults(state, launch, &answer, &edits)?;
    let ending = match outcome {
        _ if has_answered => AttemptEnding::Answered(answer),
        AttemptOutcome::Failed | AttemptOutcome::TimedOut => {
            let mut from_the_end = lane
                .iter()
                .skip_while(|event| !matches!(event, Event::AttemptEnded { .. }));
            failure(from_the_end.nth(1).copied())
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
fn failure(next_event: Option<&Event>) -> AttemptEnding {
    let no_report = |detail: &str| AttemptEnding::Stopped(AttemptStop::NoReport(detail.to_owned()));
    match next_event.cloned() {
        Some(Event::FaultOccurred(RecoverableFault::Timeout { stall, .. })) => AttemptEnding::Stalled(stall),
        Some(
            Event::FaultOccurred(RecoverableFault::Capacity { error, .. }) | Event::Paused(Pause::Engine { error, .. }),
        ) => AttemptEnding::Failed(error),
        Some(Event::Delayed {
            reason: Delay::RateLimit,
            seconds,
        }) => AttemptEnding::Failed(EngineError {
            kind: EngineErrorKind::RateLimit,
            message: String::new(),
            retry_after_seconds: Some(seconds),
        }),
        Some(Event::Paused(Pause::Denied { failure, .. })) => no_report(failure.split_once(": ").unwrap_or_default().1),
        Some(Event::Paused(Pause::NoReport { detail, .. })) => no_report(&detail),
        Some(Event::Paused(Pause::Budget(_))) => AttemptEnding::Stopped(AttemptStop::OverCostCap),
        Some(Event::Paused(Pause::Sandbox(why))) => AttemptEnding::Stopped(AttemptStop::Sandbox(why)),
        _ => no_report(""),
    }
}
