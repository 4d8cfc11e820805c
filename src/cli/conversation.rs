//! On a terminal, asks the person for what the run is waiting on.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::commands::review;
use super::global_options::GlobalOptions;
use super::output::terminal;
use super::session::RunSession;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{PersonAction, PlanRevisionRequest, ResumeRequest};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::step::RunStep;

/// Whether a person is there to be asked.
pub fn is_possible(global: &GlobalOptions) -> bool {
    !global.json && !global.detach && io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Returns false to leave the run waiting: nothing is asked, nobody is there, or they chose to come back later.
pub fn hold(session: &RunSession, state: &RunState) -> Result<bool> {
    if !is_possible(&session.global) {
        return Ok(false);
    }
    if state.step() == RunStep::HumanReview && state.pause().is_none() {
        return review::review_interactively(session, state);
    }
    let Some(action) = ask(state)? else { return Ok(false) };
    session.act(&mut session.open()?, action)?;
    Ok(true)
}

fn ask(state: &RunState) -> Result<Option<PersonAction>> {
    match state.pause() {
        Some(Pause::Unprovable { .. }) if !state.settings.approve_by_policy => return go_on_all_the_same(state),
        Some(_) => return Ok(None),
        None => {}
    }
    match state.step() {
        RunStep::Answers => {
            let mut answers = Vec::new();
            for question in &state.planning.questions {
                let Some(answer) = terminal::prompt(&format!("{} (empty to stop here):", question.id))? else {
                    break;
                };
                answers.push((question.id.clone(), answer));
            }
            Ok((!answers.is_empty()).then_some(PersonAction::Answer {
                answers,
                token: Some(state.questions_token()),
            }))
        }
        RunStep::Approval => yes_or_feedback(
            "Approve this plan?",
            PersonAction::Approve {
                token: state.plan_token(),
            },
        ),
        _ => Ok(None),
    }
}

fn go_on_all_the_same(state: &RunState) -> Result<Option<PersonAction>> {
    let answer = terminal::prompt("No agent has been called yet. Go on all the same? [y]es, [n]o:")?;
    let says_yes = answer.is_some_and(|word| ["y", "yes"].contains(&word.to_lowercase().as_str()));
    let resume = ResumeRequest {
        settings: state.settings.clone(),
        ..ResumeRequest::default()
    };
    Ok(says_yes.then(|| PersonAction::Resume(Box::new(resume))))
}

fn yes_or_feedback(question: &str, yes: PersonAction) -> Result<Option<PersonAction>> {
    loop {
        let answer = terminal::prompt(&format!("{question} [y]es, [n]o, [l]ater:"))?;
        match answer.map(|word| word.to_lowercase()).as_deref() {
            Some("y" | "yes") => return Ok(Some(yes)),
            Some("n" | "no") => {
                let feedback = terminal::prompt("What should change? (empty to stop here):")?;
                return Ok(feedback.map(|text| PersonAction::Revise(PlanRevisionRequest::Feedback(text))));
            }
            Some("l" | "later") | None => return Ok(None),
            Some(_) => {}
        }
    }
}
