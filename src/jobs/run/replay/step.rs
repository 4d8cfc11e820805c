//! Plays one step of a journal again: it works out the input, and compares what the rules make of it.

use anyhow::Result;
use jiff::Timestamp;

use super::io::ReplayIo;
use super::{attempt, decision, event_diff};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::messages;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::model::machine::{InputRefusal, Machine};

/// How one step came out when it was played again.
pub enum ReplayStepResult {
    /// It came out as this many of the recorded events.
    Same(usize),
    Different(Result<Vec<RunEvent>, InputRefusal>),
    /// It rested on something that cannot be brought about again.
    Skipped(&'static str),
}

/// Plays the first step of `recorded`, which is what is left of one commit.
pub fn play(
    state: &RunState,
    at: Timestamp,
    recorded: &[RunEvent],
    replay_io: &mut impl ReplayIo,
) -> Result<ReplayStepResult> {
    let inputs = match given(state, recorded, replay_io)? {
        Some(inputs) => inputs,
        None => Vec::from_iter(performed(state, recorded, replay_io)?),
    };
    let outcomes: Vec<_> = inputs.into_iter().map(|input| state.decide(at, input)).collect();
    let fits = |events: &&Vec<RunEvent>| {
        recorded.split_at_checked(events.len()).is_some_and(|(own, rest)| {
            !own.is_empty() && may_share_a_commit(&own[0], rest) && event_diff::first_difference(own, events).is_none()
        })
    };
    if let Some(length) = outcomes.iter().flatten().filter(fits).map(Vec::len).max() {
        return Ok(ReplayStepResult::Same(length));
    }
    if let Some(why) = unrecorded_condition(state, recorded) {
        return Ok(ReplayStepResult::Skipped(why));
    }
    let likeliest = outcomes.into_iter().next().unwrap_or(Ok(Vec::new()));
    Ok(ReplayStepResult::Different(likeliest))
}

/// The inputs that may have led to these events, the likeliest first. `None` if it was the runner's own work.
fn given(state: &RunState, recorded: &[RunEvent], replay_io: &mut impl ReplayIo) -> Result<Option<Vec<RunInput>>> {
    let (member, first) = recorded[0].opened();
    let lane = recorded
        .iter()
        .map(RunEvent::opened)
        .filter(|(whose, _)| *whose == member);
    let lane: Vec<_> = lane.map(|(_, event)| event).collect();
    let inputs = match first {
        RunEvent::Invoked { command } => decision::inputs(state, command, &recorded[1..]),
        RunEvent::EngineIdentified { .. }
        | RunEvent::Edited { .. }
        | RunEvent::ReproDrafted(_)
        | RunEvent::TestsDrafted(_)
        | RunEvent::ScopeViolated(_)
        | RunEvent::AttemptEnded { .. } => Vec::from_iter(attempt::input(state, &lane, replay_io)?),
        RunEvent::AttemptWithdrawn => match lane.get(1) {
            Some(RunEvent::Paused(pause)) => vec![RunInput::Withdrawn(Some(pause.clone())), RunInput::Withdrawn(None)],
            Some(RunEvent::EngineLimited(limit)) => vec![RunInput::Limited(limit.clone())],
            Some(RunEvent::Adopted(source)) => vec![RunInput::Edited {
                tree: String::new(),
                source: source.clone(),
            }],
            _ => vec![RunInput::Withdrawn(None)],
        },
        RunEvent::Proceeded => vec![RunInput::Proceed],
        RunEvent::Waited => vec![RunInput::Waited],
        RunEvent::PauseAsked(when) => vec![RunInput::PauseAsked(*when)],
        RunEvent::FaultOccurred(RecoverableFault::Crash { child, error, .. }) => {
            vec![RunInput::Crashed(*child, error.clone())]
        }
        RunEvent::Targeted(target) => {
            let commit = lane.iter().find_map(|event| {
                if let RunEvent::Merged(commit) = event {
                    commit.clone()
                } else {
                    None
                }
            });
            vec![RunInput::Merged {
                target: Some(target.clone()),
                commit,
            }]
        }
        RunEvent::Merged(commit) => vec![RunInput::Merged {
            target: None,
            commit: commit.clone(),
        }],
        _ => return Ok(None),
    };
    Ok(Some(
        inputs
            .into_iter()
            .map(|input| input.for_member(member.cloned()))
            .collect(),
    ))
}

/// Does the runner's own work that is due, if any is.
fn performed(state: &RunState, recorded: &[RunEvent], replay_io: &mut impl ReplayIo) -> Result<Option<RunInput>> {
    let Some(work) = runners_work(state) else {
        return Ok(None);
    };
    // A person's edit to the source is a decision like any other.
    let (RunWork::Inspect, RunEvent::Adopted(source)) = (&work, &recorded[0]) else {
        return replay_io.perform(state, &work).map(Some);
    };
    let mut edited = state.clone();
    edited.own_lane.source = source.clone();
    let mut input = replay_io.perform(&edited, &work)?;
    if let RunInput::Inspected(seen) = &mut input {
        seen.source = source.clone();
    }
    Ok(Some(input))
}

fn runners_work(state: &RunState) -> Option<RunWork> {
    state
        .next()
        .pop()
        .filter(|work| !matches!(work, RunWork::Attempt(_) | RunWork::Wait | RunWork::Member(..)))
}

/// Results that arrive together share a commit. Only a member's, an interruption, or what that cut short can come with another.
fn may_share_a_commit(first: &RunEvent, rest: &[RunEvent]) -> bool {
    let interrupts = |event: &RunEvent| {
        matches!(
            event,
            RunEvent::PauseAsked(_) | RunEvent::FaultOccurred(RecoverableFault::Crash { .. })
        )
    };
    let is_a_members = |event: &RunEvent| event.opened().0.is_some();
    let Some(next) = rest.first() else { return true };
    interrupts(first) || interrupts(next) || (is_a_members(first) && is_a_members(next))
}

/// What the step met at that moment, if the journal holds too little of it to meet it again.
fn unrecorded_condition(state: &RunState, recorded: &[RunEvent]) -> Option<&'static str> {
    const EDIT: &str = "it met an edit by a person that the journal does not hold";
    const LOG: &str = "it met a log that had been changed";
    use Pause::*;
    let is_stale = recorded.iter().any(|event| matches!(event, RunEvent::Paused(Stale(_))));
    match (recorded[0].opened().1, runners_work(state)) {
        (
            RunEvent::Paused(
                DiskFull { .. } | Sandbox(_) | Farm(_) | Service(_) | UnsafeInPlace(_) | Uncertain { .. } | Fault(_),
            ),
            _,
        ) => Some("the state of the machine stopped it"),
        (RunEvent::Paused(StaleHandoff | StaleBaseline(_)), _)
        | (RunEvent::Deferred { .. }, Some(RunWork::Inspect)) => Some(EDIT),
        (RunEvent::Combined(_) | RunEvent::Paused(Overlap(_)), _) if state.batch.as_ref()?.accepts_edit => Some(EDIT),
        (RunEvent::Assigned(_), Some(RunWork::Inspect)) => Some(LOG),
        (RunEvent::Adopted(_), _) if is_stale => Some(LOG),
        _ => None,
    }
}

/// The step that led to `recorded`, as a person would name it.
pub fn name(state: &RunState, recorded: &[RunEvent]) -> String {
    match (
        recorded[0].opened().1,
        attempt::ended(recorded.iter().map(|event| event.opened().1)),
    ) {
        (RunEvent::Invoked { command }, _) => format!("`{command}`"),
        (_, Some((id, ..))) => format!("the attempt {id}"),
        _ => runners_work(state).map_or("the start of the next stage".to_owned(), |work| {
            name_of_work(state, &work)
        }),
    }
}

/// A piece of the runner's own work, as a person would name it.
pub fn name_of_work(state: &RunState, work: &RunWork) -> String {
    if let RunWork::Check(index) = work
        && let Some(check) = state.checks_to_replay().get(*index)
    {
        return format!("the check `{}`", check.command);
    }
    let doing = messages::runners_work(state.step()).filter(|_| *work != RunWork::Inspect);
    doing.unwrap_or("looking at the source").to_owned()
}
