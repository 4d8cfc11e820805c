//! The flag spellings of the commands. A decision given this way is only saved, unless `--resume-paused` comes too.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{ArgGroup, ArgMatches, Args, Command};

use super::{answer, resume, revise, status};
use crate::cli::global_options::GlobalOptions;
use crate::cli::notify;
use crate::cli::session::RunSession;
use crate::cli::typed_command::given;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{PersonAction, ResumeRequest};
use crate::model::ids::CriterionId;

// The flags that stand for a command when there is no subcommand.
#[derive(Args)]
#[command(group(ArgGroup::new("verdict").multiple(true)))]
pub struct ActionFlags {
    #[arg(long, alias = "dry-run", conflicts_with_all = ["decision", "resume_paused"])]
    status: bool,
    #[arg(long, conflicts_with_all = ["decision", "resume_paused"])]
    show_goal: bool,
    #[arg(long, group = "decision", value_parser = answer::parse)]
    answer: Vec<(String, String)>,
    #[arg(long, group = "decision")]
    approve_goal: Option<String>,
    #[arg(long, group = "decision")]
    feedback: Option<String>,
    #[arg(long, group = "decision", alias = "edit-goal")]
    goal_file: Option<PathBuf>,
    #[arg(long, group = "verdict", requires = "review_token")]
    approve_review: Vec<String>,
    #[arg(long, group = "verdict", requires = "review_token", value_parser = answer::parse)]
    reject_review: Vec<(String, String)>,
    #[arg(long, group = "decision", requires = "verdict")]
    review_token: Option<String>,
    #[arg(long)]
    resume_paused: bool,
    #[command(flatten)]
    resume: resume::ResumeArguments,
}

/// Hides these flags, which are for scripts and would bury the subcommands in `--help`.
pub fn hide(parser: Command) -> Command {
    parser.mut_args(|option| {
        if option.is_global_set() {
            option
        } else {
            option.hide(true)
        }
    })
}

pub fn refuse_beside_a_subcommand(parser: &Command, matches: &ArgMatches) -> Result<()> {
    match given(parser, matches)
        .find(|option| !option.is_global_set())
        .and_then(|option| option.get_long())
    {
        Some(name) => bail!("--{name} cannot come before a subcommand. Put options after it."),
        None => Ok(()),
    }
}

pub fn main(global: &GlobalOptions, flags: ActionFlags) -> Result<ExitCode> {
    if flags.status || flags.show_goal {
        return status::main(global, &status::StatusArguments { plan: flags.show_goal });
    }
    let session = RunSession::find(global)?;
    if let Some(action) = flags.revision().into_action(&session.read()?)?
        && revise::send_if_live(&session, &action)?
    {
        return Ok(ExitCode::SUCCESS);
    }
    let journal = session.open()?;
    let (decisions, resume) = flags.into_actions(journal.state())?;
    if resume.is_some() || decisions.is_empty() {
        notify::ensure_outside()?;
    }
    session.decide(journal, decisions, resume)
}

impl ActionFlags {
    fn revision(&self) -> revise::ReviseArguments {
        revise::ReviseArguments {
            feedback: self.feedback.clone(),
            goal_file: self.goal_file.clone(),
        }
    }

    pub fn into_actions(self, state: &RunState) -> Result<(Vec<PersonAction>, Option<ResumeRequest>)> {
        let revision = self.revision().into_action(state)?;
        let token = self.review_token.unwrap_or_default();
        let mut actions = Vec::new();
        if let Some(token) = self.approve_goal {
            actions.push(PersonAction::Approve { token });
        } else if let Some(revision) = revision {
            actions.push(revision);
        } else if !self.approve_review.is_empty() {
            let criteria = self.approve_review.into_iter().map(CriterionId).collect();
            actions.push(PersonAction::AcceptReview {
                criteria,
                token: token.clone(),
            });
        } else if !self.answer.is_empty() {
            actions.push(PersonAction::Answer {
                answers: self.answer,
                token: None,
            });
        }
        // A rejection ends the review, so it comes after what is accepted.
        if !self.reject_review.is_empty() {
            let notes = self
                .reject_review
                .into_iter()
                .map(|(id, note)| (CriterionId(id), note))
                .collect();
            actions.push(PersonAction::RejectReview { notes, token });
        }
        let (others, resume) = self.resume.into_actions(state)?;
        if !self.resume_paused
            && resume
                != (ResumeRequest {
                    settings: state.settings.clone(),
                    ..ResumeRequest::default()
                })
        {
            bail!("That is given only with a resume. Add --resume-paused.");
        }
        actions.extend(others);
        Ok((actions, self.resume_paused.then_some(resume)))
    }
}
