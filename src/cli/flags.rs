//! The flag spellings of the commands. A decision given this way is only saved, unless `--resume-paused` comes too.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{ArgMatches, Args, Command};

use super::session::Session;
use super::{Common, answer, given, resume, status};
use crate::run::action::Action;

#[derive(Args)]
pub struct Flags {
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
    #[arg(long, group = "decision", requires = "review_token")]
    approve_review: Vec<String>,
    #[arg(long, requires = "approve_review")]
    review_token: Option<String>,
    #[arg(long)]
    resume_paused: bool,
    #[command(flatten)]
    resume: resume::Arguments,
}

/// They are for scripts, and would bury the subcommands in `--help`.
pub fn hide(parser: Command) -> Command {
    parser.mut_args(|option| if option.is_global_set() { option } else { option.hide(true) })
}

pub fn refuse_beside_a_subcommand(parser: &Command, matches: &ArgMatches) -> Result<()> {
    match given(parser, matches).find(|option| !option.is_global_set()).and_then(|option| option.get_long()) {
        Some(name) => bail!("--{name} cannot come before a subcommand. Put options after it."),
        None => Ok(()),
    }
}

pub fn main(common: &Common, flags: Flags) -> Result<ExitCode> {
    if flags.status || flags.show_goal {
        return status::main(common, &status::Arguments { plan: flags.show_goal });
    }
    let review = |token| Action::AcceptReview {
        criteria: flags.approve_review.iter().map(|id| id.as_str().into()).collect(),
        token,
    };
    let decision = (flags.approve_goal.map(|token| Action::Approve { token }))
        .or(flags.feedback.map(Action::Feedback))
        .or(flags.review_token.map(review))
        .or((!flags.answer.is_empty()).then_some(Action::Answer(flags.answer)));

    let session = Session::find(common)?;
    let mut journal = session.open()?;
    let resume = flags.resume.into_resume(journal.state())?;
    if !flags.resume_paused && (resume.settings != journal.state().settings || !resume.grant_paths.is_empty()) {
        bail!("A setting changes only with a resume. Add --resume-paused.");
    }
    let only_saves = decision.is_some() && !flags.resume_paused;
    for action in decision.into_iter().chain(flags.resume_paused.then(|| Action::Resume(Box::new(resume)))) {
        session.act(&mut journal, action)?;
    }
    if only_saves {
        let state = journal.state().clone();
        drop(journal);
        return session.show(&state).map(|_| ExitCode::SUCCESS);
    }
    session.carry_on(journal)
}
