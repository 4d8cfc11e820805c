//! The messages of a run's commits.

use anyhow::Result;

use crate::git::repository::Repository;
use crate::host::secrets::redaction::plain;
use crate::jobs::run::rules::state::RunState;

pub fn commit_message(outcome: &str, summary: &str) -> String {
    let subject = outcome
        .lines()
        .find(|line| !line.trim().is_empty())
        .unwrap_or("Work of a run");
    with_a_paragraph(&plain(subject), summary)
}

pub fn with_a_paragraph(message: &str, summary: &str) -> String {
    let message = format!("{}\n\n{}", message.trim_end(), textwrap::fill(&plain(summary), 72));
    format!("{}\n", message.trim())
}

/// The message of one commit that stands for all of the run's.
pub fn message_for_one_commit(repository: &Repository, state: &RunState) -> Result<String> {
    let messages = repository.messages(&state.start.base.commit, &state.source().commit)?;
    if let [only] = &messages[..] {
        return Ok(only.clone());
    }
    let subject = commit_message(state.contract().map_or("", |plan| &plan.outcome), "");
    let parts = messages
        .iter()
        .map(|message| message.trim_start_matches(&subject).trim());
    let body: String = parts
        .filter(|part| !part.is_empty())
        .map(|part| format!("\n{part}\n"))
        .collect();
    Ok(subject + &body)
}
