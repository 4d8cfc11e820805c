//! `autocode review`

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::{self, terminal};
use crate::cli::session::RunSession;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::review_summary::{self, ReviewSummary};
use crate::jobs::run::rules::types::action::PersonAction;
use crate::model::ids::CriterionId;

/// So much of one step's diff is shown. `git diff` has the rest.
const MAX_DIFF_BYTES: usize = 256 << 10;

// The arguments of `autocode review`.
#[derive(Args)]
pub struct ReviewArguments {
    /// Show the evidence, and ask nothing
    #[arg(long)]
    show: bool,
}

enum CriterionReviewDecision {
    Approve,
    Reject(String),
    Skip,
}

pub fn main(global: &GlobalOptions, arguments: &ReviewArguments) -> Result<ExitCode> {
    let session = RunSession::find(global)?;
    let state = session.read()?;
    let summary = gather(&session, &state);
    if global.json {
        let mut document = serde_json::to_value(&summary)?;
        document["current"] = session.is_unchanged(&state)?.into();
        terminal::json(&document)?;
    } else if summary.criteria.is_empty() {
        terminal::print(&format!(
            "Nothing is waiting for a person's review. See: {}",
            session.command("status")
        ));
    } else if arguments.show {
        terminal::print(&output::review_summary(&summary, &session.live_info(&state)?));
        for pending in &summary.criteria {
            terminal::print(&output::pending(pending));
        }
        if let Err(stale) = session.ensure_unchanged(&state) {
            terminal::warn(&stale.to_string());
        }
    } else {
        review_interactively(&session, &state)?;
        session.show(&session.read()?)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn gather<'a>(session: &RunSession, state: &'a RunState) -> ReviewSummary<'a> {
    review_summary::of(state, |step, wants_diff| {
        let mut diff = if wants_diff {
            session.repository.diff(&step.from, &step.to).ok()?
        } else {
            String::new()
        };
        if diff.len() > MAX_DIFF_BYTES {
            diff.truncate(diff.floor_char_boundary(MAX_DIFF_BYTES));
            diff += &format!("\n… The rest: git diff {:.12} {:.12}", step.from, step.to);
        }
        Some((session.repository.changed_files(&step.from, &step.to).ok()?, diff))
    })
}

/// Shows each pending criterion and saves what the person decides. True if that has settled the review.
pub fn review_interactively(session: &RunSession, state: &RunState) -> Result<bool> {
    session.ensure_unchanged(state)?;
    let summary = gather(session, state);
    let token = state.review_token();
    let submit = |action| session.act(&mut session.open()?, action);
    let mut approved = 0;
    let mut notes = Vec::new();
    let mut failure = Ok(());
    terminal::print(&output::review_summary(&summary, &session.live_info(state)?));
    for pending in &summary.criteria {
        terminal::print(&output::pending(pending));
        let id = pending.criterion.id.clone();
        match ask(&id) {
            Ok(Some(CriterionReviewDecision::Approve)) => {
                submit(PersonAction::AcceptReview {
                    criteria: vec![id],
                    token: token.clone(),
                })?;
                approved += 1;
            }
            Ok(Some(CriterionReviewDecision::Reject(note))) => notes.push((id, note)),
            Ok(Some(CriterionReviewDecision::Skip)) => {}
            Ok(None) => break,
            Err(error) => {
                failure = Err(error);
                break;
            }
        }
    }
    // A rejection ends the review, so all of them go in together.
    let is_settled = !notes.is_empty() || approved == summary.criteria.len();
    if !notes.is_empty() {
        submit(PersonAction::RejectReview { notes, token })?;
    }
    failure?;
    Ok(is_settled)
}

/// Asks about one criterion. The end of input gives `None`.
fn ask(id: &CriterionId) -> Result<Option<CriterionReviewDecision>> {
    loop {
        let Some(word) = terminal::ask_until_answered(&format!("{id}: [a]pprove, [r]eject, [s]kip:"))? else {
            return Ok(None);
        };
        match word.to_lowercase().as_str() {
            "a" | "approve" | "y" | "yes" => return Ok(Some(CriterionReviewDecision::Approve)),
            "r" | "reject" | "n" | "no" => {
                return Ok(terminal::ask_until_answered("What is wrong?")?.map(CriterionReviewDecision::Reject));
            }
            "s" | "skip" | "l" | "later" => return Ok(Some(CriterionReviewDecision::Skip)),
            _ if io::stdin().is_terminal() => {}
            // A script's next line is meant for the next criterion.
            _ => bail!("{word:?} is not approve, reject or skip. {id} and those after it are still waiting."),
        }
    }
}
