//! Turns a typed command into actions, through the real parser.

use clap::{CommandFactory, FromArgMatches};

use crate::cli::{Cli, CliCommand};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::PersonAction;

pub fn parser() -> clap::Command {
    Cli::command()
}

/// Returns the actions of the last command on a line. A placeholder for an answer is filled in with `yes`.
pub fn actions(parser: &mut clap::Command, line: &str, state: &RunState) -> Vec<PersonAction> {
    let line = line.rsplit(" && ").next().unwrap().replace("=...", "=yes");
    let matches = parser
        .try_get_matches_from_mut(shlex::split(&line).unwrap())
        .unwrap_or_else(|error| panic!("{line}: {error}"));
    let Cli { command, flags, .. } = Cli::from_arg_matches(&matches).unwrap();
    let (mut actions, resume) = match command {
        Some(CliCommand::Answer { answers, token, flags }) => {
            return flags
                .actions_with(PersonAction::Answer { answers, token }, state)
                .unwrap();
        }
        Some(CliCommand::Approve { token, flags }) => {
            return flags.actions_with(PersonAction::Approve { token }, state).unwrap();
        }
        Some(CliCommand::Revise { revision, flags }) => {
            let revision = revision.into_action(state).unwrap().unwrap();
            return flags.actions_with(revision, state).unwrap();
        }
        Some(CliCommand::Resume(arguments)) => {
            let (decisions, resume) = arguments.into_actions(state).unwrap();
            (decisions, Some(resume))
        }
        Some(CliCommand::Restore(arguments)) => return Vec::from_iter(arguments.checkpoint.map(PersonAction::Restore)),
        Some(_) => panic!("{line} continues no run"),
        None => flags.into_actions(state).unwrap(),
    };
    if let Some(resume) = resume {
        actions.push(PersonAction::Resume(Box::new(resume)));
    }
    actions
}
