//! Turns a typed command into actions, through the real parser.

use clap::{CommandFactory, FromArgMatches};

use crate::cli::{Cli, CliCommand};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::PersonAction;

pub fn parser() -> clap::Command {
    Cli::command()
}

pub fn actions(parser: &mut clap::Command, line: &str, state: &RunState) -> Vec<PersonAction> {
    let line = line.rsplit(" && ").next().unwrap().replace("=...", "=yes");
    let matches = parser
        .try_get_matches_from_mut(shlex::split(&line).unwrap())
        .unwrap_or_else(|e| panic!("{line}: {e}"));
    let Cli { command, flags, .. } = Cli::from_arg_matches(&matches).unwrap();
    let (decisions, resume) = match command {
        Some(CliCommand::Answer { answers, token }) => (vec![PersonAction::Answer { answers, token }], None),
        Some(CliCommand::Approve { token }) => (vec![PersonAction::Approve { token }], None),
        Some(CliCommand::Revise(arguments)) => (Vec::from_iter(arguments.into_action(state).unwrap()), None),
        Some(CliCommand::Resume(arguments)) => arguments
            .into_actions(state)
            .map(|(all, last)| (all, Some(last)))
            .unwrap(),
        Some(_) => panic!("{line} continues no run"),
        None => flags.into_actions(state).unwrap(),
    };
    decisions
        .into_iter()
        .chain(resume.map(|resume| PersonAction::Resume(Box::new(resume))))
        .collect()
}
