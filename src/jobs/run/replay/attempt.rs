//! What an attempt gave the rules, put together again from the events that it led to and from its report.

use std::time::Duration;

use anyhow::Result;

use super::io::{RecordedAttemptOutput, ReplayIo};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::{
    AcceptedTestReport, AttemptOutcome, AttemptSpend, ReportRejection, RunEvent,
};
use crate::jobs::run::rules::types::input::{AttemptResult, RunInput};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::model::attempt::{AgentShellCommand, AttemptEnding, AttemptStopReason};
use crate::model::edits::AttemptEdits;
use crate::model::ids::AttemptId;

pub fn ended<'a>(
    mut events: impl Iterator<Item = &'a RunEvent>,
) -> Option<(&'a AttemptId, AttemptOutcome, &'a AttemptSpend)> {
    events.find_map(|event| match event {
        RunEvent::AttemptEnded { id, outcome, spend } => Some((id, *outcome, spend)),
        _ => None,
    })
}

/// `lane` holds the events of the attempt's own member, or of the run if it is no member's.
pub fn input(state: &RunState, lane: &[&RunEvent], replay_io: &mut impl ReplayIo) -> Result<Option<RunInput>> {
    let Some((id, outcome, spend)) = ended(lane.iter().copied()) else {
        return Ok(None);
    };
    let Some(launch) = state.attempt(id).map(|attempt| &attempt.launch) else {
        return Ok(None);
    };
    let has_answered = matches!(outcome, AttemptOutcome::Accepted | AttemptOutcome::Rejected);
    let RecordedAttemptOutput { answer, mut tools } = if has_answered {
        replay_io.report(launch)?
    } else {
        RecordedAttemptOutput::default()
    };
    let mut fingerprint = None;
    let mut denials = Vec::new();
    let mut edits = AttemptEdits::none();
    for event in lane.iter().copied().cloned() {
        match (event, &mut edits) {
            (RunEvent::EngineIdentified { fingerprint: found, .. }, _) => fingerprint = Some(found),
            (RunEvent::Denied(met) | RunEvent::Paused(Pause::Denied { denials: met, .. }), _) => denials = met,
            (RunEvent::Edited { source, changes }, _) => {
                edits = AttemptEdits::Kept {
                    source,
                    changes,
                    scope_violation: None,
                }
            }
            (RunEvent::ReproDrafted(source), _) => {
                edits = AttemptEdits::Kept {
                    source,
                    changes: Vec::new(),
                    scope_violation: None,
                }
            }
            (RunEvent::TestsDrafted(draft), AttemptEdits::Discarded { test_draft, .. }) => *test_draft = Some(draft),
            (RunEvent::ScopeViolated(undone), AttemptEdits::Kept { scope_violation, .. }) => {
                *scope_violation = Some(undone)
            }
            (RunEvent::ScopeViolated(undone), _) => {
                let source = match &launch.member {
                    Some(id) => state.as_member(id).source().clone(),
                    None => state.source().clone(),
                };
                edits = AttemptEdits::Kept {
                    source,
                    changes: Vec::new(),
                    scope_violation: Some(undone),
                };
            }
            (
                RunEvent::Validated(AcceptedTestReport { observed, .. })
                | RunEvent::ReportRejected(ReportRejection { observed, .. }),
                edits,
            ) => {
                tools = observed.tools;
                if let AttemptEdits::Discarded { edited, .. } = edits {
                    *edited = observed.edited;
                }
            }
            _ => {}
        }
    }
    if spend.is_unpriced_work {
        // The rules asked only whether any tool had run.
        tools.push(AgentShellCommand {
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
                .skip_while(|event| !matches!(event, RunEvent::AttemptEnded { .. }));
            failure(from_the_end.nth(1).copied())
        }
        _ => AttemptEnding::Interrupted,
    };
    Ok(Some(RunInput::Attempted(Box::new(AttemptResult {
        id: id.clone(),
        usage: spend.usage,
        model: spend.model_used.clone(),
        backend: spend.tool_containment.clone(),
        output_sha256: spend.output_sha256.clone(),
        duration: Duration::try_from_secs_f64(spend.seconds).unwrap_or_default(),
        exit_code: spend.exit_code,
        ending,
        fingerprint,
        denials,
        tools,
        edits,
        faults,
    }))))
}

/// The event after an attempt's end says as much of its failure as the rules went by.
fn failure(next_event: Option<&RunEvent>) -> AttemptEnding {
    let no_report = |detail: &str| AttemptEnding::Stopped(AttemptStopReason::NoReport(detail.to_owned()));
    match next_event.cloned() {
        Some(RunEvent::FaultOccurred(RecoverableFault::Timeout { timeout, .. })) => AttemptEnding::Stalled(timeout),
        Some(
            RunEvent::FaultOccurred(RecoverableFault::Capacity { error, .. })
            | RunEvent::Paused(Pause::Engine { error, .. }),
        ) => AttemptEnding::Failed(error),
        Some(RunEvent::EngineLimited(limit)) => AttemptEnding::Failed(limit.error),
        Some(RunEvent::Paused(Pause::Denied { failure, .. })) => {
            no_report(failure.split_once(": ").unwrap_or_default().1)
        }
        Some(RunEvent::Paused(Pause::NoReport { detail, .. })) => no_report(&detail),
        Some(RunEvent::Paused(Pause::Budget(_))) => AttemptEnding::Stopped(AttemptStopReason::OverCostCap),
        Some(RunEvent::Paused(Pause::Sandbox(why))) => AttemptEnding::Stopped(AttemptStopReason::Sandbox(why)),
        _ => no_report(""),
    }
}
