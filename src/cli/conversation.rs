//! On a terminal, asks the person for what the run is waiting on.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::commands::review;
use super::output::terminal;
use super::session::RunSession;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{PersonAction, PlanRevisionRequest};
use crate::jobs::run::rules::types::step::RunStep;

/// Returns false to leave the run waiting: nothing is asked, nobody is there, or they chose to come back later.
pub fn hold(session: &RunSession, state: &RunState) -> Result<bool> {
    if session.global.json || state.pause().is_some() || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Ok(false);
    }
    if state.step() == RunStep::HumanReview {
        return review::review_interactively(session, state);
    }
    let Some(action) = ask(state)? else { return Ok(false) };
    session.act(&mut session.open()?, action)?;
    Ok(true)
}

fn ask(state: &RunState) -> Result<Option<PersonAction>> {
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
