//! On a terminal, asks the person for what the run is waiting on.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::terminal;
use crate::run::action::Action;
use crate::run::event::Step;
use crate::run::state::State;

/// `None` leaves the run as it is: nothing is asked, nobody is there, or they chose to come back later.
pub fn ask(state: &State) -> Result<Option<Action>> {
    if state.pause.is_some() || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Ok(None);
    }
    match state.step {
        Step::Answers => {
            let mut answers = Vec::new();
            for question in &state.planning.questions {
                let Some(answer) = terminal::prompt(&format!("{} (empty to stop here):", question.id))? else { break };
                answers.push((question.id.clone(), answer));
            }
            Ok((!answers.is_empty()).then_some(Action::Answer(answers)))
        }
        Step::Approval => yes_or_feedback("Approve this plan?", Action::Approve { token: state.plan_token() }),
        Step::HumanReview => {
            let accept = Action::AcceptReview { criteria: state.pending_human_reviews(), token: state.review_token() };
            yes_or_feedback("Accept this work?", accept)
        }
        _ => Ok(None),
    }
}

fn yes_or_feedback(question: &str, yes: Action) -> Result<Option<Action>> {
    loop {
        match terminal::prompt(&format!("{question} [y]es, [n]o, [l]ater:"))?.map(|word| word.to_lowercase()).as_deref()
        {
            Some("y" | "yes") => return Ok(Some(yes)),
            Some("n" | "no") => {
                return Ok(terminal::prompt("What should change? (empty to stop here):")?.map(Action::Feedback));
            }
            Some("l" | "later") | None => return Ok(None),
            Some(_) => {}
        }
    }
}
