//! The options of `resume`, as `answer`, `approve` and `revise` take them too.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::resume::ResumeArguments;
use crate::cli::session::RunSession;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{PersonAction, ResumeRequest};

const HELP: &str = "It also takes every option of `autocode resume`, such as those that a stop offers.";

/// Whatever `resume` takes. The options are left out of the command's help, where they would bury its own.
pub struct ContinuationFlags(Box<ResumeArguments>);

impl ContinuationFlags {
    /// Records `decision` and these flags, and drives the run on.
    pub fn continue_run(self, session: &RunSession, decision: PersonAction) -> Result<ExitCode> {
        let journal = session.open()?;
        let actions = self.actions_with(decision, journal.state())?;
        session.act_and_continue(journal, actions)
    }

    /// `decision` with all that these flags ask for, in the order in which a run takes them.
    pub fn actions_with(self, decision: PersonAction, state: &RunState) -> Result<Vec<PersonAction>> {
        let (mut actions, resume) = self.0.into_actions(state)?;
        let plain = ResumeRequest {
            settings: state.settings.clone(),
            ..ResumeRequest::default()
        };
        if resume == plain {
            actions.push(decision);
            return Ok(actions);
        }
        // A resume would try the blocked work again, and drop the questions that are left.
        if let PersonAction::Answer { answers, .. } = &decision
            && state.planning.approved
        {
            ensure!(
                answers.len() >= state.planning.questions.len(),
                "Give these options with the last of the answers. Nothing was changed."
            );
        }
        let resume = PersonAction::Resume(Box::new(resume));
        // A stop's flags are about its pause, which the decision may set aside.
        if state.pause().is_some() {
            actions.extend([resume, decision]);
        } else {
            actions.extend([decision, resume]);
        }
        Ok(actions)
    }
}

impl Args for ContinuationFlags {
    fn augment_args(parser: Command) -> Command {
        let own: Vec<_> = parser.get_arguments().map(|option| option.get_id().clone()).collect();
        ResumeArguments::augment_args(parser)
            .mut_args(|option| {
                let is_hidden = option.is_hide_set() || !own.contains(option.get_id());
                option.hide(is_hidden)
            })
            .after_help(HELP)
    }

    fn augment_args_for_update(parser: Command) -> Command {
        Self::augment_args(parser)
    }
}

impl FromArgMatches for ContinuationFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(ContinuationFlags(Box::new(ResumeArguments::from_arg_matches(matches)?)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}
