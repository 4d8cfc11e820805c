//! What a person did, worked out from the events that it led to.
//! Tokens are those of the moment, as a person would type them.

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{Approval, PersonAction, PlanRevisionRequest, ResumeRequest};
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::input::RunInput;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::CriterionId;
use crate::model::person::Person;

/// Different actions can leave the same first events, so these are all that fit, the likeliest first.
pub fn inputs(state: &RunState, command: &str, recorded: &[RunEvent]) -> Vec<RunInput> {
    let events = || recorded.iter().map(|event| event.opened().1);
    let by = events().find_map(|event| match event {
        RunEvent::Approved { by: Some(by), .. } | RunEvent::Resumed { by, .. } | RunEvent::Queued(_, by) => {
            Some(by.clone())
        }
        _ => None,
    });
    let by = Person {
        command: command.to_owned(),
        ..by.unwrap_or_default()
    };
    let named = resume(state, recorded);
    let plain = ResumeRequest {
        retry_builders: Vec::new(),
        ..named.clone()
    };
    let resumes = [named, plain].map(|resume| PersonAction::Resume(Box::new(resume)));
    let mut actions = Vec::from_iter(decided(state, &events().collect::<Vec<_>>()));
    actions.extend(resumes);
    // A pause leaves no trace on a run that is already stopping.
    if recorded.is_empty() {
        actions.push(PersonAction::Pause);
    }
    actions
        .into_iter()
        .map(|action| RunInput::Act(action, by.clone()))
        .collect()
}

/// The action, if it is not a resume.
fn decided(state: &RunState, events: &[&RunEvent]) -> Option<PersonAction> {
    let mut answers = Vec::new();
    let mut accepted = Vec::new();
    let mut rejected = Vec::new();
    let mut closed = Vec::new();
    for event in events.iter().copied().cloned() {
        match event {
            RunEvent::Answered { id, answer } | RunEvent::BuilderAnswered { id, answer } => answers.push((id, answer)),
            RunEvent::Approved { approval, by: Some(_) } => match approval {
                Approval::Review { criterion, .. } => accepted.push(criterion),
                Approval::Rejection { criterion, .. } => rejected.push(criterion),
                Approval::FindingClosed { finding } => closed.push(finding),
                Approval::Plan { .. } => {
                    return Some(PersonAction::Approve {
                        token: state.plan_token(),
                    });
                }
                Approval::Completion => return Some(PersonAction::AcceptCompletion),
                Approval::UncontainedToolsAccepted => return Some(PersonAction::AllowUncontained),
                Approval::Abandon { attempt } => return Some(PersonAction::Abandon(attempt)),
                _ => {}
            },
            RunEvent::Queued(PlanRevisionRequest::Feedback(feedback), _) if !rejected.is_empty() => {
                return Some(PersonAction::RejectReview {
                    notes: notes(rejected, &feedback),
                    token: state.review_token(),
                });
            }
            RunEvent::Queued(revise, _) => return Some(PersonAction::Revise(revise)),
            // It was queued already.
            RunEvent::Dequeued => {
                return state
                    .queued
                    .last()
                    .map(|(revise, _)| PersonAction::Revise(revise.clone()));
            }
            RunEvent::Responded(response) => {
                let request = state.request.as_ref()?;
                return Some(PersonAction::Respond {
                    request: request.id(),
                    token: request.token(state),
                    response,
                });
            }
            RunEvent::RestoreAsked(name) => return Some(PersonAction::Restore(name)),
            RunEvent::SyncAsked(request) => return Some(PersonAction::Sync(request)),
            RunEvent::PullRequestAnswered(feedback) => return Some(PersonAction::AnswerPullRequest(feedback)),
            RunEvent::TurnGranted(grant) => return Some(PersonAction::GrantTurn(grant)),
            RunEvent::LeftTheQueue => return Some(PersonAction::LeaveTheQueue),
            RunEvent::PauseAsked(_) => return Some(PersonAction::Pause),
            RunEvent::Moved(RunStep::Cancelled) => return Some(PersonAction::Cancel),
            _ => {}
        }
    }
    if !answers.is_empty() {
        Some(PersonAction::Answer { answers, token: None })
    } else if !accepted.is_empty() {
        Some(PersonAction::AcceptReview {
            criteria: accepted,
            token: state.review_token(),
        })
    } else if !closed.is_empty() {
        Some(PersonAction::CloseFindings(closed))
    } else {
        None
    }
}

/// Takes apart the feedback that a rejection was turned into.
fn notes(criteria: Vec<CriterionId>, feedback: &str) -> Vec<(CriterionId, String)> {
    let mut rest = format!("\n{feedback}");
    let mut notes = Vec::new();
    for id in criteria.into_iter().rev() {
        let (before, note) = rest.rsplit_once(&format!("\n{}", id.rejected(""))).unwrap_or_default();
        notes.insert(0, (id, note.to_owned()));
        rest = before.to_owned();
    }
    notes
}

fn resume(state: &RunState, recorded: &[RunEvent]) -> ResumeRequest {
    let mut resume = ResumeRequest {
        settings: state.settings.clone(),
        ..ResumeRequest::default()
    };
    for (member, event) in recorded.iter().map(RunEvent::opened) {
        // Grants come first, and are for the first member that is named.
        let named = match event {
            RunEvent::Deferred { milestone, .. } => Some(milestone),
            RunEvent::Approved { .. } | RunEvent::Released => member,
            _ => None,
        };
        if let Some(id) = named
            && !resume.retry_builders.contains(id)
        {
            resume.retry_builders.push(id.clone());
        }
        match event {
            RunEvent::Configured(settings) => resume.settings = (**settings).clone(),
            RunEvent::Approved { approval, .. } => match approval {
                Approval::Paths { paths } => resume.grant_paths = paths.clone(),
                Approval::TestChange { tests } => resume.allow_test_changes = tests.clone(),
                Approval::Recoveries { count } => resume.grant_recoveries = Some(*count),
                // A retry of the stage allows all that one of the report does, so only a second is the report's.
                Approval::Retry if !resume.retry_failed_stage => resume.retry_failed_stage = true,
                Approval::Retry => {
                    let view = member.map(|id| state.as_member(id));
                    let rejections = &view.as_ref().unwrap_or(state).lane().rejections;
                    resume.retry_report = rejections.last().map(|rejection| rejection.attempt.clone());
                }
                Approval::SourceEdit => resume.accept_source_edit = true,
                Approval::Transport { .. } => resume.accept_transport_change = true,
                _ => {}
            },
            _ => {}
        }
    }
    resume
}
