//! Plays one step of a journal again: it works out the input, and compares what the rules make of it.

use anyhow::Result;
use jiff::Timestamp;

use super::io::ReplayIo;
use super::{attempt, decision, event_diff};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::messages;
use crate::jobs::run::rules::types::event::Event;
use crate::jobs::run::rules::types::input::{Input, Work};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::model::machine::{Machine, Refusal};

/// How one step came out when it was played again.
pub enum StepResult {
    /// It came out as this many of the recorded events.
    Same(usize),
    Different(Result<Vec<Event>, Refusal>),
    /// It rested on something that cannot be brought about again.
    Skipped(&'static str),
}

/// Plays the first step of `recorded`, which is what is left of one commit.
pub fn play(state: &RunState, at: Timestamp, recorded: &[Event], replay_io: &mut impl ReplayIo) -> Result<StepResult> {
    let inputs = match given(state, recorded, replay_io)? {
        Some(inputs) => inputs,
        None => Vec::from_iter(performed(state, recorded, replay_io)?),
    };
    let outcomes: Vec<_> = inputs.into_iter().map(|input| state.decide(at, input)).collect();
    let fits = |events: &&Vec<Event>| {
        recorded.split_at_checked(events.len()).is_some_and(|(own, rest)| {
            !own.is_empty() && may_share_a_commit(&own[0], rest) && event_diff::first_unlike(own, events).is_none()
        })
    };
    if let Some(length) = outcomes.iter().flatten().filter(fits).map(Vec::len).max() {
        return Ok(StepResult::Same(length));
    }
    if let Some(why) = circumstance(state, recorded) {
        return Ok(StepResult::Skipped(why));
    }
    let likeliest = outcomes.into_iter().next().unwrap_or(Ok(Vec::new()));
    Ok(StepResult::Different(likeliest))
}

/// The inputs that may have led to these events, the likeliest first. `None` if it was the runner's own work.
fn given(state: &RunState, recorded: &[Event], replay_io: &mut impl ReplayIo) -> Result<Option<Vec<Input>>> {
    let (member, first) = recorded[0].opened();
    let lane = recorded.iter().map(Event::opened).filter(|(whose, _)| *whose == member);
    let lane: Vec<_> = lane.map(|(_, event)| event).collect();
    let inputs = match first {
        Event::Invoked { command } => decision::inputs(state, command, &recorded[1..]),
        Event::EngineIdentified { .. }
        | Event::Edited { .. }
        | Event::ReproDrafted(_)
        | Event::ScopeViolated(_)
        | Event::AttemptEnded { .. } => Vec::from_iter(attempt::input(state, &lane, replay_io)?),
        Event::AttemptWithdrawn => match lane.get(1) {
            Some(Event::Paused(pause)) => vec![Input::Withdrawn(Some(pause.clone())), Input::Withdrawn(None)],
            Some(Event::Adopted(source)) => vec![Input::Edited {
                tree: String::new(),
                source: source.clone(),
            }],
            _ => vec![Input::Withdrawn(None)],
        },
        Event::Proceeded => vec![Input::Proceed],
        Event::Waited => vec![Input::Waited],
        Event::PauseAsked(when) => vec![Input::PauseAsked(*when)],
        Event::FaultOccurred(RecoverableFault::Crash { child, error, .. }) => {
            vec![Input::Crashed(*child, error.clone())]
        }
        Event::Targeted(target) => {
            let commit = lane.iter().find_map(|event| {
                if let Event::Merged(commit) = event {
                    commit.clone()
                } else {
                    None
                }
            });
            vec![Input::Merged {
                target: Some(target.clone()),
                commit,
            }]
        }
        Event::Merged(commit) => vec![Input::Merged {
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
fn performed(state: &RunState, recorded: &[Event], replay_io: &mut impl ReplayIo) -> Result<Option<Input>> {
    let Some(work) = runners_work(state) else {
        return Ok(None);
    };
    // A person's edit to the source is a decision like any other.
    let (Work::Inspect, Event::Adopted(source)) = (&work, &recorded[0]) else {
        return replay_io.perform(state, &work).map(Some);
    };
    let mut edited = state.clone();
    edited.own_lane.source = source.clone();
    let mut input = replay_io.perform(&edited, &work)?;
    if let Input::Inspected(seen) = &mut input {
        seen.source = source.clone();
    }
    Ok(Some(input))
}

fn runners_work(state: &RunState) -> Option<Work> {
    state
        .next()
        .pop()
        .filter(|work| !matches!(work, Work::Attempt(_) | Work::Wait | Work::Member(..)))
}

/// Results that arrive together share a commit. Only a member's, an interruption, or what that cut short can come with another.
fn may_share_a_commit(first: &Event, rest: &[Event]) -> bool {
    let interrupts = |event: &Event| {
        matches!(
            event,
            Event::PauseAsked(_) | Event::FaultOccurred(RecoverableFault::Crash { .. })
        )
    };
    let is_a_members = |event: &Event| event.opened().0.is_some();
    let Some(next) = rest.first() else { return true };
    interrupts(first) || interrupts(next) || (is_a_members(first) && is_a_members(next))
}

/// What the step met at that moment, if the journal holds too little of it to meet it again.
fn circumstance(state: &RunState, recorded: &[Event]) -> Option<&'static str> {
    const EDIT: &str = "it met an edit by a person that the journal does not hold";
    const LOG: &str = "it met a log that had been changed";
    use Pause::*;
    let is_stale = recorded.iter().any(|event| matches!(event, Event::Paused(Stale(_))));
    match (recorded[0].opened().1, runners_work(state)) {
        (Event::Paused(DiskFull { .. } | Sandbox(_) | Farm(_) | UnsafeInPlace(_) | Uncertain { .. } | Fault(_)), _) => {
            Some("the state of the machine stopped it")
        }
        (Event::Paused(StaleHandoff | StaleBaseline(_)), _) | (Event::Deferred { .. }, Some(Work::Inspect)) => {
            Some(EDIT)
        }
        (Event::Combined(_) | Event::Paused(Overlap(_)), _) if state.batch.as_ref()?.accepts_edit => Some(EDIT),
        (Event::Assigned(_), Some(Work::Inspect)) => Some(LOG),
        (Event::Adopted(_), _) if is_stale => Some(LOG),
        _ => None,
    }
}

/// The step that led to `recorded`, as a person would name it.
pub fn name(state: &RunState, recorded: &[Event]) -> String {
    match (
        recorded[0].opened().1,
        attempt::ended(recorded.iter().map(|event| event.opened().1)),
    ) {
        (Event::Invoked { command }, _) => format!("`{command}`"),
        (_, Some((id, ..))) => format!("the attempt {id}"),
        _ => runners_work(state).map_or("the start of the next stage".to_owned(), |work| {
            name_of_work(state, &work)
        }),
    }
}

/// A piece of the runner's own work, as a person would name it.
pub fn name_of_work(state: &RunState, work: &Work) -> String {
    if let Work::Check(index) = work
        && let Some(check) = state.due_checks().get(*index)
    {
        return format!("the check `{}`", check.command);
    }
    let doing = messages::runners_work(state.step()).filter(|_| *work != Work::Inspect);
    doing.unwrap_or("looking at the source").to_owned()
}
